"""The rest of omk should not need to know the format of a dataset.

`read_rows` picks a reader by the file's suffix, and yields rows of one shape, each with its file and line.
"""

from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from omk_runtime.errors import InputError, suggest
from omk_runtime.suite.readers import tables
from omk_runtime.suite.readers.files import is_packed, open_text, unpacked_size
from omk_runtime.suite.readers.json_file import JsonReader
from omk_runtime.suite.readers.parquet import parquet_rows
from omk_runtime.suite.values import Bare, column_name

_DELIMITED, _WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm")
_JSON, _YAML = (".json", ".jsonl", ".ndjson"), (".yaml", ".yml")
TABLES = (*_DELIMITED, *_WORKBOOKS)  # the formats that have a header
FORMATS = (*TABLES, *_JSON, *_YAML, ".parquet", ".gz")

_name = lru_cache(1024)(column_name)


class Row(NamedTuple):
    fields: dict[str, Any]  # by `column_name`: text, or a list or dict that `values.plain` makes JSON data
    place: str  # file:line
    source: dict[str, Any]  # as it was written


def format_of(path: Path) -> str:
    """The suffix that tells the format: `.jsonl` for `rows.jsonl.gz`."""
    return (Path(path.stem) if is_packed(path) else path).suffix.lower()


def read_rows(
    path: Path,
    known: Collection[str] = ("id", "input", "expected"),
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    header: bool = True,
    under: str | None = None,
    envelope: dict[str, Any] | None = None,
) -> Iterator[Row]:
    """The file's rows, but for empty ones. A scalar is text as it was spelled, and a null is left out.

    `known` names columns to expect, which tells a header from a title. In JSON and YAML the rows may be
    `under` a key or a dotted path: by default `samples`, or else the only list of rows. Once the last row is
    read, `envelope` holds the keys beside them.
    """
    envelope = {} if envelope is None else envelope
    suffix = format_of(path)
    _check_options(path, suffix, header, under)
    if suffix in TABLES:
        values = _read_table(path, {*map(column_name, known)}, encoding, sheet, header)
    elif suffix == ".parquet":
        values = parquet_rows(path)
    else:
        values = _read_nested(path, encoding, under, envelope)
    empty = True
    for line, value in values:
        if row := make_row(value, f"{path}:{line}"):
            empty = False
            yield row
    if empty:
        keys = f"; its keys are {', '.join(islice(envelope, 20))}" if envelope else ""
        fix = "give it a header and rows, or a list of mappings, alone or under a key"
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


def _check_options(path: Path, suffix: str, header: bool, under: str | None) -> None:
    if suffix not in FORMATS or suffix == ".gz":
        fix = f"save it as one of {', '.join(FORMATS[:-1])}; a packed file is named as in rows.jsonl.gz"
        raise InputError(f"omk cannot tell the format of {path}", fix)
    if is_packed(path) and suffix in (*_WORKBOOKS, ".parquet"):
        raise InputError(f"omk unpacks only text files, and {path} holds none", "unpack it with `gunzip`")
    if not header and suffix not in TABLES:
        raise InputError(f"a {suffix} file names its own columns", "remove `header`", key=("header",))
    if under and suffix not in (*_JSON, *_YAML):
        raise InputError(f"a {suffix} file has no keys to find rows under", "remove `rows`", key=("rows",))


def _read_table(
    path: Path, known: set[str], encoding: str | None, sheet: str | None, header: bool
) -> Iterator[tuple[int, Any]]:
    if format_of(path) in _WORKBOOKS:
        from omk_runtime.suite.readers.workbook import xlsx_rows

        yield from xlsx_rows(path, known, sheet, header)
        return
    with open_text(path, encoding) as file:
        yield from tables.csv_rows(file, str(path), known, "," if format_of(path) == ".csv" else "\t", header)


def _read_nested(
    path: Path, encoding: str | None, under: str | None, envelope: dict[str, Any]
) -> Iterator[tuple[int, Any]]:
    """Which list is the only one shows at the end of the file, so such a file is read twice."""
    found = False
    for row in _read_under(path, encoding, under, envelope):
        if under and not envelope:
            fix = "remove `rows`; to read a field within each row, give its path in `columns`"
            raise InputError(f"the rows of {path} are under no key", fix, key=("rows",))
        found = True
        yield row
    lists = [] if found else list(islice(_lists_of_rows(envelope), 20))
    if under and lists:
        raise InputError(f"{path} has no rows under `{under}`", suggest(under, lists), key=("rows",))
    if len(lists) > 1:
        raise InputError(
            f"several lists could be the rows: {', '.join(lists)}",
            f"name one, as in `dataset: {{path: {path.name}, rows: {lists[0]}}}`",
            place=str(path),
        )
    if lists:
        yield from _read_under(path, encoding, lists[0], {})


def _read_under(
    path: Path, encoding: str | None, under: str | None, envelope: dict[str, Any]
) -> Iterator[tuple[int, Any]]:
    suffix = format_of(path)
    with open_text(path, encoding) as file:
        if suffix in _JSON:
            usual = "samples" if suffix == ".json" else None
            yield from JsonReader(file, str(path)).rows(under or usual, envelope)
            return
        from omk_runtime.suite.readers.yaml_file import MAX_FILE, YamlReader

        if unpacked_size(path) > MAX_FILE:
            cause = f"the file is over the limit of {MAX_FILE:,} bytes for YAML"
            raise InputError(cause, "save it as JSON Lines, which has no limit", place=str(path))
        yield from YamlReader(file, str(path)).rows(under or "samples", envelope)


def _lists_of_rows(mapping: dict[str, Any]) -> Iterator[str]:
    """The path of each list that starts with a mapping. An empty `samples` is where the rows belong."""
    if mapping.get("samples") == []:
        return
    for name, value in mapping.items():
        if isinstance(value, dict):
            yield from (f"{name}.{path}" for path in _lists_of_rows(value))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield name
