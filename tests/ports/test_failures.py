import gzip
import json
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import trio

from omk_runtime.ports import http
from tests.providers.conftest import requests


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


OVERFLOW = "This model's maximum context length is 8192 tokens; lower max_tokens"
SPEND_LIMIT = {"error_code": "enforced_spend_limit_reached"}
CASES = [
    (429, error("Slow down", code="rate_limit_exceeded"), "rate-limited", "Slow down"),
    (429, [error("You exceeded your current quota, check billing_details", code=429)], "rate-limited", ""),
    (429, error(type="insufficient_quota"), "fatal", "add credit"),
    (429, error(code="project_spend_limit_exceeded"), "fatal", "add credit"),
    (429, error(type="rate_limit_error", details=SPEND_LIMIT), "fatal", "add credit"),
    (429, error("Request too large for gpt-5 on tokens per min"), "rejected", "Shorten"),
    (400, error("Your credit balance is too low"), "fatal", "add credit"),
    (422, error(type="budget_exceeded"), "fatal", "add credit"),
    (402, "", "fatal", "add credit"),
    (401, error("Who?"), "fatal", "providers.p.api_key_env"),
    (403, "<html>Forbidden</html>", "denied", "Forbidden"),
    (400, [error("API key not valid. Please pass a valid API key.")], "fatal", "api_key_env"),
    (404, error(code="model_not_found"), "fatal", "model's name"),
    (400, error("foo/bar is not a valid model ID", code=400), "fatal", "model's name"),
    (400, error("No", code="unsupported_value", param="top_p"), "fatal", "`top_p`"),
    (400, error("`temperature` is deprecated for this model"), "fatal", "`temperature`"),
    (
        400,
        error(code="unsupported_parameter", param="max_tokens"),
        "fatal",
        "cap_param: max_completion_tokens",
    ),
    (400, error(OVERFLOW, param="max_tokens"), "rejected", "Shorten"),
    (400, error(type="exceed_context_size_error"), "rejected", "Shorten"),
    (400, error("prompt is too long: 210000 tokens"), "rejected", "Shorten"),
    (400, error("Empty", param="messages[0].content"), "rejected", "Empty"),
    (400, error("messages.1: do not stop with an assistant turn"), "rejected", ""),
    (403, error("Incorrect API key"), "fatal", "api_key_env"),
    (400, error("max_tokens is too large for this input", param="max_tokens"), "denied", "`max_tokens`"),
    (402, error("Wait", metadata={"reason": "in_flight_budget_exhausted"}), "rate-limited", "Wait"),
    (
        429,
        [error("Spent", details=[{"violations": [{"quotaId": "RequestsPerDayPerModel"}]}])],
        "fatal",
        "day",
    ),
    (429, error("Limit reached on requests per day (RPD)"), "fatal", "day's quota"),
    (429, [error("Slow", details=[{"violations": [{"quotaId": "RequestsPerMinute"}]}])], "rate-limited", ""),
    (400, error("Provider error", metadata={"raw": "prompt is too long"}), "rejected", "prompt is too long"),
    (502, error("Provider error", metadata={"error_type": "context_length_exceeded"}), "rejected", "Shorten"),
    (
        200,
        error("Provider error", metadata={"error_type": "rate_limit_exceeded"}),
        "rate-limited",
        "exceeded",
    ),
    (
        200,
        {"choices": [{"finish_reason": "network_error", "message": {"content": "part"}}]},
        "transient",
        "net",
    ),
    (200, {"choices": [{"message": {"content": "a"}}], "usage": {"cost": 1e308}}, "rejected", "1e+308"),
    (400, error("Bad input", code="invalid_prompt", param="prompt"), "rejected", "Bad input"),
    (500, error("The filter is down", code="content_filter_error"), "transient", "down"),
    (413, "", "rejected", "413"),
    (407, "", "fatal", "proxy"),
    (503, error("No provider meets your routing requirements"), "fatal", "`provider`"),
    *[(status, "<h1>\x1b[2JOops</h1>", "transient", "\\x1b[2JOops") for status in (408, 409, 500, 503, 529)],
    (504, "", "transient", "504"),
    (200, error("Upstream died", code=502), "transient", "Upstream died"),
    (200, error("Slow", code=429), "rate-limited", "Slow"),
    (200, error("Pay", code=402), "fatal", "add credit"),
    (200, {"error": "plain"}, "transient", "plain"),
    (200, {"choices": [{"error": {"code": 429}, "message": {"content": "part"}}]}, "rate-limited", ""),
    (200, {"choices": [{"finish_reason": "error", "message": {"content": "part"}}]}, "transient", "`error`"),
    (200, {"status": "failed", "error": {"code": "rate_limit_exceeded"}}, "rate-limited", ""),
    (200, {"choices": []}, "transient", "`protocol`"),
    (200, "<html>Sign in</html>", "unreachable", "Sign in"),
    (200, "[" * 5000, "transient", "`base_url`"),
]


async def test_each_error_is_sorted_and_says_what_to_do(scripted, client):
    server = scripted(*({"status": status, "body": body} for status, body, _, _ in CASES))
    ask = client(params={"temperature": 0, "max_tokens": 9, "stop": ["."]}, base_url=server.url)
    for status, body, cause, says in CASES:
        failure = await ask()
        assert (failure.cause, failure.billed) == (cause, status in (200, 502, 504)), (body, failure)
        assert says in failure.message
    assert server.stats()["requests"] == len(CASES)


