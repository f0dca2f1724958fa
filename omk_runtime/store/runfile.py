"""A verdict is worth only as much as the evidence that can be shown for it, so a run is one SQLite file.

Every table holds JSON records, each with a checksum, but for `attachments`, which holds files by digest.
"""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

import msgspec

from omk_runtime.analysis.analyser import Stored
from omk_runtime.core.records import Answer, Attempt, Conclusion, Delivery
from omk_runtime.core.tally import Tally, tally_of
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.plan.design import seeded_order
from omk_runtime.plan.samples import Sample
from omk_runtime.store.batches import Batch
from omk_stats.records import Record, fingerprint

FORMAT = 2
APPLICATION = 0x6F6D6B00  # "omk"
TABLES = ("meta", "samples", "attempts", "answers", "outputs", "graded")

T = TypeVar("T")


class Origin(Record, frozen=True):
    """How a run was started. Paths are relative to the run file."""

    id: str
    created: str
    version: str
    plan_digest: str
    root: str | None  # None for a suite that was built in Python
    suite: str | None  # within `root`; None for one that was given by flags
    overrides: tuple[str, ...] = ()
    borrowed: str | None = None  # the run or recording that answers were taken from
    inputs: str = ""  # the fingerprint of the samples' inputs, whatever the prompts and checks
    candidates: tuple[str, ...] = ()  # the fingerprint of each treatment
    tried: int = 0  # how many candidates this run and those stored before it have tried on these inputs
    label: str | None = None
    commit: str | None = None  # of the suite's repository, with `+` if the working tree had changed since
    refs: dict[str, str] = {}  # by target: the commit that its `ref` meant
    cache: Literal["read", "fresh"] | None = None
    batch: bool = False
    dataset: str | None = None  # the name of its file, if it has one
    held_out: int = 0  # samples that were left out, and wait for `omk confirm`


class StoredRow(NamedTuple):
    seq: int
    name: bytes  # the sample's id; in `meta`, the record's name
    body: bytes
    intact: bool


class RunFileError(InputError):
    """The file is damaged."""


