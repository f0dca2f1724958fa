import json

import msgspec
import pytest

from omk_runtime.core.ports import ToolUse, Trace
from omk_runtime.providers import ProviderConfig
from omk_runtime.suite.mocks import MockConfig, seal_mock
from omk_runtime.targets.mocks import Mocks


def scripted(protocol, text="", **calls):
    if protocol == "anthropic":
        blocks = [{"type": "tool_use", "id": f"id-{n}", "name": n, "input": a} for n, a in calls.items()]
        stop = "tool_use" if calls else "end_turn"
        return {"content": blocks or [{"type": "text", "text": text}], "stop_reason": stop}
    functions = {f"id-{name}": {"name": name, "arguments": json.dumps(args)} for name, args in calls.items()}
    if protocol == "openai-responses":
        items = [{"type": "function_call", "call_id": id, **each} for id, each in functions.items()]
        message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        return {"status": "completed", "output": items or [message]}
    message = {"role": "assistant", "content": text}
    message["tool_calls"] = [{"id": id, "type": "function", "function": f} for id, f in functions.items()]
    return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"cost": 0.25}}


def serve(bench, server, protocol, *replies):
    bench.providers = {"p": ProviderConfig(protocol=protocol, base_url=server.url)}
    server.replies += replies


def rules(bench, *configs):
    return tuple(seal_mock(msgspec.convert(config, MockConfig), bench.root) for config in configs)


async def test_one_call_with_a_schema(bench, server):
    serve(bench, server, "openai", scripted("openai", "{}"))
    output = await bench.once(model="p/m", system="S", output_schema={"type": "object"})
    assert (output.text, output.trace, bench.reply.usage.cost_usd) == ("{}", Trace(num_turns=1), 0.25)
    assert [message["content"] for message in server.bodies[0]["messages"]] == ["S", "hi"]
    assert server.bodies[0]["response_format"]["json_schema"]["schema"] == {"type": "object"}


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "openai-responses"])
async def test_the_loop_answers_from_mocks_and_denies_the_rest(bench, server, protocol):
    calls = scripted(protocol, Read={"file_path": "a"}, Bash={"command": "ls"}, Grep={})
    serve(bench, server, protocol, calls, scripted(protocol, "Done"))
    mocks = rules(bench, {"tool": "Read", "return": {"owner": "Payments"}}, {"tool": "Bash", "return": "x"})
    async with bench.open(model="p/m"):
        output = await bench.ask(mocks=mocks, allowed_tools=("Read", "Grep"))
    assert (output.text, output.stop, output.trace.num_turns) == ("Done", "finished", 2)
    assert output.trace.tool_calls[0] == ToolUse("Read", {"file_path": "a"}, '{"owner":"Payments"}')
    assert [use.success for use in output.trace.tool_calls] == [True, False, False]
    assert output.trace.mock_hits == {"Read:1": 1}
    assert bench.reply.usage.cost_usd == (0.25 if protocol == "openai" else None)
    assert [tool.get("function", tool)["name"] for tool in server.bodies[0]["tools"]] == ["Read", "Grep"]
    second = json.dumps(server.bodies[1])
    assert "Payments" in second and second.count("id-Bash") == 2


async def test_max_turns_truncates_and_sequences_start_afresh(bench, server):
    serve(bench, server, "openai", *[scripted("openai", poll={})] * 6)
    mock = {"tool": "poll", "return_seq": ["1", "2"], "return": "end"}
    async with bench.open(model="p/m", tools=[{"name": "poll"}], mocks=[mock], max_turns=3):
        for _ in range(2):
            output = await bench.ask()
            assert output.stop == "truncated"
            assert [use.output for use in output.trace.tool_calls] == ["1", "2", "end"]


@pytest.mark.parametrize(
    ("match", "hit", "miss"),
    [
        ({"file_path": "a"}, {"file_path": "a"}, {"file_path": "x/a"}),
        ({"file_path_endswith": "b/c.md"}, {"file_path": "a\\b\\c.md"}, {"file_path": "ab/c.md"}),
        ({"file_path_endswith": "c.md"}, {"file_path": "c.md"}, {"file_path": 3}),
        ({"url": "http://a"}, {"url": "http://a"}, {}),
        ({"url_glob": "http://*/x?y"}, {"url": "http://a/b/x?y"}, {"url": "http://a/xzy"}),
        ({"command_glob": "git * -m *"}, {"command": "git commit -m a\nb"}, {"command": "sudo git a -m b"}),
        ({"command_glob": "ab*ba"}, {"command": "abba"}, {"command": "aba"}),
        ({"input": {"a": {"b": 1}}}, {"a": {"b": 1, "c": 2}, "d": 3}, {"a": {"b": True}}),
        ({"input_contains": "PARIS"}, {"a": [{"b": "in paris"}]}, {"paris": 1}),
        ({"url": "u", "input": {"n": 1}}, {"url": "u", "n": 1}, {"url": "u", "n": 2}),
    ],
)
def test_match_rules(bench, match, hit, miss):
    mocks = Mocks(rules(bench, {"tool": "T", "match": match, "return": "yes"}))
    assert (mocks.answer("T", hit), mocks.answer("T", miss), mocks.answer("U", hit)) == ("yes", None, None)


def test_the_first_rule_wins_and_a_spent_sequence_falls_back(bench):
    bench.write("file", "from file")
    first = {"tool": "A", "match": {"url": "u"}, "return_seq": [1], "return_file": "file"}
    mocks = Mocks(rules(bench, first, {"tool": "A", "return_seq": ["x"]}, {"tool": "*", "return": "any"}))
    calls = [("A", {"url": "u"})] * 2 + [("A", {})] * 2 + [("B", {})]
    assert [mocks.answer(*call) for call in calls] == ["1", "from file", "x", "", "any"]
    assert mocks.hits == {"A:1": 2, "A:2": 2, "*:1": 1}
