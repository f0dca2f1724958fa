"""Judging side by side, through the command and a scripted provider."""

import json

import httpx
import pytest

from omk_runtime.scoring.side_by_side import PROMPTS
from tests.suites import questions, quiz


def beside(server, judges=("judge-0", "judge-1"), old=0.4, new=0.8, **more):
    own = {
        "assertions": [],
        "side_by_side": "Answers {{ input }} better.",
        "judges": [f"p/{j}" for j in judges],
    }
    return quiz(server, old=old, new=new) | own | more


def test_the_prompts_are_frozen():
    assert {name: prompt.digest()[7:23] for name, prompt in PROMPTS.items()} == {
        "side-by-side-debias-on": "c8ae15f4215e65c3",
        "side-by-side-debias-off": "db3b349af5c4d133",
    }


def test_a_side_by_side_alone_is_planned_run_verified_reused_and_reported(omk, provider):
    server = provider("--record")
    omk.write(beside(server), questions(30))
    assert omk.json("plan")["calls"] == 30 * (2 + 2 * 2)
    result = omk.json("run", exits=0)
    (compared,) = result["comparisons"]
    side, wins = compared["side_by_side"], compared["wins"]
    assert (compared["verdict"], result["usage"]["calls"]) == ("PROGRESS", 180)
    assert compared["estimate"] == pytest.approx(side["win_rate"] - 0.5, abs=1e-4)
    assert side["win_rate"] == pytest.approx((wins + (30 - wins) / 2) / 30, abs=1e-4)
    assert side["orders"]["p/judge-1"]["won"] == wins

    sent = httpx.get(server.url.removesuffix("/v1") + "/requests", trust_env=False).json()
    asked = [each["body"]["messages"][1]["content"] for each in sent if each["body"]["model"] == "judge-0"]
    assert not any(word in text for text in asked for word in ("old", "new", "accuracy", "{{"))
    firsts = [
        text.index("RIGHT") < text.index("WRONG") for text in asked if "RIGHT" in text and "WRONG" in text
    ]
    assert firsts.count(True) == firsts.count(False) == wins

    omk("verify", exits=0)
    assert "Ship new: it beats old side by side" in omk("show").stdout
    assert f"side_by_side  old 50.0%, new 70.0% ({100 * compared['estimate']:+.1f} pts)" in omk("list").stdout
    assert "first twice" in omk("export", "--format", "markdown").stdout
    assert "win rate" in omk("export", "--format", "junit").stdout
    rows = [json.loads(line) for line in omk("export", "--format", "jsonl").stdout.splitlines()]
    won = [row for row in rows if row["win_rate"] == 1]
    assert len(won) == wins
    assert [(each["name"], each["note"]) for each in won[0]["readings"][:2]] == [
        ("side by side, shown second: picked this one", "quality 2 against 5"),
        ("side by side, shown first: picked this one", "quality 5 against 2"),
    ]
    assert omk.json("run", "--replay", "latest")["result_digest"] == result["result_digest"]
    third = ("--reuse", "latest", "--set", "targets.third={model: p/quiz, system: accuracy=0.9}")
    assert omk.json("plan", *third)["calls"] == omk.json("run", *third)["usage"]["calls"] == 30 * (1 + 4)


def test_a_judge_that_always_picks_the_first_output_gives_no_progress(omk, provider):
    decision = {"gates": {"single_judge": "accept"}}
    omk.write(beside(provider(), ["judge-first"], decision=decision), questions(25))
    result = omk.json("run", exits=1)
    assert result["decision"]["verdict"] == "NOISE"
    assert result["comparisons"][0]["side_by_side"]["orders"]["p/judge-first"]["first_twice"] == 25


def test_a_loss_in_both_is_a_regression_with_the_judges_reasons(omk, provider):
    checked = [{"type": "contains", "value": "RIGHT"}]
    omk.write(beside(provider(), old=0.9, new=0.2, assertions=checked), questions(20))
    (compared,) = omk.json("run", exits=1)["comparisons"]
    causes = {each["metric"]: each["reason"] for each in compared["causes"]}
    assert causes == {"side_by_side": "comparison-significant-regression", "contains": "watched-metric-fell"}
    assert (compared["verdict"], compared["level"]) == ("REGRESSION", 0.05)
    assert "quality 5 against 2" in omk("export", "--format", "markdown").stdout


