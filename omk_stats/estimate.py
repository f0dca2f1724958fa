"""Every estimator answers in one shape, so that nothing above them needs to know which one was used."""

import math
from statistics import NormalDist
from typing import Literal, Protocol

from omk_stats.records import Record

SMALLEST_P = 1e-300

Figure = Literal["macro_f1", "precision", "recall", "f1"]  # of a classifier
NO_CLASS = -1  # the prediction of an output that picks none. It is wrong, and costs no class its precision


class Estimate(Record, frozen=True):
    """A value and its interval. None is unknown or, for an end of the interval, unbounded."""

    value: float | None
    low: float | None = None
    high: float | None = None
    units: int = 0  # independent ones
    p: float | None = None  # two-sided, against no change


class Test(Protocol):
    """What some data say about one quantity, at any level of confidence."""

    @property
    def estimate(self) -> float: ...

    @property
    def units(self) -> int: ...

    def z(self, claim: float) -> float:
        """How far the data lie above the claim, in standard normal units. It falls as the claim rises."""

    def end(self, critical: float, side: int) -> float:
        """The last claim below (-1) or above (+1) the estimate with |z| at most `critical`, or infinity."""


def critical_value(level: float) -> float:
    """The z that a one-sided test at `level` must pass."""
    return -NormalDist().inv_cdf(level)


def p_value(z: float) -> float:
    """Two-sided, to six digits, so that the last bit of a processor's `erfc` does not show."""
    return float(f"{max(math.erfc(abs(z) / math.sqrt(2)), SMALLEST_P):.6g}")


def finite(x: float) -> float | None:
    """As it is stored: to six decimals, or to six digits if that is finer. JSON has no infinity."""
    if not math.isfinite(x):
        return None
    return (round(x, 6) if abs(x) >= 0.1 else round(float(f"{x:.6g}"), 12)) + 0.0


def estimate_of(test: Test, critical: float) -> Estimate:
    low, high = (finite(test.end(critical, side)) for side in (-1, 1))
    return Estimate(finite(test.estimate), low, high, test.units)


Direction = Literal["positive", "negative", "none"]
Significance = Literal["significant", "not-significant", "indeterminate"]


class Tail(Record, frozen=True):
    """What a bootstrap's draws say about the sign of a difference."""

    kind: Literal["zero-point-estimate", "exact-resampling-support", "monte-carlo-tail"]
    status: Significance
    direction: Direction
    count: int | None = None  # draws at zero or beyond it
    probability: float | None = None
    low: float | None = None  # Clopper-Pearson bounds on that probability
    high: float | None = None


class Resampling(Record, frozen=True):
    """The sealed parameters of a bootstrap."""

    alpha: float  # two-sided
    resamples: int
    seed: int
