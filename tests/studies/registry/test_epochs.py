import json
import shutil

import pytest

import omk_runtime
from omk_runtime.errors import InputError
from tests.processes import wait_until

RUN = ("run", "--epoch", "e")


def test_one_confirmatory_verdict_from_run_show_resume_and_offline_verify(lab):
    lab.quiz()
    lab.seal("e", "margins.fact=1")
    result = lab.json(*RUN)
    assert result["decision"]["verdict"] == "PROGRESS"
    assert "epoch-confirmatory" in result["decision"]["reasons"]
    assert result["decision"]["epoch"]["digest"] in (lab.folder / "registry/epochs/e/log.jsonl").read_text()
    assert lab.json("show")["decision"] == lab.json("resume")["decision"] == result["decision"]
    assert "Confirmatory: epoch e" in lab("export", "--format", "markdown").stdout
    assert lab.calls() == 60
    lab("registry", "check")
    shutil.rmtree("registry")
    assert lab.json("verify")["result_digest"] == result["result_digest"]
    assert "epoch" not in lab.json("run")["decision"]


def test_a_side_by_side_is_sealed_with_its_criterion(lab):
    lab.quiz(judges=2, side_by_side="Is right.")
    lab.seal()
    assert "win rate" in lab.manifest()["analysis"]["estimand"]
    assert "scorers.checks" in lab.refused(*RUN, "--set", "side_by_side=Is long.")
    (compared,) = lab.json(*RUN)["comparisons"]
    assert "epoch-confirmatory" in compared["reasons"] and compared["verdict"] == "PROGRESS"
    assert compared["metrics"]["side_by_side"]["role"] == "primary"
    lab("verify")


def test_the_manifest_freezes_the_design_before_any_call(lab):
    lab.quiz(trials=2, judges=2, budget={"calls": 500})
    lab.freeze("e", "practical_effect=0.3", "margins.assertions=25%", "looks=2", "exclude.q03=Garbled")
    manifest = lab.manifest()
    frozen, policy = manifest["components"], manifest["components"]["policy"]
    assert manifest["protocol"]["hypotheses"] == ["New is better."]
    assert {"estimand", "experimental_unit", "analysis_unit", "multiplicity"} < manifest["analysis"].keys()
    assert (frozen["samples"], frozen["units"], frozen["comparisons"]) == (29, 29, ["new against old"])
    assert (policy["rules"]["rubric"]["least_gain"], policy["rules"]["assertions"]["margin"]) == (0.3, 0.25)
    assert (policy["alpha"], policy["sequential"], policy["missing"]) == (0.025, False, "worst-case")
    assert manifest["analysis"]["estimand"] == (
        "the mean of `rubric`, treatment minus control (least gain 0.3); "
        "guardrails: `assertions` (margin 25%)"
    )
    assert "(1) and looks (2)" in manifest["analysis"]["multiplicity"]
    assert "one-sided at 0.0125" in manifest["analysis"]["multiplicity"]
    assert manifest["ceiling"] == {"calls": 1000} and manifest["calls"] == 29 * 2 * 2 * 3
    assert manifest["sensitivity"]["detectable"]["rubric"] > 0.3
    assert lab.calls() == 0


def test_any_causal_change_is_named_and_refused_before_a_call(lab):
    lab.quiz(judges=1)
    lab.seal()
    for change, name in {
        "targets.new.system=accuracy=1": "targets.new.system",
        "targets.old.model=p/echo": "targets.old.model.name",
        "targets.old.params.temperature=0.5": "targets.old.model.params.temperature",
        "prompt=Q: {{ input }}": "targets.new.inputs",
        "assertions.0.value=WRONG": "scorers.checks",
        "rubric=Is polite.": "scorers.checks",
        "judges=[p/judge-9]": "scorers.judges",
        "seed=1": "seed",
        "run.timeout_s=5": "harness.timeout_s",
        "decision.alpha=0.2": "policy.alpha",
        "decision.gates.trivially_small_difference=0": "policy.gates",
        "decision.least_gain=0.1": "policy.rules.rubric.least_gain",
        "decision.primary=assertions": "policy.rules",
    }.items():
        assert f"\n  {name}" in lab.refused(*RUN, "--set", change)
    lab("epoch", "diff", "e")
    lab.edit("omk.yaml", "accuracy=0.9", "accuracy=0.8")
    lab.freeze("f")
    assert lab("epoch", "diff", "e", exits=1).stdout.startswith("targets.new.system: ")
    assert lab("epoch", "diff", "e", "f", exits=1).stdout.count("\n") == 1
    assert lab.calls() == 0 and lab.json("epoch", "show", "e")["looks"] == "0 of 1"


