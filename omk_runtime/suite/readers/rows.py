"""The rest of omk should not need to know the format of a dataset.

`read_rows` picks a reader by the file's suffix, and yields rows of one shape, each with its file and line.
"""

from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from omk_runtime.errors import InputError
from omk_runtime.suite.readers import tables
from omk_runtime.suite.readers.files import open_text
from omk_runtime.suite.readers.json_file import JsonReader
from omk_runtime.suite.values import Bare, column_name

FORMATS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson", ".yaml", ".yml")

_name = lru_cache(1024)(column_name)


class Row(NamedTuple):
    fields: dict[str, Any]  # by `column_name`: text, or a list or dict that `values.plain` makes JSON data
    place: str  # file:line
    source: dict[str, Any]  # as it was written


def read_rows(
    path: Path,
    known: Collection[str] = ("id", "input", "expected"),
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    under: str = "samples",
    envelope: dict[str, Any] | None = None,
) -> Iterator[Row]:
    """The file's rows, but for empty ones. A scalar is text as it was spelled, and a null is left out.

    `known` names columns to expect, which tells a header from a title. In JSON and YAML the rows may be
    `under` a key; once the last row is read, `envelope` holds the keys beside it.
    """
    envelope = {} if envelope is None else envelope
    empty = True
    for line, value in _read(path, {*map(column_name, known)}, encoding, sheet, under, envelope):
        if row := make_row(value, f"{path}:{line}"):
            empty = False
            yield row
    if empty:
        keys = f"; its keys are {', '.join(envelope)}" if envelope else ""
        fix = f"give it a header and rows, or a list of mappings, alone or under `{under}`"
        raise InputError(f"the file has no rows{keys}", fix, place=f"{path}:1")


def make_row(value: Any, place: str) -> Row | None:
    """A spelled value as a row, or None if it is empty."""
    if value is None:
        return None
    if not isinstance(value, dict):
        raise InputError("this row has no named fields", 'write it as in {"input": "..."}', place=place)
    fields = {}
    for name, item in value.items():
        if item is not None:
            if (column := _name(name)) in fields:
                raise InputError(f"two keys of this row both mean `{column}`", "rename one", place=place)
            fields[column] = str(item) if isinstance(item, Bare) else item
    return Row(fields, place, value) if any(item != "" for item in fields.values()) else None


def _read(
    path: Path, known: set[str], encoding: str | None, sheet: str | None, under: str, envelope: dict[str, Any]
) -> Iterator[tuple[int, Any]]:
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise InputError(f"omk cannot tell the format of {path}", f"save it as one of {', '.join(FORMATS)}")
    if suffix in (".xlsx", ".xlsm"):
        from omk_runtime.suite.readers.workbook import xlsx_rows

        yield from xlsx_rows(path, known, sheet)
        return
    with open_text(path, encoding) as file:
        if suffix in (".csv", ".tsv", ".txt"):
            yield from tables.csv_rows(file, str(path), known, "," if suffix == ".csv" else "\t")
        elif suffix in (".yaml", ".yml"):
            from omk_runtime.suite.readers.yaml_file import MAX_FILE, YamlReader

            if path.stat().st_size > MAX_FILE:
                cause = f"the file is over the limit of {MAX_FILE:,} bytes for YAML"
                raise InputError(cause, "save it as JSON Lines, which has no limit", place=str(path))
            yield from YamlReader(file, str(path)).rows(under, envelope)
        else:
            yield from JsonReader(file, str(path)).rows(under if suffix == ".json" else None, envelope)
