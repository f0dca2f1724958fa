"""Starting and resuming a run. All that can be refused is refused before anything is written or called."""

import os
import shlex
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import trio
from msgspec.structs import replace

import omk_runtime
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.core.journal import StoreError
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.core.ports import Port
from omk_runtime.core.records import Conclusion
from omk_runtime.core.tally import Tally
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.ports.open_files import fitting_concurrency
from omk_runtime.providers import output_cap
from omk_runtime.runs.batch_checks import check_batch, check_none_open
from omk_runtime.runs.binding import bind, connect
from omk_runtime.runs.borrowing import (
    first_answer,
    open_sources,
    plan_and_answers,
    pricer,
    unmatched,
    unversioned,
    with_answers_of,
)
from omk_runtime.runs.caching import CacheUse, connect_for_the_rest, with_cache
from omk_runtime.runs.differences import first_difference
from omk_runtime.runs.history import candidates_tried
from omk_runtime.runs.quick_try import Selection, quick_try
from omk_runtime.runs.result import Result, read_result, result_of, unconcluded
from omk_runtime.store.cache import Cache, CachingSink
from omk_runtime.store.folder import RUNS, beside, find_run, new_path
from omk_runtime.store.runfile import Origin, RunFile
from omk_runtime.store.writer import RunWriter
from omk_runtime.suite import Suite, load
from omk_runtime.suite.git import commit_of

Watcher = Callable[[Pipeline], Awaitable[None]]


@dataclass
class Launch:
    """A locked run that is ready to go."""

    file: RunWriter
    origin: Origin
    suite: Suite
    stored_answers: StoredAnswers
    ports: Mapping[str, Port]
    tally: Tally = field(default_factory=Tally)
    notes: Sequence[str] = ()
    finished: bool = False  # so there is nothing to call or to write
    cache: Cache | None = None
    tell: Callable[[str], None] = lambda note: None  # is given the notes that come up on the way
    refusal: InputError | None = None  # why it cannot go on, though its open batches are still collected

    def __post_init__(self) -> None:
        wanted = self.suite.config.run
        self._settings = replace(
            wanted, concurrency=fitting_concurrency(self.ports.values(), wanted.concurrency)
        )
        if self._settings != wanted:
            fewer = f"the limit on open files allows {self._settings.concurrency} calls at once"
            self.notes = [*self.notes, f"{fewer}, not {wanted.concurrency}; `ulimit -n` raises it"]

    async def go(self, *watchers: Watcher) -> Result:
        """Run to a stored conclusion. If cancelled, the run is stored as cancelled and can be resumed."""
        file, config = self.file, self.suite.config
        if self.finished:
            return read_result(file)
        work = bind(file.plan, self.suite.samples)
        sink = CachingSink(file, self.cache) if self.cache else file
        pipeline = Pipeline(
            work, sink, self.stored_answers, self.ports, self._settings, config.budget, self.tally
        )
        async with pipeline.halt.on_cancel(), trio.open_nursery() as nursery:
            for watch in watchers:
                nursery.start_soon(watch, pipeline)
            try:
                file.begin(self.origin)
                conclusion = await (self._in_batches(pipeline) if self.origin.batch else pipeline.run())
                if conclusion:
                    file.conclude(conclusion, pipeline.tally)
                else:
                    pipeline.tally = file.added_up()
                    conclusion = unconcluded(file, pipeline.halt.ending or "cancelled", pipeline.halt.message)
            except StoreError as error:
                conclusion = unconcluded(file, "failed", str(error))
            nursery.cancel_scope.cancel()
        return result_of(file.path, self.origin, file.plan, conclusion, pipeline.tally)

    async def _in_batches(self, pipeline: Pipeline) -> Conclusion | None:
        from omk_runtime.runs.batch import Batches  # which loads httpx

        conclusion = await Batches(self.file, self.origin, self.suite, pipeline, self.tell).run(
            only_collect=bool(self.refusal)
        )
        if self.refusal:
            kept = f"Its batches' answers are stored: {self.refusal.fix}"
            pipeline.halt.stop("failed", f"{self.refusal.cause}. {kept}")
        return conclusion


