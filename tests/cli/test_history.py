"""What the stored runs tell a new one: the candidates before it, and how much its metrics vary."""

import statistics
from contextlib import closing

import pytest

import omk_runtime as api
from omk_runtime.runs.history import candidates_tried, last_spreads
from omk_runtime.store.folder import RUNS
from tests.suites import questions, quiz

COLUMNS = {
    "targets": {"old": {"column": "old"}, "new": {"column": "new"}},
    "assertions": [{"name": "right", "type": "equals", "value": "y"}],
}


@pytest.fixture(autouse=True)
def _in_its_folder(omk, monkeypatch):
    monkeypatch.chdir(omk.folder)


def tried(*overrides):
    with closing(api.load("omk.yaml", overrides)) as suite:
        return candidates_tried(suite, RUNS)


def spreads(*overrides, path="omk.yaml"):
    with closing(api.load(path, overrides)) as suite:
        return last_spreads(suite)[1]


def winning(wins):
    return [row | {"old": "n", "new": "ny"[n < wins]} for n, row in enumerate(questions(20))]


def sd(wins):
    return pytest.approx(statistics.pstdev([1] * wins + [0] * (20 - wins)), abs=1e-6)


def test_a_candidate_is_a_treatment_with_its_prompt_on_the_same_inputs(omk, provider):
    suite = quiz(provider())
    omk.write(suite, questions(20))
    assert tried() == 1 and "have tried" not in omk("run").stdout
    for same in "trials=2", "assertions.0.value=WRONG", "targets.old.system=Other", "run.concurrency=1":
        assert tried(same) == 1, same
    for new in "targets.new.system=Other", "prompt=Q {{ input }}", "targets.new.prompt=Q {{ input }}":
        assert tried(new) == 2, new

    edited = "targets.new.system=accuracy=0.9"
    assert "tried 2 treatments" in omk("run", "--set", edited).stdout
    assert (tried(), tried("targets.third={model: p/echo}")) == (2, 3)
    omk.write(
        suite | {"targets": {"a": suite["targets"]["old"], "b": suite["targets"]["new"]}}, questions(20)[::-1]
    )
    assert tried() == 2, "neither a new name nor the order of the rows counts"
    omk.write(suite, questions(21))
    assert tried() == 1


def test_the_spread_is_that_of_the_last_whole_run_of_this_suite(omk):
    omk.write(COLUMNS, winning(2))
    assert spreads() == {}
    assumed = omk.json("plan")["outlook"]
    api.run()
    assert spreads()["right"] == sd(2) and omk.json("plan")["outlook"] != assumed
    omk.write(COLUMNS, winning(10))
    api.run()
    assert spreads()["right"] == sd(10)

    (omk.folder / "other.yaml").write_text((omk.folder / "omk.yaml").read_text())
    assert spreads(path="other.yaml") == {}
    in_points = "assertions=[]", "rubric={right: Is right.}", "judges=[ollama/j]"
    assert "right" not in spreads(*in_points)


def test_an_unfinished_or_damaged_run_is_passed_over(omk):
    omk.write(COLUMNS, winning(2))
    api.run()
    omk("run", "--set", "targets.new={command: [echo, y]}", "--set", "budget.calls=2", exits=3)
    (RUNS / "99991231-235959-0000.omk").write_text("not a run")
    assert (spreads()["right"], tried()) == (sd(2), 2)