def test_only_a_merged_commit_is_sealed(lab):
    lab.quiz()
    lab.commit()
    lab.git("switch", "-c", "topic")
    lab.freeze()
    assert "not sealed" in lab.refused(*RUN)
    assert "not committed" in lab.refused("epoch", "seal", "e")
    lab.commit()
    assert "not merged" in lab.refused("epoch", "seal", "e")
    lab.git("update-ref", "refs/remotes/origin/main", "main")
    lab.git("switch", "main")
    lab.git("merge", "topic")
    assert "not merged" in lab.refused("epoch", "seal", "e")  # it has not reached origin
    lab.git("update-ref", "refs/remotes/origin/main", "main")
    lab.edit("samples.jsonl", '"q01"', '"q99"')
    assert "changed since it was frozen" in lab.refused("epoch", "seal", "e")
    lab.git("restore", ".")
    lab("epoch", "seal", "e")


def test_a_sealed_epoch_never_changes_or_reopens(lab):
    lab.quiz()
    lab.seal()
    assert "cannot change" in lab.refused("epoch", "freeze", "e")
    for file, old, new in (
        ("epoch.yaml", "better", "worse"),
        ("manifest.json", '"calls": 240', '"calls": 999'),
    ):
        lab.edit(f"registry/epochs/e/{file}", old, new)
        assert "edited after its seal" in lab.refused(*RUN)
        lab("registry", "check", exits=1)
        lab.git("restore", ".")
    lab("epoch", "close", "e", "--reason", "Not UTF-8: \udcff")
    assert "closed" in lab.refused(*RUN)
    assert "cannot become `active`" in lab.refused("epoch", "seal", "e")


def test_a_merge_does_not_activate_a_hidden_epoch(lab):
    lab.quiz()
    lab.freeze("e", "hidden_split=secret")
    lab.commit()
    for words in (("epoch", "seal", "e"), RUN):
        assert "only its vault" in lab.refused(*words)


def test_concurrent_runs_cannot_share_a_look(lab):
    lab.quiz()
    lab.seal()
    racers = [lab.process.start(*RUN) for _ in range(4)]
    errors = [each.communicate()[1] for each in racers]
    assert sorted(each.returncode for each in racers) == [0, 2, 2, 2]
    assert sum("optional stopping" in each for each in errors) == 3 and lab.calls() == 60


def test_git_cannot_give_a_look_back(lab):
    lab.quiz()
    lab.seal()
    lab.commit()
    lab(*RUN)
    lab.git("stash")
    assert "look is taken" in lab.refused(*RUN)
    lab.git("stash", "pop")
    lab.commit()
    log = lab.folder / "registry/epochs/e/log.jsonl"
    log.write_text(log.read_text().splitlines()[0] + "\n")
    assert "changed or gone" in lab("registry", "check", exits=1).stdout


def test_a_killed_look_is_counted_and_resumes_as_the_same_look(lab):
    lab.quiz()
    lab.seal("e", "looks=2")
    lab.server.hold()
    with lab.process.start(*RUN, "--set", "run.concurrency=1") as process:
        # The log says "began" before the run's file is ready for writing, so wait for the first call.
        wait_until(lambda: lab.server.stats()["held"] or process.poll() is not None)
        assert process.poll() is None
        process.kill()
    assert "began" in (lab.folder / "registry/epochs/e/log.jsonl").read_text()
    lab.server.release()
    assert "leaves 0" in lab.refused(*RUN)  # what it reserved stays charged
    with pytest.raises(InputError, match="whose log must count it"):
        omk_runtime.resume()
    assert "epoch-confirmatory" in lab.json("resume", "--set", "run.concurrency=16")["decision"]["reasons"]
    assert lab.json("epoch", "show", "e")["looks"] == "1 of 2"
    assert lab.json(*RUN)["comparisons"][0]["level"] == 0.025
    assert "2 of 2" in lab.refused(*RUN)


