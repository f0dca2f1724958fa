"""Where two records differ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

ABSENT = "(absent)"


class Difference(NamedTuple):
    path: str
    old: Any
    new: Any


def first_difference(old: object, new: object) -> Difference | None:
    return next(differences(old, new), None)


def differences(old: object, new: object, path: str = "") -> Iterator[Difference]:
    return _walk(msgspec.to_builtins(old), msgspec.to_builtins(new), path)


def _walk(old: Any, new: Any, path: str) -> Iterator[Difference]:
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _walk(old.get(key, ABSENT), new.get(key, ABSENT), f"{path}.{key}")
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield Difference(path.lstrip("."), old, new)
