"""Whole runs of people's own code, apps and files, through the `omk` command."""

import csv
import io
import json
import os
import re
import resource
import signal
import sys
import textwrap
from xml.etree import ElementTree

import httpx
import openpyxl
import pytest

from tests.processes import ended, wait_until
from tests.suites import questions

RIGHT = [{"type": "contains", "value": "RIGHT"}]
APP = """
    from pathlib import Path

    def note(name):
        with Path(__file__).with_name("calls").open("a") as calls:
            print(name, file=calls)

    def old(question):
        note("old")
        return "WRONG"

    def new(question):
        note("new")
        return {"output": "RIGHT", "costUSD": 0.01}

    def shaky(question):
        if question.endswith(("3?", "7?")):
            raise ValueError("no such order")
        return "RIGHT"

    def check(output, sample, assertion):
        note("check")
        return output == "RIGHT"
"""
# Each of these writes its own process id and its children's to `pids`, and then never ends.
STUBBORN = """
    import os, signal, subprocess

    def spin(question):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        children = [subprocess.Popen(["sleep", "300"]).pid for _ in range(2)]
        with open("pids", "a") as pids:
            print(os.getpid(), *children, file=pids)
        while True:
            pass
"""
ENDLESS = {
    "shell": {"command": ["sh", "-c", "sleep 300 & echo $$ $! >> pids; wait"]},
    "deaf shell": {"command": ["sh", "-c", "trap '' TERM; sleep 300 & echo $$ $! >> pids; wait"]},
    "function": {"python": "stubborn.py:spin"},
}


def write(omk, name, text):
    (omk.folder / name).write_text(textwrap.dedent(text))


def words(omk, name):
    path = omk.folder / name
    return path.read_text().split() if path.exists() else []


def functions(*names, **keys):
    return {name: {"python": f"app.py:{name}", **keys} for name in names}


def exported(omk, kind):
    return omk("export", "--format", kind, exits=0).stdout


@pytest.mark.parametrize("kind", ENDLESS)
def test_endless_code_and_its_children_end_at_the_timeout(omk, kind):
    write(omk, "stubborn.py", STUBBORN)
    run = {"timeout_s": 1, "retries": 0}
    omk.write({"targets": {"stuck": ENDLESS[kind]}, "assertions": RIGHT, "run": run}, questions(1))
    done = omk("run", exits=3)
    assert "timeout_s" in done.stdout + done.stderr
    assert words(omk, "pids")
    wait_until(lambda: ended(words(omk, "pids")))  # a killed process ends only when it is next scheduled


@pytest.mark.parametrize("presses", [1, 2])
@pytest.mark.parametrize("kind", ["deaf shell", "function"])
def test_endless_code_and_its_children_end_at_ctrl_c(omk, kind, presses):
    write(omk, "stubborn.py", STUBBORN)
    omk.write({"targets": {"stuck": ENDLESS[kind]}, "assertions": RIGHT}, questions(1))
    with omk.start_lingering("run", "--json", process_group=0) as process:
        wait_until(lambda: words(omk, "pids"))
        os.killpg(process.pid, signal.SIGINT)  # as a terminal sends it
        assert any("Stopping" in line for line in process.stderr)
        if presses == 2:
            os.killpg(process.pid, signal.SIGINT)
        _, err = process.communicate(timeout=30)
    assert process.returncode == 130 and "Traceback" not in err
    wait_until(lambda: ended(words(omk, "pids")))
    assert omk.json("show")["decision"]["verdict"] is None


def test_a_crash_counts_against_its_arm_and_holds_a_gain_back(omk):
    write(omk, "app.py", APP)
    run = {"retries": 0, "concurrency": 2}
    omk.write({"targets": functions("old", "shaky"), "assertions": RIGHT, "run": run}, questions(40))
    assert "no such order" in omk("run", exits=1).stdout
    result = omk.json("show")
    assert (result["decision"]["verdict"], result["comparisons"][0]["estimate"]) == ("REGRESSION", 1)
    assert "watched-metric-fell" in result["comparisons"][0]["reasons"]
    assert result["comparisons"][0]["metrics"]["faults"]["estimate"] == 0.2
    assert [arm["faults"] for arm in result["targets"].values()] == [{}, {"crashed": 8}]


