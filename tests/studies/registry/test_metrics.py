"""An epoch's thresholds are ordinary rules on the suite's own metrics. Every response is scripted."""

from contextlib import closing

import pytest

from omk_runtime.suite import load
from omk_runtime.suite.derive import derive

CORRECT = [{"name": "correct", "type": "contains", "value": "RIGHT"}]


def rules(lab, name="e"):
    return lab.manifest(name)["components"]["policy"]["rules"]


def test_of_the_suites_threshold_and_the_epochs_the_stricter_stands(lab):
    own = {"tokens": {"margin": "5%"}, "latency": {"margin": "50%", "at_most": "2s"}}
    lab.quiz(assertions=CORRECT, decision={"guardrails": own, "least_gain": "5%"})
    lab.freeze("e", "margins={tokens: 10%, latency: 20%}", "practical_effect=2%")
    found = rules(lab)
    assert (found["tokens"]["margin"], found["correct"]["least_gain"]) == (0.05, 0.05)
    assert (found["latency"]["margin"], found["latency"]["at_most"]) == (0.2, 2000)
    shown = lab.freeze("f", "practical_effect=10%").stdout
    assert rules(lab, "f")["correct"]["least_gain"] == 0.1
    assert "`latency` (margin 50%, at most 2s)" in shown and "% in correct" in shown


@pytest.mark.parametrize(
    ("choice", "decision", "words"),
    [
        ("margins.correct=0.2", {}, ["`margins.correct`", "write `5%`"]),
        ("practical_effect=0.25", {}, ["`practical_effect`", "write `6.25%`"]),
        ("margins.tokens=30", {}, ["write it as in `10%`"]),
        ("margins.fact=5", {}, ["at most 4"]),
        ("margins.tokens=10%", {"ignore": ["tokens"]}, ["the suite ignores `tokens`"]),
        ("practical_effect=5%", {"non_inferiority": "5%"}, ["asks for no gain"]),
    ],
)
def test_a_threshold_that_cannot_be_read_is_refused_with_its_fix(lab, choice, decision, words):
    lab.quiz(assertions=CORRECT, decision=decision)
    error = lab.freeze("e", choice, exits=2).stderr
    assert all(each in error for each in words), error
    assert not (lab.folder / "registry/epochs/e").exists()


def test_a_margin_on_cost_needs_a_price_as_a_guardrail_does(lab):
    lab.quiz()
    lab.edit("omk.yaml", '"p":', '"ollama":')  # still the scripted server, under a name that reports no cost
    lab.edit("omk.yaml", "p/quiz", "ollama/quiz")
    assert "has no price" in lab.freeze("e", "margins.cost=10%", exits=2).stderr


def test_exclusions_and_merged_groups_keep_each_samples_slices(lab):
    rows = [row | {"language": "de" if at < 15 else "en"} for at, row in enumerate(lab.rows(30))]
    rows[0]["language"] = "ar"
    rows[20]["source"] = rows[21]["source"] = "shared"
    for row in rows:
        row |= {"old": "RIGHT" if row["language"] == "de" else "no"}
        row |= {"new": "RIGHT" if row["language"] == "en" else "no"}
    targets = {"old": {"column": "old"}, "new": {"column": "new"}}
    lab.write({"targets": targets, "assertions": CORRECT, "decision": {"slices": ["language"]}}, rows)
    lab.seal("e", "exclude={q00: Garbled, q01: Garbled}", "recorded_outputs=Scripted.")
    result = lab.json("run", "--epoch", "e", exits=1)
    slices = result["comparisons"][0]["slices"]
    found = {each["value"]: (each["change"]["units"], each["change"]["estimate"]) for each in slices}
    assert found == {"de": (13, -1), "en": (14, 1)} and "slice-fell" in result["decision"]["reasons"]
    assert "slices (2)" in lab.manifest()["analysis"]["multiplicity"]
    lab("verify")


def test_deriving_nothing_gives_the_same_plan(lab):
    lab.quiz(judges=2, rows=[row | {"half": at % 2} for at, row in enumerate(lab.rows(30))])
    with closing(load(lab.folder / "omk.yaml")) as suite:
        assert suite.plan.design.slices and derive(suite) == suite


def test_a_bridge_joins_only_two_readings_of_one_primary(lab):
    lab.quiz(judges=1)
    lab.seal()
    lab.edit("omk.yaml", '"rubric"', '"decision": {"primary": "tokens"}, "rubric"')
    error = lab.freeze("f", "bridge={epoch: e, target: old}", exits=2).stderr
    assert "`e` decided on `rubric`, and this epoch on `tokens`" in error
    lab.seal("g")
    assert "no scale to bridge" in lab.freeze("h", "bridge={epoch: g, target: old}", exits=2).stderr


def test_a_bridge_runs_one_target_of_a_suite_whose_rules_need_two(lab):
    decision = {"primary": "correct", "stopping": "sequential", "guardrails": {"tokens": {"margin": "50%"}}}
    lab.quiz(assertions=CORRECT, judges=1, side_by_side="Is right.", decision=decision)
    lab.seal()
    lab("run", "--epoch", "e")
    lab.edit("omk.yaml", "judge-0", "judge-1")
    lab.seal("f", "bridge={epoch: e, target: new}")
    assert "`correct` shifts by +0.0 pts" in lab("epoch", "bridge", "f").stdout
    lab("verify")
