"""A model wraps its answer in prose, a code fence or its reasoning. A check should read the answer alone."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from omk_runtime.scoring import compiled, strict_json
from omk_runtime.scoring.scheme import clip
from omk_runtime.targets.nested import resolve

if TYPE_CHECKING:
    import regex

JSON = "json"
FLAGS = "m"  # of a pattern: letter case counts, and ^ and $ match on each line

_FENCED = re.compile(r"```[\w+-]*+[ \t]*+\n?(.*?)```", re.DOTALL)


class NotFound(Exception):
    """The output lacks the part that was asked for, which is a wrong answer. The message says what it has."""


def part_of(text: str, extract: str | None, pointer: str = "") -> str:
    """The text that a check reads. Raises NotFound, `strict_json.TooDeep`, or what `compiled.timed` does."""
    if extract is not None:
        text = _json_in(text) if extract == JSON else _group_in(text, extract)
    if not pointer:
        return text
    value = value_at(parsed(text), pointer)
    return value if isinstance(value, str) else strict_json.compact(value)


def parsed(text: str) -> Any:
    try:
        return strict_json.parse(text)
    except ValueError as error:
        raise NotFound(why_not_json(text, error)) from None


def value_at(value: Any, pointer: str) -> Any:
    try:
        return resolve(value, pointer)
    except LookupError:
        raise NotFound(f"the output has nothing at {pointer}: {quoted(strict_json.compact(value))}") from None


def why_not_json(text: str, error: ValueError) -> str:
    with suppress(NotFound, strict_json.TooDeep):
        _json_in(text)
        place = "in a code fence" if "```" in text else "among other text"
        return f"the JSON is {place}; add `extract: json` to read it"
    return f"not JSON ({strict_json.fault(error)}): {quoted(text)}"


def quoted(text: str) -> str:
    """The start of a text, for a note."""
    return f"`{clip(' '.join(text[:400].split()), 80)}`" if text.strip() else "an empty text"


def _json_in(text: str) -> str:
    """The whole text; or else a code fence's JSON, the last object or array first; or else one in prose."""
    fenced = sorted(_FENCED.findall(text), key=lambda each: each.lstrip()[:1] in ("{", "["))
    for candidate in text, *reversed(fenced):
        with suppress(ValueError):
            strict_json.parse(candidate)
            return candidate.strip()
    spans = list(strict_json.spans(text))
    # A citation such as [1] is JSON too, so an array of numbers counts only if there is nothing else.
    for span in [each for each in spans if "{" in each or '"' in each][-1:] or spans[-1:]:
        try:
            strict_json.parse(span)
        except ValueError as error:
            raise NotFound(f"the JSON is broken ({strict_json.fault(error)}): {quoted(span)}") from None
        return span
    raise NotFound(f"there is no JSON in {quoted(text)}")


def _group_in(text: str, source: str) -> str:
    """Of the last match, since an answer comes after its reasoning. With no group, the match itself."""

    def find_last(text: str, timeout: float) -> "regex.Match[str] | None":
        last = None
        for found in compiled.pattern(source, FLAGS).finditer(text, timeout=timeout):
            last = found if found[0] or last is None else last  # `.*` also matches the nothing at the end
        return last

    last = compiled.timed(find_last, text)
    if last is None:
        raise NotFound(f"the pattern of `extract` is not in {quoted(text)}")
    return next((group for group in last.groups() if group is not None), last[0])
