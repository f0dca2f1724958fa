"""Recomputes a run from its stored replies, offline, and compares each record with the stored one."""

import reprlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from omk_runtime.analysis.analyser import Stored
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.core.journal import JournalEntry, StoreError
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.core.records import Conclusion, Coordinate, Delivery
from omk_runtime.core.scheduler import Work
from omk_runtime.plan import plan_digest
from omk_runtime.runs.binding import bind
from omk_runtime.runs.differences import first_difference
from omk_runtime.scoring import check_fingerprints
from omk_runtime.store.format1 import Format1File
from omk_runtime.store.format2 import as_held
from omk_runtime.store.runfile import TABLES, RunFile, RunFileError, StoredRow, attachments_in
from omk_runtime.suite import samples_digest
from omk_stats.records import fingerprint

_NOUNS = {"answers": "reply", "attempts": "attempt", "outputs": "output", "graded": "readings"}

_META = [b"plan", b"origin", b"conclusion", b"tally", b"inventory"]

_short = reprlib.Repr()
_short.maxstring = 90


class Mismatch(Exception):
    """A stored run does not follow from its plan and its replies. The message names the first difference."""


def verify(run: RunFile) -> Conclusion:
    """Raises Mismatch. Runs no user code, reads no suite and calls nothing."""
    try:
        return _verify(run)
    except RunFileError as error:
        raise Mismatch(f"the file {error.cause}") from error


def _verify(run: RunFile) -> Conclusion:
    run.check()
    # What was put in can only be checked against its checksum. What follows from it is recomputed first,
    # since that names the very field.
    _check_intact(run, ("samples", "answers", "attempts"))
    _check_sealed(run)
    check_fingerprints(run.plan)
    conclusion = _verify_format_1(run) if isinstance(run, Format1File) else _verify_format_2(run)
    if next(run.rows("meta", "tally"), None):
        _compare("the usage", run.meta("tally"), run.added_up())
    _check_intact(run, TABLES)
    if [row.name for row in run.rows("meta")] != _META:
        raise Mismatch("rows of the table `meta` were added, removed or moved")
    sealed = run.meta("inventory")
    for table, rows in run.inventory().items():
        if rows != sealed.get(table):
            raise Mismatch(f"rows of the table `{table}` were added, removed, moved or rewritten")
    return conclusion


def _check_sealed(run: RunFile) -> None:
    """Each digest is taken of the stored JSON, so it does not matter which fields today's records have."""
    fields = run.meta("plan")
    if "design" not in fields or plan_digest(fields) != run.origin.plan_digest:
        raise Mismatch(f"the plan does not have its sealed digest {run.origin.plan_digest}")

    def sealed(name: str) -> str:
        for sample in run.read("samples", dict[str, Any], name):
            return fingerprint(sample)
        raise Mismatch(f"the file has no sample {name}")

    if samples_digest(map(sealed, run.samples)) != run.plan.samples:
        raise Mismatch("the samples are not those that the plan sealed")
    for digest in {each for row in run.rows("samples") for each in attachments_in(row.body)}:
        run.attachment(digest)


def _verify_format_2(run: RunFile) -> Conclusion:
    row = _conclusion_row(run)
    try:
        stored = msgspec.json.decode(row.body, type=Conclusion)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Mismatch(f"the conclusion cannot be read: {error}") from error
    again = _recompute(run, bind(run.plan, run.samples), stored)
    analysis = replace(again.analysis, basis=fingerprint(run.meta("plan")["policy"]))
    _compare("the conclusion", msgspec.json.decode(row.body), replace(again, analysis=analysis))
    return stored


def _verify_format_1(run: Format1File) -> Conclusion:
    """Today's rule runs on the readings too, and what it finds is thrown away."""
    _conclusion_row(run)
    stored = run.conclusion()
    assert stored
    _recompute(run, run.work_to_verify(bind(run.plan, run.samples)), stored)
    for part in run.broken_digests():
        raise Mismatch(f"{part} does not have its stored digest")
    return stored


