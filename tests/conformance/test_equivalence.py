"""The figures of the RFC's own baseline, from a suite to the five tables. Every reply is scripted."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

import omk_runtime as omk
from omk_runtime.store.runfile import RunFile
from omk_stats.agreement import Method, Pair, agreement_table
from tests.analysis.runs import run
from tests.conformance.test_chain import ASKS
from tests.fake_provider import chat
from tests.stats.cases import FOLDER

BASELINE = json.loads((FOLDER / "equivalence.json").read_text())


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def graded(scores, row=None, **suite):
    """The one output of a run, and the run's result. `scores` has each judge's rubric scores."""
    taken, call = Path(tempfile.mkdtemp(dir=Path.cwd())), BASELINE["tool_call"]
    judged = BASELINE["judged"]
    by_kind = {each["type"]: x for each, x in zip(judged["assertions"], judged["scores"], strict=True)}

    def next_score(judge):
        """Calls may run in several processes, so each claims its score with a folder."""
        for at, score in enumerate(scores[judge]):
            with suppress(FileExistsError):
                (taken / f"{judge} {at}").mkdir()
                return score or 0
        raise AssertionError(f"{judge} was asked too often")

    def reply(request):
        model, messages = request["model"], request["messages"]
        if model == "target":
            calls = [("call_0", call["tool"], json.dumps(call["input"]))] if len(messages) == 1 else []
            return chat(model, BASELINE["output"], calls, False, 0.0)
        kind = next((kind for words, kind in ASKS.items() if words in messages[0]["content"]), None)
        score = by_kind[kind] if kind else next_score(model)
        return chat(model, json.dumps({"score": score, "reason": "scripted"}), [], False, 0.001)

    result = omk.run(
        {
            "dataset": [row or {"input": "Go"}],
            "prompt": "{{ input }}",
            "providers": {"own": {"python": reply}},
            "targets": {
                "only": {"model": "own/target", "mocks": [{"tool": call["tool"], "return": call["output"]}]}
            },
            "judges": [f"own/{judge}" for judge in scores],
            "decision": {"standard": "reference"},
        }
        | suite
    )
    with RunFile.open(Path(result.path)) as file:
        (stored,) = file.graded()
    return stored, result


def passes(stored):
    readings = sorted(stored.graded.readings, key=lambda each: each.evaluator)
    return [each.result.value for each in readings if each.judge is None]


def test_assertions_layers_and_the_composite():
    stored, _ = graded({"a": [4]}, assertions=BASELINE["assertions"], rubric="It is polite.")
    assert passes(stored) == BASELINE["passes"]
    assert (stored.rows.composite.layers, stored.rows.composite.score) == (
        BASELINE["layers"],
        BASELINE["composite"],
    )
    assert stored.rows.assertion.layers["excluded-mixed-layer"].weights["passed"] == 4


def test_judged_assertions():
    case = BASELINE["judged"]
    row = {key: case[key] for key in ("input", "context")}
    stored, result = graded({"a": []}, row, assertions=case["assertions"])
    assert passes(stored) == case["passes"]
    assert (stored.rows.assertion.layers["fact"].score, result.usage.cost_usd) == (
        case["fact"],
        case["cost_usd"],
    )


def test_a_repeat_with_no_score_is_counted_and_not_replaced():
    case = BASELINE["repeats"]
    stored, result = graded({"a": case["scores"]}, rubric="It is polite.", judge_repeats=3)
    (row,) = stored.rows.replicate
    assert (row.mean, row.stddev, result.usage.cost_usd) == (case["mean"], case["stddev"], case["cost_usd"])
    assert row.coverage == {"planned": 3, "observed": 2, "invalid": case["failures"]}


def test_two_judges():
    case = BASELINE["ensemble"]
    stored, result = graded(case["scores"], rubric="It is polite.", judge_repeats=2)
    (row,) = stored.rows.ensemble
    assert [[each.mean, each.stddev] for each in stored.rows.replicate] == case["judges"]
    assert (row.consensus, row.mean_abs_diff, row.pairs) == (
        case["consensus"],
        case["mean_abs_diff"],
        case["pairs"],
    )
    assert (stored.rows.dimension.score, result.usage.cost_usd) == (case["consensus"], case["cost_usd"])


@pytest.mark.parametrize("design", ["paired", "independent"])
def test_the_bootstrap(design):
    case = BASELINE["statistics"]
    arms = {name: [(x,) for x in case[name]] for name in ("control", "treatment")}
    found = run(arms, standard="reference", design=design, resamples=case["resamples"])
    arm, change = found.analysis.targets["treatment"], found.comparison
    assert [arm.mean, arm.low, arm.high] == case["mean"]
    assert [change.estimate, change.low, change.high] == case[design]


def test_agreement():
    case = BASELINE["statistics"]
    rows = [Pair(str(at), *each) for at, each in enumerate(case["ratings"])]
    table = agreement_table(rows, (1, 5), Method(0.05, case["resamples"], 20260616, False, "recomputed"))
    assert [table.alpha.value, table.weighted_kappa.value, table.pearson.value] == case["agreement"]
    assert [table.interval.low, table.interval.high] == case["recomputed_interval"]
