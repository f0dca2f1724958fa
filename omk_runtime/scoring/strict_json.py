"""JSON as RFC 8259 has it, from text of any size and depth, in linear time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from omk_runtime.scoring.folding import composed

MAX_DEPTH = 128

_STRING = r'"(?:[^"\\]++|\\.)*+"?'  # need not close, or each quote of an unclosed one would start a scan
_BRACKET = re.compile(_STRING + r"|([\[{])|([\]}])", re.DOTALL)
# What opens JSON, or an attempt at it, and not prose such as `[see above]`, `[0, 1)` or `\frac{1}{2}`.
_OPENING = re.compile(r"""\{\s*+(?:["'}]|\w++\s*+:)|\[[\d\s,.eE+-]*+(?:["{\[\]]|true\b|false\b|null\b)""")
_POINT_ZERO = re.compile(f"({_STRING})" + r"|\.0(?!\d)")
_LONE_SURROGATE = re.compile(r"(\\\\|\\u(?i:d[89ab][\da-f]{2})\\u(?i:d[c-f]))|\\u(?i:d[89a-f][\da-f]{2})")


class TooDeep(Exception):
    """The text is JSON, but nests deeper than MAX_DEPTH."""


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < 300 else float(digits)  # int() is quadratic in the digits


_decode = json.JSONDecoder(parse_constant=_refuse, parse_int=_integer).decode


def parse(text: str) -> Any:
    """Raises ValueError if the text is not JSON, or TooDeep. A lone surrogate becomes U+FFFD."""
    text = _LONE_SURROGATE.sub(lambda found: found[1] or r"\ufffd", text)
    try:
        value = _decode(text)
    except RecursionError:
        _check_flat(text)
        raise TooDeep from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = [each for each in level if isinstance(each, list | dict)]
        if not holders:
            return value
        level = [item for each in holders for item in (each.values() if isinstance(each, dict) else each)]
    raise TooDeep


def _check_flat(text: str) -> None:
    """Check the syntax without recursion: each array or object alone, with null for those inside it."""
    stack: list[list[str]] = [[]]
    done = 0
    for found in _BRACKET.finditer(text):
        if found[1]:
            stack[-1].append(text[done : found.start()])
            stack.append([])
            done = found.start()
        elif found[2]:
            if len(stack) == 1:
                raise ValueError("a bracket closes nothing")
            _decode("".join(stack.pop()) + text[done : found.end()])
            stack[-1].append("null")
            done = found.end()
    if len(stack) > 1:
        raise ValueError("a bracket is never closed")
    _decode("".join(stack[0]) + text[done:])


def fault(error: ValueError) -> str:
    """Where parsing failed, in words of our own: a stored note outlives a library's."""
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    if not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated"):
        return "it ends too soon"
    # Some versions of Python point at a trailing comma, and others at the bracket after it.
    return f"near line {error.doc.count(chr(10), 0, len(error.doc[: error.pos].rstrip())) + 1}"


def spans(text: str) -> Iterator[str]:
    """Each outermost object or array in prose, from its bracket to the matching one. It may not be JSON."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for found in _BRACKET.finditer(text, opening.start()):
            depth += bool(found[1]) - bool(found[2])
            if not depth:
                end = found.end()
                break
        yield text[opening.start() : end]


def keys_of(text: str) -> list[str]:
    """The keys of a JSON object as they are written, with any that are repeated."""
    return [key for key, _ in json.loads(text, object_pairs_hook=list, parse_int=_integer)]


def strings(value: Any) -> Iterator[str]:
    """Every text inside a JSON value."""
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, str):
            yield each
        elif isinstance(each, dict | list | tuple):
            waiting += each.values() if isinstance(each, dict) else each


def compact(value: Any) -> str:
    """JSON with no spaces, keys in their own order, and 1.0 as 1."""
    return _POINT_ZERO.sub(r"\1", json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def same(left: Any, right: Any, *, canonical: bool = False) -> bool:
    """Equality of JSON values: 1 is 1.0, but not true. With `canonical`, so are two spellings of `é`."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[k], right[k], canonical=canonical) for k in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        pairs = zip(left, right, strict=False)
        return len(left) == len(right) and all(same(*pair, canonical=canonical) for pair in pairs)
    if canonical and isinstance(left, str) and isinstance(right, str):
        return composed(left) == composed(right)
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)
