"""What a number of units can show, before any is observed."""

import math
from statistics import NormalDist

from omk_stats.method import Pairing

z = NormalDist().inv_cdf


def required_pairs(effect: float, sd: float, power: float, level: float) -> int:
    """The pairs that a two-sided z-test at `level` needs."""
    root = (z(power) - z(level / 2)) * sd / effect
    return max(2, math.ceil(root * root))


def fewest_units(design: Pairing, level: float) -> int:
    """The fewest pairs, or units in each arm, with which the exact test can reject."""
    n = 1
    while 2 / (2**n if design == "paired" else math.comb(2 * n, n)) > level:
        n += 1
    return n


def detectable(units: int, sd: float, power: float, level: float) -> float:
    """The effect that a test with an estimated variance finds with that power.

    Estimating the variance costs about z²/2 units (Guenther 1981).
    """
    critical = -z(level / 2)
    return (critical + z(power)) * sd / math.sqrt(max(units - critical * critical / 2, 1))