def test_verify_and_replay_run_no_target(omk):
    write(omk, "app.py", APP)
    assertions = [{"type": "custom", "fn": "app.py:check"}]
    suite = {"targets": functions("old", "new"), "assertions": assertions, "run": {"concurrency": 2}}
    omk.write(suite, questions(10))
    digest = omk.json("run", exits=0)["result_digest"]
    assert sorted(words(omk, "calls")) == ["check"] * 20 + ["new"] * 10 + ["old"] * 10
    assert omk.json("run", "--replay", "latest", exits=0)["result_digest"] == digest
    write(omk, "app.py", "open('calls', 'a').write('imported')")
    assert omk.json("verify", exits=0)["result_digest"] == digest
    assert len(words(omk, "calls")) == 40


@pytest.mark.parametrize("edited", ["new.sh", "answer.txt"])
def test_an_edited_file_refuses_a_resume_and_misses_a_reuse(omk, edited):
    write(omk, "new.sh", "cat answer.txt\n")
    write(omk, "answer.txt", "RIGHT\n")
    targets = {"old": {"command": ["echo", "WRONG"]}, "new": {"command": ["sh", "new.sh"]}}
    targets["new"] |= {"files": ["answer.txt"], "version": "1"}
    targets["old"] |= {"version": "1"}
    omk.write({"targets": targets, "assertions": RIGHT}, questions(10))
    stopped = omk.json("run", "--set", "budget.calls=8", exits=3)["run_id"]
    write(omk, edited, (omk.folder / edited).read_text() + "# edited\n")
    assert "new" in omk("resume", "--set", "budget.calls=99", exits=2).stderr
    usage = omk.json("run", "--reuse", stopped, exits=0)["usage"]
    assert (usage["calls"], usage["reused"]) == (16, 4)


def test_a_dollar_cap_holds_for_code_that_states_its_worst_case(omk):
    write(omk, "app.py", APP)
    suite = {"targets": functions("new"), "assertions": RIGHT, "budget": {"usd": 0.105}}
    omk.write(suite | {"run": {"concurrency": 2}}, questions(20))
    assert "max_usd" in omk("run", exits=2).stderr
    assert not words(omk, "calls")
    result = omk.json("run", "--set", "targets.new.max_usd=0.05", exits=3)
    # A seventh call could take the 0.06 spent to 0.11.
    assert result["status"] == "budget-exhausted" and len(words(omk, "calls")) == 6
    assert result["usage"]["cost_usd"] == pytest.approx(0.06)
    assert omk.json("resume", "--set", "budget.usd=1", exits=0)["usage"]["cost_usd"] == pytest.approx(0.2)
    assert len(words(omk, "calls")) == 20


@pytest.mark.parametrize("body", ["1 / 0", "float('nan')", "{'pass': float('nan')}"])
def test_a_broken_custom_assertion_is_neither_a_pass_nor_a_fail(omk, body):
    write(omk, "checks.py", f"def check(output, sample, assertion):\n    return {body}\n")
    assertions = [{"type": "custom", "fn": "checks.py:check", "not": negated} for negated in (False, True)]
    suite = {"targets": {"logged": {"column": "old"}}, "assertions": assertions, "run": {"retries": 0}}
    omk.write(suite, [{"input": "q", "old": "a"}])
    result = omk.json("run", "--fail-on", "never", exits=3)
    arm = result["targets"]["logged"]
    assert (arm["mean"], arm["coverage"]["observed"], arm["coverage"]["failed"]) == (None, 0, 2)


