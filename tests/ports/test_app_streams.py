"""Apps stream in many ways. Each gives its output or says what to set, and none gives a part of it."""

import json

import pytest

from omk_runtime.core.ports import Failure
from omk_runtime.plan.samples import Passage
from omk_runtime.targets.scripts import _identity

DONE = "[DONE]"
TYPED = [{"type": "status", "text": "searching"}, *({"type": "token", "text": x} for x in ("It is", " 42"))]
TYPED += [{"type": "done"}]
STATUS_AND_FINAL = [TYPED[0], {"type": "final", "text": "It is 42"}]


def events(*items):
    """An item is its data, or its name and data."""
    for item in items:
        name, data = item if isinstance(item, tuple) else ("", item)
        head = f"event: {name}\n" if name else ""
        yield f"{head}data: {data if isinstance(data, str) else json.dumps(data)}\n\n"


@pytest.mark.parametrize(
    ("items", "keys"),
    [
        (["It is", ("ping", "x"), " ", "42", DONE], {}),
        (['"It is"', '" 42"', ("end", "")], {}),
        ([{"output": "It is"}, {"output": " 42"}, {"usage": 2}, {"event": "message_end"}], {}),
        ([{"a": [{"b": "It is"}]}, {"a": []}, {"a": [{"b": " 42"}]}, DONE], {"pointer": "/a/0/b"}),
        ([{"t": "It is "}, {"t": 42}, DONE], {"pointer": "/t"}),
        ([{"t": "It is", "done": False}, {"t": " 42", "done": True}], {"pointer": "/t"}),
        ([{"t": "It is"}, {"t": " 42"}, {"t": "It is 42", "done": True}], {"pointer": "/t"}),
        ([{"step": 1}, ("final", {"answer": "It is 42"})], {"pointer": "/answer"}),
        (TYPED, {"pointer": "/text", "stream": {"event": "token"}}),
        (STATUS_AND_FINAL, {"pointer": "/text", "stream": {"event": "final"}}),
        ([*TYPED[1:3], {"type": "done", "text": "It is 42"}], {"pointer": "/text"}),
        ([TYPED[1], {"type": "status", "done": True}, *TYPED[2:]], {"pointer": "/text"}),
        ([("final", "It is 42")], {}),
        ([("status", "searching"), ("complete", "It is 42")], {"stream": {"event": "complete"}}),
        (["It is", " 42", DONE], {"stream": {"event": "message"}}),
        (["It is", " 42", ("bye", "")], {"stream": {"until": "bye"}}),
        (["It", "It is", "It is 42", DONE], {"stream": {"cumulative": True}}),
    ],
)
async def test_a_whole_stream_gives_the_output_and_a_part_of_it_never_does(bench, server, items, keys):
    async with bench.open(url=server.url, **keys):
        server.replies.append(events(*items))
        assert (await bench.ask()).text == "It is 42"
        assert bench.reply.first_token_ms > 0
        for cut in range(len(items)):
            server.replies.append(events(*items[:cut]))
            failure = await bench.ask()
            assert (type(failure), failure.cause, failure.billed) == (Failure, "transient", True)


@pytest.mark.parametrize(
    ("items", "keys", "cause", "words"),
    [
        (["It is", " 42"], {}, "transient", "targets.t.stream.until"),
        (TYPED, {}, "rejected", "targets.t.pointer"),
        (TYPED, {"pointer": "/txt"}, "rejected", "targets.t.pointer"),
        (TYPED, {"pointer": "/text"}, "rejected", "`status`, `token`. Set `targets.t.stream.event`"),
        (STATUS_AND_FINAL, {"pointer": "/text"}, "rejected", "targets.t.stream.event"),
        ([("status", "searching"), ("final", "It is 42")], {}, "rejected", "targets.t.stream.event"),
        ([("complete", "It is 42")], {}, "rejected", "targets.t.stream.event"),
        ([("final", {"answer": "It is 42"})], {}, "rejected", "targets.t.pointer"),
        (["It is", ("sources", "[1]"), DONE], {}, "rejected", "targets.t.stream.event"),
        (["It", "It is", "It is 42", DONE], {}, "rejected", "targets.t.stream.cumulative"),
        (["It", ("error", "overloaded"), DONE], {}, "transient", "overloaded"),
        (["It", {"error": "overloaded"}], {"stream": {"until": "close"}}, "transient", "overloaded"),
    ],
)
async def test_a_stream_that_is_unclear_or_fails_is_not_graded(bench, server, items, keys, cause, words):
    server.replies.append(events(*items))
    failure = await bench.once(url=server.url, **keys)
    assert (failure.cause, words in failure.message) == (cause, True), failure.message


async def test_passages_and_keys_in_a_stream_that_just_closes(bench, server, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", key := "tok-123456789")
    server.replies.append(events({"sources": [f"a {key}"]}, {"t": key[:6]}, {"t": key[6:]}))
    output = await bench.once(url=server.url, pointer="/t", retrieved="/sources", stream={"until": "close"})
    assert (output.text, output.retrieved) == ("[redacted]", (Passage("a [redacted]"),))
    assert server.headers["accept"].startswith("text/event-stream")


async def test_an_app_that_sends_no_events_is_read_as_ever(bench, server):
    server.replies += [{"output": "42"}, iter(["4", "2"])]
    async with bench.open(url=server.url, stream=True):
        for _ in range(2):
            assert ((await bench.ask()).text, bench.reply.first_token_ms > 0) == ("42", True)


@pytest.mark.parametrize("url", ["http://a/ask", "http://a/Zx94fQw81LmN0pTTa7/ask"])
def test_only_what_changes_the_output_names_its_answer(bench, url):
    names = [_identity(bench.seal(url=url, stream=each)) for each in (None, True, {"event": "token"})]
    assert names[0] == names[1] != names[2]


async def test_a_last_event_that_repeats_the_output_trimmed_does_not_double_it(bench, server):
    server.replies.append(events({"t": "It is"}, {"t": " 42\n"}, {"t": "It is 42", "done": True}))
    assert (await bench.once(url=server.url, pointer="/t")).text == "It is 42\n"


@pytest.mark.parametrize(
    "text", ["kind: ConfigMap\ndata:\n  a: b\n\nApply it.", "Send:\nevent: done\n\nThen stop."]
)
async def test_bare_text_may_have_a_line_that_looks_like_an_event(bench, serve, text):
    app = serve(lambda _: (200, iter(text.splitlines(keepends=True)), {"content-type": "text/plain"}))
    assert (await bench.once(url=app.url, stream=True)).text == text
