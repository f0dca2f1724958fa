"""JSON as RFC 8259 has it, from text of any size and depth, in linear time."""

import json
import re
from typing import Any

MAX_DEPTH = 128

_STRING = r'"(?:[^"\\]++|\\.)*+"?'  # need not close, or each quote of an unclosed one would start a scan
_BRACKET = re.compile(_STRING + r"|([\[{])|([\]}])", re.DOTALL)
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


def compact(value: Any) -> str:
    """JSON with no spaces, keys in their own order, and 1.0 as 1."""
    return _POINT_ZERO.sub(r"\1", json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def same(left: Any, right: Any) -> bool:
    """Equality of JSON values: 1 is 1.0, but not true."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)
