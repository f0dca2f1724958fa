"""A decision refers to metrics by name, so each assertion needs one that nothing else has."""

import re
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any

from omk_runtime import metrics
from omk_runtime.errors import InputError
from omk_runtime.suite.values import as_text
from omk_runtime.targets.nested import within

_NAME = re.compile(r"\w(?:[\w -]{0,62}\w)?")


def suite_names(written: Sequence[Any], taken: Collection[str]) -> list[str]:
    """The metric of each of the suite's assertions: its `name`, or its type, numbered if it repeats."""
    given: dict[int, str] = {}
    for index, each in enumerate(written):
        with within("assertions", index):
            if (name := given_name(each.get("name"), taken)) in given.values():
                fix = "give each its own, or put both in one `assert-set`"
                raise InputError(f"two assertions are named `{name}`", fix, key=("name",))
            if name:
                given[index] = name
    for index, each in enumerate(written):
        if index not in given:
            kind = as_text(each.get("type"))
            given[index] = numbered("assertion" if "{" in kind else kind, [*given.values(), *taken])
    return [given[index] for index in range(len(written))]


def given_name(written: Any, of_metrics: Collection[str]) -> str | None:
    if written is None:
        return None
    with within("name"):
        check_name(written)
        if written in of_metrics:
            raise InputError(f"`{written}` is also the name of an entry under `metrics`", "rename one")
    return str(written)


def check_name(written: Any) -> None:
    if not (isinstance(written, str) and _NAME.fullmatch(written)):
        fix = "write up to 64 letters, digits, `_`, `-` and spaces, with no template"
        raise InputError(f"`{as_text(written)[:70]}` cannot name a metric", fix)
    if written in metrics.RESERVED:
        raise InputError(f"`{written}` is the name of a built-in metric", "choose another")


def numbered(name: str, taken: Collection[str]) -> str:
    return next(each for n in count(1) if (each := name if n == 1 else f"{name}_{n}") not in taken)