def test_a_deployed_app_gets_data_and_its_key_is_kept_nowhere(omk, provider):
    key, text = "tok-0123456789abcdef", 'RIGHT", "model": "cut\n{{ expected }}\\'
    server = provider("--key", key, "--record")
    app = {
        "url": server.url + "/chat/completions?token=${APP_TOKEN}",
        "headers": {"Authorization": "Bearer ${APP_TOKEN}"},
        "body": {"model": "echo", "messages": [{"role": "user", "content": "{{ input }}"}]},
        "pointer": "/choices/0/message/content",
    }
    assertions = [{"type": "equals", "value": "{{ input }}"}, {"type": "not_contains", "value": "hidden"}]
    omk.write({"targets": {"live": app}, "assertions": assertions}, [{"input": text, "expected": "hidden"}])
    assert "APP_TOKEN" in omk("run", exits=2).stderr

    wrong = "tok-fedcba9876543210"
    refused = omk("run", env={"APP_TOKEN": wrong}, exits=3)
    assert "401" in refused.stdout + refused.stderr and wrong not in refused.stdout + refused.stderr
    assert omk.json("resume", env={"APP_TOKEN": key}, exits=0)["targets"]["live"]["mean"] == 1
    stored = b"".join(path.read_bytes() for path in (omk.folder / ".omk/runs").iterdir())
    assert key.encode() not in stored and wrong.encode() not in stored


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "openai-responses"])
def test_each_turn_of_a_tool_loop_is_charged_and_its_trace_is_graded(omk, provider, protocol):
    server = provider()
    url = server.url.removesuffix("/v1") if protocol == "anthropic" else server.url
    suite = {
        "providers": {"p": {"protocol": protocol, "base_url": url}},
        "targets": {"agent": {"model": "p/agent", "mocks": [{"tool": "add", "return": "three"}]}},
        "assertions": [
            {"type": "tool_input_contains", "value": 'add:"a":1'},
            {"type": "tool_output_contains", "value": "add:three"},
            {"type": "mock_hit", "value": "add:1", "threshold": 2},
            {"type": "turns_min", "value": 3},
        ],
    }
    omk.write(suite, [{"input": 'call:add {"a": 1}\ncall:add {"a": 2}'}])
    omk("run", "--set", "budget.calls=2", exits=3)
    assert server.stats()["requests"] == 2
    result = omk.json("resume", "--set", "budget.calls=3", exits=0)
    assert (result["targets"]["agent"]["mean"], server.stats()["requests"]) == (1, 3)
    assert result["targets"]["agent"]["metrics"]["tokens"]["value"] == 3 * 25


def test_a_prompt_may_show_a_tool_call(omk, provider):
    server = provider("--record")
    prompt = [
        {"role": "assistant", "tool_calls": [{"id": "c", "name": "add", "arguments": {"a": 1}}]},
        {"role": "tool", "tool_call_id": "c", "content": "two"},
        {"role": "user", "content": "{{ input }}"},
    ]
    suite = {"providers": {"p": {"base_url": server.url}}, "targets": {"t": {"model": "p/echo"}}}
    omk.write(suite | {"prompt": prompt, "assertions": RIGHT}, [{"input": "RIGHT"}])
    omk("run", exits=0)
    [sent] = httpx.get(server.url.removesuffix("/v1") + "/requests", trust_env=False).json()
    call, result, _ = sent["body"]["messages"]
    assert json.loads(call["tool_calls"][0]["function"]["arguments"]) == {"a": 1}
    assert (result["tool_call_id"], result["content"]) == ("c", "two")


