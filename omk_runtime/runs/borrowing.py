"""Answers taken from an earlier run, and what taking them means for the error rate."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from omk_policy.release import Registration, seal
from omk_runtime.core.answers import Lookup, Recall
from omk_runtime.core.ports import Reply
from omk_runtime.core.records import Answer
from omk_runtime.core.scheduler import Work
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.plan.targets import ColumnTarget
from omk_runtime.runs.binding import bind
from omk_runtime.store.recording import Header, Recording, header_of, order_of
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite import Suite


class Lender(NamedTuple):
    header: Header
    answer: Lookup


def plan_and_recall(
    suite: Suite, source: Path | None, closing: ExitStack, *, live: bool
) -> tuple[Plan, Recall]:
    """The suite's plan, at the look that taking answers from `source` makes it."""
    if source is None:
        return suite.plan, Recall()
    lenders = borrow(source, closing)
    look = max(_look(bind(suite.plan, suite.samples), lender) for lender in lenders)
    epoch = next((lender.header.epoch for lender in lenders if lender.header.epoch), None)
    return at_look(suite, look, epoch), Recall(borrowed=answers_of(lenders), live=live)


def borrow(path: Path, closing: ExitStack) -> list[Lender]:
    """Open a run or a recording until `closing` ends.

    An unfinished run holds only the borrowed answers that it got to, so its own lender comes with it.
    """
    try:
        if path.suffix != ".omk" and not _is_sqlite(path):
            recording = Recording(path)
            closing.callback(recording.close)
            return [Lender(recording.header, recording.answer)]
    except OSError as error:
        fix = "check its permissions"
        raise InputError(f"cannot be read: {error.strerror}", fix, place=str(path)) from None
    run = closing.enter_context(RunFile.open(path))
    run.answer("")  # reads every answer, so that damage shows before any call
    lender = Lender(header_of(run), run.answer)
    earlier = path.parent / (run.origin.borrowed or "")
    if lender.header.decided or not earlier.is_file() or earlier.samefile(path):
        return [lender]
    return [lender, *borrow(earlier, closing)]


def answers_of(lenders: Sequence[Lender]) -> Lookup:
    """The first lender's reply, or else the first one's failure."""

    def answer(key: str) -> Answer | None:
        failed = None
        for lender in lenders:
            if (found := lender.answer(key)) and isinstance(found.outcome, Reply):
                return found
            failed = failed or found
        return failed

    return answer


def unmatched(suite: Suite, recall: Recall) -> Iterator[str]:
    """A note, if there are calls to make and not one of them has a stored answer."""
    jobs = (job for _, jobs in bind(suite.plan, suite.samples).blocks() for job in jobs)
    stored = (each.stored is not None for job in jobs for each in job.foresee(recall))
    if next(stored, True) or any(stored):
        return
    yield "no stored answer matches, so every call is made anew"
    if any(model.default_cap for model in suite.models):
        yield "a budget in dollars or tokens adds an output cap to each request; `budget.calls` does not"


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
    and this one adds samples or trials to those arms, it is the next look. So it is if it reads them in
    another order, or by another stopping rule.
    """
    earlier, plan = lender.header, work.plan
    grown = len(plan.design.cases) * plan.design.trials > earlier.blocks or order_of(plan) != earlier.order
    if earlier.look == 1 and not (earlier.decided and (grown or plan.samples != earlier.samples)):
        return 1
    recall, control = Recall(borrowed=lender.answer), plan.design.targets[0]
    columns = {name: each.column for name, each in plan.targets.items() if isinstance(each, ColumnTarget)}
    reused = {name for name, column in columns.items() if column in earlier.columns}
    extended: set[str] = set()
    for _, jobs in islice(work.blocks(), None if grown else earlier.read):  # the rest was never due
        stored = {job.at.target: [each.stored for each in job.foresee(recall)] for job in jobs}
        for target, answers in stored.items():
            if any(answers):
                reused.add(target)
            elif target not in columns and not any(stored[control]):
                extended.add(target)
    treatments = reused - {control}
    if control not in reused or not treatments:
        return 1
    return earlier.look + (earlier.decided and (grown or bool(treatments & extended)))
