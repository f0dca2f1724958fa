"""A JSON dataset may be larger than memory, and an error in it must name its line.

`JsonReader` reads JSON and JSON Lines one row at a time. Numbers keep their spelling, so `1.10` can still
be compared as text.
"""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any, TextIO

from omk_runtime.errors import InputError
from omk_runtime.suite.readers.files import MAX_DEPTH, MAX_ROW, too_deep, too_large
from omk_runtime.suite.values import Bare, spelled

_TOKEN = re.compile(r"[^\s\ufeff\x1a]")  # files that were joined have byte-order marks inside


class _RepeatedKey(ValueError):
    pass


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for name, value in pairs:
        if name in mapping:
            raise _RepeatedKey(name)
        mapping[name] = value
    return mapping


_decoder = json.JSONDecoder(
    object_pairs_hook=_mapping,
    parse_int=Bare,
    parse_float=Bare,
    parse_constant=lambda name: None if name == "NaN" else Bare(name),
    strict=False,  # a line break or tab that is typed into a string is meant
)


def parse_cell(text: str) -> Any:
    """The list or mapping that a cell holds as JSON text. Raises ValueError."""
    try:
        return spelled(_decoder.decode(text.strip()))
    except _RepeatedKey as error:
        raise ValueError(f"the key `{error}` appears twice") from error
    except (RecursionError, InputError) as error:
        raise ValueError(too_deep().cause) from error


class JsonReader:
    """A cursor over a file, of which only the current value is in memory."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at, self.line = "", 0, 1

    def rows(self, under: str | None, envelope: dict[str, Any]) -> Iterator[tuple[int, Any]]:
        """Each row and its line. What lies beside rows that are `under` a path goes in `envelope`."""
        if self._peek() == "{" and under:
            found = yield from self._walk(under, envelope, ())
            if not found and self._peek():  # JSON Lines under the name of JSON
                envelope.clear()
                self._file.seek(0)
                self._text, self._at, self.line = "", 0, 1
        while token := self._peek():
            if token == "[":
                yield from ((self.line, self._value()) for _ in self._items("]"))
            elif token == ",":
                self._take(",")
            else:
                yield self.line, self._value()

    def _walk(
        self, under: str, outline: dict[str, Any], above: tuple[str, ...]
    ) -> Generator[tuple[int, Any], None, bool]:
        """The rows in an object, and whether it has them. Any other list is cut to its first item."""
        if len(above) >= MAX_DEPTH:
            raise too_deep(f"{self._name}:{self.line}")
        found = False
        for _ in self._items("}"):
            name = self._value()
            if not isinstance(name, str) or name in outline:
                raise self._error("a key is repeated or is not text")
            self._take(":")
            if self._peek() == "{":
                found |= yield from self._walk(under, outline.setdefault(name, {}), (*above, name))
            elif self._peek() != "[":
                outline[name] = self._value()
            elif ".".join([*above, name]) == under:
                found, outline[name] = True, []
                yield from ((self.line, self._value()) for _ in self._items("]"))
            else:
                outline[name] = []
                for _ in self._items("]"):
                    item = self._value()
                    outline[name] = outline[name] or [item]
        return found

    def _items(self, closer: str) -> Iterator[None]:
        """Step into a list or object, and stop before each of its items."""
        self._move(self._at + 1)
        while self._peek() != closer:
            yield
            if self._peek() != closer:
                self._take(",")
        self._take(closer)

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _decoder.raw_decode(self._text, self._at)
                if end - self._at > MAX_ROW:
                    raise too_large("")
                if len(self._text) - end < 3 and self._read_more():  # a number may go on
                    continue
                value = spelled(value)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if cut and len(self._text) - self._at > MAX_ROW:
                    raise too_large(f"{self._name}:{self.line}") from error
                if cut and self._read_more():
                    continue
                start = self.line
                self._move(error.pos)
                within = f", in the value that starts on line {start}" if start != self.line else ""
                raise self._error(error.msg.removesuffix(" at").removesuffix(" starting") + within) from error
            except _RepeatedKey as error:
                raise self._repeated(str(error)) from error
            except RecursionError as error:
                raise too_deep(f"{self._name}:{self.line}") from error
            except InputError as error:
                error.place = f"{self._name}:{self.line}"
                raise
            self._move(end)
            return value

    def _peek(self) -> str:
        while not (found := _TOKEN.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found[0]

    def _take(self, token: str) -> None:
        if self._peek() != token:
            raise self._error(f"Expecting '{token}'")
        self._move(self._at + 1)

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Read on, at least as much again, so that parsing a long value anew stays linear."""
        if more := self._file.read(max(1 << 20, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _error(self, cause: str) -> InputError:
        near = self._text[self._at : self._at + 30].partition("\n")[0]
        return InputError(
            f"this is not JSON: {cause}" + (f", at `{near}`" if near else ""),
            "put keys and text in double quotes, close each bracket, and remove comments and stray commas",
            place=f"{self._name}:{self.line}",
        )

    def _repeated(self, name: str) -> InputError:
        uses = re.compile(re.escape(json.dumps(name, ensure_ascii=False)) + r"\s*:").finditer(
            self._text, self._at
        )
        starts = [use.start() for use, _ in zip(uses, range(2), strict=False)] or [self._at]
        first, second = (self.line + self._text.count("\n", self._at, at) for at in (starts[0], starts[-1]))
        return InputError(
            f"the key `{name}` appears twice, on lines {first} and {second}",
            "remove or rename one",
            place=f"{self._name}:{second}",
        )
