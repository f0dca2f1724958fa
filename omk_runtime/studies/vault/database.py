"""A vault's ledger has many writers and no history in git, so its lines are rows that SQLite guards."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from omk_runtime.errors import InputError

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE ledger (seq INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TRIGGER no_update BEFORE UPDATE ON ledger {_REFUSE};
CREATE TRIGGER no_delete BEFORE DELETE ON ledger {_REFUSE};
CREATE TRIGGER in_order BEFORE INSERT ON ledger WHEN NEW.seq != (SELECT count(*) FROM ledger) {_REFUSE};
"""


def create(path: Path) -> None:
    with closing(sqlite3.connect(path)) as db:
        db.executescript(_SCHEMA)


class LedgerLines:
    repair = "restore it; a copy that lacks a look gives that look back"

    def __init__(self, path: Path) -> None:
        self.place = str(path)

    def read(self, start: int) -> list[str]:
        with self._connected() as db:
            return [body for (body,) in db.execute("SELECT body FROM ledger WHERE seq >= ?", (start,))]

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._connected() as self._writer, self._writer:
            self._writer.execute("PRAGMA synchronous = FULL")
            self._writer.execute("BEGIN IMMEDIATE")
            yield

    def add(self, line: str) -> None:
        self._writer.execute("INSERT INTO ledger VALUES ((SELECT count(*) FROM ledger), ?)", (line,))

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.place, timeout=60, isolation_level=None)) as db:
                yield db
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot be read: {error}", self.repair, place=self.place) from None
