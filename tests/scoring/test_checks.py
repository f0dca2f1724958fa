import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_runtime.core.ports import ToolUse, Trace
from omk_runtime.metrics.readings import Observed
from omk_runtime.scoring import compiled, overlap, strict_json
from tests.scoring.support import check, group

HELLO = {"type": "contains", "value": "hello"}
BACKTRACKS = r"^(a|aa)+\1$"


def outcome(result):
    return result.value if isinstance(result, Observed) else (result.status, result.reason)


def test_not_keeps_the_raw_result():
    assert check(HELLO | {"not": True}, "Hello") == Observed(False, raw_passed=True)
    assert check(HELLO, "Hello") == Observed(True)


@pytest.mark.parametrize(
    ("leaf", "trace", "reason"),
    [
        ({"type": "cost_max", "value": 1}, Trace(), "provider-cost-unavailable"),
        ({"type": "latency_max", "value": 1}, Trace(), "wall-clock-duration-unavailable"),
        ({"type": "turns_max", "value": 1}, Trace(), "turn-count-unavailable"),
        ({"type": "mock_hit", "value": "Bash:1"}, Trace(), "mock-stats-unavailable"),
        ({"type": "tools_not_called", "values": ["Bash"]}, None, "trace-unavailable"),
        ({"type": "exact_match", "source": "trace", "value": 1}, None, "trace-unavailable"),
        ({"type": "exact_match", "pointer": "/a", "value": 1}, None, "pointer-unresolved"),
    ],
)
def test_what_is_absent_is_missing_even_under_not_or_in_a_settled_set(leaf, trace, reason):
    later = {"type": "cost_max", "value": 1}
    for written in leaf, leaf | {"not": True}, group(HELLO, group(leaf), later, mode="any"):
        assert outcome(check(written, "hello", trace=trace)) == ("missing", reason)


@pytest.mark.parametrize(
    "written",
    [
        {"type": "regex", "pattern": BACKTRACKS},
        {"type": "json_schema", "schema": {"pattern": BACKTRACKS}},
        {"type": "json_schema", "schema": {"not": {"pattern": BACKTRACKS}}},
    ],
)
@pytest.mark.parametrize("negated", [False, True])
def test_a_pattern_that_times_out_never_passes(monkeypatch, written, negated):
    monkeypatch.setattr(compiled, "TIMEOUT_S", 0.01)
    text = "a" * 60 + "!"
    result = check(written | {"not": negated}, text if written["type"] == "regex" else json.dumps(text))
    assert outcome(result) == ("evaluation-failed", "regex-timeout")
    assert isinstance(check(written, '"b"'), Observed)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"prefixItems": [{"type": "integer"}]}, "[1]", '["1"]'),
        ({"items": [{"type": "integer"}], "additionalItems": False}, "[1]", "[1, 2]"),
        ({"format": "date"}, '"2024-02-29"', '"2023-02-29"'),
        ({"pattern": r"^(?!x)\w+$"}, '"ax"', '"xa"'),
        (
            {"properties": {"nullable": {"type": "string", "nullable": True}}},
            '{"nullable": null}',
            '{"nullable": 1}',
        ),
        ({"const": {"type": "string", "nullable": True}}, '{"type": "string", "nullable": true}', "null"),
        ({"type": "string", "maxLength": 1, "x-note": 1}, r'"\ud800"', r'"\\ud800"'),
    ],
)
def test_json_schema(schema, good, bad):
    written = {"type": "json_schema", "schema": schema}
    assert (check(written, good).value, check(written, bad).value) == (True, False)


def test_a_breach_names_the_rule_and_the_place():
    written = {"type": "json_schema", "schema": {"properties": {"age": {"minimum": 0}}}}
    assert check(written, '{"age": -1}').note == "breaks `properties/age/minimum` at /age"


def test_schemas_that_share_an_id_stay_apart():
    for kind, expected in ("string", False), ("number", True):
        assert check({"type": "json_schema", "schema": {"$id": "urn:x", "type": kind}}, "1").value is expected


@pytest.mark.parametrize("depth", [strict_json.MAX_DEPTH + 1, 20_000])
def test_deep_json_is_valid_but_is_not_checked_further(depth):
    text = "[" * depth + '"]"' + "]" * depth
    assert check({"type": "json_valid"}, text).value
    for written in {"type": "json_schema", "schema": {}}, {"type": "exact_match", "value": 1}:
        assert outcome(check(written | {"not": True}, text)) == ("evaluation-failed", "json-too-deep")
        assert check(written, text[:-1]).value is False


@given(st.lists(st.sampled_from([*'[]{},:"\\1- ', '"a"', '"a":', "[]", "{}", "null"]), max_size=7))
def test_json_past_the_recursion_limit_has_the_same_syntax(parts):
    def wrapped(depth):
        return check({"type": "json_valid"}, "[" * depth + "".join(parts) + "]" * depth).value

    assert wrapped(1500) == wrapped(10)


def test_a_number_of_any_length_is_json():
    assert check({"type": "json_valid"}, "9" * 100_000).value


@pytest.mark.parametrize(
    ("text", "pointer", "value", "passed"),
    [
        ('{"b": 2, "a": [1.0]}', "", {"a": [1], "b": 2}, True),
        ('{"a/b": {"~": [0, true]}}', "/a~1b/~0/1", True, True),
        ('{"a": true}', "/a", 1, False),
        ('{"a": null}', "/a", None, True),
        ('{"a": "1"}', "/a", 1, False),
        ("Paris", "", "Paris", True),
        ("paris", "", "Paris", False),
        ("42", "", "42", True),
        ("42", "", 42, True),
    ],
)
def test_exact_match(text, pointer, value, passed):
    assert check({"type": "exact_match", "pointer": pointer, "value": value}, text).value is passed


def test_exact_match_reads_the_trace():
    trace = Trace(2, tool_calls=(ToolUse("Read", {"path": "a.md"}),))
    for pointer, value in ("/toolCalls/0/input/path", "a.md"), ("/numTurns", 2):
        written = {"type": "exact_match", "source": "trace", "pointer": pointer, "value": value}
        assert check(written, trace=trace).value


def test_tool_values_are_searched_as_compact_json():
    trace = Trace(tool_calls=(ToolUse("Get", {"z": 1.0, "a": "1.0", "b": 1.05}, [{"é": None}]),))
    assert check(
        {"type": "tool_input_contains", "value": 'get:{"z":1,"a":"1.0","b":1.05}'}, trace=trace
    ).value
    assert check({"type": "tool_output_contains", "value": 'get:"É":null'}, trace=trace).value


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Naïve a_b v2.0 ❤️", "naïve a b v2 0"),
        ("Привет, мир", "привет мир"),
        ("GPT模型かな", "gpt 模 型 か な"),
        ("한글 नमस्ते", "한글 नमस्ते"),
        ("ที่นี่", "ที่ นี่"),
    ],
)
def test_tokens_in_every_script(text, tokens):
    assert overlap.tokens(text) == tokens.split()
