"""Missing evidence is shown per arm, and never becomes a score or a win."""

import base64
import json
import re

import pytest

from tests.suites import questions, quiz


def say(text):
    return "say:" + base64.b64encode(text.encode()).decode()


def judged(server, replies, **more):
    """Identical arms. The judge gives each output of the control the reply that its row asks for."""
    good = say('{"score": 4, "reason": "fine"}')
    rows = [
        {"input": f"Q{n}", "a": say(reply) if reply else good, "b": good} for n, reply in enumerate(replies)
    ]
    targets = {"a": {"column": "a"}, "b": {"column": "b"}}
    return {
        "providers": {"p": {"base_url": server.url}},
        "targets": targets,
        "judges": ["p/say"],
        **more,
    }, rows


def test_a_provider_that_fails_on_the_hard_samples_gives_no_verdict(omk, provider):
    server = provider("--fail-matching", "treated.*hard")
    targets = {"old": {"model": "p/echo"}, "new": {"model": "p/echo", "system": "treated"}}
    rows = [{"input": f"RIGHT {n}" if n < 6 else f"hard {n}"} for n in range(10)]
    omk.write(quiz(server, targets=targets, run={"retries": 1}), rows)
    result = omk.json("run", "--fail-on", "never", exits=3)
    assert result["decision"]["verdict"] is result["comparisons"][0]["verdict"] is None
    assert result["comparisons"][0]["estimate"] == 0
    assert [arm["coverage"]["failed"] for arm in result["targets"].values()] == [0, 4]
    said = omk("show").stdout
    assert "new lacks 4 of 10 readings" in said and "omk resume" in said and "Internal error" in said
    omk("verify", exits=0)
    assert omk.json("run", "--replay", "latest", exits=3)["result_digest"] == result["result_digest"]


def test_a_judge_that_fails_on_the_control_gives_the_treatment_no_win(omk, provider):
    server = provider()
    omk.write(*judged(server, ["no idea"] * 3 + [None] * 7, rubric="Good."))
    result = omk.json("run", exits=3)
    assert [arm["coverage"]["invalid"] for arm in result["targets"].values()] == [3, 0]
    assert result["comparisons"][0]["wins"] == 0
    assert result["decision"]["reasons"] == ["too-many-readings-missing"]
    omk("resume", result["run_id"], exits=3)
    assert server.stats()["requests"] == 23, "an invalid reply is asked for once more, and no more"


def test_a_clear_gain_survives_the_worst_case(omk, provider):
    server = provider("--fail-matching", r"accuracy=1.*Question [12]\?")
    omk.write(quiz(server, old=0.2, new=1, run={"retries": 0}), questions(40))
    assert "worst-case-applied" in omk.json("run", exits=0)["decision"]["reasons"]
    omk("run", "--replay", "latest", "--set", "decision.missing=complete", exits=3)


def test_a_treatment_that_drops_a_json_field_regresses(omk):
    rows = [{"input": f"Q{n}", "a": '{"city": "Paris"}', "b": '{"town": "Paris"}'} for n in range(20)]
    city = {"name": "city", "type": "exact_match", "pointer": "/city", "value": "Paris"}
    omk.write({"targets": {"a": {"column": "a"}, "b": {"column": "b"}}, "assertions": [city]}, rows)
    result = omk.json("run", exits=1)
    assert (result["decision"]["verdict"], result["targets"]["b"]["unobserved"]) == ("REGRESSION", {})
    result = omk.json("run", "--set", "decision.standard=reference", exits=3)
    assert result["targets"]["b"]["unobserved"] == {"pointer-unresolved": 20}


def test_an_invalid_reply_is_still_invalid_under_not(omk, provider):
    assertions = [{"type": "answer_relevancy", "not": True}]
    omk.write(*judged(provider(), ['{"score": "4", "reason": "x"}', None], assertions=assertions))
    assert omk.json("run", exits=3)["targets"]["a"]["unobserved"] == {"judge-score-malformed": 1}


def test_a_judge_cut_by_its_cap_names_the_cap(omk, provider):
    judges = [{"model": "p/cut", "params": {"max_tokens": 7}}]
    omk.write(*judged(provider(), [None], rubric="Good.", judges=judges))
    said = omk("run", exits=3).stdout
    assert "the judge's reply was cut off" in said and re.search(r"max_tokens.*7|7.*max_tokens", said)


def test_truncation_and_refusal_are_answers_counted_per_arm(omk, provider):
    targets = {name: {"model": f"p/{name}"} for name in ("quiz", "cut", "refuse")}
    omk.write(quiz(provider(), targets=targets), questions(4))
    result = omk.json("run", exits=1)
    assert [arm["faults"] for arm in result["targets"].values()] == [{}, {"truncated": 4}, {"refused": 4}]
    assert (result["usage"]["calls"], result["usage"]["output_tokens"]) == (12, 60)
    assert re.search(r"4 truncated(.|\n)*4 refused", omk("show").stdout)


@pytest.mark.parametrize(
    ("usage", "priced", "cost", "basis"),
    [
        (
            {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 800}},
            True,
            0.00056,
            "estimated",
        ),
        ({"prompt_tokens": 1000, "completion_tokens": 0, "cost": 0.25}, True, 0.5, "reported"),
        ({"prompt_tokens": 1000, "completion_tokens": 0}, False, None, None),
        (None, True, None, None),
    ],
)
def test_a_cost_says_where_it_came_from(omk, provider, usage, priced, cost, basis):
    prices = {"p/quiz": {"input": 1, "output": 4, "cache_read": 0.1}} if priced else {}
    body = {"choices": [{"message": {"content": "RIGHT"}}], "usage": usage}
    omk.write(
        quiz(provider("--script", json.dumps([{"body": body, "times": 2}])), prices=prices), questions(1)
    )
    used = omk.json("run")["usage"]
    assert (used["cost_usd"], used["cost_basis"]) == (cost, basis)
