"""A stream gives what a plain call gives, or else no answer at all."""

import gzip
import json
import re
import threading
import time
from functools import partial
from itertools import pairwise

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from omk_runtime.core.ports import Failure, Reply
from omk_runtime.core.records import Answer, Coordinate
from omk_runtime.core.tally import use_of
from omk_runtime.plan.models import Tool
from omk_runtime.providers import caller
from omk_runtime.providers.streams.events import Event, ServerSentEvents
from tests.conftest import ROOT
from tests.providers.conftest import KEY, PROTOCOLS, requests
from tests.suites import completion

RECORDED = sorted(path.stem for path in (ROOT / "fixtures/streams").glob("*.sse"))
DONE = "data: [DONE]\n\n"


def sse(*events):
    return "".join(f"data: {json.dumps(each)}\n\n" for each in events)


def said(content=None, reason=None, **delta):
    return sse({"choices": [{"index": 0, "delta": {"content": content, **delta}, "finish_reason": reason}]})


def untimed(reply):
    return replace(reply, first_token_ms=None)


@pytest.fixture
def streamed(serve, client):
    """Call a server that sends these pieces. A number is a pause."""

    def send(pieces):
        for piece in pieces:
            if isinstance(piece, float):
                time.sleep(piece)
            else:
                yield piece

    def call(*pieces, **config):
        server = serve(lambda _: send(pieces))
        return client(base_url=server.url, **{"stream": True} | config)()

    return call


@pytest.mark.parametrize("name", RECORDED)
async def test_a_real_stream_gives_the_plain_reply_and_no_part_of_it_does(serve, client, name):
    plain, whole = ((ROOT / "fixtures/streams" / f"{name}.{kind}").read_bytes() for kind in ("json", "sse"))
    replies = [plain]
    url, protocol = serve(lambda _: replies.pop()).url, name.partition(".")[0]
    expected = await client(base_url=url, protocol=protocol)()
    call = client(base_url=url, protocol=protocol, stream=True)
    replies.append(iter([whole]))
    reply = await call()
    assert expected.usage.tokens
    assert (reply.text, reply.stop, reply.usage) == (expected.text, expected.stop, expected.usage)
    calls = [[(each.name, each.arguments) for each in one.tool_calls] for one in (reply, expected)]
    assert calls == [[("get_weather", {"city": "Paris"})] * 2 if "tool" in name else []] * 2
    starts = [0, *(found.end() for found in re.finditer(b"\n\n", whole))][:-1]
    for cut in (*starts, *(start + 9 for start in starts), len(whole) - 3):
        replies.append(iter([whole[:cut]]))
        failure = await call()
        assert (type(failure), failure.cause, failure.billed) == (Failure, "transient", True), cut


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_every_kind_of_reply_is_the_same_when_streamed(provider, client, protocol):
    server = provider("--usage", "cached", "--record")
    for model in ("echo", "agent", "cut", "refuse"):
        plain, stream = (
            client(f"p/{model}", base_url=server.url, protocol=protocol, stream=x) for x in (None, True)
        )
        prompt, tools = 'é😀 call:add {"a": 1} call:now', [Tool("add"), Tool("now")]
        expected, reply = await plain(prompt, tools=tools), await stream(prompt, tools=tools)
        assert (untimed(reply), expected.first_token_ms) == (expected, None)
        assert reply.first_token_ms > 0
        assert caller(plain.model)([]) == caller(stream.model)([])
    assert [each["body"].get("stream") for each in requests(server)] == [None, True] * 4


@pytest.mark.slow
def test_the_makers_sdks_read_the_scripted_streams(provider):
    import anthropic
    import openai

    url, asked = provider().url, [{"role": "user", "content": 'call:add {"a": 1}'}]
    with openai.OpenAI(base_url=url, api_key="x") as sdk:
        with sdk.chat.completions.stream(model="agent", messages=asked) as stream:
            assert (
                stream.get_final_completion().choices[0].message.tool_calls[0].function.arguments
                == '{"a": 1}'
            )
        with sdk.responses.stream(model="echo", input="Paris") as stream:
            assert stream.get_final_response().output_text == "Paris"
    with (
        anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="x") as sdk,
        sdk.messages.stream(model="agent", messages=asked, max_tokens=9) as stream,
    ):
        message = stream.get_final_message()
    assert (message.content[0].input, message.usage.input_tokens, message.usage.output_tokens) == (
        {"a": 1},
        20,
        5,
    )


async def test_a_connection_serves_one_stream_after_another(provider, client):
    server = provider()
    call = client(base_url=server.url, stream=True)
    assert [(await call(str(n))).text for n in range(20)] == [*map(str, range(20))]
    assert server.stats()["connections"] < 12  # on a busy machine, a response may end too late to keep it