def test_the_ceiling_holds_across_looks_and_resumes(lab):
    lab.quiz("--cost", 0.001, prices={"p/quiz": {"input": 0, "output": 1}})
    for name in ("old", "new"):
        lab.edit("omk.yaml", f'"{name}": {{', f'"{name}": {{"params": {{"max_tokens": 1000}},')
    lab.seal("e", "looks=2", "ceiling.usd=0.1")
    for change in ("budget.usd=1", "budget.usd=null"):
        assert "ceiling" in lab.refused(*RUN, "--set", change)
    for flags in ((), ("--exploratory",)):
        assert "prices" in lab.refused(*RUN, *flags, "--set", "prices.p/quiz.output=0")
    run = lab.json(*RUN, "--set", "budget.usd=0.02", exits=3)["path"]
    shutil.copy(run, "copy.omk")
    lab("resume", "--set", "budget.usd=0.1")
    assert "old copy" in lab.refused("resume", "copy.omk")
    assert lab.json(*RUN, exits=3)["status"] == "budget-exhausted"
    assert "ceiling" in lab.refused("resume", "--set", "budget.usd=0.2")
    lab("resume", exits=3)
    assert lab.calls() == 100 and lab.json("epoch", "show", "e")["spent"] == {"usd": "0.1 of 0.1"}


def test_exploration_leaves_the_calls_that_a_look_needs(lab):
    lab.quiz()
    lab.seal("e", "ceiling.calls=70")
    lab(*RUN, "--exploratory", exits=3)
    lab(*RUN)
    assert lab.calls() == 70


