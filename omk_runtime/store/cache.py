"""A person who edits one prompt all day should pay for each answer once, whichever run first asked for it.

The cache is one SQLite file of replies by their keys, which several runs may use at once. It is never
evidence: a reply that is found here is copied into the run's own file.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from omk_runtime.core.journal import JournalEntry, Sink
from omk_runtime.core.records import Answer
from omk_runtime.errors import InputError
from omk_runtime.store.folder import CACHE, make_folder
from omk_runtime.store.runfile import checksum_of

WAIT_S = 30  # for another run's commit, which takes milliseconds
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS replies (
        key TEXT PRIMARY KEY, made REAL NOT NULL, expires REAL NOT NULL,
        checksum INTEGER NOT NULL, body BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS replies_by_expiry ON replies (expires);
"""
_decode = msgspec.json.Decoder(Answer).decode


class Contents(NamedTuple):
    answers: int
    bytes: int
    oldest_s: float | None


class Cache:
    """Once it is open, a cache that fails costs calls, and never a run. `trouble` then says what happened."""

    def __init__(self, age_s: float, path: Path = CACHE) -> None:
        self._age_s, self._since = age_s, time.time() - age_s
        self._db = _connect(path)
        self.trouble: str | None = None
        with suppress(sqlite3.Error):  # a disk that is full can still be read
            self._db.execute("DELETE FROM replies WHERE expires < ?", (time.time(),))

    def answer(self, key: str) -> Answer | None:
        query = "SELECT made, checksum, body FROM replies WHERE key = ? AND made >= ?"
        try:
            for made, checksum, body in self._db.execute(query, (key, self._since)).fetchall():
                if checksum == checksum_of(key.encode(), body):
                    return msgspec.structs.replace(_decode(body), cached_at=round(made))
        except msgspec.DecodeError:  # a later omk wrote it
            pass
        except sqlite3.Error as error:
            self.trouble = str(error)
        return None

    def keep(self, entries: Sequence[JournalEntry]) -> None:
        now = time.time()
        rows = [
            (key, now, now + self._age_s, checksum_of(key.encode(), body), body) for _, key, body in entries
        ]
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._db.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?)", rows)
        except sqlite3.Error as error:
            self.trouble = str(error)

    def close(self) -> None:
        self._db.close()


class CachingSink(NamedTuple):
    """The cache is written first, so that it keeps a reply even if the run's file cannot."""

    run: Sink
    cache: Cache

    def commit(self, entries: Sequence[JournalEntry]) -> None:
        replies = [each for each in entries if each.table == "cache"]
        if replies and not self.cache.trouble:
            self.cache.keep(replies)
        self.run.commit([each for each in entries if each.table != "cache"])


def contents(path: Path = CACHE) -> Contents:
    if not path.exists():
        return Contents(0, 0, None)
    with closing(_connect(path)) as db:
        try:
            query = "SELECT count(*), min(made) FROM replies WHERE expires >= ?"
            answers, oldest = db.execute(query, (time.time(),)).fetchone()
        except sqlite3.Error as error:
            raise _unusable(path, error) from error
    size = sum(each.stat().st_size for each in path.parent.glob(f"{path.name}*"))
    return Contents(answers, size, oldest and time.time() - oldest)


def clear(older_than_s: float = 0, path: Path = CACHE) -> None:
    """A run that is using the cache goes on with it. One that cannot be emptied is removed."""
    try:
        with closing(_connect(path)) as db:
            db.execute("DELETE FROM replies WHERE made <= ?", (time.time() - older_than_s,))
            db.execute("VACUUM")
    except (InputError, sqlite3.DatabaseError) as error:
        if older_than_s:  # the newer answers were to be kept
            raise error if isinstance(error, InputError) else _unusable(path, error) from None
        for each in path.parent.glob(f"{path.name}*"):
            each.unlink()


def _connect(path: Path) -> sqlite3.Connection:
    make_folder(path.parent)
    # SQLite does not wait for another process that is changing the same file's journal mode.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        db = sqlite3.connect(path, timeout=WAIT_S, isolation_level=None, check_same_thread=False)
        try:
            db.executescript(_SCHEMA)
        except sqlite3.Error:
            db.close()
            raise
    except sqlite3.Error as error:
        raise _unusable(path, error) from error
    finally:
        os.close(folder)
    return db


def _unusable(path: Path, error: sqlite3.Error) -> InputError:
    return InputError(
        f"the cache cannot be used: {error}", "empty it with `omk cache clear`", place=str(path)
    )
