"""Starting and resuming a run. All that can be refused is refused before anything is written or called."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import trio
from msgspec.structs import replace

import omk_runtime
from omk_runtime.core.answers import Recall
from omk_runtime.core.journal import StoreError
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.core.ports import Port
from omk_runtime.core.tally import Tally, tally_of
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.providers import output_cap
from omk_runtime.runs.binding import bind, connect
from omk_runtime.runs.borrowing import answers_of, at_look, borrow, plan_and_recall, unmatched
from omk_runtime.runs.differences import first_difference
from omk_runtime.runs.result import Result, read_result, result_of, unconcluded
from omk_runtime.store.folder import RUNS, beside, find_run, new_path
from omk_runtime.store.runfile import Origin
from omk_runtime.store.writer import RunWriter
from omk_runtime.suite import Suite, load

Watcher = Callable[[Pipeline], Awaitable[None]]


@dataclass
class Launch:
    """A locked run that is ready to go."""

    file: RunWriter
    origin: Origin
    suite: Suite
    recall: Recall
    ports: Mapping[str, Port]
    tally: Tally = field(default_factory=Tally)
    notes: Sequence[str] = ()
    finished: bool = False  # so there is nothing to call or to write

    async def go(self, *watchers: Watcher) -> Result:
        """Run to a stored conclusion. If cancelled, the run is stored as cancelled and can be resumed."""
        file, config = self.file, self.suite.config
        if self.finished:
            return read_result(file)
        work = bind(file.plan, self.suite.samples)
        pipeline = Pipeline(work, file, self.recall, self.ports, config.run, config.budget, self.tally)
        async with pipeline.halt.on_cancel(), trio.open_nursery() as nursery:
            for watch in watchers:
                nursery.start_soon(watch, pipeline)
            try:
                file.begin(self.origin)
                conclusion = await pipeline.run()
                file.conclude(conclusion, self.tally)
            except StoreError as error:
                conclusion = unconcluded(file, "failed", str(error))
            nursery.cancel_scope.cancel()
        return result_of(file.path, self.origin, file.plan, conclusion, self.tally)


@contextmanager
def start(
    suite: Suite, *, reuse: str | Path | None = None, replay: str | Path | None = None, folder: Path = RUNS
) -> Iterator[Launch]:
    if reuse is not None and replay is not None:
        raise InputError("`reuse` calls for what is missing, and `replay` never calls", "give one of them")
    with ExitStack() as closing:
        earlier = replay if reuse is None else reuse
        source = None if earlier is None else find_run(earlier, folder)
        ports = connect(suite) if replay is None else {}
        plan, recall = plan_and_recall(suite, source, closing, live=replay is None)
        notes = [*suite.notes, *(() if reuse is None else unmatched(suite, recall))]
        now = datetime.now(UTC)
        path = new_path(folder, now)
        origin = Origin(
            id=path.stem,
            created=now.isoformat(timespec="seconds"),
            version=omk_runtime.__version__,
            plan_digest=plan.digest(),
            root=None if suite.source.in_memory else _relative(suite.root, path),
            suite=suite.source.path.name if suite.source.path else None,
            overrides=tuple(suite.source.overrides),
            borrowed=_relative(source, path) if source else None,
        )
        samples = ((case.id, suite.samples.encoded(case.id)) for case in plan.design.cases)
        file = closing.enter_context(RunWriter.create(path, origin, plan, samples))
        yield Launch(file, origin, suite, recall, ports, notes=notes)


@contextmanager
def resume(path: Path, overrides: Sequence[str] = (), suite: Suite | None = None) -> Iterator[Launch]:
    """Continue a run under its suite as that is now, which must still seal to the same plan."""
    with ExitStack() as closing:
        file = closing.enter_context(RunWriter.open(path))
        origin, notes = file.origin, []
        if (subset := file.plan.policy.method.subset) and subset.ratings:
            fix = f"see it with `omk show {origin.id}`, or give the sheet again with `omk gold RUN SHEET`"
            raise InputError(
                "this run adds ratings to another, and has no call to make", fix, place=str(path)
            )
        tally = tally_of(file.attempts(), file.answers())
        if suite is None:
            suite = _reload(file, overrides)
            closing.callback(suite.close)
            origin = replace(origin, overrides=tuple(suite.source.overrides))
        _check_unchanged(file, suite)
        if _finished(file):
            yield Launch(file, origin, suite, Recall(), {}, notes=["this run lacks nothing"], finished=True)
            return
        lenders = []
        if origin.borrowed and (source := path.parent / origin.borrowed).is_file():
            lenders = borrow(source, closing)
        elif origin.borrowed:
            notes.append(f"{Path(origin.borrowed).name} is gone, so no further answer is reused from it")
        recall = Recall(file.answer, answers_of(lenders))
        yield Launch(file, origin, suite, recall, connect(suite), tally, notes)


def _finished(file: RunWriter) -> bool:
    if (conclusion := file.conclusion()) is None or conclusion.ending != "completed":
        return False
    return not any(arm.coverage.failed for arm in conclusion.analysis.targets.values())


def _reload(file: RunWriter, overrides: Sequence[str]) -> Suite:
    origin = file.origin
    if origin.root is None:
        fix = "resume it with omk_runtime.resume(run, suite)"
        raise InputError("this run's suite was built in Python", fix, place=str(file.path))
    root = beside(file.path, origin.root)
    source: Path | dict[str, object] = root / origin.suite if origin.suite else {}
    return load(source, [*origin.overrides, *overrides], root=root, capped=not _uncapped(file.plan))


def _uncapped(plan: Plan) -> bool:
    return any(output_cap(model) is None for model in plan.models())


def _check_unchanged(file: RunWriter, suite: Suite) -> None:
    if _uncapped(file.plan) and (suite.config.budget.usd, suite.config.budget.tokens) != (None, None):
        raise InputError(
            "this run's calls have no output cap, so no budget in dollars or tokens can be kept",
            "limit it with `budget.calls` or `budget.seconds`, or start a new run",
            place=str(file.path),
        )
    epoch = file.plan.policy.epoch
    if epoch and epoch.role != "reanalysis" and not suite.plan.policy.epoch:
        cause = f"this run belongs to epoch `{epoch.id}`, whose log must count it"
        raise InputError(cause, f"omk resume {file.origin.id}", place=str(file.path))
    plan = at_look(suite, file.plan.policy.method.look, epoch)
    if plan.digest() == file.origin.plan_digest:
        return
    changed = first_difference(file.plan, plan)
    if changed is None or changed.path == "samples":
        ids = (name for name in suite.samples if suite.samples[name] != file.samples.get(name))
        what = f"sample {next(ids, '?')} or its prompt"
    else:
        what = changed.path
    raise InputError(
        f"the plan has changed since this run began: {what} differs",
        f"undo the change, or pay only for what is new: omk run --reuse {file.origin.id}",
        place=str(suite.source.path or file.path),
    )


def _relative(path: Path, run: Path) -> str:
    return os.path.relpath(path.resolve(), run.resolve().parent)
