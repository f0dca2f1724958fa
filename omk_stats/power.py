"""What a number of units can show, worked out before any is observed."""

import math

from omk_stats.estimate import critical_value


def required_pairs(effect: float, sd: float, power: float, level: float) -> int:
    """The pairs that a two-sided z-test at `level` needs."""
    root = (critical_value(level / 2) - critical_value(power)) * sd / effect
    return max(2, math.ceil(root * root))


def nearest_end(units: int, swing: float, critical: float) -> float:
    """How far the score test's interval reaches even if every unit ties, where one could move by `swing`."""
    return swing * critical * critical / (units + critical * critical)


def detectable(
    units: int,
    sd: float,
    swing: float,
    critical: float,
    power: float,
    *,
    margin: bool = False,
    skewed: bool = False,
) -> float:
    """Roughly the least gain that is shown with that power, or the least `margin` that equal arms keep.

    The interval reaches as far as the spread that was seen asks, or as one unseen unit does, whichever is
    more. If the changes are `skewed` about the bar, a few far ones make up that spread, and the two add.
    """
    square, error = critical * critical, sd / math.sqrt(units)
    if units <= square:
        return math.inf
    luck = -critical_value(power) * error
    if skewed:
        return math.hypot(critical * error, nearest_end(units, swing, critical)) + luck
    seen, unseen = critical * sd / math.sqrt(units - square) + luck, swing * square / units + luck
    if margin:  # the wider it is, the less far below it a unit can lie
        unseen *= units / (units + square)
    return max(seen, unseen)
