"""Where two records first differ."""

from typing import Any, NamedTuple

import msgspec

ABSENT = "(absent)"


class Difference(NamedTuple):
    path: str
    old: Any
    new: Any


def first_difference(old: object, new: object) -> Difference | None:
    return _walk(msgspec.to_builtins(old), msgspec.to_builtins(new), "")


def _walk(old: Any, new: Any, path: str) -> Difference | None:
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if found := _walk(old.get(key, ABSENT), new.get(key, ABSENT), f"{path}.{key}"):
                return found
        return None
    if old == new and isinstance(old, bool) == isinstance(new, bool):
        return None
    return Difference(path.lstrip("."), old, new)
