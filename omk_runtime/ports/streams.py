"""How long a user waits for the first word can only be seen while a reply arrives.

`StreamReader` takes the bytes of one response from `ports.http`, hands their events to a `Stream`, and notes
when each piece of text came.
"""

import re

import trio

from omk_runtime.core.ports import Failure
from omk_runtime.providers.streams.events import Framing, ServerSentEvents, Stream
from omk_runtime.providers.wire import MALFORMED

_START_OF_EVENTS = re.compile(rb"(\xef\xbb\xbf)?\s*((data|event|id|retry)?:|\Z)")


class StreamReader:
    def __init__(self, stream: Stream, *, asked: bool, idle_timeout_s: float) -> None:
        self.stream, self.idle_timeout_s = stream, idle_timeout_s
        self.unread = bytearray()  # all that has come, for as long as it holds no event
        self._asked = asked
        self._framing: Framing | None = None
        self.has_events = self._garbled = self._may_be_text = self._is_text = False
        self.is_over = False  # no further event matters
        self._began = trio.current_time()
        self._first_bytes: float | None = None
        self._pieces: list[tuple[float, int]] = []  # when each came, and its length

    def takes(self, content_type: str) -> bool:
        """Whether to read a response as a stream. Some servers stream unasked, and some mislabel a stream."""
        is_labelled = "text/event-stream" in content_type
        if self._asked or is_labelled:
            self._framing = self.stream.framing()
            self._may_be_text = not is_labelled and isinstance(self._framing, ServerSentEvents)
        return self._framing is not None

    def feed(self, chunk: bytes) -> None:
        """An empty chunk is the end of the response."""
        assert self._framing
        if self.is_over:
            return
        now = trio.current_time()
        if not self.has_events:
            self.unread += chunk
            if self._first_bytes is None and chunk.strip():
                self._first_bytes = now
        try:
            for event in () if self._is_text else self._framing.feed(chunk):
                if self._may_be_text and not (self.has_events or _START_OF_EVENTS.match(self.unread)):
                    self._is_text = True  # with a line such as YAML's `data:`
                    break
                self.has_events = True
                if text := self.stream.add(event):
                    self._pieces.append((now, len(text)))
                if self.stream.ended:
                    self.is_over = True
                    break
        except MALFORMED:
            self.is_over = self._garbled = True

    @property
    def is_stream(self) -> bool:
        """False if the server sent an ordinary response after all."""
        if self._framing is None:
            return False
        return self.has_events or self._garbled or bool(_START_OF_EVENTS.match(self.unread))

    def failure(self, sender: str, fix: str = "") -> Failure:
        """For a stream that has not `ended`."""
        if self._garbled:
            return Failure("transient", f"{sender}: the stream holds a garbled event", billed=True)
        return Failure("transient", f"{sender}: the stream ended without its final event{fix}", billed=True)

    def first_token_ms(self, skipped: int = 0) -> float | None:
        """Until the text that follows `skipped` characters, or else until now. None for a plain call."""
        if self._framing is None:
            return None
        for came, length in self._pieces:
            skipped -= length
            if skipped < 0:
                return self._ms(came)
        return self._ms(trio.current_time())

    def first_bytes_ms(self) -> float | None:
        return None if self._first_bytes is None else self._ms(self._first_bytes)

    def _ms(self, time: float) -> float:
        return round((time - self._began) * 1000, 1)
