"""Confidence sequences: bounds that hold after every unit at once, and so wherever a run stops.

They are the bounds of `betting`, with stakes that are fixed before the first unit, from the number planned.
The wealth is then a supermartingale, and by Ville's inequality it reaches 2/level at any time at all with a
chance of at most level/2.
"""

import math
from collections import Counter
from collections.abc import Sequence

from omk_stats import betting, family
from omk_stats.analysis import Contrast
from omk_stats.betting import GRID, REACH
from omk_stats.design import Design
from omk_stats.family import Blocks, Estimate, Sides, means
from omk_stats.method import HIGHEST, LOWEST, Method
from omk_stats.numbers import mean, round4

CENTRE = (LOWEST + HIGHEST) / 2


def horizon(design: Design, method: Method) -> int | None:
    """The units that a sequential run has if it never stops early."""
    return len({case.cluster for case in design.cases}) if method.stopping == "sequential" else None


def stretch(score: float) -> float:
    """From the scale of scores to the range of a difference."""
    return 2 * (score - CENTRE)


class Wager:
    """Whether a lower bound has passed one mark, at a constant cost for each unit."""

    def __init__(self, mark: float, level: float, planned: int, *, strictly: bool = True) -> None:
        steps = round(mark * GRID, 6)
        self._claim = (math.floor(steps) + 1 if strictly else math.ceil(steps)) / GRID
        self._level, self._shares = level, betting.stakes(planned, level)
        self._logs = [0.0] * len(self._shares)

    def add(self, difference: float) -> None:
        gain = (difference - self._claim) / (self._claim + REACH)
        self._logs = [log + math.log1p(f * gain) for log, f in zip(self._logs, self._shares, strict=True)]

    @property
    def won(self) -> bool:
        return betting.refutes(betting.pooled(self._logs), self._level)


def infer(
    arms: Sequence[Blocks], pairs: Sequence[Sides], design: Design, method: Method, *, quick: bool
) -> tuple[list[Estimate], list[Contrast]]:
    """What the run's stopping rule allows: `family.infer`, or intervals and p-values valid at any stop."""
    if quick:
        return family.points(arms, pairs)
    if (planned := horizon(design, method)) is None:
        return family.infer(arms, pairs, method, len(design.targets) - 1)
    level = method.level(len(design.targets) - 1)
    estimates = [_estimate(means(arm), method.alpha, planned) for arm in arms]
    return estimates, [_contrast(sides, level, planned) for sides in pairs]


def _estimate(values: Sequence[float], level: float, planned: int) -> Estimate:
    if not values:
        return Estimate(None)
    stretched = Counter(map(stretch, values))
    low, high = (round(each * GRID) for each in betting.bounds(stretched, level, planned))
    middle = round(CENTRE * GRID)
    return Estimate(round4(mean(values)), (middle + low // 2) / GRID, (middle - -high // 2) / GRID)


def _contrast(sides: Sides, level: float, planned: int) -> Contrast:
    if not sides.units:
        return Contrast(None, None, None, 0, None, None, None, None, None, None)
    counts, shares = Counter(sides.series[0].values), betting.stakes(planned, level)
    most = max(betting.log_wealth(each, 0.0, shares) for each in (counts, betting.mirrored(counts)))
    p_value = float(f"{max(math.exp(min(math.log(2) - most, 0)), 1e-300):.6g}")
    signs = Counter([(d > 1e-9) - (d < -1e-9) for d in sides.series[0].values])
    low, high = betting.bounds(counts, level, planned)
    return Contrast(
        round4(sides.estimate()), low, high, sides.units, signs[1], signs[-1], signs[0], p_value, None, None
    )
