"""A suite's rows, with their columns under the names that omk uses."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from omk_runtime.errors import InputError, Key, suggest
from omk_runtime.suite.config import Config
from omk_runtime.suite.dataset_config import Columns, DatasetFile
from omk_runtime.suite.readers import upstream
from omk_runtime.suite.readers.rows import Row, make_row, read_rows
from omk_runtime.suite.source import Source
from omk_runtime.suite.typed import dotted
from omk_runtime.suite.values import column_name, spelled

FIELDS = Columns.__struct_fields__
_GRADING = ("expected", "assertions", "rubric")


def in_row(error: InputError, place: str) -> InputError:
    """Place an error whose key is a path within a row."""
    error.place = error.place or ": ".join(filter(None, [place, dotted(error.key)]))
    return error


def how_to_map(field: str) -> str:
    return f"name its column, as in `columns: {{{field}: NAME}}` or `--set columns.{field}=NAME`"


class Dataset:
    def __init__(self, config: Config, source: Source, root: Path, note: upstream.Note) -> None:
        given = DatasetFile(config.dataset) if isinstance(config.dataset, str) else config.dataset
        self._file = given if isinstance(given, DatasetFile) else None
        self._source, self._root, self._note = source, root, note
        self.folder = (root / self._file.path).parent if self._file else root  # where a row's paths start
        self.mapped = {field: column_name(name) for field, name in asdict(config.columns).items() if name}
        # The columns that no target may see.
        self.hidden = {*_GRADING, *(self.mapped.get(field) for field in _GRADING)} - {None}
        for field in "input", "context", "data":
            if self.mapped.get(field, field) in self.hidden:
                cause = f"`{field}` reaches the targets, and its column is also used to grade them"
                raise InputError(cause, "map it to another column", key=("columns", field))
        self.needed: dict[str, Key] = {name: ("columns", field) for field, name in self.mapped.items()}
        self.columns: dict[str, None] = {}  # of the rows read so far

    def __iter__(self) -> Iterator[Row]:
        """Each row, once it is certain that some row has each of the `needed` columns."""
        for number, row in enumerate(self._rows()):
            if number == 0 and not self._complete():
                self._look_ahead()
            yield row

    def listing(self) -> str:
        return ", ".join(name for name in self.columns if name != upstream.PREAMBLE)

    def _complete(self) -> bool:
        return self.needed.keys() - {"id"} <= self.columns.keys()

    def _look_ahead(self) -> None:
        if any(self._complete() for _ in self._rows()):
            return
        name = next(name for name in self.needed if name not in self.columns and name != "id")
        near = suggest(name, self.columns)
        if not near.endswith("?"):
            near = f"{how_to_map(name)}." if name in FIELDS else "name one that it has."
        fix = f"{near} The columns are: {self.listing()}"
        raise InputError(f"the dataset has no column `{name}`", fix, key=self.needed[name])

    def _rows(self) -> Iterator[Row]:
        for row in self._read():
            try:
                fields = row.fields if "input" in self.mapped else upstream.translate(row, self._note)
            except InputError as error:
                raise in_row(error, row.place) from None
            if self.mapped:
                own = {name: value for name, value in fields.items() if name not in self.mapped}
                fields = own | {field: fields[name] for field, name in self.mapped.items() if name in fields}
            self.columns.update(dict.fromkeys([*row.fields, *fields] if self.mapped else fields))
            yield Row(fields, row.place, row.source)

    def _read(self) -> Iterator[Row]:
        with self._source.located("dataset"):
            if self._file:
                path, envelope = self._root / self._file.path, dict[str, Any]()
                known = [*self.needed, "id", "input", "expected", *upstream.FLAT]
                options: Mapping[str, Any] = {"encoding": self._file.encoding, "sheet": self._file.sheet}
                yield from read_rows(path, known, envelope=envelope, **options)
                upstream.check_envelope(envelope, path, self._note)
        for index, value in enumerate(self._source.rows):
            place = self._source.place(("dataset", index)) or f"dataset[{index}]"
            try:
                row = make_row(spelled(value), place)
            except InputError as error:
                raise in_row(error, place) from None
            if row:
                yield row
