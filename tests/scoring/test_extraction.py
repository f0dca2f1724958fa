import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_runtime.errors import InputError
from omk_runtime.scoring.extraction import part_of
from tests.scoring.support import group, guarded, seal

BIN = {"type": "exact_match", "extract": "json", "pointer": "/bin", "value": 4}
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@given(
    st.dictionaries(st.text(), DATA),
    st.sampled_from(["%s", "```json\n%s\n```", "Sure [1], it's in [0, 1): %s Hope that {x} helps [2]!"]),
    st.sampled_from([None, 2]),
)
def test_json_is_found_however_it_is_wrapped(value, wrapping, indent):
    assert json.loads(part_of(wrapping % json.dumps(value, indent=indent), "json")) == value


@pytest.mark.parametrize(
    ("text", "passes", "note"),
    [
        ('The form is {"bin": 0}. So:\n{"bin": 4}', True, ""),
        ('```python\nx = 1\n```\n```\n{"bin": 4}\n```\nNot {"bin": 5}.', True, ""),
        ('```json\n{"bin": 5}\n```', False, "found 5"),
        ('{"shelf": 4}', False, 'the output has nothing at /bin: `{"shelf":4}`'),
        ("Bin four, I think.", False, "there is no JSON in `Bin four, I think.`"),
        ("", False, "there is no JSON in an empty text"),
        ('{"all": [{"bin": 4}, {"bin"', False, "the JSON is broken (it ends too soon)"),
        ('{"a": 1,,\n"b": {"bin": 4}}', False, "the JSON is broken (near line 1)"),
    ],
)
def test_a_failure_says_what_was_found(text, passes, note):
    result = guarded(BIN, text)
    assert result.value is passes and result.note.startswith(note)


@pytest.mark.parametrize(
    "written",
    [
        {"type": "json_valid"},
        {"type": "json_schema", "schema": {"required": ["bin"]}},
        {"type": "exact_match", "value": {"bin": 4}},
        {"type": "number", "pointer": "/bin", "value": "4"},
    ],
)
def test_a_fence_is_named_as_the_cause_and_extract_reads_it(written):
    fenced = '```json\n{"bin": 4}\n```'
    assert guarded(written, fenced).note == "the JSON is in a code fence; add `extract: json` to read it"
    assert guarded(written | {"extract": "json"}, fenced).value


@pytest.mark.parametrize(
    ("pattern", "part"), [("^A: (.*)$", "18"), (r"\d+", "18"), (r"x=(\d)|A: (\d)", "1"), (r"(\d*)", "18")]
)
def test_a_pattern_gives_the_group_of_its_last_match(pattern, part):
    assert part_of("A: 3\nNo, wait.\nA: 18\nDone", pattern) == part


def test_any_check_reads_the_part():
    children = {"type": "equals", "value": "Lima"}, {"type": "word_count_max", "value": 1}
    assert guarded(group(*children, extract="<a>(.*)</a>"), "So it is <a>Lima</a>.").value
    result = guarded({"type": "contains", "value": "Lima", "extract": "<a>(.*)</a>"}, "Lima? <a>Cusco</a>")
    assert (result.value, result.note) == (False, "read `Cusco`")


def test_nothing_to_extract_fails_even_a_prohibition():
    assert guarded({"type": "not_contains", "value": "x", "extract": "A: (.*)"}, "none").value is False
    assert guarded({"type": "contains", "value": "x", "extract": "json", "not": True}, "none").value is False


@pytest.mark.parametrize("extract", ["JSON", "xml", "A: (.*"])
def test_what_cannot_be_extracted_is_refused(extract):
    with pytest.raises(InputError) as refusal:
        seal({"type": "json_valid", "extract": extract})
    assert refusal.value.key == ("extract",)
