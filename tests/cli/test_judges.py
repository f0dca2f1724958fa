"""Judges and embeddings, through a scripted provider."""

import json

import pytest

ROWS = [
    {"input": f"Question {n}?", "expected": "gold", "old": "quality=2", "new": "quality=5"} for n in range(6)
]
SCHEMA_REFUSED = {"status": 400, "body": {"error": {"message": "No.", "param": "response_format"}}}
PROSE = {"body": {"choices": [{"message": {"content": "Fine."}}]}}


def suite(server, judge="judge", **more):
    return {
        "providers": {"p": {"base_url": server.url}},
        "targets": {"old": {"column": "old"}, "new": {"column": "new"}},
        "judges": [f"p/{judge}"],
    } | more


def requests(server):
    return [each["body"] for each in server._get("/requests")]


@pytest.mark.parametrize(
    ("check", "key"),
    [
        ({"rubric": "Is right."}, "score"),
        ({"side_by_side": "Is right."}, "winner"),
        ({"assertions": [{"type": "meets_criterion", "criterion": "Is right."}]}, "pass"),
    ],
)
def test_an_invalid_reply_is_asked_for_once_more_with_its_schema(omk, provider, check, key):
    server = provider("--record")
    omk.write(suite(server, "judge-chatty", **check), ROWS)
    result = omk.json("run")
    assert (result["decision"]["verdict"], result["usage"]["calls"]) == ("PROGRESS", 24)
    schemas = [
        each["response_format"]["json_schema"] for each in requests(server) if "response_format" in each
    ]
    assert len(schemas) == 12 and schemas[0]["strict"]
    assert list(schemas[0]["schema"]["properties"]) == ["reasoning", key, "reason"]
    omk("verify", exits=0)
    for way in "--replay", "--reuse":
        assert omk.json("run", way, result["path"])["result_digest"] == result["result_digest"]
    assert server.stats()["requests"] == 24


@pytest.mark.parametrize(
    "setting",
    [{"judging": {"structured": True}}, {"judges": [{"model": "p/judge-chatty", "structured": True}]}],
)
def test_structured_enforces_the_schema_from_the_start(omk, provider, setting):
    omk.write(suite(provider(), "judge-chatty", rubric="Is right.") | setting, ROWS)
    assert omk.json("run", exits=0)["usage"]["calls"] == 12


@pytest.mark.parametrize(
    ("script", "decision", "calls"),
    [([PROSE, PROSE], {}, 3), ([PROSE, SCHEMA_REFUSED], {}, 3), ([PROSE], {"standard": "reference"}, 2)],
)
def test_a_reply_that_stays_invalid_spoils_one_reading_and_stops_nothing(
    omk, provider, script, decision, calls
):
    server = provider("--script", json.dumps(script))
    omk.write(
        suite(server, rubric="Is right.", decision=decision, targets={"new": {"column": "new"}}), ROWS[:1]
    )
    result = omk.json("run", exits=3)
    assert (result["status"], server.stats()["requests"]) == ("completed", calls - 1)
    assert result["targets"]["new"]["unobserved"] == {"judge-response-non-json": 1}
    omk("verify", exits=0)


def test_a_second_ask_keeps_to_the_budget_and_is_resumed(omk, provider):
    server = provider()
    omk.write(suite(server, "judge-chatty", rubric="Is right.", budget={"calls": 15}), ROWS)
    assert omk.json("run", exits=3)["status"] == "budget-exhausted" and server.stats()["requests"] <= 15
    omk("verify", exits=0)
    omk("resume", "--set", "budget.calls=24", exits=0)
    assert server.stats()["requests"] == 24


