"""An app's server-sent events follow no standard: which hold the output, and which is the last?

`AppStream` knows the usual ways. Where a stream could be read in two, it asks for a setting, since a wrong
guess would be graded.
"""

from itertools import pairwise
from typing import Any, NamedTuple

from omk_runtime.plan.targets import EventFormat
from omk_runtime.ports.command_output import reports_failure
from omk_runtime.providers.streams.events import Event, Stream
from omk_runtime.targets.nested import resolve

CLOSE = "close"  # as `until`: the app sends no final event

_FINAL = {"[done]", "[end]", "done", "end", "complete", "completed", "final", "finish"}
_FINAL |= {"message_end", "message_stop", "response.completed", "run_finished"}
_MARKERS = ("[DONE]", "[END]")
_ERRORS = {"error", "run_error", "response.failed"}
_IDLE = {"ping", "heartbeat", "keepalive", "keep-alive"}
_UNNAMED = "message"  # as in a browser
_FEWEST_GROWING = 3  # pieces, each of which begins with the one before, to be more than chance


class UnclearStream(Exception):
    """The cause, and the setting of the target's that would settle it."""


class _Piece(NamedTuple):
    event: str
    text: str  # at the pointer, or else the event's whole data
    parsed: Any = None  # that data, if it is JSON


class AppStream(Stream):
    def __init__(self, form: EventFormat, pointer: str | None, retrieved: str | None) -> None:
        self._form, self._pointer, self._retrieved = form, pointer, retrieved
        self.error: str | None = None
        self.passages: Any = None
        self.last = Event("", "")
        self._pointed: list[_Piece] = []
        self._bare: list[_Piece] = []  # these are the output only if the pointer finds none
        self._closing = ""  # the text in the final event

    def add(self, event: Event) -> str:
        try:
            data = event.json()
        except ValueError:
            data = None
        fields = data if isinstance(data, dict) else {}
        name = event.name or _UNNAMED
        if name == _UNNAMED:
            name = str(fields.get("type") or fields.get("event") or name)
        if name.lower() in _IDLE:
            return ""
        self.last = event
        found = None if self._pointer == "" else _at(data, self._pointer or "/output")
        if type(found) in (int, float):  # a token that the app took for a number
            found = str(found)
        text = found if isinstance(found, str) else ""
        if name.lower() in _ERRORS or reports_failure(data) or (fields.get("error") and not text):
            self.ended, self.error = True, event.data
            return ""
        if self._retrieved is not None and (passages := _at(data, self._retrieved)) is not None:
            self.passages = passages
        if self._is_final(name, event.data):
            self.ended = True
            is_marker = event.data.strip() in (*_MARKERS, self._form.until)
            if is_marker or name != self._form.event:
                is_bare_output = name.lower() == "final" and not (is_marker or fields or self._pointer)
                self._closing = (data if isinstance(data, str) else event.data) if is_bare_output else text
                return ""
        if fields.get("done") is True and self._form.until is None and self._is_of_output(name):
            self.ended = True  # it may hold the last piece, or all
            if not text or _repeats(text, self._pointed):
                return ""
        if self._form.event not in (None, name):
            return ""
        if isinstance(found, str):
            self._pointed.append(_Piece(name, text))
        elif not self._pointer:
            self._bare.append(_Piece(name, event.data, data))
            text = data if isinstance(data, str) else "" if fields else event.data
        return text

    def _is_final(self, name: str, data: str) -> bool:
        if self._form.until is not None:
            return self._form.until in (name, data.strip())
        return name.lower() in _FINAL or data.strip() in _MARKERS

    def _is_of_output(self, name: str) -> bool:
        """An event of another kind may say that only its own step is done."""
        return name in (_UNNAMED, self._form.event or (self._pointed[-1].event if self._pointed else name))

    def text(self) -> str:
        """The output. Raises UnclearStream."""
        pieces = self._pointed or self._bare
        has_objects = any(isinstance(piece.parsed, dict) and piece.parsed for piece in pieces)
        if self._closing and (has_objects or not pieces):
            return self._closing
        if not pieces and (self._pointer or self._form.event):
            raise UnclearStream("no event holds any output", "pointer" if self._pointer else "stream.event")
        if not pieces and self.ended and self.last.data.strip() not in ("", *_MARKERS, self._form.until):
            is_object = self.last.data.lstrip().startswith("{")
            raise UnclearStream(
                "only its final event holds anything", "pointer" if is_object else "stream.event"
            )
        names = dict.fromkeys(f"`{piece.event[:40]}`" for piece in pieces if piece.text)
        if len(names) > 1 and not all(isinstance(piece.parsed, dict) for piece in pieces):
            raise UnclearStream(
                f"several kinds of event hold text: {', '.join([*names][:5])}", "stream.event"
            )
        if has_objects and self._pointer is None:
            raise UnclearStream("it holds JSON objects, and nothing says where the text is", "pointer")
        quoted = all(isinstance(piece.parsed, str) for piece in pieces)
        texts = [text for piece in pieces if (text := piece.parsed if quoted else piece.text)] or [""]
        if self._form.cumulative is None and _grows(texts):
            raise UnclearStream("each event seems to repeat all the text before it", "stream.cumulative")
        whole = texts[-1] if self._form.cumulative else "".join(texts)
        whole = whole.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins a split pair
        if self._form.event is None and self._closing.strip() not in ("", whole.strip()):
            raise UnclearStream("the final event holds other text than those before it", "stream.event")
        return whole


def _at(data: Any, pointer: str) -> Any:
    try:
        return resolve(data, pointer)
    except LookupError:
        return None


def _repeats(text: str, pieces: list[_Piece]) -> bool:
    """Whether it is all the pieces again, as they came or trimmed."""
    whole = "".join(piece.text for piece in pieces)
    return text in (whole, whole.strip())


def _grows(pieces: list[str]) -> bool:
    return len(set(pieces)) >= _FEWEST_GROWING and all(b.startswith(a) for a, b in pairwise(pieces))
