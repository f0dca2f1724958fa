import json
import sys

import pytest
import trio

from omk_runtime.core.ports import Spend, ToolUse, Usage
from omk_runtime.errors import InputError
from omk_runtime.plan.models import Message
from omk_runtime.ports.command_output import read_output, read_result
from omk_runtime.user_code.workspaces import seal_workspace

# Deep enough to pass Python's recursion limit once it is parsed. Before 3.12, a level takes two frames.
TOO_DEEP = 600 if sys.version_info < (3, 12) else 1200
STUBBORN = """
    trap '' TERM
    sleep 300 & echo $! >> pids
    sleep 300 > /dev/null 2>&1 & echo $! >> pids
    echo $$ >> pids
"""


def lines(*events):
    return "\n".join(map(json.dumps, events))


async def test_reads_the_sample_on_standard_input(bench):
    async with bench.open(command=["cat"], model="m1", system="Be brief.", max_usd=0.5):
        history = (Message("system", "In French."), Message("user", "a"), Message("assistant", "é"))
        output = await bench.ask({"q": 1}, messages=history, context="c", data=[1])
        assert bench.ports["target:t"].worst_case(b"") == Spend(calls=1, usd=0.5)
    assert json.loads(output.text) == {
        "model": "m1",
        "system": "Be brief.\n\nIn French.",
        "prompt": "user: a\n\nassistant: é",
        "input": {"q": 1},
        "context": "c",
        "messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "é"}],
        "data": [1],
    }


async def test_no_shell_reads_the_arguments_and_input_may_go_unread(bench):
    assert (await bench.once("x" * 500_000, command=["echo", "$HOME; *"])).text == "$HOME; *"


async def test_large_input_and_output_do_not_deadlock(bench):
    output = await bench.once("x" * 1_000_000, command=["cat"])
    assert len(json.loads(output.text)["prompt"]) == 1_000_000


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo half; echo broke >&2; exit 3", "exited with status 3:\nbroke"),
        ("kill -9 $$", "killed by signal 9"),
        ("echo ' '", "printed nothing"),
        ("yes", "more than 10 MiB"),
        ("""echo '{"ok": false, "error": "no index"}'""", "no index"),
        ("""echo '{"output": "x", "costUSD": -1}'""", "costUSD"),
        ("""echo '{"ok": true}'""", "no `output`"),
    ],
)
async def test_failures_say_why(bench, script, words):
    failure = await bench.once(command=["sh", "-c", script])
    assert (failure.cause, failure.billed) == ("crashed", True)
    assert words in failure.message


async def test_keys_are_scrubbed_and_words_are_not(bench, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "sk-12345/abcdef")
    monkeypatch.setenv("OTHER_KEY", "ollama")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:hunter2hunter2@db/x")
    said = "echo $ACME_API_KEY ollama $DATABASE_URL"
    output = await bench.once(command=["sh", "-c", said])
    assert output.text == "[redacted] ollama postgres://me:[redacted]@db/x"
    failure = await bench.once(command=["sh", "-c", f"{said} >&2; exit 1"])
    assert "12345" not in failure.message
    result = '{"output": "x", "toolCalls": [{"tool": "env", "output": ["sk-12345\\/abcdef"]}]}'
    assert (await bench.once(command=["echo", result])).trace.tool_calls[0].output == ["[redacted]"]


async def test_cancelling_ends_a_command_that_ignores_sigterm_and_its_children(bench):
    bench.write("run.sh", STUBBORN + "wait")
    async with bench.open(command=["sh", "run.sh"]):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(bench.ask)
            pids = await bench.pids(3)
            nursery.cancel_scope.cancel()
        assert await bench.all_end(pids)


async def test_a_normal_exit_ends_children_that_hold_the_pipes(bench):
    escape = """
        setsid sh -c 'echo $$ >> pids; touch escaped; exec sleep 300' &
        until [ -e escaped ]; do sleep 0.01; done
    """
    bench.write("run.sh", STUBBORN + escape * (sys.platform == "linux") + "echo done")
    async with bench.open(command=["sh", "run.sh"]):
        assert (await bench.ask()).text == "done"
        assert await bench.all_end(await bench.pids(3))


async def test_each_attempt_gets_a_fresh_copy(bench):
    bench.write("work/notes", "a")
    bench.write("other/notes", "z")
    outside = bench.write("outside", "o")
    (bench.root / "work/link").symlink_to(outside)
    (bench.root / "work/inner").symlink_to(bench.root / "work/notes")
    bench.write("run.sh", "printf b >> notes; printf b >> link; printf c >> inner; cat notes link; pwd >&2")
    async with bench.open(command=["sh", "run.sh"], cwd="work"):
        assert [(await bench.ask()).text for _ in range(2)] == ["abcob", "abcob"]
        assert (await bench.ask(workspace=seal_workspace("other", bench.root, bench.root))).text == "zbb"
        scratch = bench.ports["target:t"].host._scratch
        assert not list(scratch.iterdir())
    assert not scratch.exists()
    assert (outside.read_text(), (bench.root / "work/notes").read_text()) == ("o", "a")


