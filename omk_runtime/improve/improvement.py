"""A search and its confirmation share a suite and a budget, and either may have been cut short before.

This puts the two together, and knows where to go on. It prints nothing.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import msgspec

from omk_runtime.core.ports import Spend
from omk_runtime.improve import preparing
from omk_runtime.improve.outcome import Outcome
from omk_runtime.improve.proposer import Proposer
from omk_runtime.improve.search import search
from omk_runtime.improve.steps import Steps
from omk_runtime.runs.launch import Launch
from omk_runtime.store.folder import RUNS, make_folder
from omk_runtime.studies.registry import confirming
from omk_runtime.studies.registry.holdouts import Placed
from omk_runtime.suite import Suite, load

OUTCOME = "outcome.json"  # in a search's folder: what it found, what it spent, and its seconds


@dataclass
class Improvement:
    whole: Suite  # the control and its twin, on every row
    part: Suite  # the same, on the rows to search on
    overrides: Sequence[str]  # that make `whole` of the suite's file
    placed: Placed | None  # None if a vault confirms
    steps: Steps
    begun: Outcome | None  # whose look was cut short. A larger budget goes to that, and not to more searching

    def search(self, tell: Callable[[Outcome], None]) -> Outcome:
        """Raises Stopped."""
        outcome, allowance = search(self.part, self.steps, tell), self.steps.allowance
        stored = msgspec.json.encode([outcome, allowance.spent, allowance.seconds])
        (self.steps.folder / OUTCOME).write_bytes(stored)
        return outcome

    def confirm(self, prompt: str) -> AbstractContextManager[Launch]:
        """With what the search has left of the budget. Raises InputError, with no look taken."""
        assert self.placed is not None
        left = [f"budget.{key}={amount}" for key, amount in self.steps.allowance.for_confirmation().items()]
        return confirming.confirm(self.placed, self.whole, [*self.overrides, *left], prompt)


@contextmanager
def prepare(
    path: Path,
    overrides: Sequence[str],
    carry_out: Callable[[Launch], object],
    *,
    registry: Path | None,
    for_vault: bool,
    fresh: bool,
    replay: Path | None,
    written_to: Sequence[Path],
) -> Iterator[Improvement]:
    """`carry_out` runs each step. Raises InputError, with nothing called and nothing deleted."""
    with closing(load(path, overrides)) as written:
        preparing.check_files(written, written_to)
        overrides = (*overrides, preparing.twin_targets(written))
    with closing(load(path, overrides)) as whole:
        placed = None if for_vault else confirming.held(whole, registry)
        part = preparing.search_part(whole, registry)
        folder, allowance = preparing.folder_of(part, replay), preparing.allowance_for(whole, part, placed)
        Proposer(part).check(calls=not replay)
        steps = Steps(folder, allowance, carry_out, cache="fresh" if fresh else "read", replay=replay)
        begun = _being_confirmed(placed, steps) if placed and not fresh else None
        if placed and not (begun or replay):
            confirming.check_ready(placed, whole, overrides)
        if fresh:
            shutil.rmtree(folder, ignore_errors=True)
        make_folder(RUNS)  # and with it the .gitignore of `.omk`
        yield Improvement(whole, part, overrides, placed, steps, begun)


def _being_confirmed(placed: Placed, steps: Steps) -> Outcome | None:
    stopped, path = confirming.unfinished(placed), steps.folder / OUTCOME
    if not (stopped and path.exists()):
        return None
    outcome, spent, seconds = msgspec.json.decode(path.read_bytes(), type=tuple[Outcome, Spend, float])
    if outcome.best is None or outcome.best.prompt != stopped[0].protocol.candidate:
        return None
    steps.allowance.charge(spent, seconds)
    return outcome


def write_prompt(prompt: str, output: Path | None) -> Path:
    """Only a file that was named is overwritten."""
    text = prompt.encode()
    names = (Path(f"improved-prompt-{n}.md" if n > 1 else "improved-prompt.md") for n in count(1))
    file = output or next(each for each in names if not each.exists() or each.read_bytes() == text)
    file.write_bytes(text)
    return file
