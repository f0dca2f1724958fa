"""How strict each analysis of a sequential test must be.

Testing again after every batch of units would find a false gain far too often. So the one-sided level is
spent over the analyses, as level·t³ once a share t of the units is in (Lan and DeMets, Biometrika 70, 1983).
That keeps most of it for the last analysis, and so costs little power.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from omk_stats.estimate import critical_value

TENTHS = 10
FEWEST_EARLY = 20  # units at an early analysis
EARLY_STEP = 1.5
EARLY_SHARE = 0.1  # of the level
POINTS = 321  # of the grid for Simpson's rule, so an odd number


class Boundary(NamedTuple):
    units: int
    critical: float


@lru_cache(maxsize=64)
def boundaries(planned: int, level: float) -> tuple[Boundary, ...]:
    """One analysis after each tenth of the planned units.

    A large effect in a large dataset should not have to wait for a tenth of it. So a first tenth of 20 units
    or more gives way to early analyses at its size divided by 1, 1.5, 1.5² and so on, which share a tenth of
    the level evenly.
    """
    early, size = list[int](), planned / TENTHS
    while size >= FEWEST_EARLY:
        early.insert(0, round(size))
        size /= EARLY_STEP
    criticals = _criticals(level * (1 - EARLY_SHARE) if early else level)
    by_size = {max(round(planned * n / TENTHS), 1): critical for n, critical in enumerate(criticals, 1)}
    for units in early:
        by_size[units] = round(critical_value(level * EARLY_SHARE / len(early)), 3)
    return tuple(Boundary(*each) for each in sorted(by_size.items()))


def chance_of_crossing(z: float, share: float, last_critical: float) -> float:
    """The chance that the last analysis rejects, if the trend holds, averaged over what the trend may be."""
    return _upper_tail((last_critical * math.sqrt(share) - z) / math.sqrt(1 - share))


@lru_cache(maxsize=64)
def _criticals(level: float) -> tuple[float, ...]:
    """Follow a Gaussian random walk among the paths that have not crossed yet (Armitage and others, 1969)."""
    import numpy as np

    simpson = np.array([1, *[4, 2] * (POINTS // 2 - 1), 4, 1]) / 3
    places, masses, found = np.zeros(1), np.ones(1), []
    for tenth in range(1, TENTHS + 1):
        spend = level * (tenth**3 - (tenth - 1) ** 3) / TENTHS**3
        paths = list(zip(places.tolist(), masses.tolist(), strict=True))
        low, high = -10.0, 40.0
        while high - low > 1e-6:
            edge = (low + high) / 2
            crossing = math.fsum(mass * _upper_tail(edge - place) for place, mass in paths)
            low, high = (edge, high) if crossing > spend else (low, edge)
        found.append(round(edge / math.sqrt(tenth), 3))
        grid = np.linspace(-7 * math.sqrt(tenth), edge, POINTS)
        density = (np.exp(-np.square(grid[:, None] - places) / 2) * masses).sum(axis=1)
        places, masses = grid, density * simpson * (grid[1] - grid[0]) / math.sqrt(2 * math.pi)
    return tuple(found)


def _upper_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2
