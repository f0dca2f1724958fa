"""A failure must never be graded as an answer, and an answer must be graded as it was given."""

import json

import pytest

from tests.suites import completion, questions


def outputs(omk, target, *, exits, env=None, rows=2, **keys):
    suite = {"targets": {"t": target}, "assertions": [{"type": "contains", "value": "RIGHT"}]}
    omk.write(suite | {"run": {"retries": 0}} | keys, questions(rows))
    omk("run", exits=exits, env=env)
    return {json.loads(line)["output"] for line in omk("export", "--format", "jsonl").stdout.splitlines()}


@pytest.mark.parametrize(
    "text", ["<!DOCTYPE html><html><body>Sign in RIGHT now", "<h1>Sign in RIGHT now</h1>"]
)
def test_a_sign_in_page_is_no_answer(omk, serve, text):
    page = (200, text, {"content-type": "text/html"})
    assert outputs(omk, {"url": serve(lambda request: page).url}, exits=3) == {None}
    assert "web page" in omk("show").stdout


def test_a_plain_answer_that_is_labelled_html_is_one(omk, serve):
    app = serve(lambda request: (200, "<b>RIGHT</b>", {"content-type": "text/html"}))
    assert outputs(omk, {"url": app.url}, exits=0) == {"<b>RIGHT</b>"}


@pytest.mark.parametrize("kind", ["function", "command", "logging command", "indenting command", "app"])
@pytest.mark.parametrize(
    ("result", "graded", "exits"),
    [
        ({"ok": False, "error": "RIGHT now we are busy", "status": 429}, None, 3),
        ({"error": "RIGHT now we are busy"}, None, 3),
        ({"error": "RIGHT now we are busy", "status_code": 429, "request_id": "a", "answer": None}, None, 3),
        ({"success": False, "message": "RIGHT now we are busy"}, None, 3),
        ({"output": "RIGHT", "error": "tried twice"}, "RIGHT", 0),
        ({"output": "WRONG", "debug": "RIGHT"}, "WRONG", 1),
    ],
)
def test_a_result_is_read_whatever_else_comes_with_it(omk, serve, kind, result, graded, exits):
    (omk.folder / "app.py").write_text(f"def answer(input): return {result!r}")
    targets = {
        "function": {"python": "app.py:answer"},
        "command": {"command": ["echo", json.dumps(result)]},
        "logging command": {"command": ["echo", f"starting\n{json.dumps(result)}\ndone in 1 s"]},
        "indenting command": {"command": ["echo", f"{json.dumps(result, indent=2)}\ndone"]},
        "app": {"url": serve(lambda request: result).url},
    }
    assert outputs(omk, targets[kind], exits=exits) == {graded}


def test_an_app_may_ask_for_its_whole_response_to_be_graded(omk, serve):
    app = serve(lambda request: {"output": 1, "debug": "RIGHT"})
    assert outputs(omk, {"url": app.url, "pointer": ""}, exits=0) == {'{"output": 1, "debug": "RIGHT"}'}


def test_an_answer_that_shows_a_result_in_a_code_fence_stays_whole(omk):
    text = 'RIGHT:\n```\n{"output": 1}\n```'
    assert outputs(omk, {"command": ["echo", text]}, exits=0) == {text}


def test_empty_replies_are_counted_against_their_target(omk, serve):
    server = serve(lambda request: completion(None if request.body["model"] == "mute" else "Lyon"))
    targets = {"old": {"model": "p/plain"}, "new": {"model": "p/mute"}}
    checks = [{"type": "not_contains", "value": "Lyon"}]
    omk.write(
        {"providers": {"p": {"base_url": server.url}}, "targets": targets, "assertions": checks},
        questions(20),
    )
    summary = omk("run", exits=1).stdout
    assert summary.startswith("REGRESSION") and "new: outputs: 20 empty" in summary
    omk("verify", exits=0)


def test_a_value_that_is_no_key_is_graded_as_delivered(omk, serve):
    text = f"RIGHT: reports/q1.csv, 2024-10-21, customer_orders_2024, <|endoftext|>, {'a1' * 20}"
    env = {"S3_KEY": "reports/q1.csv", "API_VERSION": "2024-10-21", "TABLE_KEY": "customer_orders_2024"}
    more = {"EMAIL_SIGNATURE": "Best regards, Acme", "JIRA_KEY": "SUP-12345", "TENANT": "customer4711ab"}
    more["PASSWORD_RESET_LINK"] = "https://acme.example/reset"
    text, env = f"{text}, {', '.join(more.values())}", env | more
    env |= {"EOS_TOKEN": "<|endoftext|>", "GIT_SHA": "a1" * 20}
    app = {
        "url": serve(lambda request: text).url,
        "headers": {"Version": "${API_VERSION}", "X-Build": "${GIT_SHA}", "X-Tenant": "${TENANT}"},
    }
    for target in app, {"command": ["echo", text]}:
        assert outputs(omk, target, exits=0, env=env) == {text}


def test_an_answer_is_the_same_however_the_server_splits_off_thinking(omk, serve):
    beside = {"choices": [{"message": {"reasoning_content": "Hm.", "content": "\n\nRIGHT"}}]}
    replies = iter([completion("<think>Hm.</think>\n\nRIGHT"), beside])
    providers = {"p": {"base_url": serve(lambda request: next(replies)).url}}
    assert outputs(omk, {"model": "p/m"}, exits=0, providers=providers) == {"RIGHT"}


def test_a_tool_call_with_no_id_goes_back_under_the_id_of_its_result(omk, serve):
    def answer(request):
        *_, asked, last = [None, *request.body["messages"]]
        if last["role"] == "tool":
            return completion(f"RIGHT {asked['tool_calls'][0]['id']} {last['tool_call_id']}")
        call = {"id": "", "type": "function", "function": {"name": "run", "arguments": "{}"}}
        return {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]}

    target = {"model": "p/m", "mocks": [{"tool": "run", "return": "done"}]}
    assert outputs(omk, target, exits=0, providers={"p": {"base_url": serve(answer).url}}) == {
        "RIGHT call_0 call_0"
    }
    omk("verify", exits=0)
