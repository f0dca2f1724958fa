"""Answers taken from an earlier run, and what taking them means for the error rate."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from omk_policy.release import Registration, seal
from omk_runtime.core.answers import Lookup, Recall
from omk_runtime.core.scheduler import Work
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.runs.binding import bind
from omk_runtime.store.recording import Header, Recording, header_of
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite import Suite


class Lender(NamedTuple):
    header: Header
    answer: Lookup
    epoch: Registration | None = None


def plan_and_recall(
    suite: Suite, source: Path | None, closing: ExitStack, *, live: bool
) -> tuple[Plan, Recall]:
    """The suite's plan, at the look that taking answers from `source` makes it."""
    if source is None:
        return suite.plan, Recall()
    lender = borrow(source, closing)
    look = _look(bind(suite.plan, suite.samples), lender) if live else lender.header.look
    return at_look(suite, look, lender.epoch), Recall(borrowed=lender.answer, live=live)


def borrow(path: Path, closing: ExitStack) -> Lender:
    """Open a run or a recording until `closing` ends."""
    try:
        if path.suffix != ".omk" and not _is_sqlite(path):
            recording = Recording(path)
            closing.callback(recording.close)
            return Lender(recording.header, recording.answer)
    except OSError as error:
        raise InputError(
            f"cannot be read: {error.strerror}", "check its permissions", place=str(path)
        ) from None
    run = closing.enter_context(RunFile.open(path))
    run.answer("")  # reads every answer, so that damage shows before any call
    return Lender(header_of(run), run.answer, run.plan.policy.epoch)


def _is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) == b"SQLite"


def at_look(suite: Suite, look: int, epoch: Registration | None = None) -> Plan:
    """`epoch` is that of the run whose answers are taken. An epoch counts its looks itself."""
    plan = suite.plan
    if plan.policy.epoch:
        return plan
    if epoch:
        label = Registration(epoch.id, epoch.digest, "reanalysis", ("epoch-answers-reused",))
        return replace(plan, policy=replace(plan.policy, epoch=label))
    return plan if look == 1 else replace(plan, policy=seal(suite.config.decision, plan.design, look))


def _look(work: Work, lender: Lender) -> int:
    """Which look at the same data this run is.

    It continues the earlier run's count if it reuses both arms of a comparison. If that run had a verdict,
    and this one adds samples or trials to those arms, it is the next look.
    """
    earlier = lender.header
    if earlier.look == 1 and not earlier.decided:
        return 1
    recall, control = Recall(borrowed=lender.answer), work.plan.design.targets[0]
    reused: set[str] = set()
    extended: set[str] = set()
    for _, jobs in work.blocks():
        found = {job.at.target: any(each.stored for each in job.foresee(recall)) for job in jobs}
        for target, stored in found.items():
            if stored:
                reused.add(target)
            elif not found[control]:
                extended.add(target)
    treatments = reused - {control}
    if control not in reused or not treatments:
        return 1
    return earlier.look + (earlier.decided and bool(treatments & extended))
