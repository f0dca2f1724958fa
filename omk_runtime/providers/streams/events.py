"""A network hands over a stream's bytes in any pieces, so they must first be cut into events."""

import json
from abc import ABC, abstractmethod
from io import StringIO
from typing import Any, Protocol

import msgspec

from omk_runtime.providers.wire.common import Json


class Event(msgspec.Struct, gc=False):
    name: str
    data: str

    def json(self) -> Any:
        """Raises ValueError. Half of a surrogate pair is kept, since the next event may have the other."""
        try:
            return msgspec.json.decode(self.data)
        except msgspec.DecodeError:
            return json.loads(self.data)


class Framing(Protocol):
    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes. An empty chunk is the end of the stream."""


class ServerSentEvents:
    """The format of the HTML standard, section 9.2.6."""

    def __init__(self) -> None:
        self._unended = bytearray()
        self._after_return = False  # a line feed that comes next belongs to the same line ending
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> list[Event]:
        events = []
        # Some servers leave out the blank line after their last event.
        for line in self._lines(chunk or b"\r"):
            field, _, value = line.removeprefix("\ufeff").partition(":")
            if field == "data":
                self._data.append(value.removeprefix(" "))
            elif field == "event":
                self._name = value.strip()
            elif not line:
                if self._data or self._name:
                    events.append(Event(self._name, "\n".join(self._data)))
                self._name, self._data = "", []
        return events

    def _lines(self, chunk: bytes) -> list[str]:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        ended, ending, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rpartition(b"\n")
        if not ending:
            self._unended += rest
            return []
        lines = (self._unended + ended).decode("utf-8", "replace").split("\n")
        self._unended[:] = rest
        return lines


class Stream(ABC):
    """What the events of one reply have said so far."""

    ended = False  # its final event has come, or an error in its place

    def framing(self) -> Framing:
        return ServerSentEvents()

    @abstractmethod
    def add(self, event: Event) -> str:
        """Gives the text that the event adds to the reply. Raises one of `MALFORMED` for a garbled one."""


class ModelStream(Stream):
    _body: Json

    def end_with(self, body: Json) -> None:
        self.ended, self._body = True, body

    def body(self) -> str:
        """As a plain call would have had it. Escaping joins a surrogate pair that two events have split."""
        return json.dumps(self._body, default=StringIO.getvalue)


def append(holder: Json, field: str, piece: str) -> None:
    """Adding to a string would copy all of it for each token."""
    text = holder.get(field)
    if not isinstance(text, StringIO):
        first, text = text, StringIO()
        text.write(first or "")
        holder[field] = text
    text.write(piece)


def without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
