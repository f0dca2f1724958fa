def test_an_epoch_that_seals_sequential_stopping_confirms_at_its_stop(lab):
    lab.quiz(rows=lab.rows(99), decision={"stopping": "sequential"})
    lab.seal("e", "margins.fact=1")
    for change in ("decision.stopping=fixed", "decision.futility=false"):
        assert "epoch-optional-stopping" in lab.refused("run", "--epoch", "e", "--set", change)
    result = lab.json("run", "--epoch", "e")
    assert {"epoch-confirmatory", "release-gates-passed", "stopped-early"} <= {*result["decision"]["reasons"]}
    assert lab.json("verify")["result_digest"] == result["result_digest"]
    lab("registry", "check")
