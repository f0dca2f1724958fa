"""One test for a mean, which stays honest when nearly every unit agrees.

A t interval or a bootstrap trusts the spread that was seen. Thirty tied pairs show none, so both would call
them proof, although a failure in one sample of twenty leaves thirty ties 21% of the time. This test instead
asks how spread the data would be if the claim were true, and allows for one unit that was not seen, at the
far end of what is possible.

To test "the mean is m", take each unit's distance x from m, and S = Σx. If S > 0, let b be the furthest
that a unit could lie below m, and λ the root of Σ x/(1 + λx) = 0 in (0, 1/b), or 1/b if there is none. Then
Z = √(λS). This is Pearson's statistic against the likeliest distribution that has the mean m. On one rate it
is Wilson's test (JASA 22, 1927), and on paired passes it is Tango's (Statistics in Medicine 17, 1998).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

PRECISION = 1e-11  # relative; far finer than any stored figure
MOST_DOUBLINGS = 40  # of the distance from the estimate. An end that lies further out is infinite


def statistic(x: Floats, counts: Floats, below: float = 0.0, above: float = 0.0) -> float:
    """Z for the claim that the mean of `x` is 0, where each value was seen `counts` times.

    An unseen unit could lie `below` under 0 or `above` over it, or as far out as any that was seen.
    """
    total = float((counts * x).sum())
    if total == 0:
        return 0.0
    if total < 0:
        return -statistic(-x, counts, above, below)
    furthest = max(below, -float(x.min()))
    if furthest <= 0:
        return math.inf
    return math.sqrt(_tilt(x / furthest, counts) * total / furthest)


def _tilt(x: Floats, counts: Floats) -> float:
    """λ, on the scale where b is 1. Newton's method, with a bisection wherever it would leave the bracket."""
    if x.min() > -1 and (counts * x / (1 + x)).sum() >= 0:
        return 1.0
    low, high, tilt = 0.0, 1.0, 0.0
    while high - low > PRECISION * high:
        terms = x / (1 + tilt * x)
        weighted = counts * terms
        value = float(weighted.sum())
        step = value / float((weighted * terms).sum())
        if abs(step) <= PRECISION * (tilt + PRECISION):
            break
        low, high = (tilt, high) if value > 0 else (low, tilt)
        tilt = tilt + step if low < tilt + step < high else (low + high) / 2
    return tilt


class ScoreTest(NamedTuple):
    """A `Test` whose interval is every claim, from `least` to `most`, that `z` does not reject."""

    estimate: float
    units: int
    z: Callable[[float], float]
    least: float
    most: float
    scale: float  # roughly one unit's spread, which says where to start looking for an end

    def end(self, critical: float, side: int) -> float:
        limit = abs((self.most if side > 0 else self.least) - self.estimate)

        def excess(distance: float) -> float:
            return -side * self.z(self.estimate + side * distance) - critical

        inner, outer = (0.0, excess(0.0)), (0.0, -1.0)
        for doublings in range(MOST_DOUBLINGS):
            if inner[1] >= 0 or inner[0] == limit:
                return self.estimate + side * inner[0]
            distance = min(2**doublings * critical * self.scale / math.sqrt(self.units), limit)
            outer = distance, excess(distance)
            if outer[1] > 0:
                return self.estimate + side * crossing(excess, inner, outer)
            inner = outer
        return side * math.inf


def crossing(
    rising: Callable[[float], float], left: tuple[float, float], right: tuple[float, float]
) -> float:
    """Where a function passes 0, between two of its points. It may jump, or be infinite on the right.

    This is the Illinois form of false position (Dowell and Jarratt, BIT 11, 1971).
    """
    (a, at_a), (b, at_b), moved = left, right, 0
    while b - a > PRECISION * right[0]:
        x = (a * at_b - b * at_a) / (at_b - at_a)
        if not a < x < b:
            x = (a + b) / 2
        value = rising(x)
        if abs(value) < PRECISION:
            return x
        if value < 0:
            a, at_a, at_b, moved = x, value, at_b / 2 if moved < 0 else at_b, -1
        else:
            b, at_b, at_a, moved = x, value, at_a / 2 if moved > 0 else at_a, 1
    return b