def _conclusion_row(run: RunFile) -> StoredRow:
    for row in run.rows("meta", "conclusion"):
        return row
    raise Mismatch("the file has no conclusion. If the run was killed, finish it with `omk resume`")


def _recompute(run: RunFile, work: Work, like: Conclusion) -> Conclusion:
    """Raises Mismatch unless the replies give exactly the stored outputs and readings."""
    comparer = _Comparer(run)

    async def recompute() -> Conclusion:
        return await Pipeline(work, comparer, StoredAnswers(run.answer, live=False)).run(like)

    again = trio.run(recompute)
    comparer.finish()
    return again


class _Comparer:
    """Stands where the store does, and compares each record with the stored one."""

    def __init__(self, run: RunFile) -> None:
        self._run = run
        self._mismatch: Mismatch | None = None
        self._unmatched: dict[tuple[str, Coordinate], int] = {}
        for table in ("outputs", "graded"):
            for row in run.rows(table):
                at = _coordinate(row.body)
                if at is None or self._unmatched.setdefault((table, at), row.seq) != row.seq:
                    raise Mismatch(f"{_name(self._run, table, row)} is unreadable, or stands twice")

    def commit(self, entries: Sequence[JournalEntry]) -> None:
        try:
            for table, _, body in entries:
                at = _coordinate(body)
                assert at is not None
                if (seq := self._unmatched.pop((table, at), None)) is None:
                    raise Mismatch(f"the file has no {_NOUNS[table]} for {at}")
                if (row := self._run.row(table, seq)).body != body:
                    try:
                        stored = msgspec.json.decode(row.body)
                        _compare(_name(self._run, table, row), stored, self._record(table, body))
                    except (msgspec.DecodeError, UnicodeError) as error:
                        raise Mismatch(f"{_name(self._run, table, row)} is unreadable") from error
        except Mismatch as mismatch:
            self._mismatch = self._mismatch or mismatch
            raise StoreError from mismatch

    def _record(self, table: str, body: bytes) -> object:
        if table == "outputs":
            return msgspec.json.decode(body, type=Delivery)
        record = msgspec.json.decode(body, type=Stored)
        return self._run.as_unit(record.graded) if isinstance(self._run, Format1File) else record

    def finish(self) -> None:
        if self._mismatch:
            raise self._mismatch
        for (table, _), seq in self._unmatched.items():
            raise Mismatch(
                f"{_name(self._run, table, self._run.row(table, seq))} follows from no stored reply"
            )


class _Graded(msgspec.Struct):
    target: str
    sample: str
    trial: int


class _Placed(msgspec.Struct):
    at: Coordinate | None = None
    graded: _Graded | None = None
    unit: _Graded | None = None  # format 1's name for it


def _coordinate(body: bytes) -> Coordinate | None:
    with suppress(msgspec.DecodeError, UnicodeError):
        placed = msgspec.json.decode(body, type=_Placed)
        graded = placed.graded or placed.unit
        return Coordinate(graded.target, graded.sample, graded.trial) if graded else placed.at
    return None


def _name(run: RunFile, table: str, row: StoredRow) -> str:
    name, place = row.name.decode(errors="replace"), f"(table `{run.stored_as(table)}`, row {row.seq})"
    if table in _NOUNS:
        return f"the {_NOUNS[table]} of {_coordinate(row.body) or f'sample {name}'} {place}"
    return f"{'sample' if table == 'samples' else 'the'} {name} {place}"


def _check_intact(run: RunFile, tables: Sequence[str]) -> None:
    for table in tables:
        for row in run.rows(table):
            if not row.intact:
                raise Mismatch(f"{_name(run, table, row)} was changed after it was written")


def _compare(what: str, stored: Any, recomputed: Any) -> None:
    if found := first_difference(stored, as_held(recomputed, stored)):
        old, new = _short.repr(found.old), _short.repr(found.new)
        raise Mismatch(f"in {what}, {found.path} is stored as {old} but recomputes to {new}")
