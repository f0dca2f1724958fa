"""The store actor, and the bounded channel to it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import msgspec
import trio

from omk_runtime.core.channels import BACKLOG, cpu_bound, put, take
from omk_runtime.core.halt import Halt

Table = Literal["attempts", "answers", "outputs", "graded", "batches", "cache"]

encode = msgspec.json.Encoder().encode


class JournalEntry(NamedTuple):
    table: Table
    sample: str  # for the cache, the answer's key; for a batch, its nonce
    body: bytes


class StoreError(Exception):
    """A commit failed, as on a full disk. What was committed before it is safe."""


class Sink(Protocol):
    def commit(self, entries: Sequence[JournalEntry]) -> None:
        """Keep all of `entries`, or none and raise StoreError."""


class Journal:
    def __init__(self) -> None:
        self._send, self._receive = trio.open_memory_channel[tuple[JournalEntry, trio.Event | None]](BACKLOG)

    async def write(self, table: Table, sample: str, record: object, done: trio.Event | None = None) -> None:
        """Queue a record. `done` is set once it and all before it are committed, or the run is halted."""
        await put(self._send, (JournalEntry(table, sample, encode(record)), done))

    def close(self) -> None:
        self._send.close()

    async def serve(self, sink: Sink, halt: Halt) -> None:
        """Commit whatever has queued up, as one transaction, until the journal is closed."""
        # Larger commits save CPU. But calls that start together end together, and then wait for each other.
        bound = cpu_bound()
        while batch := await take(self._receive, linger=next(bound)):
            try:
                sink.commit([entry for entry, _ in batch])
            except StoreError as error:
                halt.stop("failed", str(error), grace_s=0)
            for _, done in batch:
                if done is not None:
                    done.set()
