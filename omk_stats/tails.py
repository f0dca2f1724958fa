"""Whether a bootstrap's draws settle the sign of a difference, given that there are only so many."""

import math
from functools import lru_cache

import numpy as np

from omk_stats.bootstrap import Floats
from omk_stats.estimate import Direction, Significance, Tail
from omk_stats.numbers import fixed

FAMILY_CONFIDENCE = 0.99  # that no comparison's status is an accident of the draws


def binomial(n: int, p: float, first: int, last: int) -> Floats:
    """The chances of `first` to `last` successes, a range that must hold nearly all the mass.

    Built outward from the mode by ratios, since logarithms differ in their last bit between machines.
    """
    mode, odds = min(max(int(n * p), first), last), p / (1 - p)
    up, down = np.arange(mode, last), np.arange(mode, first, -1)
    above, below = np.cumprod((n - up) / (up + 1) * odds), np.cumprod(down / (n - down + 1) / odds)
    weights: Floats = np.concatenate((below[::-1], [1.0], above))
    return weights / float(np.cumsum(weights)[-1])


@lru_cache(maxsize=4096)
def clopper_pearson(successes: int, trials: int, confidence: float) -> tuple[float, float]:
    """The exact two-sided interval for a binomial probability."""
    risk = (1 - confidence) / 2
    return _least(successes, trials, risk), 1 - _least(trials - successes, trials, risk)


def _least(x: int, n: int, risk: float) -> float:
    """The probability at which x or more successes in n have the chance `risk`."""
    if x == 0:
        return 0.0
    reach = 40 + 16 * math.isqrt(x * (n - x) // n + 1)  # standard deviations, and more where they are skewed
    first, last = max(x - reach, 0), min(x + reach, n)
    low, high = first / n, x / n
    while high - low > 1e-15:
        p = (low + high) / 2
        if np.cumsum(binomial(n, p, first, last)[x - first :])[-1] < risk:
            low = p
        else:
            high = p
    return (low + high) / 2


def evidence(estimate: float, support: Direction, draws: Floats, level: float, comparisons: int) -> Tail:
    """`support` is the sign that every possible draw has, if there is one."""
    if estimate == 0:
        return Tail("zero-point-estimate", "not-significant", "none")
    direction: Direction = "positive" if estimate > 0 else "negative"
    if support == direction:
        return Tail("exact-resampling-support", "significant", direction)
    count = int(np.count_nonzero(draws <= 0 if estimate > 0 else draws >= 0))
    low, high = clopper_pearson(count, len(draws), 1 - (1 - FAMILY_CONFIDENCE) / comparisons)
    low, high = math.floor(low * 1e12) / 1e12, math.ceil(high * 1e12) / 1e12
    status: Significance = (
        "significant" if high < level / 2 else "not-significant" if low >= level / 2 else "indeterminate"
    )
    return Tail("monte-carlo-tail", status, direction, count, fixed(count / len(draws), 12), low, high)
