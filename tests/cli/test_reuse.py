"""Paying only for what is new."""

import json

import pytest

from tests.suites import questions, quiz


@pytest.fixture
def server(provider):
    return provider()


def calls(omk, *overrides):
    sets = [word for override in overrides for word in ("--set", override)]
    planned = omk.json("plan", "--reuse", "latest", *sets)["calls"]
    made = omk.json("run", "--reuse", "latest", *sets)["usage"]["calls"]
    assert planned == made
    return made


def test_more_trials_cost_only_the_new_ones(omk, server):
    omk.write(quiz(server, trials=3), questions(5))
    first = omk.json("run")
    assert first["usage"]["calls"] == 30
    assert (
        omk.json("run", "--reuse", "latest", "--set", "budget.calls=0")["result_digest"]
        == first["result_digest"]
    )
    assert calls(omk, "trials=5") == 20
    assert server.stats()["requests"] == 50
    omk("verify", exits=0)


def test_a_new_rubric_or_treatment_costs_only_itself(omk, server):
    omk.write(quiz(server, judges=2), questions(5))
    omk("run")
    assert calls(omk, "rubric=It is polite.") == 20
    assert calls(omk, "rubric=It is polite.", "targets.third={model: p/quiz, system: accuracy=0.9}") == 15


def test_an_arm_is_known_by_its_request_and_not_by_its_name(omk, server, provider):
    (omk.folder / "prompt.md").write_text("one")
    targets = {"a": {"model": "p/echo", "system_file": "prompt.md"}}
    omk.write(quiz(server, targets=targets), questions(2))
    first = omk.json("run")["run_id"]

    def again(override="trials=1"):
        return omk.json("run", "--reuse", first, "--set", override)["usage"]["calls"]

    assert again("targets={renamed: {model: p/echo, system: one}}") == 0
    assert again("targets.a.model=p/quiz") == 2
    assert again("targets.a.params.temperature=0") == 2
    assert again(f"providers.p.base_url={provider().url}") == 2
    (omk.folder / "prompt.md").write_text("two")
    assert again() == 2


def test_equal_requests_match_one_to_one(omk, provider):
    replies = [
        {"body": {"choices": [{"message": {"content": text}}]}} for text in ("RIGHT", "no", "no", "no")
    ]
    server = provider("--script", json.dumps(replies))
    twin = {"model": "p/echo"}
    omk.write(quiz(server, targets={"a": twin, "b": twin}), [{"input": "same"}] * 2)
    first = omk.json("run")
    assert first["usage"]["calls"] == 4
    assert omk.json("run", "--replay", "latest")["result_digest"] == first["result_digest"]
    assert calls(omk, "targets.c={model: p/echo}") == 2


def test_a_replay_never_calls_and_a_miss_exits_3(omk, server):
    omk.write(quiz(server), questions(10))
    first = omk.json("run")
    omk("export", "--format", "recording", "-o", "answers.jsonl", exits=0)
    recording = omk.folder / "answers.jsonl"
    recording.write_bytes(b"\xef\xbb\xbf" + recording.read_bytes().replace(b"\n", b"\r\n"))
    assert omk.json("run", "--replay", recording)["result_digest"] == first["result_digest"]
    said = omk("run", "--replay", recording, "--set", "trials=2", "--fail-on", "never", exits=3).stdout
    assert "no stored answer matches 20 of its calls" in said
    assert server.stats()["requests"] == 20
    omk("verify", exits=0)
    recording.write_bytes(recording.read_bytes()[:-30])
    assert "answers.jsonl:21" in omk("run", "--replay", recording, exits=2).stderr


def test_a_failure_is_never_reused(omk, provider):
    server = provider(
        "--script", '[{"status": 200, "body": {"error": {"code": 502, "message": "upstream"}}}]'
    )
    omk.write(quiz(server, run={"retries": 0}), questions(4))
    assert omk.json("run", exits=3)["usage"]["failures"] == {"transient": 1}
    assert calls(omk) == 1


def test_reuse_never_changes_a_verdict(omk, server):
    def run(n, *args):
        omk.write(quiz(server), questions(n))
        result = omk.json("run", *args)
        assert result["comparisons"][0]["level"] == 0.05
        return result["plan_digest"], result["result_digest"], result["decision"]

    assert run(20) == run(20, "--reuse", "latest")
    grown = run(30, "--reuse", "latest")
    omk("export", "--format", "recording", "-o", "answers.jsonl")
    assert grown == run(30, "--replay", "answers.jsonl") == run(30)
    assert run(40) == run(40, "--reuse", "answers.jsonl")
    omk("verify", exits=0)


def test_a_replay_that_is_resumed_beside_a_column_gives_the_verdict_of_a_fresh_run(omk, server):
    def write(n):
        targets = {"logged": {"column": "old"}, "new": {"model": "p/quiz"}}
        omk.write(quiz(server, targets=targets), [row | {"old": "no"} for row in questions(n)])

    write(20)
    omk("run")
    write(30)
    omk("run", "--replay", "latest", exits=3)
    assert omk.json("resume", exits=0)["result_digest"] == omk.json("run")["result_digest"]


def test_a_reused_answer_keeps_its_cost_so_a_guardrail_on_cost_decides_alike(omk, server):
    omk.write(quiz(server, decision={"guardrails": {"cost": {"margin": "50%"}}}), questions(40))
    first, again = omk.json("run", exits=0), omk.json("run", "--reuse", "latest", exits=0)
    assert (again["usage"]["cost_usd"], again["targets"]["new"]["metrics"]["cost"]["value"]) == (0, 0.001)
    assert (again["result_digest"], again["comparisons"]) == (first["result_digest"], first["comparisons"])


def test_reusing_an_unfinished_reuse_pays_nothing_twice(omk, server):
    omk.write(quiz(server), questions(40))
    omk("run")
    omk("run", "--reuse", "latest", "--set", "trials=2", "--set", "budget.calls=10", exits=3)
    assert calls(omk, "trials=2") == 70


def test_a_reuse_that_matches_nothing_says_so_and_an_empty_name_is_refused(omk, server):
    omk.write(quiz(server), questions(2))
    omk("run")
    assert "output cap" in omk("run", "--reuse", "latest", "--set", "budget.tokens=99999").stderr
    assert "is empty" in omk("run", "--replay", "", exits=2).stderr
