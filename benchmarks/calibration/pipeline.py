"""A simulation of the formulas would not show a fault in the product. So this hands arrays of readings to
the analyser and the policy that a run uses, and leaves out only the calls and the store.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.calibration.rows import Row
from omk_policy.release import Choices, Decision, Policy, Slice, decide, stopping
from omk_policy.release.results import Analysis, Comparison
from omk_runtime.analysis.analyser import Analyser
from omk_runtime.analysis.in_order import OrderedAnalyser
from omk_runtime.metrics import seal_policy
from omk_runtime.metrics.readings import Graded, Observed, Reading, Use
from omk_runtime.plan.design import Criterion, Design, Dimension, SampleEntry, Scheme, seeded_order
from omk_stats import estimators, score_test
from omk_stats.estimators import Clusters
from omk_stats.score_test import Floats

SCORE, COST, LATENCY = "quality", "cost", "latency"  # a column of any other name is an assertion
AGREES = Counter[bool]()  # of every verdict so far: whether its intervals say the same


class Outcome(NamedTuple):
    decision: Decision
    analysis: Analysis

    @property
    def ships(self) -> bool:
        return self.decision.passed

    @property
    def watched_and_fell(self) -> bool:
        return bool({"watched-metric-fell", "slice-fell"}.intersection(self.decision.reasons))

    @property
    def comparison(self) -> Comparison:
        return self.analysis.comparisons[0]


class Suite:
    """A sealed design with the named columns. `decision` holds the keys of a suite's `decision:` block."""

    def __init__(
        self,
        n: int,
        columns: Sequence[str] = ("answer",),
        *,
        arms: int = 2,
        clusters: Clusters | None = None,
        slices: int = 0,
        **decision: Any,
    ) -> None:
        self._checks = [name for name in columns if name not in (SCORE, COST, LATENCY)]
        # These feed no layer of the composite, which decides nothing here and would double the time.
        criteria = tuple(
            Criterion(name, "excluded-mixed-layer", 1, name, checks_answer=name == "answer")
            for name in self._checks
        )
        targets = tuple(f"arm{at}" for at in range(arms))
        self.design = Design(
            targets,
            samples(np.arange(n) if clusters is None else clusters, slices),
            (Scheme(criteria, (Dimension(SCORE, 1),) if SCORE in columns else ()),),
            judges=("judge",) if SCORE in columns else (),
            slices=tuple(Slice("topic", str(at), named=True) for at in range(slices)),
            kinds=dict.fromkeys(
                targets, "model" if COST in columns else "app" if LATENCY in columns else "column"
            ),
        )
        self.policy = seal_policy(self.design, Choices(**decision))
        self._names = list(columns)
        self._readings = lru_cache(maxsize=4096)(self._read)

    def run(self, *columns: Floats, seed: int = 0) -> Outcome:
        """Each column has a row for each arm. `seed` gives the order of a sequential run."""
        cells = np.stack(columns, axis=-1).swapaxes(0, 1).tolist()

        def outputs(sample: SampleEntry) -> Iterator[Graded]:
            for target, values in zip(self.design.targets, cells[int(sample.id)], strict=True):
                readings, use = self._readings(*values)
                yield Graded(target, sample.id, 0, readings, use=use)

        return analyse(self.design, self.policy, outputs, seed)

    def _read(self, *values: float) -> tuple[tuple[Reading, ...], Use]:
        named: Mapping[str, float] = dict(zip(self._names, values, strict=True))
        readings = [Reading(name, Observed(bool(named[name]))) for name in self._checks]
        if SCORE in named:
            readings.append(Reading(SCORE, Observed(int(named[SCORE])), "judge"))
        return tuple(readings), Use(cost_usd=named.get(COST), latency_ms=named.get(LATENCY))


def samples(clusters: Clusters, slices: int = 0) -> tuple[SampleEntry, ...]:
    return tuple(
        SampleEntry(f"{at:05}", 0, f"{cluster:05}", (at % slices,) if slices else ())
        for at, cluster in enumerate(clusters.tolist())
    )


def analyse(
    design: Design, policy: Policy, outputs: Callable[[SampleEntry], Iterator[Graded]], seed: int = 0
) -> Outcome:
    analyser = OrderedAnalyser(design, policy, seed) if policy.sequential else Analyser(design, policy)
    for sample in seeded_order(design, seed) if policy.sequential else design.samples:
        for graded in outputs(sample):
            analyser.add(graded)
        if isinstance(analyser, OrderedAnalyser):
            for analysis in analyser.interim_analyses():
                analyser.closed = stopping.rule(policy, analysis) != "go-on"
            if analyser.closed:
                break
    analysis = analyser.analyse("completed")
    assert not analysis.error, analysis.error
    decision = decide(policy, analysis)
    for each in analysis.comparisons:
        AGREES[decision.treatments[each.treatment].verdict in _verdicts_of_intervals(policy, each)] += 1
    return Outcome(decision, analysis)


def disagreements() -> Row:
    what, count = "Verdicts that differ from what their intervals say", AGREES[False]
    return Row(what, str(count), AGREES.total(), "0", "MISSED" if count else "met")


@contextmanager
def remembered_statistics() -> Iterator[None]:
    """Passes and whole scores put the same few questions to the score test, so it answers each only once."""

    @lru_cache(maxsize=1 << 18)
    def remembered(x: bytes, counts: bytes, below: float, above: float) -> float:
        return score_test.statistic(np.frombuffer(x), np.frombuffer(counts), below, above)

    def statistic(x: Floats, counts: Floats, below: float, above: float) -> float:
        if len(x) > 16:
            return score_test.statistic(x, counts, below, above)
        return remembered(x.tobytes(), counts.tobytes(), below, above)

    with patch.object(estimators, "statistic", statistic):
        yield


def _verdicts_of_intervals(policy: Policy, comparison: Comparison) -> tuple[str, ...]:
    """What a reader would conclude from the table alone. It shares no code with the policy."""
    changes = [
        (rule, comparison.metrics[name]) for name, rule in policy.rules.items() if rule.role != "shown"
    ]
    changes += [(rule, each.change) for rule, each in zip(policy.slices, comparison.slices, strict=True)]
    unshown = set()
    for rule, change in changes:
        low = -math.inf if change.low is None else change.low
        high = math.inf if change.high is None else change.high
        if policy.metrics[rule.metric].better == "lower":
            low, high = -high, -low
        bar = -(rule.margin or 0)
        if high < bar if change.role == "watched" else low <= bar and high < 0:
            return ("REGRESSION",)
        if low <= bar:
            unshown.add(change.role)
    if "primary" in unshown:
        return "NOISE", "UNDERPOWERED"
    return ("CAUTIOUS",) if "guardrail" in unshown else ("PROGRESS",)
