"""The functions behind `omk_runtime`'s front door."""

import asyncio
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import trio

from omk_runtime import suite as suites
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.errors import InputError
from omk_runtime.result import Result
from omk_runtime.runs import launch, resuming
from omk_runtime.runs import result as stored
from omk_runtime.runs import verify as verifying
from omk_runtime.runs.caching import CacheUse
from omk_runtime.runs.quick_try import Selection, quick_try
from omk_runtime.runs.result import read_result
from omk_runtime.runs.verify import Mismatch
from omk_runtime.store.folder import RUNS, find_run
from omk_runtime.store.runfile import RunFile
from omk_runtime.studies.registry.holdouts import open_part
from omk_runtime.suite import Suite

__all__ = ["Mismatch", "Result", "Suite", "load", "read", "resume", "run", "run_async", "verify"]

SuiteLike = Suite | Mapping[str, Any] | Path | str
RunLike = Result | Path | str


def load(source: Mapping[str, Any] | Path | str = "omk.yaml", overrides: Sequence[str] = ()) -> Suite:
    """Check and seal a suite: a file, or a mapping with the keys of omk.yaml. Raises InputError."""
    return suites.load(source if isinstance(source, Mapping) else Path(source), overrides)


def run(
    suite: SuiteLike = "omk.yaml",
    *,
    reuse: RunLike | None = None,
    replay: RunLike | None = None,
    folder: Path | str = RUNS,
    limit: int | None = None,
    fresh: bool = False,
    label: str | None = None,
    batch: bool = False,
) -> Result:
    """Run a suite, and store the run in `folder`. After KeyboardInterrupt, the run can be resumed."""
    with _start(suite, reuse, replay, folder, limit=limit, fresh=fresh, label=label, batch=batch) as ready:
        return _wait(ready)


async def run_async(
    suite: SuiteLike = "omk.yaml",
    *,
    reuse: RunLike | None = None,
    replay: RunLike | None = None,
    folder: Path | str = RUNS,
    limit: int | None = None,
    fresh: bool = False,
    label: str | None = None,
    batch: bool = False,
) -> Result:
    """`run`, under trio or asyncio. If cancelled, it first stores the run, which can then be resumed."""
    with _start(suite, reuse, replay, folder, limit=limit, fresh=fresh, label=label, batch=batch) as ready:
        if trio.lowlevel.in_trio_task():
            return Result.of(await ready.go())
        with _in_thread(ready) as running:
            return Result.of(await asyncio.shield(asyncio.wrap_future(running)))


def resume(
    run: RunLike = "latest", suite: SuiteLike | None = None, *, overrides: Sequence[str] = ()
) -> Result:
    """Continue a run. One whose suite was built in Python needs that `suite` again."""
    path = find_run(_name(run))
    if suite is None:
        with resuming.resume(path, overrides, narrow=open_part) as ready:
            return _wait(ready)
    with _loaded(suite, overrides) as sealed, resuming.resume(path, suite=sealed, narrow=open_part) as ready:
        return _wait(ready)


def read(run: RunLike = "latest") -> Result:
    """The result of a stored run."""
    with RunFile.open(find_run(_name(run))) as file:
        return Result.of(read_result(file))


def verify(run: RunLike = "latest") -> Result:
    """Recompute a stored run offline, and return its result. Raises Mismatch."""
    with RunFile.open(find_run(_name(run))) as file, ThreadPoolExecutor(1) as pool:
        pool.submit(verifying.verify, file).result()  # the caller's thread may be running an event loop
        return Result.of(read_result(file))


def _name(run: RunLike) -> Path | str:
    return run.path if isinstance(run, Result) else run


@contextmanager
def _loaded(suite: SuiteLike, overrides: Sequence[str] = ()) -> Iterator[Suite]:
    if overrides and isinstance(suite, Suite):
        raise InputError("a suite that is loaded takes no overrides", "pass them to `load`")
    sealed = suite if isinstance(suite, Suite) else load(suite, overrides)
    try:
        yield sealed
    finally:
        if sealed is not suite:
            sealed.close()


@contextmanager
def _start(
    suite: SuiteLike,
    reuse: RunLike | None,
    replay: RunLike | None,
    folder: Path | str,
    *,
    limit: int | None,
    fresh: bool,
    label: str | None,
    batch: bool,
) -> Iterator[launch.Launch]:
    reused, replayed = (None if run is None else _name(run) for run in (reuse, replay))
    with _loaded(suite) as whole:
        part = open_part(whole)
        part = part if limit is None else quick_try(part, Selection(max(limit, 0)))
        cache: CacheUse = "fresh" if fresh else "read"
        with launch.start(
            part, reuse=reused, replay=replayed, folder=Path(folder), cache=cache, label=label, batch=batch
        ) as ready:
            yield ready


def _wait(ready: launch.Launch) -> Result:
    with _in_thread(ready) as running:
        return Result.of(running.result())


@contextmanager
def _in_thread(ready: launch.Launch) -> Iterator[Future[stored.Result]]:
    """A thread of its own leaves the caller's event loop and signal handlers as they are."""
    leaving = threading.Event()

    async def halt_if_left(pipeline: Pipeline) -> None:
        while not leaving.is_set():
            await trio.sleep(0.05)
        pipeline.halt.stop("cancelled", "its caller cancelled it")

    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(trio.run, ready.go, halt_if_left)
        finally:
            leaving.set()
