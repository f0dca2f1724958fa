"""`stopping: sequential` through the command, with the scripted provider's ledger as the witness."""

import re
import signal

import pytest

from tests.processes import wait_until
from tests.suites import questions, quiz

SEQUENTIAL = {"stopping": "sequential"}


@pytest.mark.slow
def test_one_result_at_any_concurrency_and_after_a_kill(omk, provider):
    server = provider("--latency", 0.02)
    omk.write(quiz(server, old=0.6, new=0.85, decision=SEQUENTIAL), questions(900))
    wide = omk.json("run", "--set", "run.concurrency=64", exits=0)
    read = wide["stop"]["samples"]
    assert 20 < read < 400 and "stopped-early" in wide["decision"]["reasons"]
    assert 2 * read <= server.stats()["requests"] <= wide["usage"]["calls"] <= 2 * (read + 128)
    coverage = wide["targets"]["new"]["coverage"]
    assert (wide["status"], coverage["planned"], coverage["observed"]) == ("completed", read, read)
    omk("verify", exits=0)
    assert omk.json("run", "--set", "run.concurrency=1")["result_digest"] == wide["result_digest"]

    server.hold(after=20)
    with omk.start("run", "--set", "run.concurrency=2") as process:
        wait_until(lambda: server.stats()["held"])
        process.kill()
    assert process.returncode == -signal.SIGKILL
    server.release()
    assert omk.json("resume", exits=0)["result_digest"] == wide["result_digest"]
    omk("verify", exits=0)


def test_a_stopped_run_is_reported_and_taken_up_again_without_a_call(omk, provider):
    server = provider()
    omk.write(quiz(server, decision=SEQUENTIAL), questions(300))
    assert re.search(r"a gain of [\d.]+ points, after about \d+ samples", omk("plan", exits=0).stdout)
    first = omk.json("run", exits=0)
    read, sent = first["stop"]["samples"], server.stats()["requests"]
    assert f"It stopped after {read} of 300 samples, which saved" in omk("show").stdout
    assert len(omk("export", "--format", "jsonl").stdout.splitlines()) == 2 * read
    omk("export", "--format", "recording", "-o", "answers.jsonl")
    for command in ["resume"], ["run", "--reuse", "latest"], ["run", "--replay", "answers.jsonl"]:
        assert omk.json(*command, exits=0)["result_digest"] == first["result_digest"]
        omk("verify", exits=0)
    assert server.stats()["requests"] == sent


@pytest.mark.parametrize(("samples", "change"), [(400, "seed=0"), (300, "seed=1"), (300, "decision={}")])
def test_with_more_samples_another_order_or_another_rule_reuse_changes_no_verdict(
    omk, provider, samples, change
):
    suite = quiz(provider(), decision=SEQUENTIAL)
    omk.write(suite, questions(300))
    omk("run", exits=0)
    omk.write(suite, questions(samples))
    second = omk.json("run", "--reuse", "latest", "--set", change, exits=0)
    assert omk.json("run", "--replay", "latest", "--set", change)["result_digest"] == second["result_digest"]
    assert omk.json("run", "--set", change)["result_digest"] == second["result_digest"]


def test_a_run_that_fails_only_on_a_regression_does_not_give_up_and_nor_does_its_resume(omk, provider):
    omk.write(quiz(provider(), old=1, new=1, decision=SEQUENTIAL), questions(100))
    futile = omk.json("run", exits=1)
    assert futile["decision"]["verdict"] == "NOISE" and futile["stop"]["samples"] < 100
    whole = omk.json("run", "--fail-on", "regression", exits=0)
    assert (whole.get("stop"), whole["targets"]["new"]["units"]) == (None, 100)
    assert omk.json("run", "--set", "decision.futility=false")["plan_digest"] == whole["plan_digest"]
    omk("run", "--fail-on", "regression", "--set", "budget.calls=10", exits=3)
    assert omk.json("resume", "--set", "budget=null", exits=1)["result_digest"] == whole["result_digest"]
    omk("verify", exits=0)


def test_a_conflict_names_its_line_and_its_key_once(omk, provider):
    omk.write(quiz(provider(), decision=SEQUENTIAL | {"design": "independent"}), questions(3))
    said = omk("plan", exits=2).stderr
    assert "omk.yaml:" in said and said.count("decision.stopping") == 1
    assert "fix: set `decision.design: paired`, or remove `stopping`" in said


def test_an_invalid_reply_ends_the_run_and_the_next_step_goes_on(omk, provider):
    decision = SEQUENTIAL | {"missing": "complete"}
    suite = quiz(provider(), rubric="Is right.", judges=0, decision=decision) | {"judges": ["p/echo"]}
    omk.write(suite, questions(300))
    summary = omk("run", exits=3).stdout
    assert "It stopped after 20 of 300 samples, since no later one" in summary
    step = summary.split("and go on: `omk ")[1].split("`")[0].split()
    assert "--reuse" in step and omk.json(*step)["targets"]["new"]["metrics"]["contains"]["units"] > 20
    omk("verify", exits=0)
