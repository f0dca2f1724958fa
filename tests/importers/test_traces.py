"""The OpenTelemetry files are the real SDK's. The other records are written here, in each tool's shape."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omk_runtime.errors import InputError
from omk_runtime.suite.importers.traces import LogPaths, import_traces
from tests.images import data_url, png

TRACES = Path(__file__).parents[2] / "fixtures/traces"
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}
REPLY = {"role": "assistant", "content": "Hello"}
COMPLETION = {"choices": [{"message": REPLY}]}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def rows(tmp_path_factory):
    """Import these records. Gives the rows, and the counts of what was left out."""

    def run(*records, **options):
        folder = tmp_path_factory.mktemp("logs")
        (folder / "log.jsonl").write_text("".join(json.dumps(one) + "\n" for one in records))
        result = import_traces([folder / "log.jsonl"], folder / "rows.jsonl", **options)
        return lines(folder / "rows.jsonl"), result.left_out

    return run


@pytest.mark.parametrize("per", ["call", "trace"])
@pytest.mark.parametrize(
    "names", ["genai.jsonl", "console.json", "openinference.jsonl", "events-logs.jsonl events-spans.jsonl"]
)
def test_what_the_sdk_writes_becomes_rows(tmp_path, names, per):
    import_traces([TRACES / name for name in names.split()], tmp_path / "rows.jsonl", per=per)
    found = lines(tmp_path / "rows.jsonl")
    assert [row["input"] for row in found] == [
        [{"role": "system", "content": "accuracy=0.3"}, {"role": "user", "content": f"Question {n}?"}]
        for n in range(4)
    ]
    assert [row["cluster"] for row in found] == ["s0", "s0", "s1", "s1"]
    assert all(row["reply"].startswith(("RIGHT", "WRONG")) and "expected" not in row for row in found)


def test_logged_replies_are_the_control_of_a_new_prompt(omk, provider):
    server = provider("--record")
    printed = omk("import", "traces", TRACES / "genai.jsonl", "-o", "rows.jsonl", exits=0).stdout
    assert printed.startswith("Wrote 4 rows in 2 clusters to rows.jsonl, from 4 calls.")
    suite = {
        "dataset": "rows.jsonl",
        "providers": {"p": {"base_url": server.url}},
        "targets": {"logged": {"column": "reply"}, "new": {"model": "p/quiz", "system": "accuracy=1"}},
        "assertions": [{"type": "contains", "value": "RIGHT"}],
    }
    omk.write(suite, [])
    targets = omk.json("run")["targets"]
    right = sum("RIGHT" in row["reply"] for row in lines(omk.folder / "rows.jsonl"))
    assert (targets["logged"]["mean"], targets["new"]["mean"]) == (right / 4, 1) and right < 4
    assert "accuracy=0.3" not in json.dumps(server._get("/requests"))
    assert (
        "already exists"
        in omk("import", "traces", TRACES / "genai.jsonl", "-o", "rows.jsonl", exits=2).stderr
    )


def test_spans_with_no_content_name_the_setting(omk):
    error = omk("import", "traces", TRACES / "no-content.jsonl", "-o", "rows.jsonl", exits=2).stderr
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in error
    assert not (omk.folder / "rows.jsonl").exists()


def otlp(attributes, **span):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": "t", "spanId": "s", "name": "call", "attributes": listed} | span
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def langchain(kind, text):
    return {"lc": 1, "id": ["langchain", "schema", "messages", kind], "kwargs": {"content": text}}


PARTS = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Hello"}]
OUTPUT = [
    {"type": "reasoning"},
    {"type": "message", **REPLY, "content": [{"type": "output_text", "text": "Hello"}]},
]
RECORDS = {
    "older OpenTelemetry": otlp(
        {f"gen_ai.prompt.{n}.{key}": one[key] for n, one in enumerate([SYSTEM, USER]) for key in one}
        | {"gen_ai.completion.0.content": "Hello"}
    ),
    "LangSmith": {"run_type": "llm", "inputs": {"messages": [SYSTEM, USER]}, "outputs": COMPLETION},
    "LangChain": {
        "run_type": "llm",
        "session_id": "the project",
        "inputs": {"messages": [[langchain("SystemMessage", "Be brief."), langchain("HumanMessage", "Hi")]]},
        "outputs": {"generations": [[{"text": "Hello", "message": langchain("AIMessage", "Hello")}]]},
    },
    "Langfuse": {
        "traceId": "t",
        "type": "GENERATION",
        "input": json.dumps([SYSTEM, USER]),
        "output": "Hello",
    },
    "Langfuse export": {"trace_id": "t", "type": "GENERATION", "input": [SYSTEM, USER], "output": REPLY},
    "chat log": {"request": {"messages": [SYSTEM, USER]}, "response": COMPLETION},
    "whole chat": {"messages": [SYSTEM, USER, REPLY]},
    "HTTP log": {
        "request": {
            "headers": {"authorization": "Bearer x"},
            "body": json.dumps({"messages": [SYSTEM, USER]}),
        },
        "response": {"status_code": 200, "body": json.dumps(COMPLETION)},
    },
    "Anthropic": {
        "request": {"system": "Be brief.", "messages": [USER]},
        "response": REPLY | {"content": PARTS},
    },
    "Responses": {
        "request_body": {"instructions": "Be brief.", "input": "Hi"},
        "response_body": {"object": "response", "output": OUTPUT},
    },
    "Gemini": {
        "request": {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
        },
        "response": {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hello"}]}}]},
    },
}


@pytest.mark.parametrize("name", RECORDS)
def test_each_kind_of_record_gives_the_same_row(rows, name):
    [row], _ = rows(RECORDS[name])
    del row["id"]
    assert row == {"input": [SYSTEM, USER], "reply": "Hello"}


def test_numbered_messages_sort_as_numbers(rows):
    attributes = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "Hello"}
    for n in sorted(range(11), key=str):
        attributes[f"llm.input_messages.{n}.message.role"] = "assistant" if n % 2 else "user"
        attributes[f"llm.input_messages.{n}.message.content"] = str(n)
    [row], _ = rows(otlp(attributes))
    assert [message["content"] for message in row["input"]] == [str(n) for n in range(11)]


def test_a_row_is_a_call_or_a_whole_trace(rows):
    def call(name):
        ids = {"id": name, "trace_id": "r", "parent_run_id": "r"}
        return ids | {"run_type": "llm", "inputs": {"prompts": [name]}, "outputs": COMPLETION}

    root = {"id": "r", "run_type": "chain", "inputs": {"question": "Why?"}, "outputs": {"output": "So."}}
    calls, _ = rows(call("a"), call("b"), root)
    assert [(row["input"], row["cluster"]) for row in calls] == [("a", "r"), ("b", "r")]
    threaded = root | {"extra": {"metadata": {"thread_id": "chat"}}}
    traces, _ = rows(call("a"), call("b"), threaded, per="trace")
    assert traces == [{"id": "r", "input": "Why?", "reply": "So.", "cluster": "chat"}]


def test_json_that_a_model_wrote_stays_its_reply(rows):
    [row], _ = rows(RECORDS["Langfuse"] | {"output": '{"answer":"Hello"}'})
    assert row["reply"] == '{"answer":"Hello"}'


def test_only_a_curated_answer_is_expected(rows):
    example = {"dataset_id": "d", "inputs": {"question": "a"}, "outputs": {"answer": "1"}}
    found, _ = rows(example, {"input": "b", "expectedOutput": "2"})
    assert found == [{"id": "1", "input": "a", "expected": "1"}, {"id": "2", "input": "b", "expected": "2"}]


def test_what_gives_no_row_is_counted(rows):
    call = {"id": "c", "function": {"name": "find", "arguments": "{}"}}
    found, left_out = rows(
        {"prompt": "a", "completion": "first"},
        {"prompt": "a", "completion": "second"},
        {"prompt": "b", "response": "Too many requests", "status": 429},
        {"prompt": "c"},
        {"input": json.dumps([SYSTEM, USER])[:30], "output": "Hello"},
        {"messages": [USER, {"role": "assistant", "content": None, "tool_calls": [call]}]},
        {"messages": [USER | {"content": [{"type": "image_url"}]}, REPLY]},
    )
    assert [row["reply"] for row in found] == ["first"]
    causes = ["an earlier row", "failed", "no reply", "cut short", "only calls tools", "kept elsewhere"]
    assert all(cause in one for cause, one in zip(causes, left_out, strict=True))
    assert set(left_out.values()) == {1}


def test_an_image_that_a_log_holds_whole_stays_in_its_row(rows):
    image = {"type": "image_url", "image_url": {"url": data_url(png())}}
    [row], _ = rows({"messages": [USER | {"content": [image, {"type": "text", "text": "What?"}]}, REPLY]})
    assert row["input"] == [{"role": "user", "content": "What?", "attachments": [data_url(png())]}]


def test_a_sample_depends_on_the_seed_and_not_on_the_order(rows):
    log = [{"input": f"Question {n}?", "output": "a"} for n in range(50)]

    def drawn(records, seed):
        return sorted(row["input"] for row in rows(*records, sample=10, seed=seed)[0])

    assert drawn(log, 1) == drawn(log[::-1], 1) != drawn(log, 2)
    assert len(drawn(log, 1)) == 10


def test_a_log_of_ones_own_has_its_fields_named(tmp_path):
    with (tmp_path / "log.csv").open("w") as file:
        csv.writer(file).writerows([["Chat", "Asked", "Result"], ["7", "Hi", '{"data": {"text": "Hello"}}']])
    with pytest.raises(InputError, match=r"--input and --reply.*chat, asked, result"):
        import_traces([tmp_path / "log.csv"], tmp_path / "rows.jsonl")
    paths = LogPaths("Asked", "Result.data.text", "Chat")
    import_traces([tmp_path / "log.csv"], tmp_path / "rows.jsonl", paths=paths)
    assert lines(tmp_path / "rows.jsonl") == [{"id": "1", "input": "Hi", "reply": "Hello", "cluster": "7"}]


def damaged(value, data):
    """The record with one value, at any depth, replaced."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    if not keys or data.draw(st.integers(0, 5)) == 0:
        return data.draw(st.sampled_from([None, "", "x", 1, [], {}, [None], [[]], ["x"], {"role": {}}]))
    copy, key = value.copy(), data.draw(st.sampled_from(keys))
    copy[key] = damaged(value[key], data)
    return copy


