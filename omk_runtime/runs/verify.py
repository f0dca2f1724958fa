"""Recomputes a run from its stored replies, offline, and compares each record with the stored one."""

import reprlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import trio

from omk_runtime.core.answers import Recall
from omk_runtime.core.journal import Entry, StoreError
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.core.records import Conclusion, Coordinate
from omk_runtime.core.tally import tally_of
from omk_runtime.evaluators import check_fingerprints
from omk_runtime.runs.binding import bind
from omk_runtime.runs.differences import first_difference
from omk_runtime.store.runfile import TABLES, Row, RunFile, RunFileError
from omk_runtime.suite import samples_digest
from omk_stats.records import fingerprint

_NOUNS = {"answers": "reply", "attempts": "attempt", "outputs": "output", "units": "scores and tables"}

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
    plan = run.plan
    if plan.digest() != run.origin.plan_digest:
        raise Mismatch(f"the plan does not have its sealed digest {run.origin.plan_digest}")
    tally = tally_of(run.attempts(), run.answers())
    if gone := next((name for name in run.samples if name not in run.samples), None):
        raise Mismatch(f"the file has no sample {gone}")
    if samples_digest(map(fingerprint, run.samples.values())) != plan.samples:
        raise Mismatch("the samples are not those that the plan sealed")
    check_fingerprints(plan)
    row = next(run.rows("meta", "conclusion"), None)
    if row is None:
        raise Mismatch("the file has no conclusion. If the run was killed, finish it with `omk resume`")
    try:
        stored = msgspec.json.decode(row.body, type=Conclusion)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Mismatch(f"the conclusion cannot be read: {error}") from error

    comparer = _Comparer(run)

    async def recompute() -> Conclusion:
        return await Pipeline(bind(plan, run.samples), comparer, Recall(run.answer, live=False)).run(stored)

    again = trio.run(recompute)
    comparer.finish()
    _compare("the conclusion", stored, again)
    _compare("the usage", run.tally(), tally)
    _check_intact(run, TABLES)
    if [row.name for row in run.rows("meta")] != _META:
        raise Mismatch("rows of the table `meta` were added, removed or moved")
    sealed = next(run.read("meta", dict[str, str], "inventory"))
    for table, rows in run.inventory().items():
        if rows != sealed.get(table):
            raise Mismatch(f"rows of the table `{table}` were added, removed, moved or rewritten")
    return again


class _Comparer:
    """Stands where the store does, and compares each record with the stored one."""

    def __init__(self, run: RunFile) -> None:
        self._run = run
        self._mismatch: Mismatch | None = None
        self._unmatched: dict[tuple[str, Coordinate], int] = {}
        for table in ("outputs", "units"):
            for row in run.rows(table):
                at = _coordinate(row.body)
                if at is None or self._unmatched.setdefault((table, at), row.seq) != row.seq:
                    raise Mismatch(f"{_name(table, row)} is unreadable, or stands twice")

    def commit(self, entries: Sequence[Entry]) -> None:
        try:
            for table, _, body in entries:
                at = _coordinate(body)
                assert at is not None
                if (seq := self._unmatched.pop((table, at), None)) is None:
                    raise Mismatch(f"the file has no {_NOUNS[table]} for {at}")
                if (row := self._run.row(table, seq)).body != body:
                    try:
                        _compare(_name(table, row), msgspec.json.decode(row.body), msgspec.json.decode(body))
                    except (msgspec.DecodeError, UnicodeError) as error:
                        raise Mismatch(f"{_name(table, row)} is unreadable") from error
        except Mismatch as mismatch:
            self._mismatch = self._mismatch or mismatch
            raise StoreError from mismatch

    def finish(self) -> None:
        if self._mismatch:
            raise self._mismatch
        for (table, _), seq in self._unmatched.items():
            raise Mismatch(f"{_name(table, self._run.row(table, seq))} follows from no stored reply")


class _Unit(msgspec.Struct):
    target: str
    sample: str
    trial: int


class _Placed(msgspec.Struct):
    at: Coordinate | None = None
    unit: _Unit | None = None


def _coordinate(body: bytes) -> Coordinate | None:
    with suppress(msgspec.DecodeError, UnicodeError):
        at, unit = msgspec.structs.astuple(msgspec.json.decode(body, type=_Placed))
        placed: Coordinate | None = Coordinate(unit.target, unit.sample, unit.trial) if unit else at
        return placed
    return None


def _name(table: str, row: Row) -> str:
    name, place = row.name.decode(errors="replace"), f"(table `{table}`, row {row.seq})"
    if table in _NOUNS:
        return f"the {_NOUNS[table]} of {_coordinate(row.body) or f'sample {name}'} {place}"
    return f"{'sample' if table == 'samples' else 'the'} {name} {place}"


def _check_intact(run: RunFile, tables: Sequence[str]) -> None:
    for table in tables:
        for row in run.rows(table):
            if not row.intact:
                raise Mismatch(f"{_name(table, row)} was changed after it was written")


def _compare(what: str, stored: Any, recomputed: Any) -> None:
    if found := first_difference(stored, recomputed):
        old, new = _short.repr(found.old), _short.repr(found.new)
        raise Mismatch(f"in {what}, {found.path} is stored as {old} but recomputes to {new}")
