import time

import pytest

from tests.suites import questions, quiz


def streaming(server, **more):
    return quiz(server, providers={"p": {"base_url": server.url, "stream": True}}, **more)


def test_a_streamed_run_has_the_plain_runs_result_and_shares_its_answers(omk, provider):
    server = provider()
    omk.write(quiz(server, judges=1), questions(12))
    plain = omk.json("run")
    omk.write(streaming(server, judges=1), questions(12))
    reused, streamed = omk.json("run", "--reuse", "latest"), omk.json("run")
    assert plain["result_digest"] == streamed["result_digest"] == reused["result_digest"]
    assert server.stats()["requests"] == 2 * 48
    metrics = streamed["targets"]["new"]["metrics"]
    assert 0 < metrics["first_token"]["value"] <= metrics["latency"]["value"]
    assert "first_token" not in plain["targets"]["new"]["metrics"]
    omk("verify", exits=0)


def test_a_rule_on_the_first_token_streams_the_targets_and_reuses_no_plain_answer(omk, provider):
    server = provider("--record")
    omk.write(quiz(server, judges=1), questions(12))
    omk("run")
    decision = {"guardrails": {"first_token": {"at_most": "60s"}}}
    omk.write(quiz(server, judges=1, decision=decision), questions(12))
    result = omk.json("run", "--reuse", "latest")
    sent = [(each["body"]["model"], each["body"].get("stream")) for each in server._get("/requests")[48:]]
    assert sent == [("quiz", True)] * 24
    assert result["comparisons"][0]["metrics"]["first_token"]["role"] == "guardrail"
    assert result["targets"]["new"]["metrics"]["first_token"]["value"] > 0


def test_a_resume_under_a_rule_on_the_first_token_reuses_no_plain_answer(omk, provider):
    server = provider("--record")
    omk.write(quiz(server), questions(12))
    omk("run")
    omk.write(quiz(server, decision={"guardrails": {"first_token": {"at_most": "60s"}}}), questions(12))
    omk("run", "--reuse", "latest", "--set", "budget.calls=4", exits=3)
    result = omk.json("resume", "--set", "budget.calls=100")
    assert [each["body"].get("stream") for each in server._get("/requests")[24:]] == [True] * 24
    assert result["usage"]["reused"] == 0


def test_an_app_that_is_slower_to_start_does_not_ship(omk, serve):
    def answer(request):
        time.sleep(0.5 if request.path == "/new" else 0)
        yield "data: RIGHT\n\ndata: [DONE]\n\n"

    url = serve(answer).url
    suite = {
        "targets": {name: {"url": f"{url}/{name}"} for name in ("old", "new")},
        "assertions": [{"type": "equals", "value": "RIGHT"}],
        "decision": {"primary": "first_token"},
        "run": {"concurrency": 32},
    }
    omk.write(suite, questions(30))
    result = omk.json("run")
    assert (result["decision"]["verdict"], result["targets"]["new"]["mean"] >= 500) == ("REGRESSION", True)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({"model": "p/quiz"}, "set `stream: true` for its provider"),
        ({"url": "http://127.0.0.1:9", "stream": False}, "set `stream: true` for the target"),
        ({"command": ["cat"]}, "use a model or an app"),
        ({"model": "p/quiz", "stream": True}, "set it for the model's provider"),
        ({"url": "http://127.0.0.1:9", "stream": {"untill": "x"}}, "until"),
    ],
)
def test_a_first_token_that_cannot_be_timed_is_refused(omk, target, words):
    suite = {
        "providers": {"p": {"base_url": "http://127.0.0.1:9", "stream": False}},
        "targets": {"old": target, "new": target},
        "assertions": [{"type": "contains", "value": "RIGHT"}],
        "decision": {"guardrails": {"first_token": {"margin": "10%"}}},
    }
    omk.write(suite, questions(2))
    refused = omk("plan")
    assert (refused.returncode > 0, words in " ".join(refused.stderr.split())) == (True, True), refused.stderr
