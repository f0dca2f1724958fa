"""A model that calls tools needs their results, but an evaluation must not run the real tools.

A mock is a scripted result. Each call is answered by the first mock that matches it.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from omk_runtime.plan.targets import Mock


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


class Mocks:
    """The rules of one attempt, and how often each was hit."""

    def __init__(self, rules: Sequence[Mock]) -> None:
        self.hits: dict[str, int] = {}
        self._rules: dict[str, Mock] = {}
        counts: Counter[str] = Counter()
        for rule in rules:
            counts[rule.tool] += 1
            self._rules[f"{rule.tool}:{counts[rule.tool]}"] = rule

    def answer(self, tool: str, arguments: dict[str, Any]) -> str | None:
        """The result of the first rule that matches, if any does."""
        for name, rule in self._rules.items():
            if rule.tool in (tool, "*") and all(
                MATCHERS[f](want, arguments) for f, want in rule.match.items()
            ):
                turn = self.hits.get(name, 0)
                self.hits[name] = turn + 1
                return rule.sequence[turn] if turn < len(rule.sequence) else rule.result
        return None


def _glob(pattern: str, text: Any) -> bool:
    """Only `*` is special. Taking each piece at its first place never needs to backtrack."""
    if not isinstance(text, str) or "*" not in pattern:
        return bool(text == pattern)
    first, *middle, last = pattern.split("*")
    position = len(first)
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(last)


def _path_ends(suffix: str, path: Any) -> bool:
    if not isinstance(path, str):
        return False
    return ("/" + path.replace("\\", "/")).endswith("/" + suffix.replace("\\", "/").removeprefix("/"))


def _subset(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(k in given and _subset(v, given[k]) for k, v in wanted.items())
    if isinstance(wanted, list):
        return isinstance(given, list) and len(wanted) == len(given) and all(map(_subset, wanted, given))
    return bool(wanted == given) and isinstance(wanted, bool) == isinstance(given, bool)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


MATCHERS: dict[str, Callable[[Any, dict[str, Any]], bool]] = {
    "file_path": lambda wanted, given: given.get("file_path") == wanted,
    "file_path_endswith": lambda wanted, given: _path_ends(wanted, given.get("file_path")),
    "url": lambda wanted, given: given.get("url") == wanted,
    "url_glob": lambda wanted, given: _glob(wanted, given.get("url")),
    "command_glob": lambda wanted, given: _glob(wanted, given.get("command")),
    "input": _subset,
    "input_contains": lambda wanted, given: any(wanted.lower() in text.lower() for text in _strings(given)),
}
