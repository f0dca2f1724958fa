"""Bounds on a mean difference, by betting (Waudby-Smith and Ramdas, arXiv:2010.09686).

To refute "the mean is at most m", a gambler stakes a share of her wealth on each difference being above
m. If the claim is true her expected wealth cannot grow, so by Markov's inequality she multiplies it by
2/level with a chance of at most level/2. She splits her wealth among several constant stakes, of which
one suits the variance, whatever that is. Constant stakes make the bound independent of the data's order.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence

from omk_stats.method import HIGHEST, LOWEST

REACH = HIGHEST - LOWEST  # no difference is further from 0
GRID = 10_000  # bounds are rounded outward to four decimals


def stakes(units: float, level: float) -> list[float]:
    """From nearly all in, down to the best stake for two unrelated coin flips, in steps of a third."""
    least = 2 * math.sqrt(math.log(2 / level) / units)
    shares = [0.95]
    while (share := shares[-1] * 2 / 3) >= least:
        shares.append(share)
    return shares


def log_wealth(counts: Mapping[float, float], claim: float, shares: Sequence[float]) -> float:
    """The log of the wealth, from 1, after betting against `claim` on each difference in `counts`."""
    gains = [((value - claim) / (claim + REACH), count) for value, count in counts.items()]
    return pooled([math.fsum([n * math.log1p(share * gain) for gain, n in gains]) for share in shares])


def pooled(logs: Sequence[float]) -> float:
    """The log of the mean wealth, from the log of each stake's."""
    most = max(logs)
    return most + math.log(math.fsum(math.exp(log - most) for log in logs) / len(logs))


def refutes(log: float, level: float) -> bool:
    return round(log - math.log(2 / level), 9) >= 0


def mirrored(counts: Mapping[float, float]) -> dict[float, float]:
    return {-value: n for value, n in counts.items()}


def lower_bound(counts: Mapping[float, float], level: float, planned: int | None = None) -> float:
    """The mean is below this with a chance of at most level/2. `counts` tallies the differences.

    With the number of units that were `planned`, that is the chance that it happens at any look at all.
    """
    shares, end = stakes(planned or math.fsum(counts.values()), level), round(REACH * GRID)
    claims = range(1 - end, end + 1)  # wealth falls as the claim rises
    refuted = bisect_left(
        claims, True, key=lambda m: not refutes(log_wealth(counts, m / GRID, shares), level)
    )
    return (refuted - end) / GRID


def bounds(counts: Mapping[float, float], level: float, planned: int | None = None) -> tuple[float, float]:
    return lower_bound(counts, level, planned), 0.0 - lower_bound(mirrored(counts), level, planned)
