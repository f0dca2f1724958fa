"""A sequential run must stop at the same sample however its calls were timed.

So outputs are read in the plan's order, whatever order they come in: one waits here until every block before
its own has been read. After each planned number of units there is an interim analysis.
"""

from collections.abc import Iterator

from omk_policy.release import Policy
from omk_policy.release.results import Analysis, Ending, Stop
from omk_policy.release.stopping import interim_sizes
from omk_runtime.analysis.analyser import Analyser, Stored
from omk_runtime.metrics.readings import Graded, Unobserved
from omk_runtime.plan.design import Design, seeded_order


class OrderedAnalyser:
    def __init__(self, design: Design, policy: Policy, seed: int) -> None:
        self.blocks = 0  # read so far
        self.closed = False  # nothing more will be read: the run has stopped, or a call was never made
        self._design, self._analyser = design, Analyser(design, policy)
        self._order, self._sizes = seeded_order(design, seed), interim_sizes(policy)
        self._waiting: dict[tuple[str, int], list[Graded]] = {}
        self._units = 0

    def add(self, graded: Graded) -> Stored:
        self._waiting.setdefault((graded.sample, graded.trial), []).append(graded)
        return Stored(graded)

    def interim_analyses(self) -> Iterator[Analysis]:
        """Read on as far as the outputs allow. To stop at one, set `closed` before taking the next."""
        design, order = self._design, self._order
        while not self.closed and self.blocks < len(order) * design.trials:
            at, trial = divmod(self.blocks, design.trials)
            block = self._waiting.get((order[at].id, trial), ())
            if len(block) < len(design.targets):
                return
            if any(map(_was_cut_off, block)):
                self.closed = True
                return
            for graded in self._waiting.pop((order[at].id, trial)):
                self._analyser.add(graded)
            self.blocks += 1
            if trial + 1 == design.trials and (
                at + 1 == len(order) or order[at + 1].cluster != order[at].cluster
            ):
                self._units += 1
                if self._units in self._sizes:
                    yield self.analyse("completed")

    def analyse(self, ending: Ending) -> Analysis:
        """A completed run is what was read. Any other accounts for every output, as a fixed run does."""
        samples, planned = self.blocks // self._design.trials, len(self._order)
        if ending == "completed":
            return self._analyser.analyse(
                ending, Stop(samples, planned, self._units) if samples < planned else None
            )
        while self._waiting:
            for graded in self._waiting.popitem()[1]:
                self._analyser.add(graded)
        return self._analyser.analyse(ending)


def _was_cut_off(graded: Graded) -> bool:
    results = (each.result for each in graded.readings + graded.preferences)
    return any(isinstance(each, Unobserved) and each.status == "not-started" for each in results)
