"""Logs and public datasets keep a field deep inside a row, so a column may be named by a path.

A path is written `request.messages`, `choices.0.text` or `choices[0].text`. Like a column's name, it
ignores letter case. It also leads into a cell that holds JSON.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from omk_runtime.suite.readers.json_file import parse_cell
from omk_runtime.suite.values import column_name

_STEP = re.compile(r"[^.\[\]]+")


def steps(path: str) -> list[str]:
    return _STEP.findall(path)


def opened(value: Any) -> Any:
    """The list or mapping that a cell holds as JSON, or else the value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return parse_cell(value)
    return value


def follow(value: Any, path: Sequence[str]) -> Any:
    """What lies at the end of the path, or None."""
    for step in path:
        value = opened(value)
        key = _key(value, step)
        if key is None:
            return None
        value = value[key]
    return value


def without(value: Any, path: Sequence[str]) -> Any:
    """A copy of the value that lacks what lies at the end of the path."""
    whole = opened(value)
    key = _key(whole, path[0])
    if key is None:
        return value
    copy = whole.copy()
    if path[1:]:
        copy[key] = without(whole[key], path[1:])
    elif isinstance(copy, dict):
        del copy[key]
    else:
        copy[key] = None  # the other items keep their positions
    return copy


def _key(value: Any, step: str) -> str | int | None:
    if isinstance(value, dict):
        return step if step in value else next((name for name in value if column_name(name) == step), None)
    if isinstance(value, list) and step.isdecimal() and len(step) < 10 and int(step) < len(value):
        return int(step)
    return None
