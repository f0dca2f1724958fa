"""The scoring RFC's family of bootstrap intervals, version 2: one for each arm and for each comparison.

Its figures must match the reference implementation to the last digit, so every sum runs in the stated order.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from omk_stats import tails
from omk_stats.bootstrap import Floats, Series, interval, resample
from omk_stats.estimate import Direction, Estimate, Resampling, Tail
from omk_stats.numbers import mean, round4


class UnitValues(NamedTuple):
    """One arm's values in one resampling unit."""

    first: int  # the position of its earliest observed sample
    mean: float


Blocks = dict[Hashable, UnitValues]  # in order of `first`


def blocks(values: Sequence[float | None], units: Sequence[Hashable], trials: int) -> Blocks:
    """`values` run by sample and then by trial. `units` names the resampling unit of each sample."""
    grouped: dict[Hashable, tuple[int, list[float]]] = {}
    for at, value in enumerate(values):
        if value is not None:
            grouped.setdefault(units[at // trials], (at // trials, []))[1].append(value)
    return {key: UnitValues(first, mean(own)) for key, (first, own) in grouped.items()}


class Sides:
    """A control and a treatment, lined up for one comparison."""

    def __init__(self, control: Blocks, treatment: Blocks, *, paired: bool) -> None:
        self.paired = paired
        shared = sorted(
            (key for key in control if key in treatment),
            key=lambda key: min(control[key].first, treatment[key].first),
        )
        self.units = len(shared) if paired else min(len(control), len(treatment))
        self.series: list[Series] = []
        if self.units and paired:
            self.series = [Series([treatment[key].mean - control[key].mean for key in shared], self.units)]
        elif self.units:
            both = len(control) + len(treatment)
            self.series = [Series(_means(treatment), both, len(control)), Series(_means(control), both)]

    def estimate(self) -> float:
        first, *others = (mean(series.values) for series in self.series)
        return first - others[0] if others else first

    def support(self) -> Direction:
        """The sign that every possible draw has, if there is one."""
        values, against = self.series[0].values, [0.0] if self.paired else self.series[1].values
        if min(values) > max(against):
            return "positive"
        return "negative" if max(values) < min(against) else "none"


def infer(
    arms: Sequence[Blocks], pairs: Sequence[Sides], resampling: Resampling
) -> tuple[list[Estimate], list[tuple[Estimate, Tail | None]]]:
    """An interval for each arm at alpha. The pairs share alpha, and each also gets its tail evidence."""
    series = [Series(_means(arm), len(arm)) for arm in arms if len(arm) > 1]
    series += [each for sides in pairs for each in sides.series]
    draws = iter(resample(series, resampling.resamples, resampling.seed))
    estimates = [_of_arm(_means(arm), draws, resampling.alpha) for arm in arms]
    return estimates, [_of_pair(sides, draws, resampling.alpha, len(pairs)) for sides in pairs]


def _means(arm: Blocks) -> list[float]:
    return [block.mean for block in arm.values()]


def _of_arm(values: Sequence[float], draws: Iterator[Floats], alpha: float) -> Estimate:
    if len(values) > 1:
        return Estimate(round4(mean(values)), *interval(next(draws), alpha), len(values))
    return Estimate(values[0], values[0], values[0], 1) if values else Estimate(None)


def _of_pair(sides: Sides, draws: Iterator[Floats], alpha: float, pairs: int) -> tuple[Estimate, Tail | None]:
    if not sides.units:
        return Estimate(None), None
    estimate, level = sides.estimate(), alpha / pairs
    drawn = next(draws) if sides.paired else next(draws) - next(draws)
    tail = tails.evidence(estimate, sides.support(), drawn, level, pairs)
    return Estimate(round4(estimate), *interval(drawn, level), sides.units), tail
