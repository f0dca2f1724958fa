"""A usual YAML loader turns `1.10` into `1.1`, forgets lines, and lets aliases expand without limit.

`YamlReader` builds values from the parser's events instead. Scalars keep their spelling, keys keep their
lines, aliases are counted, and no tag runs code.
"""

import re
from collections.abc import Iterator
from typing import Any, TextIO

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from omk_runtime.errors import InputError, Key
from omk_runtime.suite.readers.files import MAX_DEPTH, MAX_ROW, too_deep, too_large
from omk_runtime.suite.values import Bare, spelled

MAX_FILE = 32_000_000  # bytes. The parser is slow, and a dataset of this size is better kept as JSON Lines
MAX_ALIASED = 1_000_000  # values that aliases may add to one row; ten times as many to one file
_NULLS = {"", "~", "null", "Null", "NULL"}
_PASTED = re.compile(r"(?:[\w-]+:|-)?\xa0")
_STANDARD = "tag:yaml.org,2002:"


class YamlReader:
    def __init__(self, source: TextIO | str, name: str) -> None:
        self.lines: dict[Key, int] = {}  # of each key and item in the last value read
        self._name = name
        self._events = YAML(typ="safe", pure=True).parse(source)
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}  # value, count, size and height
        self._count = self._size = self._depth = 0  # of the current row, with aliases written out
        self._aliased = self._aliased_in_file = 0
        self._listed = False  # whether a list of rows was found under a key

    def document(self) -> Any:
        """The whole file as one value."""
        found = None
        for event in self._documents():
            if found is not None:
                raise self._error(event, "a second YAML document starts here", "remove the `---` above it")
            found = self._value(event, ())
        return found

    def rows(self, under: str, envelope: dict[str, Any]) -> Iterator[tuple[int, Any]]:
        """Each row and its line: from a list, from a list `under` a path, or one from each document.

        What lies beside that list goes in `envelope`.
        """
        for number, event in enumerate(self._documents()):
            if isinstance(event, events.SequenceStartEvent):
                yield from map(self._row, self._until(events.SequenceEndEvent))
            elif number or not isinstance(event, events.MappingStartEvent):
                if envelope and not self._listed:
                    yield 1, dict(envelope)
                    envelope.clear()
                yield self._row(event)
            else:
                yield from self._walk(under, envelope, ())

    def _walk(
        self, under: str, envelope: dict[str, Any], above: tuple[str, ...]
    ) -> Iterator[tuple[int, Any]]:
        for name, start in self._pairs(above, {}):
            key = (*above, name)
            path = ".".join(key)
            if path == under and isinstance(start, events.SequenceStartEvent):
                self._listed, envelope[name] = True, []
                yield from map(self._row, self._until(events.SequenceEndEvent))
            elif under.startswith(path + ".") and isinstance(start, events.MappingStartEvent):
                yield from self._walk(under, envelope.setdefault(name, {}), key)
            else:
                envelope[name] = self._value(start, key)

    def _row(self, event: Any) -> tuple[int, Any]:
        self.lines.clear()
        self._count = self._size = self._aliased = 0
        return event.start_mark.line + 1, self._value(event, ())

    def _documents(self) -> Iterator[Any]:
        for event in self._until(events.StreamEndEvent):
            if isinstance(event, events.NodeEvent) and getattr(event, "value", None) != "":
                yield event

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := self._next(), end):
            yield event

    def _next(self) -> Any:
        try:
            event = next(self._events)
        except UnicodeError:
            raise
        except (YAMLError, ValueError, OverflowError, AssertionError) as error:  # the last three: bad escapes
            mark, opened = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
            cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
            if mark and opened and opened.line != mark.line:
                cause += f", in what starts on line {opened.line + 1}"
            raise InputError(
                f"this is not YAML: {cause}",
                "indent with spaces, and put text that holds `: `, `{{`, or a backslash in single quotes",
                place=f"{self._name}:{mark.line + 1}" if mark else self._name,
            ) from error
        if isinstance(event, events.ScalarEvent) and not event.style and _PASTED.match(event.value):
            cause = "a no-break space stands where YAML needs a space, as in text copied from a web page"
            raise self._error(event, cause, "type the spaces of this line again")
        return event

    def _value(self, event: Any, key: Key) -> Any:
        self.lines.setdefault(key, event.start_mark.line + 1)
        if isinstance(event, events.AliasEvent):
            return self._alias(event, key)
        if event.tag and not event.tag.startswith(_STANDARD):
            raise self._error(event, f"omk knows no YAML tag `{event.tag}`", "put the text in quotes")
        count, size, outer = self._count, self._size, self._depth
        self._depth = len(key)
        value: Any
        if isinstance(event, events.ScalarEvent):
            value = _scalar(event)
        elif len(key) >= MAX_DEPTH:
            raise too_deep(self._place(event))
        elif isinstance(event, events.SequenceStartEvent):
            items = enumerate(self._until(events.SequenceEndEvent))
            value = [self._value(item, (*key, index)) for index, item in items]
        else:
            value = self._mapping(key)
        self._count += 1
        self._size += len(value) if isinstance(value, str) else 0
        if self._size > MAX_ROW:
            raise too_large(self._place(event))
        if event.anchor:
            self._anchors[event.anchor] = (
                value,
                self._count - count,
                self._size - size,
                self._depth - len(key),
            )
        self._depth = max(outer, self._depth)
        return value

    def _mapping(self, key: Key) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for name, event in self._pairs(key, {}):
            value = self._value(event, (*key, name))
            if name != "<<":
                mapping[name] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise self._error(
                        event, "`<<` takes a mapping", "give it an alias of one, as in `<<: *base`"
                    )
                mapping |= {name: item for name, item in merged.items() if name not in mapping}
        return mapping

    def _pairs(self, key: Key, seen: dict[str, int]) -> Iterator[tuple[str, Any]]:
        """Each key of a mapping, with the event that starts its value."""
        for event in self._until(events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                fix = 'put a template in quotes, as in "{{ input }}"'
                raise self._error(event, "YAML reads this as a key that is not text", fix)
            name, line = spelled(event.value), event.start_mark.line + 1
            if name in seen:
                cause = f"the key `{name}` appears twice, on lines {seen[name]} and {line}"
                raise self._error(event, cause, "remove or rename one")
            seen[name] = self.lines[*key, name] = line
            self._size += len(name)
            yield name, self._next()

    def _alias(self, event: Any, key: Key) -> Any:
        if event.anchor not in self._anchors:
            fix = "define it above, or put text that starts with `*` in quotes"
            raise self._error(event, f"no finished value has the anchor `&{event.anchor}`", fix)
        value, count, size, height = self._anchors[event.anchor]
        self._count, self._size = self._count + count, self._size + size
        self._aliased += count
        self._aliased_in_file += count + size // 100
        self._depth = max(self._depth, len(key) + height)
        if self._depth > MAX_DEPTH:
            raise too_deep(self._place(event))
        if self._aliased > MAX_ALIASED or self._aliased_in_file > 10 * MAX_ALIASED or self._size > MAX_ROW:
            cause = f"aliases expand past the limit ({MAX_ALIASED:,} values a row, ten times that a file)"
            raise self._error(event, cause, "use fewer aliases, and put what all rows share in the suite")
        return value

    def _place(self, event: Any) -> str:
        return f"{self._name}:{event.start_mark.line + 1}"

    def _error(self, event: Any, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, place=self._place(event))


def _scalar(event: Any) -> str | None:
    text: str = event.value
    if event.style or event.tag == _STANDARD + "str":
        # An emoji may be written as two escapes, as in JSON.
        return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return None if text in _NULLS else Bare(text)