class RunFile:
    """A stored run, open for reading. It is not changed, and nobody can change it while it is open."""

    format = FORMAT  # of the file. Under 1, the figures and the verdict are those of omk 0.1.0's rule

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self.path, self._db = path, db

    @classmethod
    def open(cls, path: Path, wait_s: float = 1) -> "RunFile":
        """`wait_s` is how long to wait for a process that is working on the run."""
        db, version = connect(path, "ro", "BEGIN", wait_s=wait_s)
        if version == 1:
            from omk_runtime.store.format1 import Format1File  # which builds on this module

            return Format1File(path, db)
        return RunFile(path, db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    @cached_property
    def origin(self) -> Origin:
        return self._only("meta", Origin, "origin")

    @cached_property
    def plan(self) -> Plan:
        return self._only("meta", Plan, "plan")

    @cached_property
    def samples(self) -> Mapping[str, Sample]:
        return _Samples(self)

    def attachment(self, digest: str) -> bytes:
        with _reading(self.path):
            query = "SELECT CAST(body AS BLOB) FROM attachments WHERE digest = ?"
            (data,) = self._db.execute(query, (digest,)).fetchone() or (b"",)
        if hashlib.sha256(data).hexdigest() != digest:
            raise damaged(self.path, f"the attachment {digest[:12]} is gone, or is not as it was written")
        return bytes(data)

    def batches(self) -> list[Batch]:
        """Those whose answers are not stored yet. A batch's last row counts, and `null` closes it."""
        latest: dict[bytes, StoredRow] = (
            {row.name: row for row in self.rows("batches")} if self.origin.batch else {}
        )
        return [self._decode("batches", row, Batch) for row in latest.values() if row.body != b"null"]

    def conclusion(self) -> Conclusion | None:
        """None if the run was killed, or could not be written to the end."""
        return next(self.read("meta", Conclusion, "conclusion"), None)

    def tally(self) -> Tally:
        return next(self.read("meta", Tally, "tally"), None) or self.added_up()

    def added_up(self) -> Tally:
        """The tally, worked out again from the attempts and the answers."""
        return tally_of(self.attempts(), self.answers())

    def meta(self, name: str) -> dict[str, Any]:
        """A record of `meta` with exactly the fields that the file holds, which its digests cover."""
        return self._only("meta", dict[str, Any], name)

    def stored_as(self, table: str) -> str:
        """The name that one of `TABLES` has in the file."""
        return table

    def attempts(self, sample: str | None = None) -> Iterator[Attempt]:
        return self.read("attempts", Attempt, sample)

    def answers(self, sample: str | None = None) -> Iterator[Answer]:
        return self.read("answers", Answer, sample)

    def outputs(self, sample: str | None = None) -> Iterator[Delivery]:
        return self.read("outputs", Delivery, sample)

    def graded(self, sample: str | None = None) -> Iterator[Stored]:
        """None past a sequential stop, where what came back is stored but is no evidence."""
        unread = self.unread()
        return (each for each in self._stored(sample) if each.graded.sample not in unread)

    def _stored(self, sample: str | None) -> Iterator[Stored]:
        return self.read("graded", Stored, sample)

    def unread(self) -> set[str]:
        """The samples past a sequential stop."""
        conclusion = self.conclusion() if self.plan.policy.sequential else None
        if conclusion is None or (stop := conclusion.analysis.stop) is None:
            return set()
        return {entry.id for entry in seeded_order(self.plan.design, self.plan.seed)[stop.samples :]}

    def answer(self, key: str) -> Answer | None:
        seq = self._answers.get(key)
        return None if seq is None else self._decode("answers", self.row("answers", seq), Answer)

    @cached_property
    def _answers(self) -> dict[str, int]:
        # In memory, since an index on random keys would cost every commit a page per answer.
        return {self._decode("answers", row, _Keyed).key: row.seq for row in self.rows("answers")}

    def read(self, table: str, kind: type[T], name: str | None = None) -> Iterator[T]:
        """Records in the order written: all, or those of one sample."""
        return (self._decode(table, row, kind) for row in self.rows(table, name))

    def rows(self, table: str, name: str | None = None) -> Iterator[StoredRow]:
        if name is None:
            return self._select(table, "1", ())
        if table in TABLES[2:] and self._places is not None:
            return (self.row(table, seq) for seq in self._places[table].get(name.encode(), ()))
        return self._select(table, "name = ?", (name,))

    @cached_property
    def _places(self) -> dict[str, dict[bytes, list[int]]] | None:
        """Each sample's rows, if the run was killed before its tables were indexed."""
        if next(self.rows("meta", "conclusion"), None):
            return None
        places: dict[str, dict[bytes, list[int]]] = {table: {} for table in TABLES[2:]}
        for table, by_name in places.items():
            for row in self.rows(table):
                by_name.setdefault(row.name, []).append(row.seq)
        return places

    def row(self, table: str, seq: int) -> StoredRow:
        for row in self._select(table, "seq = ?", (seq,)):
            return row
        raise damaged(self.path, f"row {seq} of `{table}` cannot be found")

    def check(self) -> None:
        """Raise RunFileError unless SQLite finds the file sound."""
        with _reading(self.path):
            (state,) = self._db.execute("PRAGMA integrity_check(1)").fetchone()
        if state != "ok":
            raise damaged(self.path, " ".join(state.split()))

    def back_up(self, copy: sqlite3.Connection) -> None:
        with _reading(self.path):
            self._db.backup(copy)

    def inventory(self) -> dict[str, str]:
        """For each table, a digest of which rows it has."""
        digests = {}
        with _reading(self.path):
            for table in map(self.stored_as, TABLES[1:]):
                rows = self._db.execute(f"SELECT seq, checksum FROM {table} ORDER BY seq")
                digests[table] = fingerprint(
                    [fingerprint(some) for some in iter(partial(rows.fetchmany, 4096), [])]
                )
        return digests

    def _select(self, table: str, where: str, values: tuple[object, ...]) -> Iterator[StoredRow]:
        query = (
            f"SELECT seq, CAST(name AS BLOB), CAST(body AS BLOB), checksum FROM {self.stored_as(table)} "
            f"WHERE {where} ORDER BY seq"
        )
        with _reading(self.path):
            for seq, name, body, checksum in self._db.execute(query, values):
                name, body = name or b"", body or b""
                yield StoredRow(seq, name, body, checksum_of(name, body) == checksum)

    def _only(self, table: str, kind: type[T], name: str) -> T:
        if (record := next(self.read(table, kind, name), None)) is None:
            raise damaged(self.path, f"`{name}` is gone from `{table}`")
        return record

    def _decode(self, table: str, row: StoredRow, kind: type[T]) -> T:
        if row.intact:
            with suppress(msgspec.DecodeError, UnicodeError):
                return msgspec.json.decode(row.body, type=kind)
        name = row.name.decode(errors="replace")
        raise damaged(
            self.path, f"row {row.seq} of `{self.stored_as(table)}` ({name}) is not as it was written"
        )


class _Keyed(msgspec.Struct):
    key: str


class _Samples(Mapping[str, Sample]):
    def __init__(self, run: RunFile) -> None:
        self._run = run

    def __getitem__(self, sample: str) -> Sample:
        for found in self._run.read("samples", Sample, sample):
            return found
        raise KeyError(sample)

    def __iter__(self) -> Iterator[str]:
        return (entry.id for entry in self._run.plan.design.samples)

    def __len__(self) -> int:
        return len(self._run.plan.design.samples)


def attachments_in(sample: bytes) -> list[str]:
    """The digests that an encoded sample names. Few have any, and the others are not decoded."""
    if b'"attachments":' not in sample:
        return []
    return [each.digest for each in msgspec.json.decode(sample, type=Sample).task.attachments]


def checksum_of(name: bytes, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(name))


def connect(path: Path, mode: str, *statements: str, wait_s: float = 1) -> tuple[sqlite3.Connection, int]:
    """The connection, and the file's format."""
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    with _reading(path), ExitStack() as undo:
        if mode == "ro" and path.with_name(path.name + "-journal").exists():
            # A kill left a change half made, and SQLite undoes that only for a connection that may write.
            connect(path, "rw", wait_s=wait_s)[0].close()
        db = sqlite3.connect(uri, uri=True, timeout=wait_s, isolation_level=None, check_same_thread=False)
        undo.callback(db.close)
        for statement in statements:
            db.execute(statement)
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if application != APPLICATION:
            raise InputError("is not a run file", "name a run that `omk list` shows", place=str(path))
        if not 1 <= version <= FORMAT:
            cause = f"has format version {version}, and this omk reads up to {FORMAT}"
            raise InputError(cause, "upgrade omk", place=str(path))
        undo.pop_all()
    return db, version


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeError) as error:  # the second: SQLite's message quotes a damaged name
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> InputError:
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith("SQLITE_BUSY"):
        return InputError("another process is working on this run", "wait for it to end", place=str(path))
    if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_IOERR", "SQLITE_FULL")):
        fix = "check its permissions, and the space on its disk"
        return InputError(f"cannot be opened: {error}", fix, place=str(path))
    return damaged(path, str(error))


def damaged(path: Path, cause: str) -> RunFileError:
    return RunFileError(f"is damaged: {cause}", "restore it from a copy, or run again", place=str(path))
