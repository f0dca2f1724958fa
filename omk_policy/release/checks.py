"""A verdict and the table beside it must never disagree, so both ask their questions of a figure here."""

import math
from typing import Literal

from omk_policy.release.metrics import Metric
from omk_policy.release.results import Change, Comparison, Measured
from omk_policy.release.rules import Rule

Interval = tuple[float | None, float | None]


def gains(metric: Metric, interval: Interval) -> tuple[float, float]:
    """The least and the greatest gain that an interval allows. A loss is always negative."""
    low = -math.inf if interval[0] is None else interval[0]
    high = math.inf if interval[1] is None else interval[1]
    return (low, high) if metric.sign > 0 else (-high, -low)


def clears(rule: Rule, metric: Metric, interval: Interval) -> bool:
    """Whether it is shown to gain or, if the rule has a margin, to be no worse than that."""
    return gains(metric, interval)[0] > -(rule.margin or 0)


def rose(metric: Metric, change: Change) -> bool:
    """Whether it is shown to be better."""
    return gains(metric, (change.low, change.high))[0] > 0


def fell(metric: Metric, change: Change, by: float | None = None) -> bool:
    """Whether it is shown to be worse, and by more than `by`."""
    return gains(metric, (change.low, change.high))[1] < -(by or 0)


def watched_and_fell(rule: Rule, metric: Metric, change: Change) -> bool:
    return change.role == "watched" and fell(metric, change, rule.margin)


def as_rated(name: str, own: Measured, comparison: Comparison) -> Measured | None:
    """The treatment's own value with the judge's bias taken off, if people have rated that metric."""
    ratings = comparison.ratings
    bias = ratings.bias[comparison.treatment].estimate if ratings and name in ratings.judged else None
    if bias is None or own.value is None:
        return None
    return Measured(round(own.value - bias, 6), None, None, own.units)


def limits(rule: Rule, own: Measured, *, final: bool = True) -> Literal["hold", "broken", "unknown"]:
    """A limit is unknown if the missing readings could put the value on either side of it.

    Before the `final` analysis only a count of failures can be broken, since later samples cannot lower it.
    """
    least, most = own.bounds or (own.value, own.value)
    broken, open_ = False, False
    if rule.max_failures is not None:
        broken = (own.failures or 0) > rule.max_failures
        open_ = (own.possible_failures or 0) > rule.max_failures
    if final and (rule.at_least is not None or rule.at_most is not None):
        if least is None or most is None:
            return "broken" if broken else "unknown"
        floor = -math.inf if rule.at_least is None else rule.at_least
        ceiling = math.inf if rule.at_most is None else rule.at_most
        broken |= most < floor or least > ceiling
        open_ |= least < floor or most > ceiling
    return "broken" if broken else "unknown" if open_ else "hold"