def test_a_criterion_may_have_a_reference_a_prompt_and_examples(omk, provider):
    server, example = provider("--record"), {"output": "Lyon", "reason": "Wrong city."}
    own = {"criterion": "Is right.", "reference": "{{ expected }}", "prompt": "You grade for Acme."}
    checks = {
        "rubric": {"right": own | {"examples": [example | {"score": 1}]}},
        "assertions": [{"type": "meets_criterion", "examples": [example | {"pass": False}]} | own],
    }
    omk.write(suite(server, **checks), ROWS)
    found = omk.json("run", exits=0)["targets"]["new"]["metrics"]
    assert (found["right"]["value"], found["correct"]["value"]) == (5, 1)
    for system, user in ([each["content"] for each in body["messages"]] for body in requests(server)):
        assert (
            system.startswith("You grade for Acme.")
            and "Wrong city." in system
            and "You grade one" not in system
        )
        assert "\ngold\n</reference-" in user
    assert "give it `pass: true`" in omk("plan", "--set", "assertions.0.examples.0.score=3", exits=2).stderr


def test_a_judge_sees_the_end_of_a_long_trace(omk, provider):
    (omk.folder / "agent.py").write_text(
        "def answer(text):\n"
        "    calls = [{'tool': 'read', 'input': n, 'output': 'x' * 500} for n in range(20)]\n"
        "    calls.append({'tool': 'test', 'output': 'x' * 500 + 'quality=5'})\n"
        "    return {'output': 'Done.', 'toolCalls': calls}\n"
    )
    omk.write(
        suite(provider(), rubric="The tests passed.", targets={"new": {"python": "agent.py:answer"}}),
        ROWS[:1],
    )
    assert omk.json("run")["targets"]["new"]["mean"] == 5


def test_similarity_is_the_cosine_and_is_paid_for_under_the_budget(omk, provider):
    server = provider("--record")
    checks = {
        "embeddings": "p/small",
        "metrics": {"near": {"type": "similarity", "value": "{{ expected }}"}},
        "assertions": [{"type": "similarity_min", "reference": "{{ expected }}", "threshold": 0.97}],
        "prices": {"p/small": {"input": 1, "output": 0}},
        "budget": {"usd": 1},
    }
    rows = [{"input": "q", "expected": ["c", "aaaabbb"], "old": "", "new": "aaabbbb"}]
    omk.write(suite(server, **checks), rows)
    assert omk.json("plan")["calls"] == 2
    result = omk.json("run")
    found = [
        [arm["metrics"][name]["value"] for name in ("near", "correct")] for arm in result["targets"].values()
    ]
    assert found == [[0, 0], [24 / 25, 0]]
    assert requests(server) == [{"model": "small", "input": ["aaabbbb", "c", "aaaabbb"]}] * 2
    assert result["usage"]["cost_usd"] == 0.002
    omk("verify", exits=0)
    assert omk.json("run", "--set", "budget.usd=0.00001", exits=3)["usage"]["calls"] == 0
    assert "has no price" in omk("plan", "--set", "prices=null", exits=2).stderr
    assert "add `embeddings:" in omk("plan", "--set", "embeddings=null", exits=2).stderr
    assert "serves no embeddings" in omk("plan", "--set", "embeddings=anthropic/x", exits=2).stderr
    key = "embeddings={model: p/small, params: {api_key: q8Zt4mW1xK7pL3vB9nR2}}"
    assert "this is a key" in omk("plan", "--set", key, exits=2).stderr


def test_embeddings_may_come_from_a_function(omk):
    (omk.folder / "local.py").write_text(
        "import numpy\n"
        "def embed(request):\n"
        "    return numpy.array([[len(text), 4] for text in request['input']])\n"
    )
    suite = {
        "targets": {"new": {"column": "new"}},
        "providers": {"local": {"python": "local.py:embed"}},
        "embeddings": "local/any",
        "metrics": {"near": {"type": "similarity", "value": "abcd"}},
    }
    omk.write(suite, [{"input": "q", "new": "abc"}])
    assert omk.json("run", exits=0)["targets"]["new"]["mean"] == pytest.approx(28 / (5 * 32**0.5), abs=1e-6)
