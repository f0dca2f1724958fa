"""The score test, applied to each thing that a metric can be: a mean, a ratio, a quantile or a corpus figure.

Samples that share a cluster are not independent. So each function takes the cluster of each value, and a
cluster is one unit of the test, while samples still weigh equally in the estimate.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omk_stats.estimate import Test
from omk_stats.score_test import Floats, ScoreTest, crossing, statistic

Clusters = NDArray[np.intp]

GREATEST_RATIO = 1e6  # stands for the ratio to a control of 0
FEWEST_UNPAIRED = 3  # two passes against two failures would be a gain, which equal arms give one time in 16
GREATEST_Z = 40.0  # beyond this, a p-value is too small for a float


def mean(values: Floats, clusters: Clusters, limits: tuple[float, float] | None) -> ScoreTest:
    """The mean of values that lie within `limits`. Paired differences that can swing by R have (-R, R).

    With no limits, an unseen unit is taken to lie no further out than the furthest that was seen.
    """
    units = _numbered(clusters)
    sizes = np.bincount(units).astype(float)
    sums, size, counts = _counted(_sums(units, values), sizes)
    estimate = float(values.mean())
    if limits is None:
        return ScoreTest(
            estimate,
            len(sizes),
            lambda claim: _unbounded(sums - claim * size, counts),
            -math.inf,
            math.inf,
            float(np.abs(values).max()) or 1.0,
        )
    least, most = limits
    typical = float((sizes * sizes).sum() / sizes.sum())  # the size of the cluster that a sample is in

    def z(claim: float) -> float:
        return statistic(sums - claim * size, counts, typical * (claim - least), typical * (most - claim))

    return ScoreTest(min(max(estimate, least), most), len(sizes), z, least, most, (most - least) / 4)


def ratio_of_means(control: Floats, treatment: Floats, clusters: Clusters) -> ScoreTest:
    """The relative change in the mean of paired amounts: 0.1 is a rise of a tenth."""
    units = _numbered(clusters)
    old, new, counts = _counted(_sums(units, control), _sums(units, treatment))

    def z(claim: float) -> float:
        return _unbounded(new - (1 + claim) * old, counts)

    return _relative(float(control.mean()), float(treatment.mean()), int(counts.sum()), z)


def quantile(values: Floats, clusters: Clusters, q: float) -> ScoreTest:
    """A quantile of amounts. A claim stands if the share of values above it could be 1 - q."""
    units, ordered = _numbered(clusters), np.sort(values)

    @cache  # a search asks about thousands of claims, and Z changes only where one passes a value
    def z_at(rank: int) -> float:
        above = values > (ordered[rank - 1] if rank else -math.inf)
        return _share_z(above.astype(float) - (1 - q), units, 1 - q, q)

    def z(claim: float) -> float:
        return z_at(int(ordered.searchsorted(claim, "right")))

    return ScoreTest(_quantile(values, q), int(units.max()) + 1, z, 0.0, math.inf, float(values.max()) or 1.0)


def ratio_of_quantiles(control: Floats, treatment: Floats, clusters: Clusters, q: float) -> ScoreTest:
    """The relative change in a quantile. If a claim is true, undoing it leaves the two tails equally full."""
    units = _numbered(clusters)

    def z(claim: float) -> float:
        scaled = control * (1 + claim)
        tail = _quantile(np.concatenate((scaled, treatment)), q)
        return _share_z((treatment > tail).astype(float) - (scaled > tail), units, 1.0, 1.0)

    return _relative(_quantile(control, q), _quantile(treatment, q), int(units.max()) + 1, z)


def corpus(value: float, without_each: Floats) -> ScoreTest:
    """A figure from 0 to 1 that is no mean, such as macro-F1, by its jackknife pseudo-values (Tukey 1958).

    `without_each` holds the same figure with each unit left out in turn.
    """
    values = _pseudo_values(value, without_each)
    limits = min(0.0, float(values.min())), max(1.0, float(values.max()))
    return mean(values, np.arange(len(values)), limits)._replace(estimate=value, least=0.0, most=1.0)


def corpus_change(change: float, without_each: Floats, swing: float = 1.0) -> ScoreTest:
    """The change in such a figure. `without_each` holds the same change with each unit left out in turn.

    An unseen unit may move by `swing`, or by as much as any that was seen.
    """
    values = _pseudo_values(change, without_each)
    swing = max(swing, float(np.abs(values).max()))
    return mean(values, np.arange(len(values)), (-swing, swing))._replace(
        estimate=change, least=-1.0, most=1.0
    )


def _pseudo_values(value: float, without_each: Floats) -> Floats:
    """Rounded, so that units which are alike are counted together."""
    values: Floats = value + (len(without_each) - 1) * (without_each.mean() - without_each)
    return values.round(9)


class Unpaired(NamedTuple):
    """The change between two arms that share no unit, from the interval of each.

    This is MOVER (Zou and Donner, Statistics in Medicine 27, 2008), which on two rates is Newcombe's method.
    A `relative` change is combined on the scale of logarithms.
    """

    control: Test
    treatment: Test
    relative: bool = False

    @property
    def estimate(self) -> float:
        old, new = self.control.estimate, self.treatment.estimate
        return _ratio(old, new) - 1 if self.relative else new - old

    @property
    def units(self) -> int:
        return min(self.control.units, self.treatment.units)

    def end(self, critical: float, side: int) -> float:
        if self.units < FEWEST_UNPAIRED:
            return side * math.inf
        arms = [(self.control, -side), (self.treatment, side)]
        points = [(arm.estimate, arm.end(critical, towards)) for arm, towards in arms]
        if not self.relative:
            return self.estimate + side * math.hypot(*(end - centre for centre, end in points))
        if self.control.estimate == self.treatment.estimate == 0:  # as with two free models
            return 0.0
        if min(min(pair) for pair in points) <= 0:
            return math.inf if side > 0 else -1.0
        reach = math.hypot(*(math.log(end / centre) for centre, end in points))
        return (1 + self.estimate) * math.exp(side * reach) - 1

    def z(self, claim: float) -> float:
        """The critical value at which the interval just reaches the claim."""
        side = 1 if claim > self.estimate else -1

        def past(critical: float) -> float:
            return side * (self.end(critical, side) - claim)

        near, far = (0.0, -abs(claim - self.estimate)), (GREATEST_Z, past(GREATEST_Z))
        if near[1] == 0:
            return 0.0
        return -side * (crossing(past, near, far) if far[1] > 0 else GREATEST_Z)


def spread(values: Floats, clusters: Clusters) -> float:
    """The standard deviation of one unit, such that the mean's standard error is this over √units."""
    sums = np.bincount(_numbered(clusters), values - values.mean())
    return math.sqrt(float((sums * sums).sum()) * len(sums)) / len(values)


