"""Metrics have their own units and directions. In a plot, better is always to the right."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from omk_policy.release import Metric, Rule
from omk_policy.release.results import Change, Measured
from omk_runtime.report import rules

Tone = Literal["good", "bad", "warn", "plain"]

MOST_RELATIVE = 2.0  # a rise of 200% in an amount. A greater one would squeeze the others out of sight


class Mark(msgspec.Struct, frozen=True):
    """Places across a plot, from 0 to 1. An end at 0 or 1 lies at the edge or beyond it."""

    at: float | None
    low: float
    high: float
    zero: float | None = None
    bar: float | None = None  # the margin, least gain or limit. What is left of it is not allowed


class Scales:
    """Changes in the same unit share a scale, so that their sizes can be compared."""

    def __init__(self, changes: Iterable[tuple[Metric, Rule, Change]]) -> None:
        self._reach: dict[object, float] = {}
        for metric, rule, change in changes:
            amounts = (change.estimate, change.low, change.high, *rules.bars(rule, metric))
            furthest = max(abs(each or 0) for each in amounts)
            if metric.relative:
                furthest = min(furthest, MOST_RELATIVE)
            self._reach[_unit(metric)] = max(self._reach.get(_unit(metric), 0), 1.08 * furthest)

    def mark(self, metric: Metric, rule: Rule, change: Change, *, with_estimate: bool = True) -> Mark | None:
        if change.estimate is None:
            return None
        reach = self._reach[_unit(metric)] or 1

        def place(amount: float) -> float:
            return _inside(0.5 + metric.sign * amount / reach / 2)

        low = place(-reach if change.low is None else change.low)
        high = place(reach if change.high is None else change.high)
        bar = next(map(place, rules.bars(rule, metric)), None)
        return Mark(
            place(change.estimate) if with_estimate else None, min(low, high), max(low, high), 0.5, bar
        )


def mark_of_value(metric: Metric, rule: Rule, own: Measured) -> Mark | None:
    """A single target's value, within the metric's range."""
    if metric.range is None or own.value is None:
        return None
    least, most = metric.range

    def place(amount: float) -> float:
        return _inside((amount - least if metric.sign > 0 else most - amount) / (most - least))

    low, high = place(least if own.low is None else own.low), place(most if own.high is None else own.high)
    limit = rule.at_least if metric.sign > 0 else rule.at_most
    return Mark(place(own.value), min(low, high), max(low, high), bar=None if limit is None else place(limit))


def _unit(metric: Metric) -> object:
    if metric.relative:
        return "share of the control's"
    return (metric.unit, metric.range) if metric.range else metric.name


def _inside(place: float) -> float:
    return round(min(max(place, 0), 1), 4)