def test_the_same_rows_give_one_result_in_every_format(omk):
    texts = ["00420", "None", "NO", "0123", "1.10", "12:30", "2031-02-03", "true", "Zürich", "a;b"] * 2
    rows = [{"input": f"Q{n}", "expected": text, "new": f"<{text}>"} for n, text in enumerate(texts)]
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    targets = {"old": {"column": "input"}, "new": {"column": "new"}}
    omk.write({"targets": targets, "assertions": [{"type": "equals", "value": "<{{ expected }}>"}]}, rows)
    write(omk, "rows.json", json.dumps(rows))
    unquoted = "- input: {input}\n  expected: {expected}\n  new: {new}\n"
    (omk.folder / "rows.yaml").write_text("".join(unquoted.format(**row) for row in rows), "utf-8")
    for name, separator, encoding in (
        ("rows.csv", ",", "utf-8"),
        ("excel.csv", ";", "utf-8-sig"),
        ("rows.tsv", "\t", "utf-8"),
    ):
        with (omk.folder / name).open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows(grid)
    book = openpyxl.Workbook()
    for row in grid:
        book.active.append(row)
    book.save(omk.folder / "rows.xlsx")

    first = omk.json("run", exits=0)
    assert first["comparisons"][0]["wins"] == 20
    for name in ("rows.json", "rows.yaml", "rows.csv", "excel.csv", "rows.tsv", "rows.xlsx"):
        result = omk.json("run", "--samples", name, exits=0)
        assert all(result[digest] == first[digest] for digest in ("plan_digest", "result_digest")), name


def test_a_variable_that_no_column_has_is_refused_before_any_call(omk):
    targets = {"app": {"command": ["touch", "calls"], "prompt": "{{ question }}"}}
    omk.write({"targets": targets, "assertions": RIGHT}, [{"input": "q", "topic": "t"}])
    error = omk("run", exits=2).stderr
    assert all(word in error for word in ("question", "input", "topic"))
    assert not (omk.folder / "calls").exists()


@pytest.mark.parametrize(
    ("name", "start", "filler", "times", "says"),
    [
        ("rows.jsonl", '{"input": "', "x", 40_000_000, "32"),
        ("rows.csv", 'id,input\n1,"', "some words\n" * 4, 1_000_000, "32"),
        ("rows.yaml", "", "- input: x\n", 4_000_000, "32"),
        ("rows.json", '[{"input": ', "[", 1_000_000, "64"),
        ("rows.yaml", "- input: ", "[", 1_000_000, "64"),
    ],
    ids=["long line", "open quote", "large YAML", "deep JSON", "deep YAML"],
)
def test_a_file_over_a_limit_is_refused_in_bounded_memory(omk, name, start, filler, times, says):
    def cap():
        if sys.platform == "linux":  # macOS refuses the limit
            resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))

    omk.write({"targets": {"logged": {"column": "input"}}, "assertions": RIGHT}, [])
    (omk.folder / name).write_text(start + filler * times)
    error = omk("run", "--samples", name, preexec_fn=cap, exits=2).stderr
    (omk.folder / name).unlink()
    assert name in error and says in error


def test_what_code_prints_stays_text_in_every_export(omk):
    write(omk, "app.py", "def echo(question):\n    return question\n")
    texts = ["</script><b>", "=2+3", "a\ud800b\x00\x1b[2Jc"]
    suite = {"targets": functions("echo"), "assertions": RIGHT}
    omk.write(suite, [{"id": text, "input": text} for text in texts])
    assert "\x1b" not in omk("run", exits=1).stdout
    omk("verify", exits=0)
    assert ElementTree.fromstring(exported(omk, "junit")).find(".//failure") is not None
    assert "</script><b>" not in exported(omk, "html")
    cells = [cell for row in csv.reader(io.StringIO(exported(omk, "csv"))) for cell in row]
    assert "'=2+3" in cells and "=2+3" not in cells


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("assertions=[{type: tools_not_called, values: [wether]}]", "no target has; did you mean `weather`"),
        ('assertions=[{type: tool_input_contains, value: "wether:x"}]', "names `wether`"),
        ("targets.agent.prompt={{ expected_city }}", "name one that it has. The columns are: input"),
        ("assertions.0.value={{ expected }}", "`--set columns.expected=NAME`"),
        ("x-agent.model=ollama/n", "only holds anchors"),
        ("trials=none", "error: --set trials: (?!trials)"),
    ],
)
def test_a_slip_is_named_with_its_fix(omk, override, says):
    agent = {"model": "ollama/m", "tools": [{"name": "weather"}]}
    omk.write({"targets": {"agent": agent}, "assertions": RIGHT}, [{"input": "q"}])
    done = omk("plan", "--set", override)
    assert re.search(says, done.stdout + done.stderr)
