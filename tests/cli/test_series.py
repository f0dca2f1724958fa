import json
import shutil
import signal

import pytest

from tests.conftest import ROOT
from tests.processes import wait_until


@pytest.fixture
def suite(omk, provider):
    def write(*options, **more):
        server = provider(*options)
        config = {
            "providers": {"local": {"protocol": "openai", "base_url": server.url}},
            "targets": {"a": {"column": "old"}, "b": {"model": "local/echo"}},
            "assertions": [{"type": "contains", "value": "yes"}],
        }
        omk.write(config | more, [{"input": f"yes {n}", "old": "no"} for n in range(8)])
        return server

    return write


def test_repeat_makes_whole_runs(omk, suite):
    wrong = {"body": {"choices": [{"finish_reason": "stop", "message": {"content": "no"}}]}}
    server = suite("--script", str([wrong]).replace("'", '"'), budget={"calls": 8})
    done = omk("series", "--repeat", 3, exits=1)
    assert "in all up to: calls 24" in done.stderr and done.stdout.startswith("CAUTIOUS")
    assert "`assertions` has a standard deviation over 6.25%" in done.stdout and "87.5%" in done.stdout
    assert server.stats()["requests"] == 24
    runs = sorted((omk.folder / ".omk/runs").glob("*.omk"), reverse=True)
    found = omk.json("series", *runs, "--max-sd", "7.5%", exits=0)
    assert found["targets"]["b"] == {
        "run_means": [0.875, 1, 1],
        "grand_mean": 2.875 / 3,
        "sample_variance": pytest.approx(1 / 192),
    }
    omk("series", *runs, "--fail-on", "regression", exits=0)


@pytest.mark.parametrize("decision", [{"stopping": "sequential"}, {"human_ratings": 10}])
def test_runs_that_could_not_show_stability_are_refused_before_any_call(omk, suite, decision):
    server = suite(decision=decision, rubric="Says yes.", judges=["local/judge"])
    fix = omk("series", "--repeat", 2, exits=2).stderr.split("--repeat N")[1].split()
    assert server.stats()["requests"] == 0
    assert "series-stable" in omk.json("series", "--repeat", 2, *fix)["reasons"]
    assert fix[1] in omk("series", *(omk.json("run")["run_id"] for _ in range(2)), exits=2).stderr


def test_a_bare_limit_on_a_rate_is_refused_before_any_call(omk, suite):
    server = suite()
    assert "write `6.25%`" in omk("series", "--repeat", 2, "--max-sd", 0.25, exits=2).stderr
    assert server.stats()["requests"] == 0


def test_only_independent_runs_of_one_plan(omk, suite):
    suite()
    first, fresh = (omk.json("run")["run_id"] for _ in range(2))
    omk("export", first, "--format", "recording", "-o", "kept.jsonl", exits=0)
    replayed = omk.json("run", "--replay", "kept.jsonl")["run_id"]
    other = omk.json("run", "--set", "decision.alpha=0.1")["run_id"]
    assert "given twice" in omk("series", other, "latest", exits=2).stderr
    assert "reuses answers" in omk("series", first, replayed, exits=2).stderr
    assert "alpha` is 0.05 in one, and 0.1" in omk("series", first, other, exits=2).stderr
    omk("series", first, exits=2)
    omk("series", fresh, replayed, exits=0)


def test_runs_of_format_1_form_a_series_on_their_composite(omk):
    stored, names = ROOT / "fixtures/format-1/runs", ("cancelled", "out-of-budget")  # of one plan
    found = omk.json("series", *(shutil.copy(stored / f"{name}.omk", omk.folder) for name in names), exits=3)
    assert (found["policy"]["primary"], found["policy"]["max_sd"]) == ("composite", 0.25)
    assert "series-member-not-decided" in found["reasons"]
    means = {run["run_id"]: run["means"] for run in found["runs"]}
    for printed in (json.loads((stored / f"{name}.json").read_text()) for name in names):
        assert means[printed["run_id"]] == {name: arm["mean"] for name, arm in printed["targets"].items()}


def test_repeat_stops_at_a_run_with_no_verdict(omk, suite):
    server = suite(budget={"calls": 3})
    found = omk.json("series", "--repeat", 3, "--fail-on", "never", exits=3)
    assert "series-coverage-incomplete" in found["reasons"] and server.stats()["requests"] == 3


def test_an_interrupt_ends_the_series(omk, suite):
    server = suite("--hang-rate", 1)
    with omk.start("series", "--repeat", 3) as process:
        wait_until(lambda: server.stats()["hung"] or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130 and len([*omk.folder.glob(".omk/runs/*.omk")]) == 1
    assert omk.json("show")["status"] == "cancelled"
