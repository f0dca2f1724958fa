"""Values as the user spelled them. What one means is settled by where it is used, not by how it looks."""

import json
import math
import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from os import PathLike
from typing import Any
from uuid import UUID

import msgspec

from omk_runtime.errors import InputError
from omk_runtime.suite.readers.files import MAX_DEPTH, too_deep
from omk_runtime.text import well_formed

_NUMBER = re.compile(
    r"[-+]?(?:(0|[1-9][0-9]*)|(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
)
_GAPS = re.compile(r"[\s-]+")
_TRUTH = {"true": True, "false": False}


class Bare(str):
    """A scalar written without quotes, such as `1.10`: text where text is wanted, and otherwise data."""

    __slots__ = ()


def literal(text: str) -> Any:
    """The number or truth value that the text spells, or else the text. `0123` and `NO` are text."""
    if len(text) < 400 and (found := _NUMBER.fullmatch(text)):
        if found[1]:
            return int(text)
        if math.isfinite(number := float(text)):
            return number
    return _TRUTH.get(text.lower(), str(text)) if len(text) < 6 else str(text)


def plain(value: Any) -> Any:
    """The value as JSON data."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return literal(value) if isinstance(value, Bare) else value


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return (
        str(value) if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False, default=repr)
    )


def spelled(value: Any, depth: int = 0, *, functions: bool = False) -> Any:
    """A Python value as a file would have it: dicts, lists, None, well-formed text and `Bare`."""
    if isinstance(value, Bare) or value is None or (functions and callable(value)):
        return value
    if isinstance(value, str):
        text = str.__str__(value)
        return text if text.isascii() else well_formed(text)
    if depth >= MAX_DEPTH and isinstance(value, Mapping | list | tuple):
        raise too_deep()
    if isinstance(value, Mapping):
        return {
            str(spelled(name)): spelled(item, depth + 1, functions=functions) for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [spelled(item, depth + 1, functions=functions) for item in value]
    if isinstance(value, bool):
        return Bare(str(value).lower())
    if isinstance(value, Real | Decimal):
        return Bare(value) if isinstance(value, Integral) or not math.isnan(value) else None  # pandas' gap
    if isinstance(value, PathLike | date | time | timedelta | UUID):
        return str(value)
    if isinstance(value, msgspec.Struct):
        return spelled(msgspec.to_builtins(value), depth)
    if hasattr(value, "tolist"):  # numpy
        return spelled(value.tolist(), depth)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            fix = "save an image or a PDF as a file, and give its path under `attachments`"
            raise InputError("this row holds bytes that are not text", fix) from None
    raise InputError(f"a `{type(value).__name__}` is not data", "use text, numbers, lists and dicts")


def column_name(header: str) -> str:
    """The name by which omk knows a column: `Old Answer` is `old_answer`."""
    return _GAPS.sub("_", header.strip().strip("\ufeff\u200b").lower())
