"""A suite's rows, with their columns under the names that omk uses."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from omk_runtime.errors import InputError, Key, suggest
from omk_runtime.suite.config import Config
from omk_runtime.suite.dataset_config import Columns, DatasetFile
from omk_runtime.suite.migration_hints import refuse_promptfoo_checks
from omk_runtime.suite.paths import follow, steps, without
from omk_runtime.suite.readers import upstream
from omk_runtime.suite.readers.rows import TABLES, Row, format_of, make_row, read_rows
from omk_runtime.suite.row_chats import find_input, split_chat
from omk_runtime.suite.source import Source
from omk_runtime.suite.turns import TURNS, read_turns, with_turns
from omk_runtime.suite.typed import dotted
from omk_runtime.suite.values import Bare, as_text, column_name, spelled

FIELDS = Columns.__struct_fields__
_GRADING = ("expected", "assertions", "rubric")
_POSITION = re.compile(r"(?:column_)?([0-9]+)")
_LIKE_DATA = re.compile(r".{60,}|.+_.+[.?!]|[0-9.]+")  # a header that reads as a sentence or a number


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
        self.hidden = {*_GRADING, *(self.mapped.get(field, field) for field in _GRADING)}
        self._hidden_paths = [steps(self.mapped.get(field, field)) for field in _GRADING]
        for field in "input", "context", "data":
            seen = steps(self.mapped.get(field, field))
            if any(path[: len(seen)] == seen for path in [*self._hidden_paths, *map(steps, _GRADING)]):
                cause = f"`{field}` reaches the targets, and its column is also used to grade them"
                raise InputError(cause, "map it to another column", key=("columns", field))
        self.needed: dict[str, Key] = {name: ("columns", field) for field, name in self.mapped.items()}
        self.columns: dict[str, None] = {}  # of the rows read so far
        self._prompted = config.prompt is not None

    def __iter__(self) -> Iterator[Row]:
        """Each row, once it is certain that some row has each of the `needed` columns."""
        for number, row in enumerate(self._rows()):
            if number == 0 and not self._complete():
                self._look_ahead()
            yield row

    @cached_property
    def used(self) -> set[str]:
        """The columns that the suite names, or names a path into. Ask only once `needed` is whole."""
        return {*self.needed, *(step for name in self.needed for step in steps(name)[:1])}

    def visible(self, fields: dict[str, Any]) -> dict[str, Any]:
        """What a prompt may draw on: `{{ item }}` must not show an answer that is kept at `item.answer`."""
        for path in self._hidden_paths:
            if len(path) > 1:
                fields = without(fields, path)
        return fields

    def missing(self, name: str, cause: str, key: Key = ()) -> InputError:
        """The error for a column that no row has."""
        position, file = _POSITION.fullmatch(name), self._file
        has_header = file and file.header and format_of(Path(file.path)) in TABLES
        if file and has_header and (position or any(map(_LIKE_DATA.fullmatch, self.columns))):
            cause += ", and the file seems to have no header"
            fix = (
                f"write `dataset: {{path: {file.path}, header: false}}` and name the columns by position, "
                "as in `columns: {input: column_1}`."
            )
        elif position and f"column_{position[1]}" in self.columns:
            fix = f"write `column_{position[1]}`."
        elif len(steps(name)) > 1 and steps(name)[0] in self.columns:
            fix = f"check the path within `{steps(name)[0]}`; a list's items count from 0."
        elif not (fix := suggest(name, self.columns)).endswith("?"):
            fix = f"{how_to_map(name)}." if name in FIELDS else "name one that it has."
        return InputError(cause, f"{fix} The columns are: {self.listing()}", key=key)

    def listing(self) -> str:
        return ", ".join(name[:60] for name in self.columns if name not in (upstream.PREAMBLE, TURNS))

    @cached_property
    def _paths(self) -> dict[str, list[str]]:
        return {name: steps(name) for name in self.needed if len(steps(name)) > 1}

    def _complete(self) -> bool:
        return self.needed.keys() - {"id"} <= self.columns.keys()

    def _look_ahead(self) -> None:
        if any(self._complete() for _ in self._rows()):
            return
        name = next(name for name in self.needed if name not in self.columns and name != "id")
        raise self.missing(name, f"the dataset has no column `{name}`", self.needed[name])

    def _rows(self) -> Iterator[Row]:
        for row in self._read():
            try:
                fields = row.fields if "input" in self.mapped else upstream.translate(row, self._note)
                fields = self._with_chat(self._with_turns(self._renamed(fields)))
                refuse_promptfoo_checks(fields, self.used)
            except InputError as error:
                raise in_row(error, row.place) from None
            self.columns.update(dict.fromkeys([*row.fields, *fields] if self.mapped else fields))
            yield Row(fields, row.place, row.source)

    def _renamed(self, fields: dict[str, Any]) -> dict[str, Any]:
        """With a column for each path that the suite names, and each mapped column under its field."""
        for name, path in self._paths.items():
            if name not in fields and (value := follow(fields, path)) is not None:
                fields = fields | {name: str(value) if isinstance(value, Bare) else value}
        if not self.mapped:
            return fields
        own = {name: value for name, value in fields.items() if name not in self.mapped}
        return own | {field: fields[name] for field, name in self.mapped.items() if name in fields}

    def reads_as_field(self, name: str) -> bool:
        """A suite that names `turns` or `attachments`, as in a prompt, has its own use for that column."""
        return name in self.mapped or name not in self.used

    def _with_turns(self, fields: dict[str, Any]) -> dict[str, Any]:
        as_input = self.mapped.get("input") == "turns"
        if "turns" not in fields or not (as_input or self.reads_as_field("turns")):
            return fields
        column = self.mapped.get("turns", "turns")
        turns = read_turns(fields["turns"], column)
        rest = {name: value for name, value in fields.items() if name != "turns"}
        if not turns:
            is_all_it_asks = not (self._prompted or "input" in rest or find_input(fields))
            words = as_text(fields["turns"]).split()  # one alone may be a count or a label
            is_unsent = len(words) > 1 and ("input" in rest or find_input(fields) != "turns")
            if turns is None and words and ("turns" in self.mapped or is_all_it_asks or is_unsent):
                fix = 'write a list, as in ["Hi", "And tomorrow?"]; a chat with replies in it is an `input`'
                raise InputError("these are not the user's turns", fix, key=(column,))
            return fields
        given = "" if as_input else rest.get("input", rest.get(find_input(rest) or "input", ""))
        if given == "" and self._prompted and "input" not in self.needed:
            raise InputError(
                "the `prompt` leaves out the first turn", "write {{ input }} in it", key=("turns",)
            )
        return rest | with_turns(given, turns)

    def _with_chat(self, fields: dict[str, Any]) -> dict[str, Any]:
        column = self.mapped.get("input")
        if not column and "input" not in fields and (not self._prompted or "input" in self.needed):
            column = find_input(fields)
            fields = fields | {"input": fields[column]} if column else fields
        changed = split_chat(fields, ["input", column] if column else ["input"])
        if "reply" in changed:
            self.hidden |= {"reply", "reply_tool_calls"}
            self._note(
                "a chat ends with the assistant's message. No target sees it: it is the column `reply`, "
                "and `expected` where the row has none"
            )
        if changed and column in self._paths:  # the column that the chat lies in still holds it whole
            fields = without(fields, self._paths[column])
        return fields | changed if changed else fields

    def _read(self) -> Iterator[Row]:
        with self._source.located("dataset"):
            if file := self._file:
                path, envelope = self._root / file.path, dict[str, Any]()
                yield from read_rows(
                    path,
                    [*self.used, "id", "input", "expected", *upstream.FLAT],
                    encoding=file.encoding,
                    sheet=file.sheet,
                    header=file.header,
                    under=file.rows,
                    envelope=envelope,
                )
                upstream.check_envelope(envelope, path, self._note)
        for index, value in enumerate(self._source.rows):
            place = self._source.place(("dataset", index)) or f"dataset[{index}]"
            try:
                row = make_row(spelled(value), place)
            except InputError as error:
                raise in_row(error, place) from None
            if row:
                yield row
