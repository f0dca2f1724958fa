"""What the stored runs can tell a new one: how much its metrics vary, and how many candidates came before it.

Keeping whichever of many edits scores best ships an equal prompt far more often than one run's error rate
says, so a run reports how many have been tried.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from omk_policy.release import Policy
from omk_policy.release.results import Analysis
from omk_runtime.errors import InputError
from omk_runtime.store.folder import RUNS, beside, list_runs
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite import Suite


def candidates_tried(suite: Suite, folder: Path) -> int:
    """How many different treatments this suite and the stored runs have tried on its inputs."""
    tried = set(suite.candidates)
    for run in readable_runs(folder):
        tried.update(run.origin.candidates if run.origin.inputs == suite.inputs else ())
    return len(tried)


def last_spreads(suite: Suite, folder: Path = RUNS) -> tuple[str | None, dict[str, float]]:
    """The suite's last whole run, and by metric the standard deviation of a unit's change in it."""
    for run in runs_of(suite, folder):
        end = None if run.plan.policy.quick_try else run.conclusion()
        if end and end.ending == "completed":
            return run.origin.id, dict(sorted(_spreads(end.analysis, run.plan.policy, suite.plan.policy)))
    return None, {}


def runs_of(suite: Suite, folder: Path) -> Iterator[RunFile]:
    """The suite's runs, newest first. Each is open until the next is asked for."""
    path = suite.source.path and suite.source.path.resolve()
    return (run for run in readable_runs(folder) if _is_of(run, path, suite.inputs))


def whole_runs_like(path: Path) -> list[Path]:
    """The finished runs beside this one that are of the same suite and are no quick tries, oldest first."""
    with RunFile.open(path) as run:
        suite, inputs = _suite_file(run), run.origin.inputs
    return [
        run.path
        for run in readable_runs(path.parent)
        if _is_of(run, suite, inputs) and not run.plan.policy.quick_try
        if (end := run.conclusion()) and end.ending == "completed"
    ][::-1]


def readable_runs(folder: Path) -> Iterator[RunFile]:
    for path in reversed(list_runs(folder)):
        with suppress(InputError), RunFile.open(path, wait_s=0) as run:  # one may be damaged, or at work
            _ = run.origin
            yield run


def _spreads(analysis: Analysis, old: Policy, new: Policy) -> Iterator[tuple[str, float]]:
    """A run of ties shows no spread, so each is at least what one unit that moved all the way would give."""
    for name, change in (pair for each in analysis.comparisons for pair in each.metrics.items()):
        metric = new.metrics.get(name)
        if change.sd is not None and metric and metric.unit == old.metrics[name].unit:
            yield name, round(max(change.sd, (metric.swing or 1) / math.sqrt(change.units)), 6)


def _is_of(run: RunFile, suite: Path | None, inputs: str) -> bool:
    own = _suite_file(run)
    return run.origin.inputs == inputs if suite is None or own is None else own == suite


def _suite_file(run: RunFile) -> Path | None:
    origin = run.origin
    if origin.root is None or origin.suite is None:
        return None
    return (beside(run.path, origin.root) / origin.suite).resolve()
