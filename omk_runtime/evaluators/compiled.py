"""Users' patterns and JSON Schemas, each compiled once. What does not compile raises InputError."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from omk_runtime.errors import InputError, Key, suggest

if TYPE_CHECKING:
    import jsonschema_rs
    import regex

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
def pattern(source: str, flags: str) -> "regex.Pattern[str]":
    import regex

    known = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "u": 0, "g": 0}
    if not set(flags) <= known.keys() or len(set(flags)) < len(flags):
        fix = "use each of i, m and s at most once; `flags: u` alone matches letter case"
        raise InputError(f"`{flags}` are not valid flags", fix, key=("flags",))
    try:
        return regex.compile(source, sum(known[flag] for flag in flags or "i"))
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        fix = "write it as for Python's `regex` package, with a backslash before a literal ( [ * + or ?"
        raise InputError(f"the pattern does not compile: {error}", fix, key=("pattern",)) from error


def validator(schema: dict[str, Any]) -> "jsonschema_rs.Validator":
    return _validator(json.dumps(schema))


@lru_cache(maxsize=256)
def _validator(text: str) -> "jsonschema_rs.Validator":
    import jsonschema_rs

    schema = json.loads(text)
    _prepare(schema, ("schema",))
    options: dict[str, Any] = {"offline": True, "validate_formats": True, "ignore_unknown_formats": False}
    try:
        # Draft 7 is for a schema that names no draft and has a form that 2020-12 dropped.
        if "$schema" not in schema and not jsonschema_rs.meta.is_valid(schema):
            return jsonschema_rs.Draft7Validator(schema, **options)
        return jsonschema_rs.validator_for(schema, **options)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InputError(
            f"the schema does not compile: {str(error).splitlines()[0]}",
            "correct it; omk fetches nothing, so what a `$ref` names must be in the schema, under `$defs`",
            key=("schema", *getattr(error, "instance_path", ())),
        ) from error


def _prepare(schema: Any, key: Key) -> None:
    """Spell out `nullable`, and refuse an unknown keyword, which would quietly check nothing."""
    if isinstance(schema, list):
        for index, each in enumerate(schema):
            _prepare(each, (*key, index))
    if not isinstance(schema, dict):
        return
    for word, value in schema.items():
        group = _KEYWORDS.get(word)
        if group is None and not word.startswith("x-"):
            cause = f"`{word}` is not a JSON Schema keyword, and one of your own must start with `x-`"
            raise InputError(cause, suggest(word, _KEYWORDS), key=(*key, word))
        if group is _NESTED:
            _prepare(value, (*key, word))
        elif group is _NAMED and isinstance(value, dict):
            for name, each in value.items():
                _prepare(each, (*key, word, name))
    if schema.get("nullable") is True and "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = types if "null" in types else [*types, "null"]