@pytest.mark.parametrize(
    ("program", "fix"), [("omk-absent", "install"), ("python a.py", "no shell"), ("a.py", "interpreter")]
)
async def test_a_missing_program_is_found_before_any_call(bench, program, fix):
    bench.write("a.py", "")
    with pytest.raises(InputError, match=fix) as raised:
        await bench.once(command=[program])
    assert raised.value.key == ("targets", "t", "command")


def test_the_command_protocol():
    calls = [{"tool": "Read", "input": {"p": 1}, "output": "x", "status": "failure"}]
    result = {"ok": True, "output": {"a": 1}, "inputTokens": 5, "cacheReadTokens": 10, "costUSD": 0.25}
    result |= {"stopReason": "max_tokens", "turns": [{"role": "assistant", "toolCalls": calls}]}
    reply = read_output("omk", "loading...\n" + json.dumps(result))
    assert (reply.text, reply.stop) == ('{"a":1}', "truncated")
    assert reply.usage == Usage(input_tokens=15, cache_read_tokens=10, cost_usd=0.25)
    assert (reply.trace.num_turns, reply.trace.tool_calls) == (1, (ToolUse("Read", {"p": 1}, "x", False),))
    assert read_output("omk", '{"city": "Paris"}\n').text == '{"city": "Paris"}'
    assert read_output("omk", '{"output": "\\ud800"}').text == "\ufffd"
    assert read_output("omk", '{"output": "x"}').trace is None


def test_claude_lines():
    def said(block, **more):
        return {"type": "assistant", "message": {"id": "m1", "content": [block]}, **more}

    used = {"inputTokens": 1, "outputTokens": 2, "cacheReadInputTokens": 30, "cacheCreationInputTokens": 4}
    result = {"type": "result", "subtype": "success", "result": "Payments", "num_turns": 2}
    result |= {"total_cost_usd": 0.5, "modelUsage": {"big": used, "small": used}}
    got = {"type": "tool_result", "tool_use_id": "a", "content": "text"}
    events = [
        said({"type": "text", "text": "Looking"}),
        said({"type": "tool_use", "id": "a", "name": "Read", "input": {"file_path": "x"}}),
        {"type": "user", "message": {"content": [got]}},
        said({"type": "text", "text": "A subagent"}, parent_tool_use_id="b"),
    ]
    reply = read_output("claude", lines(*events, result, {"type": "system"}))
    assert (reply.text, reply.usage) == ("Payments", Usage(70, 4, 60, 8, estimated_usd=0.5))
    assert reply.trace.tool_calls == (ToolUse("Read", {"file_path": "x"}, "text"),)
    assert (reply.trace.num_turns, [turn.content for turn in reply.trace.turns]) == (2, ["Looking"])
    cut = read_output("claude", lines(*events, {"type": "result", "subtype": "error_max_turns"}))
    assert (cut.text, cut.stop) == ("Looking", "truncated")
    assert "Bad key" in read_output("claude", lines(result | {"is_error": True, "result": "Bad key"})).message
    assert "no result" in read_output("claude", lines(*events)).message
    assert read_output("claude", lines(result | {"num_turns": "two"})).cause == "crashed"


async def test_codex_lines_and_a_plain_prompt(bench):
    run = {"id": "1", "type": "command_execution", "command": "ls", "status": "in_progress"}
    events = [
        {"type": "error", "message": "Reconnecting"},
        {"type": "item.started", "item": run},
        {"type": "item.completed", "item": run | {"status": "completed", "aggregated_output": "a"}},
        {"type": "item.completed", "item": {"id": "2", "type": "agent_message", "text": "Done"}},
    ]
    done = {"type": "turn.completed", "usage": {"input_tokens": 9, "cached_input_tokens": 4}}
    bench.write("scripted", lines(*events, done))
    command = ["sh", "-c", "cat > stdin; cat scripted"]
    output = await bench.once("List", command=command, reader="codex", system="Skill")
    assert (bench.root / "stdin").read_text() == "Skill\n\nList\n"
    assert (output.text, bench.reply.usage) == ("Done", Usage(9, cache_read_tokens=4))
    assert output.trace.tool_calls == (ToolUse("command_execution", {"command": "ls"}, "a"),)
    failed = {"type": "turn.failed", "error": {"message": "quota"}}
    assert "quota" in read_output("codex", lines(*events, failed)).message


async def test_a_deeply_nested_trace_is_an_outcome_and_not_an_exception(bench):
    async def answer(nested):
        result = '{"output": "x", "toolCalls": [{"tool": "t", "input": ' + nested + "}]}"
        return await bench.once(command=["echo", result])

    kept = await answer(nested := "[" * 200 + "]" * 200)
    assert (kept.text, kept.trace.tool_calls[0].input) == ("x", json.loads(nested))
    refused = await answer("[" * TOO_DEEP + "]" * TOO_DEEP)
    assert refused.cause == "crashed" and "too deeply" in refused.message


@pytest.mark.parametrize(
    "spelled", [{"tool_calls": [{"tool": "look"}]}, {"trace": {"toolCalls": [{"tool": "look"}]}}]
)
def test_a_trace_may_be_spelled_as_in_python(spelled):
    assert [each.tool for each in read_result({"output": "Hi"} | spelled).trace.tool_calls] == ["look"]
    assert read_result({"output": "Hi", "tool_calls": 3}).trace is None
