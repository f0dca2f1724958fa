"""Refusing, before any call, an assertion that could not measure anything."""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from omk_runtime.errors import InputError, suggest
from omk_runtime.plan import assertions as a
from omk_runtime.plan.samples import Task
from omk_runtime.scoring import compiled, extraction, labels, numbers
from omk_runtime.scoring.scheme import needs
from omk_runtime.targets.nested import within

MAX_LEVELS = 16
MOST_CALLS = 200  # that one sample expects

_MOCK = re.compile("(.+):([1-9][0-9]{0,8})")
_POINTER = re.compile("(?:/(?:[^~/]|~[01])*+)*+")
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]s(:\w+)?$")


def seal_assertion(assertion: a.Assertion, task: Task, seal_code: Callable[[str], str]) -> a.Assertion:
    """Check what decoding cannot, and give a custom function the digest that `seal_code(ref)` returns.

    The key of an InputError is the path inside the assertion.
    """
    _check(assertion, task, level=1)
    if not isinstance(assertion, a.Custom):
        return assertion
    with within("fn"):
        return replace(assertion, digest=seal_code(assertion.fn))


def _check(assertion: a.Assertion, task: Task, level: int) -> None:
    for name in assertion.__struct_fields__:
        _check_field(assertion, name, getattr(assertion, name))
    if isinstance(assertion.turn, str) and isinstance(assertion, a.Called):
        fix = "give a turn's number, or remove `turn`: a criterion and a function's `messages` cover them all"
        raise InputError(f"`{assertion.type}` cannot read {assertion.turn} turn", fix, key=("turn",))
    if assertion.turn and needs(assertion) & {"cost", "latency"}:
        raise InputError("cost and latency are those of the whole conversation", "remove it", key=("turn",))
    if isinstance(assertion, a.OnOutput):
        check_part(assertion.extract, assertion.pointer)
    match assertion:
        case a.AssertSet():
            _check_set(assertion, task, level)
        case a.Regex():
            compiled.pattern(assertion.pattern, assertion.flags)
        case a.JsonSchema():
            compiled.schema(assertion.schema)
        case a.ToolOutputContains() | a.ToolInputContains() | a.ToolInputNotContains():
            tool, _, text = assertion.value.partition(":")
            if not (tool.strip() and text.strip()):
                cause = f"`{assertion.value}` does not name both a tool and a text"
                raise InputError(cause, "write `Tool:text`, such as `Bash:git status`", key=("value",))
        case a.MockHit():
            _check_mock(assertion.value, task)
        case a.ExactMatch(source="trace") if assertion.extract:
            raise InputError("`extract` reads the output, and not the trace", "remove it", key=("extract",))
        case a.Number():
            _check_number(assertion)
        case a.Choice() if assertion.choices:
            _check_choices(assertion)
        case a.ToolCalls() if len(assertion.value) > MOST_CALLS:
            fix = "list those that matter, and add `extra_calls: true`"
            raise InputError(f"this expects more than {MOST_CALLS} calls", fix, key=("value",))
        case a.MeetsCriterion():
            check_examples(assertion.examples, pass_or_fail=True)
        case a.Custom() if _JAVASCRIPT.search(assertion.fn):
            fix = "port it to Python, and name it as `file.py:function`"
            raise InputError(f"`{assertion.fn}` is JavaScript, which omk does not run", fix, key=("fn",))
        case a.AnswerRelevancy() if not any(message.content.strip() for message in task.messages):
            raise InputError("`answer_relevancy` has no question to judge by", "give the sample an `input`")


def check_part(extract: str | None, pointer: str) -> None:
    if not _POINTER.fullmatch(pointer):
        fix = "write it like `/items/0/name`, with `~0` for `~` and `~1` for `/` in a key"
        raise InputError(f"`{pointer}` is not a JSON pointer", fix, key=("pointer",))
    if extract is None or extract == extraction.JSON:
        return
    if re.fullmatch(r"[\w-]+", extract):  # as a pattern, it could only give itself
        fix = "write `json`, or a pattern with a group, such as 'Answer: (.+)'"
        raise InputError(f"omk cannot extract `{extract}`", fix, key=("extract",))
    try:
        compiled.pattern(extract, extraction.FLAGS)
    except InputError as error:
        error.key = ("extract",)
        raise