def test_a_budget_buys_whole_blocks_and_a_resume_buys_the_rest(omk, provider):
    server = provider()
    omk.write(beside(server, budget={"calls": 40}), questions(12))
    first = omk.json("run", exits=3)
    assert (first["usage"]["calls"], first["targets"]["new"]["coverage"]["censored"]) == (36, 6 * 4)
    omk("verify", exits=0)
    resumed = omk.json("resume", "--set", "budget.calls=72")
    assert (resumed["status"], server.stats()["requests"]) == ("completed", 72)
    fresh = omk.json("run", "--set", "budget.calls=72", "--set", "run.concurrency=1")
    assert fresh["result_digest"] == resumed["result_digest"]


@pytest.mark.parametrize("missing", ["complete", "worst-case"])
def test_a_sequential_run_stops_on_the_win_rate(omk, provider, missing):
    decision = {"stopping": "sequential", "missing": missing}
    omk.write(beside(provider(), decision=decision), questions(300))
    result = omk.json("run", exits=0)
    (compared,) = result["comparisons"]
    side = compared["side_by_side"]
    assert side["samples"] == result["stop"]["samples"] < 150 and side["low"] > 0.5
    assert "complete_pairs" not in compared["metrics"]["side_by_side"]
    assert side["orders"]["p/judge-0"]["unobserved"] == 0
    omk("verify", exits=0)
    assert omk.json("run", "--set", "run.concurrency=1")["result_digest"] == result["result_digest"]


def test_a_loss_side_by_side_stops_the_run_while_an_assertion_is_in_doubt(omk, provider):
    targets, checked = {"old": {"column": "a"}, "new": {"column": "b"}}, [{"type": "contains", "value": "ok"}]
    suite = beside(provider(), targets=targets, assertions=checked, decision={"stopping": "sequential"})
    outputs = [("quality=5" + " ok" * (n % 2), "quality=2" + " ok" * (1 - n % 2)) for n in range(100)]
    omk.write(suite, [row | {"a": a, "b": b} for row, (a, b) in zip(questions(100), outputs, strict=True)])
    result = omk.json("run", exits=1)
    assert (result["decision"]["verdict"], result["stop"]["samples"]) == ("REGRESSION", 20)


def test_a_series_follows_the_win_rate(omk, provider):
    omk.write(beside(provider(), new=1), questions(20))
    said = omk("series", "--repeat", 2, exits=0).stdout
    win_rate = omk.json("show")["comparisons"][0]["side_by_side"]["win_rate"]
    assert f"grand mean 50.0% {win_rate:.1%}" in " ".join(said.split())


def test_a_failed_control_fails_the_preferences_on_it(omk, provider):
    server = provider("--fail-matching", r"accuracy=0\.4.*Question 3\?")
    omk.write(beside(server, new=1, run={"retries": 0}, decision={"missing": "complete"}), questions(30))
    result = omk.json("run", exits=3)
    assert result["targets"]["new"]["unobserved"] == {"control-transient": 4}
    omk("verify", exits=0)
    bounded = omk.json("run", "--replay", "latest", "--set", "decision.missing=worst-case", exits=0)
    change = bounded["comparisons"][0]["metrics"]["side_by_side"]
    assert change["units"] == 29 and 0 < change["low"] < change["complete_pairs"][0]


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("", "judge-response-non-json"),
        ('{"winner": "both", "reason": "x"}', "judge-winner-malformed"),
        ('{"winner": "first"}', "judge-reason-missing"),
    ],
)
def test_an_invalid_reply_is_missing_evidence(omk, provider, reply, code):
    body = {"choices": [{"finish_reason": "stop", "message": {"content": reply}}]}
    server = provider("--script", json.dumps([{"body": body, "times": 8}]))  # each of four asks, twice
    targets = {"old": {"column": "a"}, "new": {"column": "b"}}
    suite = beside(server, targets=targets, decision={"missing": "complete"})
    omk.write(suite, [{"input": "Hi", "a": "x", "b": "y"}])
    result = omk.json("run", exits=3)
    assert result["targets"]["new"]["unobserved"] == {code: 4}
    assert code in omk("show", "--sample", "1").stdout


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("judges=[]", "needs a judge"),
        ("targets={one: {model: p/quiz}}", "needs two outputs"),
        ("side_by_side=' '", "is blank"),
        ("decision.design=independent", "judges pairs"),
    ],
)
def test_a_suite_that_cannot_be_compared_is_refused(omk, provider, override, cause):
    omk.write(beside(provider()), questions(2))
    said = omk("plan", "--set", override, exits=2).stderr
    assert cause in said and "design: decision.design" not in said
