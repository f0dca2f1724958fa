"""The family of intervals and tests: from each unit's composite to each target's and each comparison's."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from omk_stats import betting, exact, tails
from omk_stats.analysis import Bound, Contrast, Direction
from omk_stats.bootstrap import Floats, Series, interval, resample
from omk_stats.design import Design
from omk_stats.method import Method
from omk_stats.numbers import mean, round4
from omk_stats.scores import Values

FINEST = 1 << 28  # parts of a hundredth, where no coarser common denominator exists: sums still fit 64 bits


class Block(NamedTuple):
    """One arm's values in one resampling unit: a sample, or a cluster."""

    first: int  # the position of its earliest observed sample
    mean: float
    hundredths: int  # their exact sum
    size: int


Blocks = dict[str, Block]  # in order of `first`


class Estimate(NamedTuple):
    mean: float | None
    low: float | None = None
    high: float | None = None


def blocks(values: Values, design: Design, method: Method) -> Blocks:
    grouped: dict[str, tuple[int, list[float]]] = {}
    for at, value in enumerate(values):
        if value is not None:
            case = design.cases[sample := at // design.trials]
            grouped.setdefault(case.cluster if method.clusters else case.id, (sample, []))[1].append(value)
    return {
        key: Block(first, mean(own), sum([round(value * 100) for value in own]), len(own))
        for key, (first, own) in grouped.items()
    }


class Sides:
    """A control and a treatment, lined up for one comparison."""

    def __init__(self, control: Blocks, treatment: Blocks, method: Method) -> None:
        self.control, self.treatment, self.method = control, treatment, method
        self.paired = method.design == "paired"
        self.shared = sorted(
            (key for key in control if key in treatment),
            key=lambda key: min(control[key].first, treatment[key].first),
        )
        self.units = len(self.shared) if self.paired else min(len(control), len(treatment))
        self.series: list[Series] = []
        if self.units and self.paired:
            self.series = [
                Series([treatment[key].mean - control[key].mean for key in self.shared], self.units)
            ]
        elif self.units:
            both = len(control) + len(treatment)
            self.series = [Series(means(treatment), both, len(control)), Series(means(control), both)]

    def estimate(self) -> float:
        first, *others = (mean(series.values) for series in self.series)
        return first - others[0] if others else first

    def support(self) -> Direction:
        """The sign that every possible draw has, if there is one."""
        values, against = self.series[0].values, [0.0] if self.paired else self.series[1].values
        return (
            "positive" if min(values) > max(against) else "negative" if max(values) < min(against) else "none"
        )

    def test(self) -> tuple[list[int], exact.PValue]:
        """The differences of the complete pairs in whole numbers, and the design's exact test."""
        sizes = {block.size for arm in (self.control, self.treatment) for block in arm.values()}
        scale = min(math.lcm(*sizes), FINEST)
        control, treatment = (
            {key: block.hundredths * scale // block.size for key, block in arm.items()}
            for arm in (self.control, self.treatment)
        )
        differences = [treatment[key] - control[key] for key in self.shared]
        if self.paired:
            return differences, exact.sign_flip(differences, self.method)
        return differences, exact.permutation(list(control.values()), list(treatment.values()), self.method)


def means(arm: Blocks) -> list[float]:
    return [block.mean for block in arm.values()]


def bound(control: Blocks, treatment: Blocks, level: float, planned: int | None = None) -> Bound:
    differences = [block.mean - control[key].mean for key, block in treatment.items() if key in control]
    if not differences:
        return Bound(None, None, None, 0)
    low, high = betting.bounds(Counter(differences), level, planned)
    return Bound(round4(mean(differences)), low, high, len(differences))


def points(arms: Sequence[Blocks], pairs: Sequence[Sides]) -> tuple[list[Estimate], list[Contrast]]:
    """The point estimates of `infer`, which take no time."""
    return [Estimate(round4(mean(means(arm))) if arm else None) for arm in arms], [
        _point(sides) for sides in pairs
    ]


def infer(
    arms: Sequence[Blocks], pairs: Sequence[Sides], method: Method, comparisons: int
) -> tuple[list[Estimate], list[Contrast]]:
    """An interval for each arm, and an interval and a test for each pair, in a family of `comparisons`."""
    series = [Series(means(arm), len(arm)) for arm in arms if len(arm) > 1]
    if method.margin is None:
        series += [each for sides in pairs for each in sides.series]
    draws = iter(resample(series, method.resamples, method.seed))
    estimates = [_estimate(means(arm), draws, method) for arm in arms]
    return estimates, [_contrast(sides, draws, method, comparisons) for sides in pairs]


def _estimate(values: Sequence[float], draws: Iterator[Floats], method: Method) -> Estimate:
    if len(values) > 1:
        return Estimate(round4(mean(values)), *interval(next(draws), method.alpha))
    return Estimate(values[0], values[0], values[0]) if values else Estimate(None)


def _point(sides: Sides) -> Contrast:
    estimate = round4(sides.estimate()) if sides.units else None
    return Contrast(estimate, None, None, sides.units, None, None, None, None, None, None)


def _contrast(sides: Sides, draws: Iterator[Floats], method: Method, comparisons: int) -> Contrast:
    if not sides.units:
        return _point(sides)
    estimate, level, tail = sides.estimate(), method.level(comparisons), None
    if method.margin is None:
        drawn = next(draws) if sides.paired else next(draws) - next(draws)
        low, high = interval(drawn, level)
        tail = tails.evidence(estimate, sides.support(), drawn, level, comparisons)
    else:
        low, high = betting.bounds(Counter(sides.series[0].values), level)
    differences, p = sides.test()
    wins, ties = sum(d > 0 for d in differences), differences.count(0)
    losses = len(differences) - wins - ties
    return Contrast(round4(estimate), low, high, sides.units, wins, losses, ties, p.value, p.exact, tail)
