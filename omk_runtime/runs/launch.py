"""Starting a run. All that can be refused is refused before anything is written or called."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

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
from omk_runtime.ports.open_files import fitting_concurrency
from omk_runtime.runs.batch_checks import check_batch, check_none_open
from omk_runtime.runs.binding import bind, connect
from omk_runtime.runs.borrowing import (
    plan_and_answers,
    unmatched,
)
from omk_runtime.runs.caching import CacheUse, connect_for_the_rest, with_cache
from omk_runtime.runs.history import candidates_tried
from omk_runtime.runs.result import Result, read_result, result_of, unconcluded
from omk_runtime.store.cache import Cache, CachingSink
from omk_runtime.store.folder import RUNS, find_run, new_path
from omk_runtime.store.runfile import Origin
from omk_runtime.store.writer import RunWriter
from omk_runtime.suite import Suite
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
            held_out=suite.held_out,
        )
        samples = ((entry.id, suite.samples.encoded(entry.id)) for entry in plan.design.samples)
        attachment = suite.samples.attachments.__getitem__
        file = closing.enter_context(RunWriter.create(path, origin, plan, samples, attachment))
        yield Launch(file, origin, suite, stored_answers, ports, notes=notes, cache=opened)


def _ports(suite: Suite, stored_answers: StoredAnswers, *, has_source: bool) -> Mapping[str, Port]:
    if not stored_answers.live:
        return {}
    return connect_for_the_rest(suite, stored_answers) if has_source else connect(suite)


def dataset_name(suite: Suite) -> str | None:
    dataset = suite.config.dataset
    if isinstance(dataset, tuple):
        return None
    return Path(dataset if isinstance(dataset, str) else dataset.path).name


def _relative(path: Path, run: Path) -> str:
    return os.path.relpath(path.resolve(), run.resolve().parent)
