"""Spelled values made into typed records, with errors that say which key and what to write."""

import re
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect as types

from omk_runtime.errors import InputError, Key, suggest
from omk_runtime.suite.migration_hints import key_fix, type_fix
from omk_runtime.suite.readers.json_file import parse_cell
from omk_runtime.suite.values import as_text, literal, plain

_MAPPINGS = (types.StructType, types.DictType)
_WANTED: tuple[tuple[Any, str], ...] = (
    (_MAPPINGS, "a mapping of keys to values"),
    (types.CollectionType, "a list"),
    (types.StrType, "text"),
    (types.IntType, "a whole number"),
    (types.FloatType, "a number, as in 0.05"),
    (types.BoolType, "true or false"),
)
_PATH = re.compile(r" - at `(?:key` in `)?\$(?:\.([^.\[`]+))?[^`]*`$")


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")


def build(value: Any, hint: Any) -> Any:
    """The value as an instance of `hint`. A scalar is text, a number or a truth value as the type says."""
    return _fit(value, _kinds(hint), ())


@cache
def _kinds(hint: Any) -> list[Any]:
    return _members(types.type_info(hint))


def _fit(value: Any, kinds: list[Any], key: Key) -> Any:
    if isinstance(value, str) and all(
        isinstance(one, (*_MAPPINGS, types.CollectionType, types.NoneType)) for one in kinds
    ):
        value = json_text(value, key)
    if isinstance(kinds[0], types.AnyType):
        return plain(value)
    if isinstance(value, dict):
        if records := [one for one in kinds if isinstance(one, types.StructType)]:
            return _record(value, _tagged(value, records, key), key)
        for one in kinds:
            if isinstance(one, types.DictType):
                return {
                    name: _fit(item, _members(one.value_type), (*key, name)) for name, item in value.items()
                }
    elif isinstance(value, list):
        for one in kinds:
            if isinstance(one, types.CollectionType):
                return tuple(_fit(item, _members(one.item_type), (*key, at)) for at, item in enumerate(value))
    elif isinstance(value, str | None):
        readings = [None] if value is None else [plain(value), str(value), literal(value.strip())]
        for reading in readings:
            if any(_takes(one, reading) for one in kinds):
                return reading
    raise _mismatch(value, kinds, key)


def json_text(text: str, key: Key = ()) -> Any:
    """Where only a list or mapping will do, a cell may hold it as JSON."""
    try:
        return parse_cell(text) if text.lstrip().startswith(("[", "{")) else text
    except ValueError as error:
        raise InputError(
            f"this is not JSON: {error}", "put keys and text in straight double quotes", key=key
        ) from error


def _members(kind: Any) -> list[Any]:
    if isinstance(kind, types.Metadata):
        return _members(kind.type)
    if isinstance(kind, types.UnionType):
        return [member for one in kind.types for member in _members(one)]
    return [kind]


def _takes(kind: Any, scalar: Any) -> bool:
    if isinstance(kind, types.LiteralType):
        return scalar in kind.values
    if scalar is None:
        return isinstance(kind, types.NoneType)
    if isinstance(scalar, bool):
        return isinstance(kind, types.BoolType)
    if isinstance(scalar, str):
        return isinstance(kind, types.StrType)
    return isinstance(kind, types.FloatType) or (isinstance(kind, types.IntType) and scalar % 1 == 0)


def _mismatch(value: Any, kinds: list[Any], key: Key) -> InputError:
    found = "nothing" if value in (None, "") else f"`{as_text(value)[:60]}`"
    choices = [str(choice) for one in kinds if isinstance(one, types.LiteralType) for choice in one.values]
    if choices:
        return InputError(f"{found} is not allowed here", suggest(as_text(value), choices), key=key)
    wanted = " or ".join(words for kind, words in _WANTED if any(isinstance(one, kind) for one in kinds))
    if "text" in wanted:
        wanted += "; text that starts with a bracket or holds `: ` needs quotes" if value else ""
    elif example := _example(kinds[0]):
        wanted += f", as in {example}"
    return InputError(f"found {found}", f"write {wanted}", key=key)


def _example(kind: Any) -> str | None:
    if isinstance(kind, types.StructType):
        return f"{{{kind.fields[0].encode_name}: ...}}"
    if isinstance(kind, types.DictType):
        return f"{{NAME: {_example(_members(kind.value_type)[0]) or '...'}}}"
    return "[a, b]" if isinstance(kind, types.CollectionType) else None


def _tagged(value: dict[str, Any], records: list[types.StructType], key: Key) -> types.StructType:
    if (field := records[0].tag_field) is None:
        return records[0]
    for record in records:
        if record.tag == value.get(field):
            return record
    tag, tags = as_text(value.get(field) or ""), [str(record.tag) for record in records]
    cause = f"unknown {field} `{tag}`" if tag else f"`{field}` is missing"
    raise InputError(cause, type_fix(tag, tags) or suggest(tag, tags), key=(*key, field))


def _belongs(name: str, record: types.StructType) -> str | None:
    """The fix for a key that was written one level too high."""
    for field in record.fields:
        inner = _members(field.type)[0]
        if isinstance(inner, types.StructType) and any(one.encode_name == name for one in inner.fields):
            return f"put it under `{field.encode_name}`"
    return None


def _record(value: dict[str, Any], record: types.StructType, key: Key) -> Any:
    fields = {field.encode_name: field for field in record.fields}
    fitted = {}
    for name, item in value.items():
        if name in fields:
            field = fields[name]
            if item is not None or field.required or field.default is msgspec.UNSET:  # else, its default
                fitted[name] = _fit(item, _members(field.type), (*key, name))
                if fitted[name] == field.default:  # so that spelling out a default changes no digest
                    del fitted[name]
        elif name != record.tag_field:
            fix = key_fix(name, fields) or _belongs(name, record) or suggest(name, fields)
            raise InputError(f"unknown key `{name}`", fix, key=(*key, name))
    for name, field in fields.items():
        if field.required and name not in fitted:
            raise InputError(f"`{name}` is missing", f"add `{name}:`", key=key)
    try:
        return msgspec.convert(fitted, record.cls, strict=False)
    except msgspec.ValidationError as error:
        path = _PATH.search(str(error))
        name = path[1] if path and path[1] in value else ""
        wanted = _PATH.sub("", str(error))
        if not name:
            raise InputError(wanted, "correct it", key=key) from error
        cause = f"`{as_text(value[name])[:60]}` is not allowed here" if value[name] else "it is empty"
        raise InputError(
            cause, wanted.replace("Expected", "write a value that is", 1), key=(*key, name)
        ) from error
    except InputError as error:  # from the record's own checks
        error.key = (*key, *error.key)
        raise