def check_examples(examples: Sequence[a.GradedExample], *, pass_or_fail: bool) -> None:
    for index, each in enumerate(examples):
        if (each.passed is None, each.score is None) != (not pass_or_fail, pass_or_fail):
            fix = "give it `pass: true` or `pass: false`" if pass_or_fail else "give it a `score` from 1 to 5"
            cause = "this example is not graded as the criterion is"
            raise InputError(cause, f"{fix}, and no other grade", key=("examples", index))


def _check_number(assertion: a.Number) -> None:
    for value in a.listed(assertion.value):
        number = numbers.last_number(value)
        if number and number.in_expression:
            cause = f"{extraction.quoted(value)} is not a plain number"
            raise InputError(cause, "write its value, or check it with `normalized_match`", key=("value",))
        if number is None:
            cause = f"there is no number in {extraction.quoted(value)}"
            raise InputError(cause, "write it in digits, as in 1,200.50", key=("value",))
    if isinstance(assertion.tolerance, str) and not re.fullmatch(r"[0-9]*\.?[0-9]+ ?%", assertion.tolerance):
        fix = "write an amount such as 0.01, or a share such as 1%"
        raise InputError(f"{extraction.quoted(assertion.tolerance)} is no tolerance", fix, key=("tolerance",))


def _check_choices(assertion: a.Choice) -> None:
    for value in a.listed(assertion.value):
        if labels.choice_for(value, assertion.choices) is None:
            fix = "give a choice's text or letter; for a place from 0, write `{{ choices[answer | int] }}`"
            raise InputError(f"{extraction.quoted(value)} is none of the `choices`", fix, key=("value",))


def _check_field(assertion: a.Assertion, name: str, value: Any) -> None:
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InputError(f"`{name}` is {value}", "use a finite number", key=(name,))
    elif name == "schema" or isinstance(assertion, a.Custom | a.ExactMatch):
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            fix = "use only text, finite numbers, booleans, null, lists and mappings"
            raise InputError(f"`{name}` is not JSON data: {error}", fix, key=(name,)) from error
    elif isinstance(value, tuple):
        for index, text in enumerate(value):
            if isinstance(text, str) and not text.strip():
                raise InputError(f"one of `{name}` is blank", "fill it in or remove it", key=(name, index))
    elif name in ("value", "reference", "criterion") and isinstance(value, str) and not value.strip():
        raise InputError(f"`{name}` is blank", f"give `{assertion.type}` a text to compare with", key=(name,))


def _check_set(group: a.AssertSet, task: Task, level: int) -> None:
    if level == MAX_LEVELS:
        raise InputError(f"assertions nest more than {MAX_LEVELS} levels deep", "flatten the sets")
    for index, child in enumerate(group.children):
        with within("children", index):
            if isinstance(child, a.Called):
                raise InputError(f"`{child.type}` cannot be inside a set", "make it an assertion of its own")
            if child.turn is not None:
                raise InputError("a set reads one reply with all its children", "give the set the `turn`")
            if child.name is not None:
                fix = "name the set, or make this an assertion of its own"
                raise InputError("a set is one metric, so nothing inside it has a name", fix, key=("name",))
            _check(child, task, level + 1)


def _check_mock(value: str, task: Task) -> None:
    found = _MOCK.fullmatch(value)
    if not found:
        fix = "write `Tool:N`, such as `Bash:1` for the first mock of Bash"
        raise InputError(f"`{value}` is not a tool and a number from 1", fix, key=("value",))
    tools = [mock.tool for mock in task.mocks]
    if int(found[2]) > tools.count(found[1]):
        known = [f"{tool}:{number + 1}" for tool in set(tools) for number in range(tools.count(tool))]
        fix = suggest(value, known) if known else "declare it in the sample's `mocks`"
        raise InputError(f"the sample has no mock `{value}`", fix, key=("value",))