@pytest.mark.parametrize(
    ("code", "rows", "change"),
    [
        ("epoch-optional-stopping", lambda rows: [*rows, {"id": "x", "input": "One more?"}], "seed=0"),
        ("epoch-post-result-exclusion", lambda rows: rows[1:], "seed=0"),
        ("epoch-unregistered-comparison", list, "targets.third={model: p/quiz, system: accuracy=1}"),
        ("epoch-pseudoreplication", list, "decision.standard=reference"),
    ],
)
def test_a_departure_from_the_protocol_cannot_confirm(lab, code, rows, change):
    sealed = [row | {"cluster": at // 2} for at, row in enumerate(lab.rows(30))]
    lab.quiz(rows=sealed)
    lab.seal()
    (lab.folder / "samples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows(sealed)))
    assert code in lab.refused(*RUN, "--set", change) and lab.calls() == 0
    result = lab.json(*RUN, "--set", change, "--exploratory", "--fail-on", "never", exits=3)
    assert result["decision"]["verdict"] is None and result["comparisons"][0]["estimate"] > (
        1 if "reference" in change else 0.25
    )
    assert {code, "epoch-exploratory"} < {*result["decision"]["reasons"]}
    lab("verify")


def test_answers_that_were_seen_cannot_confirm(lab):
    lab.quiz()
    lab("run")
    lab.seal()
    for flag in ("--reuse", "--replay"):
        assert "seen before" in lab.refused(*RUN, flag, "latest")
    result = lab.json(*RUN, "--reuse", "latest", "--exploratory", exits=3)
    assert "epoch-answers-reused" in result["decision"]["reasons"] and lab.calls() == 60
    assert lab.json("resume", exits=3)["result_digest"] == result["result_digest"]
    lab.edit("omk.yaml", '"targets": {', '"targets": {"logged": {"column": "input"},')
    assert "exist before the seal" in lab.freeze("f", exits=2).stderr


def test_reanalysis_of_a_look_is_exploratory(lab):
    lab.quiz()
    lab.seal()
    lab(*RUN)
    decision = lab.json("run", "--replay", "latest", "--set", "decision.alpha=0.2", exits=3)["decision"]
    assert decision["epoch"]["role"] == "reanalysis" and not decision["passed"]
    assert lab.json("resume", exits=3)["decision"] == decision
    lab("export", "--format", "recording", "-o", "answers.jsonl")
    assert lab.json("run", "--replay", "answers.jsonl", exits=3)["decision"]["epoch"] == decision["epoch"]


def test_related_samples_and_repeated_trials_are_one_unit(lab):
    rows = lab.rows(12)
    rows[1]["input"] = rows[0]["input"].upper() + " please"
    for at, link in (2, "cluster"), (4, "source"), (6, "template"):
        rows[at][link] = rows[at + 1][link] = "shared"
    lab.quiz(rows=rows, trials=3)
    lab.seal()
    assert lab.json(*RUN, "--fail-on", "never")["comparisons"][0]["units"] == 8
    lab.freeze("f", "independence=The sources only name a web site.")
    assert lab.manifest("f")["components"]["units"] == 11
    lab.edit("omk.yaml", '"trials"', '"decision": {"standard": "reference"}, "trials"')
    assert "pseudoreplication" in lab.freeze("g", exits=2).stderr


def test_a_gain_is_held_back_by_a_margin_or_the_practical_effect(lab):
    rows = [
        row | {"old": "wrong", "new": "right, but wordy" if at < 3 else "right"}
        for at, row in enumerate(lab.rows(60))
    ]
    checks = [
        {"name": "correct", "type": "contains", "value": "right"},
        {"name": "brief", "type": "word_count_max", "value": 1},
    ]
    lab.write({"targets": {"old": {"column": "old"}, "new": {"column": "new"}}, "assertions": checks}, rows)
    for name, choice, reason in (
        ("loose", "margins.brief=25%", "release-gates-passed"),
        ("tight", "margins.brief=10%", "guardrail-not-shown"),
        ("layer", "margins.behavior=0.4", "guardrail-not-shown"),
        ("large", "practical_effect=95%", "comparison-effect-practically-trivial"),
    ):
        lab.seal(name, choice, "recorded_outputs=Scripted.", "repeat=Each gate in turn.")
        result = lab.json("run", "--epoch", name, exits=int(name != "loose"))
        assert reason in result["decision"]["reasons"]
        if name == "tight":
            bound = result["comparisons"][0]["metrics"]["brief"]
            assert bound["role"] == "guardrail" and bound["low"] < -0.1 < bound["estimate"] == -0.05
            lab("verify")
    assert "did you mean `behavior`" in lab.freeze("typo", "margins.behaviour=1", exits=2).stderr


def test_failed_and_invalid_readings_stay_visible(lab):
    lab.quiz("--fail-matching", "accuracy=0.9", rubric="Is right.", run={"retries": 0}, rows=lab.rows(3))
    lab.edit("omk.yaml", '"rubric"', '"judges": ["p/echo"], "rubric"')
    lab.seal()
    assert lab.json(*RUN, exits=3)["decision"]["verdict"] is None
    shown = lab.json("registry", "report")["epochs"]["e"]
    assert shown["readings"] == {"observed": 3, "invalid": 3, "failed": 6} and shown["invalid_rate"] == 0.25


JUDGES = """
import json, re

def judge(request):
    quality = int(re.findall(r"quality=(\\d)", json.dumps(request))[-1])
    return json.dumps({"score": quality - (request["model"] == "harsh"), "reason": "scripted"})
"""


def test_a_bridge_recovers_the_shift_between_two_judges(lab):
    (lab.folder / "judges.py").write_text(JUDGES)
    lab.quiz(rubric="Is right.", assertions=[], decision={"gates": {"single_judge": "accept"}})
    lab.edit(
        "omk.yaml",
        '"providers": {',
        '"judges": ["j/mild"], "providers": {"j": {"python": "judges.py:judge"},',
    )
    lab.seal()
    before = lab.json(*RUN)["targets"]["new"]["mean"]
    lab.edit("omk.yaml", "j/mild", "j/harsh")
    lab.seal("unbridged")
    assert "preregistered no bridge" in lab.refused("epoch", "compare", "e", "unbridged")
    lab.seal("f", "bridge={epoch: e, target: old}")
    assert "has no result" in lab.refused("epoch", "compare", "e", "f")
    assert "`rubric` shifts by -1.00" in lab("epoch", "bridge", "f").stdout
    assert lab.calls() == 60  # the outputs were reused, so only the judge differs
    lab("verify")
    assert "look is taken" in lab.refused("epoch", "bridge", "f")
    assert lab.json("run", "--epoch", "f")["targets"]["new"]["mean"] == pytest.approx(before - 1)
    compared = lab.json("epoch", "compare", "e", "f")
    assert compared["metric"] == "rubric"
    assert compared["shift"]["low"] < -1 < compared["shift"]["high"] < 0
    assert compared["f/new"]["value"] == compared["e/new"]["value"] == before
    lab.edit("omk.yaml", "accuracy=0.2", "accuracy=0.3")
    assert "would absorb" in lab.freeze("g", "bridge={epoch: e, target: old}", exits=2).stderr


def test_a_bridge_measures_a_change_of_model(lab):
    lab.quiz()
    lab.seal()
    before = lab.json(*RUN)["targets"]["new"]["mean"]
    lab.edit("omk.yaml", "p/quiz", "p/echo")  # which is never right
    lab.seal("f", "bridge={epoch: e, target: new}")
    assert f"`assertions` shifts by {-100 * before:+.1f} pts" in lab("epoch", "bridge", "f").stdout
    assert lab.calls() == 60 + 30
    lab("run", "--epoch", "f", exits=1)
    logged = json.loads((lab.folder / "registry/epochs/f/log.jsonl").read_text().splitlines()[-1])
    assert (logged["metric"], logged["scores"]["new"]["value"]) == ("assertions", 0)
    assert f"f/new: {100 * before:.1f}% (" in lab("epoch", "compare", "e", "f").stdout
    assert lab.json("epoch", "compare", "e", "f")["f/new"]["high"] <= 1


def test_a_new_id_is_no_new_look(lab):
    lab.quiz()
    lab.seal("e", "practical_effect=100%")
    lab(*RUN, exits=1)
    for name, choice in {"lower": "practical_effect=1%", "fewer": "exclude.q03=It went badly."}.items():
        lab.freeze(name, choice)
        lab.commit()
        assert "`e` has run" in lab.refused("epoch", "seal", name)
    assert lab("registry", "check", exits=1).stdout.count("`e` has run") == 2
    for name, rows in {"pruned": lab.rows(20), "grown": lab.rows(40), "fresh": lab.rows(30, seed=1)}.items():
        (lab.folder / "samples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        lab.freeze(name)
        lab.commit()
        lab("epoch", "seal", name, exits=0 if name == "fresh" else 2)
    lab.git("restore", "--source=HEAD~3", "samples.jsonl")
    lab.edit("omk.yaml", '"type"', '"name": "correct", "type"')
    lab.freeze("named")
    lab.commit()
    assert "`e` has run" in lab.refused("epoch", "seal", "named")
    lab.seal("again", "repeat=The provider has updated the model.")
    lab.edit("omk.yaml", "accuracy=0.9", "accuracy=0.8")
    lab.seal("other")


def test_a_draft_that_the_branch_has_since_changed_is_not_sealed(lab):
    lab.quiz()
    lab.freeze("e", "practical_effect=10%")
    lab.commit()
    lab.edit("registry/epochs/e/epoch.yaml", "10%", "50%")
    lab("epoch", "freeze", "e")
    lab.commit()
    lab.git("switch", "--detach", "HEAD~")
    assert "has changed on `main`" in lab.refused("epoch", "seal", "e")


def test_a_ceiling_never_raises_the_suites_own_budget(lab):
    lab.quiz(budget={"calls": 10})
    lab.seal("e", "ceiling.calls=100")
    assert lab.json(*RUN, exits=3)["status"] == "budget-exhausted" and lab.calls() == 10
    lab.edit("omk.yaml", '"calls": 10', '"calls": 999')
    lab("resume")
    assert lab.json("epoch", "show", "e")["spent"] == {"calls": "60 of 100"}


def test_a_bridge_spans_no_change_of_code(lab):
    (lab.folder / "app.py").write_text("def answer(input):\n    return 'wrong'\n")
    lab.quiz(targets={"app": {"python": "app.py:answer"}})
    lab.seal()
    lab.edit("app.py", "wrong", "RIGHT")
    assert "would absorb" in lab.freeze("f", "bridge={epoch: e, target: app}", exits=2).stderr


def test_a_bridge_needs_scores(lab):
    lab.quiz(judges=2, side_by_side="Is right.", rubric=None, assertions=[])
    lab.seal()
    assert "no score" in lab.freeze("f", "bridge={epoch: e, target: old}", exits=2).stderr
