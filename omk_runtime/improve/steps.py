"""A search makes hundreds of paid calls, and may be stopped at any of them.

So each of its steps is an ordinary run, stored under the digest of its plan. The search is seeded, so when it
is started again it asks for the same steps, reads those that are done, and resumes the one that is not.
"""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from omk_runtime.core.answers import StoredAnswers, nothing
from omk_runtime.core.journal import encode
from omk_runtime.core.ports import Reply
from omk_runtime.core.records import Answer, Conclusion
from omk_runtime.core.settings import Limits
from omk_runtime.errors import InputError
from omk_runtime.improve.allowance import Allowance
from omk_runtime.runs import launch, resuming
from omk_runtime.runs.caching import CacheUse
from omk_runtime.runs.launch import Launch
from omk_runtime.store import recording
from omk_runtime.store.folder import list_runs
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite import Suite

MOST_FAILED = 0.2  # of a step's calls. With more, the provider is at fault, and not the prompt


class Stopped(BaseException):
    """The search cannot go on. It is no `Exception`, since gepa would catch that and try again."""


class Spent(Stopped):
    """The search has used its share of the budget, or the last answer of its recording."""


class Steps:
    def __init__(
        self,
        folder: Path,
        allowance: Allowance,
        carry_out: Callable[[Launch], object],
        *,
        cache: CacheUse,
        replay: Path | None,
    ) -> None:
        self.folder, self.allowance = folder, allowance
        self._carry_out, self._cache, self._replay = carry_out, cache, replay
        self._answers: dict[str, Answer] = {}
        self._models: set[str] = set()
        self._versions: dict[str, str] = {}
        self._charged: set[Path] = set()

    @contextmanager
    def run(self, suite: Suite) -> Iterator[tuple[RunFile, Conclusion]]:
        """The finished run of this suite. Raises Stopped."""
        folder = self.folder / suite.plan.digest().removeprefix("sha256:")[:16]
        try:
            path = self._finished(suite, folder)
        except InputError as error:
            raise Stopped(str(error)) from None
        with RunFile.open(path) as run:
            self._take_in(run)
            end = run.conclusion()
            if end is None or end.ending != "completed":
                is_spent = self._replay or (end and end.ending == "budget-exhausted")
                raise (Spent if is_spent else Stopped)(end.message if end else "a run could not be stored")
            if failure := _failure(run):
                raise Stopped(failure)
            yield run, end

    def recording(self) -> Iterator[bytes]:
        models = tuple(sorted(self._models))
        yield (
            encode(recording.Header("omk-recording", recording.FORMAT, models, None, self._versions)) + b"\n"
        )
        for _, answer in sorted(self._answers.items()):
            yield encode(answer.as_borrowed(answer.at, reused=False)) + b"\n"

    def _finished(self, suite: Suite, folder: Path) -> Path:
        """A run that was cut short is resumed. One with failed calls lends its answers to a new one."""
        for path in list_runs(folder):
            with RunFile.open(path) as run:
                end = run.conclusion()
                is_whole = end is not None and end.ending == "completed"
                if is_whole and not _failure(run):
                    return path
                if is_whole or self._replay:
                    self._take_in(run)
                    continue
            return self._call(suite, folder, path)
        return self._call(suite, folder, None)

    def _call(self, suite: Suite, folder: Path, begun: Path | None) -> Path:
        left: dict[str, Any] = self.allowance.for_search()
        if not all(left.values()):
            raise Spent("the rest of the budget is reserved for the confirmation")
        suite = dataclasses.replace(suite, config=replace(suite.config, budget=Limits(**left)))
        if begun:
            opening = resuming.resume(begun, suite=suite)
        else:
            opening = launch.start(suite, replay=self._replay, folder=folder, cache=self._cache)
        with opening as ready:
            if not self._replay:
                ready.stored_answers = self._with_earlier_steps(ready.stored_answers)
            self._carry_out(ready)
            return ready.file.path

    def _with_earlier_steps(self, stored: StoredAnswers) -> StoredAnswers:
        """As in a resume, even code with no `version` keeps its answers. The cache takes none of them."""
        if stored.unversioned:
            stored = stored._replace(unversioned=frozenset(), cached=nothing, caches=False)
        return stored._replace(borrowed=self._answers.get)

    def _take_in(self, run: RunFile) -> None:
        if run.path in self._charged:
            return
        self._charged.add(run.path)
        tally = run.tally()
        self.allowance.charge(tally.charged, tally.elapsed_s)
        self._answers |= {each.key: each for each in run.answers() if isinstance(each.outcome, Reply)}
        self._models |= {f"{model.provider}/{model.name}" for model in run.plan.models()}
        self._versions |= run.plan.versions()


def _failure(run: RunFile) -> str | None:
    last = {each.key: each.outcome for each in run.answers()}.values()
    failed = [each for each in last if not isinstance(each, Reply)]
    if len(failed) > MOST_FAILED * len(last):
        return f"{len(failed):,} of {len(last):,} calls failed: {failed[0].message or failed[0].cause}"
    return None
