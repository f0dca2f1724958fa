import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_runtime.core.ports import Reply, Usage
from omk_runtime.plan.models import Message, Tool, ToolCall
from omk_runtime.providers.wire import MALFORMED, anthropic, chat, responses
from omk_runtime.providers.wire.common import Unfinished
from tests.providers.conftest import PROTOCOLS, requests

HI = [Message("user", "hi")]


def said(usage=None, reason="stop", **message):
    return chat.decode({"choices": [{"finish_reason": reason, "message": message}], "usage": usage})


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_text_truncation_and_refusal_are_told_apart_and_all_billed(protocol, provider, client):
    url = provider().url
    replies = [
        await client(f"p/{m}", base_url=url, protocol=protocol)("héllo") for m in ("echo", "cut", "refuse")
    ]
    assert [(reply.text, reply.stop, reply.usage.output_tokens) for reply in replies] == [
        ("héllo", "finished", 5),
        ("", "truncated", 5),
        ("I cannot help with that.", "refused", 5),
    ]


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_tool_loop(protocol, native, provider, client):
    server = provider("--record")
    ask = client("p/agent", base_url=server.url, protocol=protocol)
    messages = [
        Message("system", "Be brief."),
        Message("user", 'call:add {"a": 1} call:now\ncall:add {"a": 2}'),
    ]
    made = []
    while (reply := await ask(messages, tools=[Tool("add"), Tool("now")])).stop == "tool-calls":
        made.append([(call.name, call.arguments) for call in reply.tool_calls])
        messages.append(Message("assistant", "", reply.tool_calls, native=reply.native if native else None))
        messages += [Message("tool", f"{call.id} done", tool_call_id=call.id) for call in reply.tool_calls]
    assert made == [[("add", {"a": 1}), ("now", {})], [("add", {"a": 2})]]
    assert (reply.text, reply.native) == ("call_0 done | call_1 done | call_2 done", None)
    if protocol == "anthropic":
        last = requests(server)[-1]["body"]
        assert last["system"] == "Be brief."
        assert [turn["role"] for turn in last["messages"]] == ["user", "assistant"] * 2 + ["user"]


def test_the_assistant_turn_goes_back_unchanged():
    def back(wire, body):
        reply = wire.decode(body)
        return wire.encode(
            {}, [Message("assistant", "", reply.tool_calls, native=reply.native)], (), None, False
        )

    call = {
        "id": "1",
        "function": {"name": "f", "arguments": '{ "b":1 }'},
        "extra_content": {"google": "sig"},
    }
    turn = {"role": "assistant", "content": None, "reasoning_content": "hm", "tool_calls": [call]}
    assert back(chat, {"choices": [{"message": turn}]})["messages"] == [turn]
    blocks = [
        {"type": "thinking", "thinking": "hm", "signature": "sig"},
        {"type": "tool_use", "id": "1", "name": "f", "input": {}},
    ]
    assert back(anthropic, {"content": blocks})["messages"] == [{"role": "assistant", "content": blocks}]
    items = [
        {"type": "reasoning", "summary": [], "encrypted_content": "sig"},
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
    ]
    assert back(responses, {"output": items}) == {"store": False, "input": items}


def test_broken_arguments_stay_text_and_a_cut_call_does_not_run():
    calls = [{"id": "1", "function": {"name": "f", "arguments": '{"a": '}}]
    assert said(tool_calls=calls).tool_calls == (ToolCall("1", "f", '{"a": '),)
    assert said(tool_calls=calls, reason="length") == Reply("", "truncated", reason="length")


