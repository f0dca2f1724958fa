"""A template must see a row alike in every format, though CSV has only text and JSON has numbers and lists.

So it gets a view of each column, which prints as the column was spelled and acts as what it means.
"""

import json
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from omk_runtime.suite.readers.json_file import parse_cell
from omk_runtime.suite.values import as_text, literal, plain, spelled


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """Order two numbers by size, and anything else as text."""

    def method(self: str, other: Any) -> bool:
        left, right = literal(self), literal(other) if isinstance(other, _Scalar) else other
        if isinstance(left, int | float) and isinstance(right, int | float):
            return compare(left, right)
        return compare(str(self), str(other) if isinstance(other, str) else other)

    return method


class _Scalar(str):
    _source: Any
    __hash__ = str.__hash__
    __lt__, __le__ = _ordering(operator.lt), _ordering(operator.le)
    __gt__, __ge__ = _ordering(operator.gt), _ordering(operator.ge)

    def __bool__(self) -> bool:
        return self != "" and self != False  # noqa: E712

    def __eq__(self, other: object) -> bool:
        return literal(self) == other if isinstance(other, int | float) else str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    def lower(self) -> str:
        """`sort`, `min` and `max` compare what this returns, so a number must stay a view."""
        lowered = super().lower()
        return self if str.__eq__(self, lowered) else lowered


class _List(list[Any]):
    _source: Any

    def __str__(self) -> str:
        return as_text(self._source)


class _Dict(dict[str, Any]):
    _source: Any

    def __str__(self) -> str:
        return as_text(self._source)


def view(source: Any) -> Any:
    value = source
    if isinstance(source, str) and source.startswith(("[", "{")):
        with suppress(ValueError):
            value = parse_cell(source)
    seen: _Scalar | _List | _Dict
    if isinstance(value, list):
        seen = _List(map(view, value))
    elif isinstance(value, dict):
        seen = _Dict({name: view(item) for name, item in value.items()})
    else:
        seen = _Scalar(value or "")
    seen._source = source
    return seen


def is_view(value: Any) -> bool:
    return isinstance(value, _Scalar | _List | _Dict)


def unview(value: Any) -> Any:
    """What a template worked out, as a spelled value."""
    if is_view(value):
        return value._source
    if isinstance(value, dict):
        return {str(name): unview(item) for name, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):  # an undefined value fails here
        return [unview(item) for item in value]
    return spelled(value)


def to_text(value: Any) -> str:
    """A list or mapping that a template worked out is printed as JSON, as one from the row is."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return as_text(unview(value))
    return str(value)


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(plain(unview(value)), ensure_ascii=False, indent=indent)


def from_json(value: Any) -> Any:
    """The data that a text spells, or else the text."""
    source = unview(value)
    with suppress(ValueError):
        return parse_cell(source) if isinstance(source, str) else source
    return source
