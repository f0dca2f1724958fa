"""`word_count_max 15` is clear to whoever wrote the suite. Their teammate needs "has at most 15 words".

This also says why an assertion failed, where the stored reading has no note.
"""

import json
import re
from typing import Any

import msgspec

from omk_runtime.core.work import Output
from omk_runtime.metrics.readings import Observed
from omk_runtime.plan import assertions as a
from omk_runtime.scoring.scheme import clip

# What each type asks, after "must". Its one slot takes the first of `_VALUES` that the assertion has.
ASKS = {
    "contains": "contain {}",
    "contains_all": "contain all of {}",
    "contains_any": "contain one of {}",
    "equals": "be {}",
    "regex": "match the pattern {}",
    "json_valid": "be valid JSON",
    "json_schema": "be JSON that fits the schema",
    "rouge_n_min": "share enough words (ROUGE) with {}",
    "bleu_min": "share enough words (BLEU) with {}",
    "levenshtein_max": "be within {} edits of the reference",
    "starts_with": "start with {}",
    "ends_with": "end with {}",
    "min_length": "have at least {} characters",
    "max_length": "have at most {} characters",
    "word_count_min": "have at least {} words",
    "word_count_max": "have at most {} words",
    "cost_max": "cost at most ${}",
    "latency_max": "take at most {} ms",
    "turns_min": "take at least {} turns",
    "turns_max": "take at most {} turns",
    "tools_called": "call {}",
    "tools_count_min": "make at least {} tool calls",
    "tools_count_max": "make at most {} tool calls",
    "tool_output_contains": "have a tool result with {}",
    "tool_input_contains": "have a tool call with {}",
    "mock_hit": "use the mock {}",
    "exact_match": "be exactly {}",
    "number": "end on the number {}",
    "choice": "pick {}",
    "normalized_match": "be {}, whatever its case and punctuation",
    "similarity_min": "be close in meaning to {}",
    "tool_calls": "make the tool calls {}",
    "custom": "pass the function {}",
    "semantic_similarity": "be judged to mean the same as {}",
    "faithfulness": "be judged to keep to its sources",
    "answer_relevancy": "be judged to answer the question",
    "context_recall": "be judged to have the key facts",
    "meets_criterion": "be judged to meet {}",
}
OPPOSITES = {
    "not_contains": "contains",
    "not_equals": "equals",
    "tools_not_called": "tools_called",
    "tool_input_not_contains": "tool_input_contains",
}
_TURNS: dict[object, str] = {"every": "in every reply", "any": "in some reply"}
_VALUES = ("fn", "criterion", "pattern", "value", "values", "reference")
_ONE_OF_MANY = re.compile(r"^(\w+ at \w+ 1 [a-z ]+)s$")
_AROUND = 30  # characters that are quoted on each side of a find


def value_of(assertion: a.Assertion) -> Any:
    return next((getattr(assertion, name) for name in _VALUES if hasattr(assertion, name)), None)


def asks(assertion: a.Assertion, value: str | None = None) -> str:
    """As in `must contain "Paris"`. A `value` in words stands in for the assertion's own."""
    must = "must not" if assertion.negated != (assertion.type in OPPOSITES) else "must"
    if isinstance(assertion, a.AssertSet):
        what = clip(f"pass {assertion.mode} of: {'; '.join(map(asks, assertion.children))}", 400)
    else:
        what = ASKS[OPPOSITES.get(assertion.type, assertion.type)].format(value or _written(assertion))
        what = _ONE_OF_MANY.sub(r"\1", what)
    return " ".join(filter(None, [must, what, _where(assertion)]))


def _written(assertion: a.Assertion) -> str:
    value = msgspec.to_builtins(value_of(assertion))
    if isinstance(value, float) and value.is_integer():
        return f"{value:,.0f}"
    if isinstance(value, list | tuple) and value and all(isinstance(each, str) for each in value):
        joint = ", " if hasattr(assertion, "values") or isinstance(assertion, a.ExactMatch) else " or "
        return clip(joint.join(map(_quoted, value)), 300)
    return _quoted(value) if isinstance(value, str) else clip(json.dumps(value, ensure_ascii=False), 300)


def _where(assertion: a.Assertion) -> str:
    places = []
    if isinstance(assertion, a.OnOutput) and (assertion.pointer or assertion.extract):
        places.append(f"at {assertion.pointer}" if assertion.pointer else "in the extracted part")
    if assertion.turn is not None:
        places.append(_TURNS.get(assertion.turn, f"in reply {assertion.turn}"))
    return ", ".join(places)


def reason(assertion: a.Assertion, result: Observed, output: Output) -> str:
    """The stored note, and for a failure that it does not explain, what was or was not in the text."""
    note = f"judged {result.score} of 5: {result.note}" if result.score else result.note
    reads_all = isinstance(assertion, a.OnOutput) and not (assertion.extract or assertion.pointer)
    if result.value or not isinstance(assertion, a.OnOutput):
        return note
    if reads_all and assertion.turn is None:
        return note or _why(assertion, output.text)
    only_says_where = not note or note.startswith(("read ", "turn "))
    return "; ".join(filter(None, [note, _why(assertion, None)])) if only_says_where else note


def _why(assertion: a.Assertion, text: str | None) -> str:
    """`text` is None where the assertion read only some part of the output."""
    is_there = assertion.negated != (assertion.type in OPPOSITES)
    match assertion:
        case a.Contains() | a.NotContains() | a.ContainsAny() | a.ContainsAll():
            found = _find(a.listed(value_of(assertion)), text or "")
            if is_there:
                return f"found in {found}" if found else "it is there"
            return f"it is only part of another number, in {found}" if found else "not found in the text"
        case a.Regex() if not is_there:
            return "nothing in the text matches"
        case a.Equals() | a.NotEquals():
            return "the text is exactly that" if is_there else "the text is something else"
        case a.StartsWith() if text is not None:
            return f"it starts with {_quoted(clip(text, _AROUND))}"
        case a.EndsWith() if text is not None:
            return f"it ends with {_quoted(text[-_AROUND:])}"
        case _:
            return ""


def _find(values: tuple[str, ...], text: str) -> str:
    """The first of the values that the text holds, quoted with what is around it."""
    lowered = text.lower()
    for value in values:
        if (at := lowered.find(value.lower())) >= 0:
            start, end = max(at - _AROUND, 0), at + len(value) + _AROUND
            return _quoted(("…" if start else "") + text[start:end] + ("…" if text[end : end + 1] else ""))
    return ""


def _quoted(text: str) -> str:
    return f"“{clip(text, 200)}”"
