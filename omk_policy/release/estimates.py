"""From each output's value to a metric's figures: a target's own, and a treatment's change.

Where readings are missing, a figure that must be shown takes them at whichever end is worse for the claim.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from omk_policy.release import classes
from omk_policy.release.metrics import Metric
from omk_policy.release.policy import Policy
from omk_policy.release.results import Change, Measured, Stop
from omk_policy.release.rules import Rule
from omk_policy.release.values import Values
from omk_stats import estimators, spending
from omk_stats.estimate import Test, critical_value, finite, p_value
from omk_stats.score_test import Floats

SMALL_FALL = 0.05  # of a metric's range
NOISE = 9  # decimals past which two means of the same values may differ


def critical(policy: Policy, level: float, stop: Stop | None) -> float:
    """The z that an interval at this one-sided level reaches to, at the analysis where the run stands."""
    if not policy.sequential:
        return critical_value(level)
    return dict(spending.boundaries(policy.units, level))[stop.units if stop else policy.units]


def value_of(metric: Metric, values: Values) -> float | None:
    seen = values.observed()
    return finite(_own_test(metric, seen, seen.seen).estimate) if len(seen.rows) else None


def measure(metric: Metric, values: Values, z: float) -> Measured:
    seen = values.observed()
    found = Measured(None, None, None, 0)
    if len(seen.rows):
        test = _own_test(metric, seen, seen.seen)
        found = Measured(finite(test.estimate), *_interval(test, z), test.units)
    if metric.has_failures:
        found = replace(found, failures=len(values.failed(metric)))
    if metric.figure and metric.source == metric.name:
        found = replace(found, confusion=classes.confusion(metric, values))
    if values.is_complete():
        return found
    unknown = np.isnan(values.seen)
    if metric.range:
        unknown = (values.most - values.least) / (metric.range[1] - metric.range[0])
    least, most = (_own_test(metric, values, end).estimate for end in (values.least, values.most))
    return replace(
        found,
        missing=round(float(unknown.mean()), 6),
        bounds=(round(least, NOISE), round(most, NOISE)),
        possible_failures=None if found.failures is None else len(values.failed(metric, possibly=True)),
    )


def compare(
    policy: Policy, rule: Rule, control: Values, treatment: Values, stop: Stop | None, *, worst_case: bool
) -> Change:
    """With `worst_case`, each end of the interval takes the missing readings at their worst for that end."""
    metric, z = policy.metric_of(rule), critical(policy, rule.level, stop)
    whole = control.is_complete() and treatment.is_complete()
    tested = change_test(metric, paired=policy.design == "paired", whole_range=bool(rule.margin) or not whole)
    old, new = _lined_up(control.observed(), treatment.observed(), policy)
    if not (len(old.rows) and len(new.rows)):
        return Change(rule.role, None, None, None, 0, 2 * rule.level, relative=metric.relative)
    test = tested(old, old.seen, new, new.seen)
    found = change_of(test, rule, metric, z)
    if policy.sequential:  # scaled so that it passes the level just when the interval leaves out 0
        found = replace(found, p_value=_scaled(found.p_value, found.level / p_value(z)))
    if stop:
        margin, small = rule.margin or 0.0, SMALL_FALL * (metric.swing or 1.0)
        at_margin, at_small = (metric.sign * test.z(-metric.sign * x) for x in (margin, max(margin, small)))
        found = replace(found, z=_bounded(at_margin), z_small_fall=_bounded(at_small))
    found = _with_counts(found, metric, *_paired(old, new))
    if (metric.figure or metric.quantile is not None) and found.low is not None and found.high is not None:
        found = replace(found, sd=finite((found.high - found.low) / (2 * z) * math.sqrt(found.units)))
    if whole or not worst_case:
        return found
    old, new = _lined_up(control, treatment, policy)
    lowest, highest = tested(old, old.most, new, new.least), tested(old, old.least, new, new.most)
    return replace(
        found,
        estimate=finite(min(max(test.estimate, lowest.estimate), highest.estimate)),
        low=finite(lowest.end(z, -1)),
        high=finite(highest.end(z, 1)),
        p_value=_scaled(p_value(max(lowest.z(0), -highest.z(0), 0)), found.level / p_value(z)),
        complete_pairs=(found.low, found.high),
    )


def change_of(test: Test, rule: Rule, metric: Metric, z: float) -> Change:
    estimate, p = finite(test.estimate), p_value(test.z(0))
    return Change(rule.role, estimate, *_interval(test, z), test.units, 2 * rule.level, p, metric.relative)


def swing_of(metric: Metric, changes: Floats, *, whole_range: bool) -> float | None:
    """How far a unit that was not seen is taken to move.

    A pass moves by its whole range whenever it moves. Allowing a graded score as much would hide most real
    gains in a small run, so it gets half its range, or the furthest that it was seen to move.
    """
    if metric.swing is None:
        return None
    return max(
        metric.swing / 2 if metric.graded and not whole_range else metric.swing, float(abs(changes).max())
    )


def _own_test(metric: Metric, arm: Values, values: Floats) -> Test:
    if metric.figure:
        return classes.own_test(metric, arm, values)
    if metric.quantile is not None:
        return estimators.quantile(values, arm.clusters, metric.quantile)
    test = estimators.mean(values, arm.clusters, metric.range)
    return test._replace(least=0.0) if metric.relative else test


def change_test(
    metric: Metric, *, paired: bool, whole_range: bool
) -> Callable[[Values, Floats, Values, Floats], Test]:
    def test(control: Values, old: Floats, treatment: Values, new: Floats) -> Test:
        if not paired:
            arms = _own_test(metric, control, old), _own_test(metric, treatment, new)
            return estimators.Unpaired(*arms, metric.relative)
        if metric.figure:
            return classes.change_test(metric, control, old, treatment, new)
        if metric.quantile is not None:
            return estimators.ratio_of_quantiles(old, new, control.clusters, metric.quantile)
        if metric.relative:
            return estimators.ratio_of_means(old, new, control.clusters)
        changes = np.round(new - old, NOISE)
        swing = swing_of(metric, changes, whole_range=whole_range)
        return estimators.mean(changes, control.clusters, None if swing is None else (-swing, swing))

    return test


def _lined_up(control: Values, treatment: Values, policy: Policy) -> tuple[Values, Values]:
    return _paired(control, treatment) if policy.design == "paired" else (control, treatment)


def _paired(control: Values, treatment: Values) -> tuple[Values, Values]:
    if np.array_equal(control.rows, treatment.rows):
        return control, treatment
    _, ours, theirs = np.intersect1d(control.rows, treatment.rows, assume_unique=True, return_indices=True)
    return control.only(ours), treatment.only(theirs)


def _with_counts(change: Change, metric: Metric, control: Values, treatment: Values) -> Change:
    if not len(control.rows):
        return change
    if metric.figure:
        control, treatment = classes.rows_concerned(metric, control, treatment)
    changes = treatment.seen - control.seen
    units = np.unique(control.clusters, return_inverse=True)[1]
    gains = metric.sign * np.round(np.bincount(units, changes), NOISE)
    wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
    sd = None
    if metric.quantile is None and not metric.relative:
        sd = finite(estimators.spread(changes, units))
    elif metric.quantile is None and (base := float(control.seen.mean())):
        sd = finite(
            estimators.spread(treatment.seen - control.seen * treatment.seen.mean() / base, units) / base
        )
    return replace(change, wins=wins, losses=losses, ties=len(gains) - wins - losses, sd=sd)


def _interval(test: Test, z: float) -> tuple[float | None, float | None]:
    return finite(test.end(z, -1)), finite(test.end(z, 1))


def _scaled(p: float | None, factor: float) -> float | None:
    return None if p is None else float(f"{min(p * factor, 1):.5g}")


def _bounded(z: float) -> float:
    return round(min(max(z, -estimators.GREATEST_Z), estimators.GREATEST_Z), 6)
