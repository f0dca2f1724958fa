"""The judge and every rating here are scripted."""

import csv


def rate(lab, name, right):
    with (lab.folder / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [f"{row['row']},{right if 'RIGHT' in row['output'] else 1}\n" for row in csv.DictReader(file)]
    (lab.folder / name).write_text("row,score\n" + "".join(rows))
    return name


def test_a_look_takes_one_sheet_and_the_log_gets_its_verdict(lab):
    lab.quiz(judges=1, decision={"human_ratings": 20})
    lab.seal()
    look = lab.json("run", "--epoch", "e", exits=3)
    assert look["decision"]["reasons"] == ["human-ratings-pending"]
    lab("gold", "-o", "sheet.csv")
    result = lab.json("gold", rate(lab, "a.csv", 5))
    assert {"epoch-confirmatory", "human-ratings-applied"} < {*result["decision"]["reasons"]}
    assert "PROGRESS" in lab("epoch", "show", "e").stdout
    for run in look, result:
        assert "takes no others" in lab.refused("gold", run["run_id"], rate(lab, "b.csv", 4))
    assert "has its ratings" in lab.refused("resume", look["run_id"])
    assert lab.json("verify")["result_digest"] == result["result_digest"]
    lab("registry", "check")


def test_ratings_that_the_epoch_did_not_seal_are_a_reanalysis(lab):
    lab.quiz(judges=2)
    lab.seal()
    lab("run", "--epoch", "e")
    log = (lab.folder / "registry/epochs/e/log.jsonl").read_text()
    lab("gold", "--draw", 20, "-o", "sheet.csv")
    result = lab.json("gold", rate(lab, "a.csv", 5), exits=3)
    assert result["decision"]["epoch"]["role"] == "reanalysis" and result["comparisons"][0]["ratings"]
    assert (lab.folder / "registry/epochs/e/log.jsonl").read_text() == log