@contextmanager
def start(
    suite: Suite,
    *,
    reuse: str | Path | None = None,
    replay: str | Path | None = None,
    folder: Path = RUNS,
    cache: CacheUse | None = None,
    label: str | None = None,
    batch: bool = False,
) -> Iterator[Launch]:
    """Only a plain run has a `cache`. A series or a confirmation must draw new answers, and has none."""
    if reuse is not None and replay is not None:
        raise InputError("`reuse` calls for what is missing, and `replay` never calls", "give one of them")
    if label == "latest":
        raise InputError("`latest` always means the newest run", "give this run another label")
    if cache == "read" and replay is None and reuse is None:
        check_none_open(suite, folder)
    with ExitStack() as closing:
        earlier = replay if reuse is None else reuse
        source = None if earlier is None else find_run(earlier, folder)
        plan, stored_answers = plan_and_answers(suite, source, closing, live=replay is None)
        stored_answers, opened = with_cache(suite, stored_answers, cache, closing)
        if batch and stored_answers.live:
            check_batch(suite, stored_answers)
        ports = _ports(suite, stored_answers, has_source=bool(source or opened))
        notes = [*suite.notes, *(() if reuse is None else unmatched(suite, stored_answers))]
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
            inputs=suite.inputs,
            candidates=suite.candidates,
            tried=candidates_tried(suite, folder),
            label=label,
            commit=commit_of(suite.root),
            refs={name: home.commit for name, home in suite.homes.items() if home.commit},
            cache=cache,
            batch=batch and replay is None,
            dataset=dataset_name(suite),
        )
        samples = ((entry.id, suite.samples.encoded(entry.id)) for entry in plan.design.samples)
        attachment = suite.samples.attachments.__getitem__
        file = closing.enter_context(RunWriter.create(path, origin, plan, samples, attachment))
        yield Launch(file, origin, suite, stored_answers, ports, notes=notes, cache=opened)


@contextmanager
def resume(
    path: Path,
    overrides: Sequence[str] = (),
    suite: Suite | None = None,
    narrow: Callable[[Suite], Suite] | None = None,
) -> Iterator[Launch]:
    """Continue a run under its suite as that is now, which must still seal to the same plan.

    `narrow` leaves out the rows that are held out.
    """
    check_resumable(path, overrides)
    with ExitStack() as closing:
        file = closing.enter_context(RunWriter.open(path))
        origin, notes = file.origin, []
        if file.plan.policy.ratings and file.plan.policy.ratings.scores:
            fix = f"see it with `omk show {origin.id}`, or give the sheet again with `omk gold RUN SHEET`"
            raise InputError(
                "this run adds ratings to another, and has no call to make", fix, place=str(path)
            )
        tally = file.added_up()
        if suite is None:
            suite = _reload(file, overrides)
            closing.callback(suite.close)
            origin = replace(origin, overrides=tuple(suite.source.overrides))
        if narrow:
            suite = narrow(suite)
        if file.plan.policy.quick_try:
            suite = quick_try(suite, Selection(ids=set(file.samples)))
        try:
            _check_unchanged(file, suite)
        except InputError as refusal:
            if not file.batches():
                raise
            yield Launch(file, origin, suite, StoredAnswers(), {}, tally, refusal=refusal)
            return
        if _finished(file):
            yield Launch(
                file, origin, suite, StoredAnswers(), {}, notes=["this run lacks nothing"], finished=True
            )
            return
        sources = []
        if origin.borrowed and (source := path.parent / origin.borrowed).is_file():
            sources = open_sources(source, closing)
        elif origin.borrowed:
            notes.append(f"{Path(origin.borrowed).name} is gone, so no further answer is reused from it")
        stored_answers = StoredAnswers(
            file.answer, first_answer(sources), unversioned=unversioned(suite), at_todays_price=pricer(suite)
        )
        stored_answers, opened = with_cache(suite, stored_answers, origin.cache, closing)
        yield Launch(file, origin, suite, stored_answers, connect(suite), tally, notes, cache=opened)


