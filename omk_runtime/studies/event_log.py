"""A look that was counted must stay counted, whoever is killed or runs at the same time.

So a registry's epoch and a vault both keep an append-only list of events, one line of JSON each, and change
it only by reading it and adding to it in one step. They differ in where the lines are: in files that git can
merge, or in a private database.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from omk_policy.studies.events import Entry
from omk_runtime.errors import InputError

E = TypeVar("E", bound=Entry)
New = TypeVar("New", bound=Entry)


class Lines(Protocol):
    """Where a log is kept."""

    place: str
    repair: str  # what to do if it is damaged

    def read(self, start: int) -> list[str]: ...

    def locked(self) -> AbstractContextManager[object]:
        """Until it ends, no other process adds a line."""

    def add(self, line: str) -> None:
        """Only while `locked`. A kill leaves all of the line or none."""


class EventLog(Generic[E]):
    def __init__(self, kind: Any, lines: Lines) -> None:
        """`kind` is the union of its events."""
        self._kind, self._lines = kind, lines

    def read(self, start: int = 0) -> list[E]:
        return decoded(self._kind, self._lines.read(start), self._lines.place, self._lines.repair, start)

    def change(self, step: Callable[[Sequence[E]], New]) -> New:
        """Append what `step` makes of the log. For a retry it returns an old event, and nothing is added."""
        with self._lines.locked():
            log = self.read()
            event = step(log)
            if not any(event is old for old in log):
                self._lines.add(msgspec.json.encode(event).decode())
        return event


def decoded(kind: Any, lines: Sequence[str], place: str, repair: str, start: int = 0) -> list[Any]:
    decoder, events = msgspec.json.Decoder(kind), []
    for number, line in enumerate(lines, start + 1):
        try:
            events.append(decoder.decode(line))
        except msgspec.DecodeError as error:
            raise InputError(f"is not as omk wrote it: {error}", repair, place=f"{place}:{number}") from None
    return events