def _numbered(clusters: Clusters) -> Clusters:
    """The same clusters, numbered from 0 with no gap."""
    return np.unique(clusters, return_inverse=True)[1]


def _sums(units: Clusters, values: Floats) -> Floats:
    return np.asarray(np.bincount(units, values), float)


def _counted(first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
    """Each distinct pair once, with its count. Passes have only three, however many units there are."""
    pairs, counts = np.unique(first + 1j * second, return_counts=True)
    return pairs.real.copy(), pairs.imag.copy(), counts.astype(float)


def _unbounded(x: Floats, counts: Floats) -> float:
    furthest = float(np.abs(x).max())
    return statistic(x, counts, furthest, furthest)


def _share_z(x: Floats, units: Clusters, below: float, above: float) -> float:
    sizes = np.bincount(units)
    typical = float((sizes * sizes).sum() / sizes.sum())
    sums, counts = np.unique(_sums(units, x), return_counts=True)
    return statistic(sums, counts.astype(float), typical * below, typical * above)


def _quantile(values: Floats, q: float) -> float:
    """The least value that at least a share q of them do not pass."""
    rank = max(math.ceil(round(q * len(values), 9)) - 1, 0)
    return float(np.partition(values, rank)[rank])


def _ratio(old: float, new: float) -> float:
    if old == new:
        return 1.0
    return min(new / old, GREATEST_RATIO) if old else GREATEST_RATIO


def _relative(old: float, new: float, units: int, z: Callable[[float], float]) -> ScoreTest:
    if old == new == 0:  # as with two free models, where every ratio would fit
        return ScoreTest(0.0, units, lambda claim: -math.copysign(math.inf, claim) if claim else 0.0, 0, 0, 1)
    ratio = _ratio(old, new)
    return ScoreTest(ratio - 1, units, z, -1.0, math.inf, (ratio or 1.0) / 2)