def ending(reason, content="", **more):
    return {"choices": [{"finish_reason": reason, "message": {"content": content}, **more}]}


ANSWERS = [
    (400, error("Filtered", code="content_filter", param="prompt"), "refused", "", "content_filter"),
    (403, error("gpt-5 requires moderation. Your input was flagged", code=403), "refused", "", "flagged"),
    (400, error("No", code="cyber_policy"), "refused", "", "cyber_policy"),
    (200, {"status": "failed", "error": {"code": "bio_policy"}}, "refused", "", "bio_policy"),
    (400, error("Output blocked by content filtering policy"), "refused", "", "blocked"),
    (400, error("Could not finish: max_tokens or model output limit was reached"), "truncated", "", "limit"),
    (
        400,
        error("Bad tools", code="tool_use_failed", failed_generation="<f=x"),
        "bad-tool-call",
        "<f=x",
        "Bad",
    ),
    (500, error("error parsing tool call: raw='{'"), "bad-tool-call", "", "parsing"),
    (200, ending("MALFORMED_FUNCTION_CALL"), "bad-tool-call", "", "MALFORMED_FUNCTION_CALL"),
    (200, ending("error", native_finish_reason="MALFORMED_FUNCTION_CALL"), "bad-tool-call", "", "MALFORMED"),
    (200, ending("sensitive", "Half"), "refused", "Half", "sensitive"),
    (200, ending("eos_token", "Whole"), "finished", "Whole", "eos_token"),
    (200, ending("stop", None), "empty", "", ""),
    (200, ending("stop", " "), "empty", " ", ""),
]


async def test_what_the_model_itself_did_is_an_answer_with_the_servers_reason(scripted, client):
    ask = client(base_url=scripted(*({"status": status, "body": body} for status, body, *_ in ANSWERS)).url)
    for _, body, stop, text, reason in ANSWERS:
        reply = await ask()
        assert (reply.stop, reply.text) == (stop, text), body
        assert reason in (reply.reason or "")


@pytest.mark.parametrize(("size", "says"), [(10, None), (200 << 20, "32 MiB")])
async def test_a_reply_is_unpacked_only_up_to_the_limit(serve, client, size, says):
    packed = gzip.compress(gzip.compress(b" " * size + json.dumps(ending("stop", "hi")).encode(), 1))
    server = serve(lambda request: (200, packed, {"content-encoding": "gzip, gzip"}))
    outcome = await client(base_url=server.url)()
    assert says in outcome.message if says else outcome.text == "hi"


async def test_the_server_may_say_whether_to_retry(scripted, client):
    steps = [{"status": s, "headers": {"x-should-retry": v}} for s, v in ((400, "true"), (500, "false"))]
    ask = client(base_url=scripted(*steps).url)
    assert [(await ask()).cause for _ in steps] == ["transient", "rejected"]


async def test_wait_hints(scripted, client):
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    hints = {
        "2.5": 2.5,
        "86400": 86400,
        date: pytest.approx(3600, abs=120),
        "Mon, 01 Jan 2001 00:00:00 GMT": 0,
    }
    hints |= dict.fromkeys(["soon", "nan", "inf", "-1"])
    steps = [{"headers": {"retry-after": text}} for text in hints]
    steps += [{"headers": {"retry-after": "9", "retry-after-ms": "250"}}]
    steps += [{"body": [error(details=[{"retryDelay": "17s"}])]}]
    ask = client(base_url=scripted(*(step | {"status": 429} for step in steps)).url)
    assert [(await ask()).wait_s for _ in steps] == [*hints.values(), 0.25, 17]


async def test_no_redirect_is_followed(scripted, client):
    elsewhere = scripted()
    step = {"status": 307, "headers": {"location": f"{elsewhere.url}/chat/completions"}}
    failure = await client(base_url=scripted(step).url)()
    assert failure.cause == "fatal" and "redirect" in failure.message
    assert requests(elsewhere) == []


async def test_a_dead_endpoint_is_unreachable_and_free(client):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        failure = await client(base_url=url)()
    assert (failure.cause, failure.billed) == ("unreachable", False) and url in failure.message


async def test_a_dropped_connection_may_have_been_paid_for(scripted, client):
    ask = client(base_url=scripted({"drop": True}).url)
    failure = await ask()
    assert (failure.cause, failure.billed) == ("transient", True)
    assert (await ask()).text == "hi"


async def test_a_reply_past_the_limit_is_refused(provider, client, monkeypatch):
    monkeypatch.setattr(http, "MAX_RESPONSE_BYTES", 1 << 20)
    ask = client(base_url=provider().url)
    failure = await ask("x" * (2 << 20))
    assert (failure.cause, failure.billed) == ("rejected", True) and "1 MiB" in failure.message
    assert (await ask()).text == "hi"


async def test_odd_text_arrives_well_formed(scripted, client):
    body = "\n\n" + json.dumps({"choices": [{"message": {"content": "a\ud800\x00b"}}]})
    assert (await client(base_url=scripted({"body": body}).url)()).text == "a\ufffd\x00b"


async def test_no_hidden_limit_cuts_a_slow_reply(provider, client, mock_clock, nursery):
    server, replies = provider(), trio.open_memory_channel(1)
    server.hold()
    ask = client(base_url=server.url)

    async def call():
        await replies[0].send(await ask())

    nursery.start_soon(call)
    while not (await trio.to_thread.run_sync(server.stats))["held"]:
        pass
    mock_clock.jump(86_400)
    await trio.to_thread.run_sync(server.release)
    assert (await replies[1].receive()).text == "hi"