async def test_no_call_follows_a_stream_on_a_connection_that_llama_cpp_is_closing(client):
    async def answer_once(connection):
        await connection.receive_some()
        events = (said("Paris", "stop") + DONE).encode()
        head = b"HTTP/1.1 200 OK\r\nServer: llama.cpp\r\nContent-Length: %d\r\n\r\n" % len(events)
        await connection.send_all(head + events)
        while (received := await connection.receive_some()) and not received.startswith(b"POST"):
            pass

    async with trio.open_nursery() as nursery:
        (listener,) = await nursery.start(partial(trio.serve_tcp, answer_once, 0, host="127.0.0.1"))
        call = client(base_url=f"http://127.0.0.1:{listener.socket.getsockname()[1]}", stream=True)
        assert [(await call()).text for _ in range(2)] == ["Paris"] * 2
        nursery.cancel_scope.cancel()


@given(st.lists(st.integers(0, 80)), st.sampled_from(["\n", "\r\n", "\r"]))
def test_events_do_not_depend_on_how_the_bytes_arrive(cuts, ending):
    text = "\ufeff: hello\n\nevent: a\ndata: é😀\u2028\ndata:  two\nid: 1\n\ndata\n\ndata:x\n\ndata: cut"
    data, parser = text.replace("\n", ending).encode(), ServerSentEvents()
    bounds = sorted({0, *cuts, len(data)})
    chunks = filter(None, (data[start:end] for start, end in pairwise(bounds)))
    events = [event for chunk in (*chunks, b"") for event in parser.feed(chunk)]
    assert events == [Event("a", "é😀\u2028\n two"), Event("", ""), Event("", "x")]


@pytest.mark.parametrize(
    ("protocol", "events", "cause"),
    [
        ("openai", said("Par") + DONE, "transient"),
        ("openai", said("Par") + "data: {broken\n\n" + said("s", "stop") + DONE, "transient"),
        ("openai", said("Par") + sse({"error": {"code": 429, "message": "slow"}}) + DONE, "rate-limited"),
        ("openai", said("Par") + said(reason="error") + DONE, "transient"),
        ("anthropic", sse({"type": "error", "error": {"type": "overloaded_error"}}), "transient"),
        ("anthropic", sse({"type": "message_start", "message": {}}, {"type": "message_stop"}), "transient"),
        ("openai-responses", sse({"type": "error", "code": "rate_limit_exceeded"}), "rate-limited"),
        ("openai-responses", sse({"type": "response.failed", "response": {"output": []}}), "transient"),
        ("openai-responses", DONE, "transient"),
    ],
)
async def test_a_stream_that_goes_wrong_is_a_billed_failure(streamed, protocol, events, cause):
    failure = await streamed(events, protocol=protocol)
    assert (failure.cause, failure.billed) == (cause, True)


async def test_an_error_before_the_stream_is_sorted_as_ever(provider, client, monkeypatch):
    monkeypatch.setenv("P_KEY", KEY)
    failure = await client(base_url=provider("--key", "other").url, stream=True, api_key_env="P_KEY")()
    assert (failure.cause, failure.billed, KEY in failure.message) == ("fatal", False, False)


async def test_pieces_are_joined_before_keys_and_surrogates_are_seen_to(streamed, monkeypatch):
    monkeypatch.setenv("P_KEY", KEY)
    pieces = said(KEY[:9]), said(KEY[9:]), said(" \ud83d"), said("\ude00 \ud83d", "stop"), DONE
    reply = await streamed(*pieces, api_key_env="P_KEY")
    assert (reply.text, reply.usage.tokens) == ("[redacted] 😀 \ufffd", None)


async def test_tool_calls_with_no_index_keep_what_the_server_needs_back(streamed):
    def call(name, arguments, **more):
        return said(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])

    signed = {"google": {"thought_signature": "c2ln"}}
    thought = [{"type": "reasoning.text", "index": 0, "text": "hm"}]
    reply = await streamed(
        *(said(reasoning_details=thought), said(reasoning_details=[thought[0] | {"signature": "s"}])),
        *(call("add", '{"a"', id="1", extra_content=signed), call(None, ": 1}"), call("now", "{}", id="2")),
        said(reason="tool_calls") + DONE,
    )
    assert [(each.id, each.name, each.arguments) for each in reply.tool_calls] == [
        ("1", "add", {"a": 1}),
        ("2", "now", {}),
    ]
    assert reply.native["tool_calls"][0]["extra_content"] == signed
    assert reply.native["reasoning_details"] == [thought[0] | {"text": "hmhm", "signature": "s"}]


