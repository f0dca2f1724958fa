import json
from pathlib import Path

import pytest

from omk_runtime.errors import InputError
from omk_runtime.plan.models import Message, ToolCall
from omk_runtime.suite import read_gold

SUITE = "dataset: samples.json\njudges: [ollama/j]\nassertions: []"
FLAT = {"sample_id": "s1", "prompt": "Name the bird", "context": "It is a wren."}
NESTED = {"sampleId": "s1", "input": {"inputKind": "text", "text": "Name the bird"}}
WEIGHED = {"a": {"criterion": "Right", "weight": 0.5}, "b": {"criterion": "Short", "weight": 0.5}}


def write(sample, version=None, **envelope):
    envelope |= {"schemaVersion": f"omk.eval-sample-set/v{version}"} if version else {}
    Path("samples.json").write_text(json.dumps({"samples": [sample], **envelope} if envelope else [sample]))


@pytest.mark.parametrize(
    ("version", "sample"),
    [
        (None, FLAT | {"rubric": "Replaced", "dimensions": {"a": "Right", "b": "Short"}}),
        (1, FLAT | {"dimensions": {"a": "Right", "b": "Short"}}),
        (2, FLAT | {"rubric": WEIGHED}),
        (3, NESTED | {"evaluationContext": {"rubric": WEIGHED}}),
    ],
)
def test_each_generation_is_read_as_it_is(suite, version, sample):
    write(sample, version)
    sealed = suite(SUITE).samples["s1"]
    assert sealed.task.input == "Name the bird"
    assert {
        name: {"criterion": one.criterion, "weight": one.weight} for name, one in sealed.rubric.items()
    } == WEIGHED
    assert sealed.columns == {}


def test_what_is_not_honoured_is_named_and_no_command_runs(suite):
    mocks = {"mocks": [{"tool": "Read", "return": {"n": 1}}], "mocksStrict": False, "allowedTools": ["Read"]}
    sample = FLAT | mocks | {"rubric": "Right", "environment": {"cli_available": ["git"]}}
    write(sample, requires={"preflight": ["touch ran"]})
    loaded = suite(SUITE)
    task = loaded.samples["s1"].task
    assert (task.allowed_tools, task.mocks[0].result) == (("Read",), '{"n":1}')
    assert task.messages[0].content.endswith("installed: git\n\nName the bird\n\n```\nIt is a wren.\n```")
    assert [note.split()[0] for note in loaded.notes] == ["`mocksStrict:", "`requires`"]
    assert not Path("ran").exists()


def test_a_reference_reaches_judges_and_no_target(suite):
    write(
        NESTED | {"evaluationContext": {"reference": "A wren", "assertions": [{"type": "faithfulness"}]}}, 3
    )
    sample = suite(SUITE).samples["s1"]
    assert sample.assertions[0].reference == "A wren"
    assert "wren" not in repr(sample.task)


@pytest.mark.parametrize(("expected", "pointer", "value"), [(7, "", 7), ({"a/b": [1, "2"]}, "/a~1b/1", "2")])
def test_a_check_becomes_an_exact_match(suite, expected, pointer, value):
    check = {"checkKind": "exact-match", "checkId": "c", "expectedPointer": pointer, "layer": "behavior"}
    check["actual"] = {"sourceKind": "output", "pointer": "/n"}
    write(NESTED | {"expected": expected, "evaluationContext": {"checks": [check]}}, 3)
    [sealed] = suite(SUITE).samples["s1"].assertions
    assert (sealed.type, sealed.value, sealed.pointer, sealed.layer) == (
        "exact_match",
        value,
        "/n",
        "behavior",
    )


def test_a_history_keeps_its_tool_calls(suite):
    call = {"toolCallId": "c", "name": "find", "arguments": {"n": 1}}
    messages = [
        {"messageId": "1", "role": "assistant", "content": "", "toolCalls": [call]},
        {"messageId": "2", "role": "tool", "content": "wren", "toolCallId": "c"},
    ]
    given = {"inputKind": "messages", "interactionMode": "history", "messages": messages}
    write(NESTED | {"input": given, "evaluationContext": {"rubric": WEIGHED}}, 3)
    assert suite(SUITE).samples["s1"].task.messages == (
        Message("assistant", "", (ToolCall("c", "find", {"n": 1}),)),
        Message("tool", "wren", tool_call_id="c"),
    )


@pytest.mark.parametrize(
    ("version", "sample", "cause"),
    [
        (None, FLAT | {"assertions": [{"type": "custom", "fn": "check.mjs"}]}, "JavaScript"),
        (3, NESTED | {"executionContext": {"network": True}}, "cannot honour `network`"),
        (4, FLAT | {"rubric": "Right"}, "does not know `omk.eval-sample-set/v4`"),
    ],
)
def test_what_cannot_be_run_is_refused(refusal, version, sample, cause):
    write(sample, version)
    assert cause in refusal(SUITE)


def test_a_gold_folder(tmp_path):
    Path("about.yaml").write_text("metadata: {annotator: model-x, version: 1, scale: {min: 0, max: 10}}")
    Path("a.yml").write_text("annotations:\n- {sample_id: 007, score: 7.5, reason: Fine}")
    gold = read_gold(tmp_path)
    assert (gold.annotator, gold.scale, gold.ratings["007"].score) == ("model-x", (0, 10), 7.5)
    for rating, cause in (
        ("007, score: 1", r"b.yaml:2.*a.yml:2"),
        ("8, score: 11", "b.yaml:2.*outside 0 to 10"),
    ):
        Path("b.yaml").write_text(f"annotations:\n- {{sample_id: {rating}}}")
        with pytest.raises(InputError, match=cause):
            read_gold(tmp_path)