@pytest.mark.parametrize(
    ("content", "text", "reasoning"),
    [
        ('<think>{"score": 5}</think>{"score": 2}', '{"score": 2}', '{"score": 5}'),
        ("\n<think>maybe Lyon", "", "maybe Lyon"),
        ("maybe Lyon\n</think>\n\nParis", "Paris", "maybe Lyon"),
        ('{"score": 5}</think>{"score": 2}', '{"score": 2}', '{"score": 5}'),
        ('{"score": 1, "reason": "it has a </think> tag"}', None, ""),
        ("<thought>yes?</thought>no", "no", "yes?"),
        ("Models end their thinking with </think> and then answer.", None, ""),
        ("</think> is the tag that ends it.", None, ""),
        ("The tag is </think>\n\nIt ends the thinking.", None, ""),
        ("Like this:\n```\nhmm\n</think>\n\nYes\n```", None, ""),
        ("\u4f7f\u7528</think>\u6807\u7b7e", None, ""),
        ("It ends with **</think>**, as here.", None, ""),
        ("Strip `.*?</think>` from it.", None, ""),
        ("Close it with `</think>`.", None, ""),
        ("Models write <think>a</think> first.", None, ""),
    ],
)
def test_thinking_in_the_text_is_split_off(content, text, reasoning):
    reply = said(content=content)
    assert (reply.text, reply.raw) == ((content, None) if text is None else (text, content))
    assert reply.reasoning == reasoning


def test_only_the_content_is_the_answer():
    paris = '{"city": "Paris"}'
    items = [
        {"type": "reasoning", "summary": [{"text": "maybe Lyon"}]},
        {
            "type": "message",
            "phase": "commentary",
            "content": [{"type": "output_text", "text": "Let me see."}],
        },
        {"type": "message", "content": [{"type": "output_text", "text": paris}]},
    ]
    blocks = [{"type": "thinking", "thinking": "maybe Lyon"}, {"type": "text", "text": paris}]
    for reply in (
        said(content=paris, reasoning="maybe Lyon"),
        said(content=paris, reasoning_content="maybe Lyon"),
        anthropic.decode({"content": blocks}),
        responses.decode({"output": items}),
    ):
        assert reply == Reply(paris, reasoning="maybe Lyon")
    assert said(content=f"<think>maybe Lyon</think>{paris}", reasoning_content="maybe Lyon").text == paris


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (None, Usage()),
        ({"prompt_tokens": -1, "completion_tokens": True, "cost": "nan"}, Usage()),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 41}, Usage(9, 32, reasoning_tokens=30)),
        ({"prompt_tokens": 9, "prompt_cache_hit_tokens": 4}, Usage(9, None, 4)),
        ({"cost": 0}, Usage(cost_usd=0)),
        ({"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 20}}, Usage(cost_usd=21)),
        ({"cost": 1, "is_byok": False, "cost_details": {"upstream_inference_cost": 1}}, Usage(cost_usd=1)),
    ],
)
def test_usage_as_each_server_counts_it(usage, expected):
    assert said(usage, content="").usage == expected


def test_structured_output():
    properties = {"minimum": {"type": "integer", "minimum": 1}}
    loose = {"type": "object", "properties": properties, "required": ["minimum"]}
    closed = loose | {"additionalProperties": False}
    assert chat.encode({}, HI, (), closed, False)["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "output", "schema": closed, "strict": True},
    }
    assert responses.encode({"text": {"verbosity": "low"}}, HI, (), loose, False)["text"] == {
        "verbosity": "low",
        "format": {"type": "json_schema", "name": "output", "schema": loose, "strict": False},
    }
    described = closed | {"properties": {"minimum": {"type": "integer", "description": '{"minimum":1}'}}}
    assert anthropic.encode({"output_config": {"effort": "low"}}, HI, (), loose, False)["output_config"] == {
        "effort": "low",
        "format": {"type": "json_schema", "schema": described},
    }
    body = chat.encode({}, HI, (), loose, True)
    assert body["response_format"] == {"type": "json_object"}
    assert json.loads(body["messages"][0]["content"].partition("\n")[2]) == loose


async def test_a_response_that_fills_its_cap_is_truncated_whatever_its_status(provider, client):
    ask = client(params={"max_tokens": 5}, base_url=provider().url, protocol="openai-responses")
    assert (await ask()).stop == "truncated"


WORDS = st.sampled_from(["type", "text", "content", "message", "usage", "tool_calls", "function", "name"])
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(JSON, JSON)
def test_any_json_gives_text_or_a_known_error(inner, usage):
    body = {"choices": [{"message": inner}], "content": inner, "output": inner, "usage": usage}
    for wire in (chat, anthropic, responses):
        try:
            reply = wire.decode(body)
        except (Unfinished, *MALFORMED):
            continue
        assert isinstance(reply.text, str) and isinstance(reply.reasoning, str)