def check_resumable(path: Path, overrides: Sequence[str] = ()) -> None:
    """A run cannot go on under a rule that is gone. Raises InputError, with the way to keep its answers."""
    with RunFile.open(path) as run:
        if run.format != 1:
            return
        if _finished(run):
            cause, fix = (
                "omk 0.1.0 stored this run, and it lacks nothing",
                shlex.join(["omk", "show", str(path)]),
            )
        else:
            cause = "omk 0.1.0 began this run, and it cannot go on under that version's rule"
            if run.plan.policy.epoch:
                cause += ". Outside their epoch, its answers give figures and no verdict"
            # Any other override could change a request, or hold a key. So could a budget that adds a cap.
            kept = ("run.", "budget.calls", "budget.seconds") if _uncapped(run.plan) else ("run.", "budget")
            again = command_to_run_again(run, "reuse", [each for each in overrides if each.startswith(kept)])
            fix = f"keep its models' answers, and pay only for the rest: {again}"
    raise InputError(cause, fix, place=str(path))


def command_to_run_again(run: RunFile, taking: Literal["reuse", "replay"], more: Sequence[str] = ()) -> str:
    """What starts a new run of this one's suite, with its answers and its overrides and `more`."""
    origin, source = run.origin, [f"--{taking}", str(run.path)]
    if origin.root is None:
        return f"`omk_runtime.run(suite, {taking}={str(run.path)!r})`"
    if origin.suite is None:
        return f"the `omk run` that began it, with `{shlex.join(source)}`"
    suite = str(beside(run.path, origin.root) / origin.suite)
    words = ["omk", "run", *source] if suite == "omk.yaml" else ["omk", "run", suite, *source]
    for override in (*origin.overrides, *more):
        words += ["--set", override]
    return f"`{shlex.join(words)}`"


def _ports(suite: Suite, stored_answers: StoredAnswers, *, has_source: bool) -> Mapping[str, Port]:
    if not stored_answers.live:
        return {}
    return connect_for_the_rest(suite, stored_answers) if has_source else connect(suite)


def _finished(file: RunFile) -> bool:
    if (conclusion := file.conclusion()) is None or conclusion.ending != "completed":
        return False
    if not file.plan.design.has_checks:  # and so no reading that could be missing
        return all(each.graded.delivered for each in file.graded())
    return not any(arm.coverage.failed for arm in conclusion.analysis.targets.values())


def _reload(file: RunWriter, overrides: Sequence[str]) -> Suite:
    origin = file.origin
    if origin.root is None:
        fix = "resume it with omk_runtime.resume(run, suite)"
        raise InputError("this run's suite was built in Python", fix, place=str(file.path))
    root = beside(file.path, origin.root)
    source: Path | dict[str, object] = root / origin.suite if origin.suite else {}
    # A branch may have moved since, and the run goes on with the commit that it began with.
    pinned = [f'targets."{name}".ref={commit}' for name, commit in origin.refs.items()]
    return load(
        source,
        [*origin.overrides, *(each for each in pinned if each not in origin.overrides), *overrides],
        root=root,
        capped=not _uncapped(file.plan),
    )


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
    plan = with_answers_of(epoch, suite.plan)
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


def dataset_name(suite: Suite) -> str | None:
    dataset = suite.config.dataset
    if isinstance(dataset, tuple):
        return None
    return Path(dataset if isinstance(dataset, str) else dataset.path).name


def _relative(path: Path, run: Path) -> str:
    return os.path.relpath(path.resolve(), run.resolve().parent)
