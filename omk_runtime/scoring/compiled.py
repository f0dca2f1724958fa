"""Users' patterns and JSON Schemas, each compiled once. What does not compile raises InputError."""

import json
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from omk_runtime.core.work import SlowCheck
from omk_runtime.errors import InputError, Key, suggest

if TYPE_CHECKING:
    import regex

T = TypeVar("T")

TIMEOUT_S = 1.0  # of one search
QUICK_S = 0.005  # of one on the event loop

# The keywords of drafts 4 to 2020-12, by where they hold further schemas, and a few of OpenAPI's.
_NESTED = """additionalItems additionalProperties allOf anyOf contains contentSchema else if items not oneOf
    prefixItems propertyNames then unevaluatedItems unevaluatedProperties"""
_NAMED = "$defs definitions dependencies dependentSchemas patternProperties properties"
_PLAIN = """$anchor $comment $dynamicAnchor $dynamicRef $id $recursiveAnchor $recursiveRef $ref $schema
    $vocabulary const contentEncoding contentMediaType default dependentRequired deprecated description
    discriminator enum example examples exclusiveMaximum exclusiveMinimum format id maxContains maximum
    maxItems maxLength maxProperties minContains minimum minItems minLength minProperties multipleOf nullable
    pattern readOnly required title type uniqueItems writeOnly"""
_KEYWORDS = {word: group for group in (_NESTED, _NAMED, _PLAIN) for word in group.split()}


@lru_cache(maxsize=1024)
def pattern(source: str, flags: str, *, full_case: bool = False) -> "regex.Pattern[str]":
    """With `full_case`, `ß` also matches `SS`."""
    import regex

    known = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "u": 0, "g": 0}
    if not set(flags) <= known.keys() or len(set(flags)) < len(flags):
        fix = "use each of i, m and s at most once; `flags: u` alone matches letter case"
        raise InputError(f"`{flags}` are not valid flags", fix, key=("flags",))
    try:
        chosen = sum(known[flag] for flag in flags or "i")
        return regex.compile(source, chosen | regex.FULLCASE if full_case else chosen)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        fix = "write it as for Python's `regex` package, with a backslash before a literal ( [ * + or ?"
        raise InputError(f"the pattern does not compile: {error}", fix, key=("pattern",)) from error


def timed(find: Callable[..., T], text: str) -> T:
    """Call a pattern's method under the timeout. Raises TimeoutError, or SlowCheck on the event loop."""
    if not trio.lowlevel.in_trio_task():
        return find(text, timeout=TIMEOUT_S)
    try:
        return find(text, timeout=QUICK_S)
    except TimeoutError:
        raise SlowCheck from None


def schema(source: dict[str, Any]) -> "Schema":
    return _schema(json.dumps(source))


@lru_cache(maxsize=256)
def _schema(text: str) -> "Schema":
    return Schema(json.loads(text))


class Schema:
    """Patterns run on the validator's linear-time engine or, if they look around, under the timeout."""

    def __init__(self, source: dict[str, Any]) -> None:
        import jsonschema_rs

        _prepare(source, ("schema",))
        self._local = threading.local()  # `stalled` is what stopped a pattern in this thread
        try:
            # Draft 7 is for a schema that names no draft and has a form that 2020-12 dropped.
            older = "$schema" not in source and not jsonschema_rs.meta.is_valid(source)
            build: Callable[..., jsonschema_rs.Validator] = partial(
                jsonschema_rs.Draft7Validator if older else jsonschema_rs.validator_for,
                offline=True,
                validate_formats=True,
                ignore_unknown_formats=False,
                pattern_options=jsonschema_rs.RegexOptions(),
            )
            try:
                self._validator = build(source)
            except ValueError:
                self._validator = build(source, keywords={"pattern": self._timed_pattern})
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise InputError(
                f"the schema does not compile: {str(error).splitlines()[0]}",
                "correct it; omk fetches nothing, so put what a `$ref` names under `$defs`",
                key=("schema", *getattr(error, "instance_path", ())),
            ) from error

    def _timed_pattern(self, _parent: object, source: str, _path: object) -> object:
        search = pattern(f"(?a){source}", "u").search

        def validate(value: object) -> None:
            try:
                if isinstance(value, str) and not self._local.stalled and not timed(search, value):
                    raise ValueError("no match")
            except (TimeoutError, MemoryError, SlowCheck) as error:
                self._local.stalled = error  # the validator would take any exception for a mismatch

        return SimpleNamespace(validate=validate)

    def accepts(self, value: Any) -> bool:
        """Raises what `timed` does."""
        self._local.stalled = None
        valid = self._validator.is_valid(value)
        self._raise_if_stalled()
        return valid

    def breach(self, value: Any) -> str:
        """The first rule that the value breaks, in words of our own: a stored note outlives a library's."""
        self._local.stalled = None
        for error in self._validator.iter_errors(value):
            rule, place = ("/".join(map(str, path)) for path in (error.schema_path, error.instance_path))
            self._raise_if_stalled()
            return f"breaks `{rule}` at /{place}"
        self._raise_if_stalled()
        return ""

    def _raise_if_stalled(self) -> None:
        if self._local.stalled:
            raise self._local.stalled


def _prepare(node: Any, key: Key) -> None:
    """Spell out `nullable`, and refuse an unknown keyword, which would quietly check nothing."""
    if isinstance(node, list):
        for index, each in enumerate(node):
            _prepare(each, (*key, index))
    if not isinstance(node, dict):
        return
    for word, value in node.items():
        group = _KEYWORDS.get(word)
        if group is None and not word.startswith("x-"):
            cause = f"`{word}` is not a JSON Schema keyword, and one of your own must start with `x-`"
            raise InputError(cause, suggest(word, _KEYWORDS), key=(*key, word))
        if group is _NESTED:
            _prepare(value, (*key, word))
        elif group is _NAMED and isinstance(value, dict):
            for name, each in value.items():
                _prepare(each, (*key, word, name))
    if node.get("nullable") is True and "type" in node:
        types = node["type"] if isinstance(node["type"], list) else [node["type"]]
        node["type"] = types if "null" in types else [*types, "null"]