@pytest.mark.parametrize(
    ("arguments", "reason", "stop"),
    [
        ("", "tool_use", "tool-calls"),
        ('{"a', "max_tokens", "truncated"),
        ('{"a', "tool_use", "bad-tool-call"),
    ],
)
async def test_anthropics_thinking_keeps_its_signature(streamed, arguments, reason, stop):
    def delta(index, kind, **fields):
        return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **fields}}

    thinking = {"type": "thinking", "thinking": "", "signature": ""}
    use = {"type": "tool_use", "id": "1", "name": "now", "input": {}}
    events = sse(
        {"type": "message_start", "message": {"usage": {"input_tokens": 7, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": thinking},
        *(delta(0, "thinking_delta", thinking=word) for word in ("Let me", " see")),
        delta(0, "signature_delta", signature="c2ln"),
        {"type": "content_block_start", "index": 1, "content_block": use},
        delta(1, "input_json_delta", partial_json=arguments),
        {"type": "an_event_of_tomorrow"},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    )
    reply = await streamed(events, protocol="anthropic")
    assert (reply.stop, reply.reasoning, reply.usage.tokens) == (stop, "Let me see", 16)
    whole = [thinking | {"thinking": "Let me see", "signature": "c2ln"}, use]
    assert reply.native == (whole if stop == "tool-calls" else None)


@pytest.mark.parametrize(
    "thinking", [said(reasoning_content="Hm."), said("<think>Hm.") + said("</think>\n\n")]
)
async def test_the_first_token_is_the_first_of_the_answer(streamed, thinking):
    began = time.monotonic()
    reply = await streamed(said(""), thinking, 0.1, said("Par"), 0.4, said("is", "stop") + DONE)
    assert (reply.text, reply.reasoning) == ("Paris", "Hm.")
    assert 100 <= reply.first_token_ms < 1000 * (time.monotonic() - began) - 50


def test_a_turns_first_token_waits_for_its_tools_and_a_conversations_is_the_mean():
    def first_token(*replies):
        return use_of([Answer(Coordinate("t", "s", 0), "", each) for each in replies]).first_token_ms

    def reply(text, ms, stop="tool-calls"):
        return Reply(text, stop, first_token_ms=ms)

    loop = reply("", 100), reply("Let me look.", 20), reply("Paris", 5, "finished")
    assert first_token(*loop) == 120
    assert first_token(*loop, reply("Yes", 40, "finished")) == 80
    assert first_token(*loop, Reply("Yes")) is None


async def test_silence_times_out_and_slowness_does_not(serve, client, streamed):
    over = threading.Event()

    def hanging(*events):
        yield from events
        over.wait(60)

    replies = [hanging(said("Paris", "stop"), DONE), hanging(said("Par")), hanging()]
    call = client(base_url=serve(lambda _: replies.pop()).url, stream=True, idle_timeout_s=0.2)
    try:
        for failure in (await call(), await call()):
            assert (failure.cause, failure.billed) == ("timed-out", True)
            assert "run.idle_timeout_s (0.2 s)" in failure.message
        whole = await client(base_url=call.model.base_url, stream=True)()
        assert whole.text == "Paris"  # though the server never ends its response
    finally:
        over.set()
    slow = await streamed(*(": working\n\n", 0.1) * 15, said("Paris", "stop") + DONE, idle_timeout_s=1.2)
    assert slow.text == "Paris"


async def test_a_server_may_not_do_as_it_is_asked(serve, client):
    events = said("Paris", "stop") + DONE
    replies = [
        (True, completion("Paris")),
        (True, (200, events, {"content-type": "application/json"})),
        (True, (200, gzip.compress(events.encode()), {"content-encoding": "gzip"})),
        (True, iter([events.removesuffix("\n")])),
        (None, iter([events])),
    ]
    for stream, given_reply in replies:
        reply = await client(base_url=serve(lambda _, reply=given_reply: reply).url, stream=stream)()
        assert (reply.text, reply.first_token_ms > 0) == ("Paris", True)


async def test_a_cost_in_the_headers_of_a_stream_is_not_its_cost(serve, client):
    server = serve(lambda _: (200, iter([said("Paris", "stop") + DONE]), {"x-litellm-response-cost": "0"}))
    assert (await client(base_url=server.url, stream=True)()).usage.usd is None


async def test_an_endless_stream_is_given_up(serve, client):
    server = serve(lambda _: iter(lambda: b"data: " + b"x" * 2**20, None))
    failure = await client(base_url=server.url, stream=True)()
    assert (failure.cause, "32 MiB" in failure.message) == ("rejected", True)


async def test_streaming_turns_itself_on_where_the_provider_needs_it(scripted, client):
    refusal = {"status": 400, "body": {"error": {"message": "This model only support stream mode."}}}
    server = scripted(refusal | {"times": 2})
    assert (await client(base_url=server.url, stream=False)()).cause == "rejected"
    call = client(base_url=server.url)
    failure, reply = await call(), await call()
    assert (failure.cause, failure.billed, reply.text) == ("transient", False, "hi")
    for cap, stream in (21_333, None), (21_334, None), (21_334, False):
        await client(params={"max_tokens": cap}, base_url=server.url, protocol="anthropic", stream=stream)()
    assert [each["body"].get("stream") for each in requests(server)] == [None, None, True, None, True, None]


async def test_stream_options_of_the_suites_own_do_not_lose_the_usage(provider, client):
    params = {"stream_options": {"include_obfuscation": False}}
    assert (await client(params=params, base_url=provider().url, stream=True)()).usage.tokens == 25
