"""Writing a run file: creating it whole, locking it, and committing to it."""

import shlex
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from omk_runtime.core.journal import JournalEntry, StoreError, encode
from omk_runtime.core.records import Conclusion
from omk_runtime.core.tally import Tally
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.store.runfile import (
    APPLICATION,
    FORMAT,
    TABLES,
    Origin,
    RunFile,
    attachments_in,
    checksum_of,
    connect,
)


class RunWriter(RunFile):
    """The one writer. Its lock is SQLite's own, so it ends with the process, however that ends."""

    _error: StoreError | None = None
    _writing = False

    @classmethod
    def create(
        cls,
        path: Path,
        origin: Origin,
        plan: Plan,
        samples: Iterable[tuple[str, bytes]],
        attachment: Callable[[str], bytes],
    ) -> Self:
        """The file appears whole or not at all. `attachment` gives the bytes that have a digest."""
        draft = path.with_suffix(".draft")
        try:
            with closing(sqlite3.connect(draft)) as db, db:
                db.executescript(
                    f"PRAGMA journal_mode = OFF; PRAGMA application_id = {APPLICATION};"
                    f"PRAGMA user_version = {FORMAT}; BEGIN;"
                )
                for table in (*TABLES, "batches") if origin.batch else TABLES:
                    db.execute(
                        f"CREATE TABLE {table} (seq INTEGER PRIMARY KEY, name TEXT NOT NULL, "
                        "checksum INTEGER NOT NULL, body TEXT NOT NULL)"
                    )
                _insert(db, "meta", [("origin", encode(origin)), ("plan", encode(plan))])
                _insert(db, "samples", samples)
                db.execute("CREATE INDEX samples_by_name ON samples (name)")
                _insert_attachments(db, attachment)
            draft.rename(path)
        except (OSError, sqlite3.Error) as error:
            draft.unlink(missing_ok=True)
            raise InputError(f"cannot be written: {error}", "free some space", place=str(path)) from error
        return cls.open(path)

    @classmethod
    def open(cls, path: Path, wait_s: float = 1) -> Self:
        """Lock the run. Nothing is written until `begin`."""
        with RunFile.open(path, wait_s) as reader:
            reader.check()
        if reader.format != FORMAT:  # even opening it to write would fold its log into it
            cause = f"has format version {reader.format}, which this omk only reads"
            raise InputError(cause, f"omk run --reuse {shlex.quote(str(path))}", place=str(path))
        db, _ = connect(path, "rw", "PRAGMA locking_mode = EXCLUSIVE", "BEGIN EXCLUSIVE", "COMMIT")
        return cls(path, db)

    def begin(self, origin: Origin) -> None:
        """Start a pass. Attempts and answers stay; what follows from them is computed again."""
        self._writing = True
        vars(self).pop("_answers", None)  # the index of them, which an earlier pass has outdated
        with self._transaction("PRAGMA journal_mode = WAL", "PRAGMA synchronous = NORMAL"):
            for table in TABLES[2:]:
                self._db.execute(f"DROP INDEX IF EXISTS {table}_by_name")
            self._db.execute("DELETE FROM outputs")
            self._db.execute("DELETE FROM graded")
            self._db.execute("DELETE FROM meta WHERE name != 'plan'")
            _insert(self._db, "meta", [("origin", encode(origin))])
        self.path.with_name(self.path.name + "-shm").unlink(missing_ok=True)  # a reader's, after a kill

    def commit(self, entries: Sequence[JournalEntry]) -> None:
        tables: dict[str, list[tuple[str, bytes]]] = {}
        for table, sample, body in entries:
            tables.setdefault(table, []).append((sample, body))
        with self._transaction():
            for name, records in tables.items():
                _insert(self._db, name, records)

    def conclude(self, conclusion: Conclusion, tally: Tally) -> None:
        if self._error:
            raise self._error  # some records never reached the file
        with self._transaction():
            if self.origin.batch:
                self._db.execute("DELETE FROM batches")
            records = {"conclusion": conclusion, "tally": tally, "inventory": self.inventory()}
            _insert(self._db, "meta", [(name, encode(record)) for name, record in records.items()])
            for table in TABLES[2:]:
                self._db.execute(f"CREATE INDEX {table}_by_name ON {table} (name)")

    def close(self) -> None:
        if self._writing:
            with suppress(sqlite3.Error):  # on a full disk the log stays, and the next open applies it
                self._db.execute("PRAGMA journal_mode = DELETE")
        self._writing = False
        super().close()

    @contextmanager
    def _transaction(self, *pragmas: str) -> Iterator[None]:
        try:
            for pragma in pragmas:
                self._db.execute(pragma)
            with self._db:
                self._db.execute("BEGIN")
                yield
        except sqlite3.Error as error:
            self._error = StoreError(f"the run file cannot be written: {error}")
            raise self._error from error


def _insert(db: sqlite3.Connection, table: str, records: Iterable[tuple[str, bytes]]) -> None:
    db.executemany(
        f"INSERT INTO {table} (name, body, checksum) VALUES (?, CAST(? AS TEXT), ?)",
        ((name, body, checksum_of(name.encode(), body)) for name, body in records),
    )


def _insert_attachments(db: sqlite3.Connection, attachment: Callable[[str], bytes]) -> None:
    """Only those of the run's own samples, since the dataset may have rows that are held out."""
    bodies = db.execute("SELECT CAST(body AS BLOB) FROM samples")
    if digests := sorted({digest for (body,) in bodies for digest in attachments_in(body)}):
        db.execute("CREATE TABLE attachments (digest TEXT PRIMARY KEY, body BLOB NOT NULL)")
        db.executemany(
            "INSERT INTO attachments VALUES (?, ?)", ((each, attachment(each)) for each in digests)
        )
