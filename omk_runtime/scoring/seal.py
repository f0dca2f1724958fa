"""Refusing, before any call, an assertion that could not measure anything."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from omk_runtime.errors import InputError, suggest
from omk_runtime.plan import assertions as a
from omk_runtime.plan.samples import Task
from omk_runtime.scoring import compiled
from omk_runtime.targets.nested import within

MAX_LEVELS = 16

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
        case a.ExactMatch() if not _POINTER.fullmatch(assertion.pointer):
            fix = "write it like `/items/0/name`, with `~0` for `~` and `~1` for `/` in a key"
            raise InputError(f"`{assertion.pointer}` is not a JSON pointer", fix, key=("pointer",))
        case a.Custom() if _JAVASCRIPT.search(assertion.fn):
            fix = "port it to Python, and name it as `file.py:function`"
            raise InputError(f"`{assertion.fn}` is JavaScript, which omk does not run", fix, key=("fn",))
        case a.Faithfulness() | a.ContextRecall() if not (assertion.reference or task.context or "").strip():
            fix = "give the sample a `context`, or the assertion a `reference`"
            raise InputError(f"`{assertion.type}` has no text to compare the output with", fix)
        case a.AnswerRelevancy() if not any(message.content.strip() for message in task.messages):
            raise InputError("`answer_relevancy` has no question to judge by", "give the sample an `input`")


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
    elif name == "values":
        for index, text in enumerate(value):
            if not text.strip():
                raise InputError("one of `values` is blank", "fill it in or remove it", key=(name, index))
    elif name in ("value", "reference") and isinstance(value, str) and not value.strip():
        raise InputError(f"`{name}` is blank", f"give `{assertion.type}` a text to compare with", key=(name,))


def _check_set(group: a.AssertSet, task: Task, level: int) -> None:
    if level == MAX_LEVELS:
        raise InputError(f"assertions nest more than {MAX_LEVELS} levels deep", "flatten the sets")
    for index, child in enumerate(group.children):
        with within("children", index):
            if isinstance(child, a.Judged | a.Custom):
                raise InputError(f"`{child.type}` cannot be inside a set", "make it an assertion of its own")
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