@settings(max_examples=150)
@given(st.sampled_from([*RECORDS.values(), *lines(TRACES / "events-logs.jsonl")[:1]]), st.data())
def test_any_record_gives_a_row_or_an_error(tmp_path_factory, record, data):
    folder = tmp_path_factory.mktemp("logs")
    (folder / "log.jsonl").write_text(json.dumps(damaged(record, data)))
    try:
        assert import_traces([folder / "log.jsonl"], folder / "rows.jsonl").written
    except InputError as error:
        assert error.place and error.fix


HEADERS = {"headers": {"authorization": "Bearer hunter2hunter2"}}


@pytest.mark.parametrize(
    ("record", "row"),
    [
        ({"request": HEADERS | {"text": "Hi"}, "response": HEADERS | {"body": "Hello"}}, {}),
        ({"request": HEADERS | {"url": "/", "json": {"messages": [USER]}}, "response": COMPLETION}, {}),
        ({"input": "Hi", "output": "Hello", "error": False}, {}),
        ({"question": "Hi", "context": "A shop.", "answer": "Hello"}, {"context": "A shop."}),
        ({"system": "Be brief.", "prompt": "Hi", "completion": "Hello"}, {"input": [SYSTEM, USER]}),
    ],
)
def test_a_row_has_the_whole_question_and_no_header(rows, record, row):
    assert rows(record)[0] == [{"id": "1", "input": "Hi", "reply": "Hello"} | row]


def test_a_call_whose_log_lacks_its_history_or_its_joined_reply_is_left_out(rows):
    found, left_out = rows(
        {"input": "Hi", "output": "Hello"},
        {"request": {"input": "And?", "previous_response_id": "resp_1"}, "response": "More."},
        {"input": "Ho", "output": 'data: {"choices": []}\n\ndata: [DONE]'},
    )
    assert (len(found), [*left_out.values()]) == (1, [1, 1])
