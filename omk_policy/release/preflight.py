"""A run that is too small to answer its question wastes all that it costs. This says so before any call."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from msgspec.structs import asdict

from omk_policy.release.codes import Blocker
from omk_policy.release.metrics import Metric
from omk_policy.release.policy import Policy, rated_metrics
from omk_policy.release.rules import Rule
from omk_stats import spending
from omk_stats.estimate import critical_value
from omk_stats.power import detectable, nearest_end
from omk_stats.records import Record

MOST_UNITS = 10**9
GREATEST_LOG_RATIO = 20
MISS = 0.2  # the chance of missing a change of the stated size, shared by the primary and the guardrails


class Sizing(Record, frozen=True):
    """What one rule can show. With a margin, "effect" is one that equal arms are shown to keep."""

    metric: str
    sd: float  # of one unit's change
    sd_assumed: bool  # and not given, or taken from a stored run
    detectable: float | None  # the least effect that is found with the stated power; None if none is
    effect: float | None  # the one asked about, or else the power plan's, or else the margin
    samples_needed: int | None  # for that effect; None if no number would do
    fewest_units: int | None  # below which no data, or under a margin no run of ties, could show it


class Outlook(Sizing, frozen=True):
    """The primary's sizing, and what is common to all."""

    samples: int
    units: int  # samples, or clusters
    comparisons: int
    level: float  # two-sided, for each comparison
    power: float  # of the primary, and of each guardrail
    guardrails: tuple[Sizing, ...]  # those that have a margin
    blockers: tuple[Blocker, ...]


def outlook(policy: Policy, effect: float | None = None, sds: Mapping[str, float] | None = None) -> Outlook:
    """`effect` is a change in the primary. `sds` holds, by metric, the spread of a unit's change if known."""
    primary, plan = policy.primary_rule, policy.power
    margins = [rule for rule in policy.rules.values() if rule.role == "guardrail" and rule.margin]
    power = plan.power if plan else 1 - MISS / (len(margins) + 1)
    known = ({primary.metric: plan.sd} if plan else {}) | dict(sds or {})
    own = _size(policy, primary, effect or (plan.effect if plan else None), known.get(primary.metric), power)
    return Outlook(
        **asdict(own),
        samples=policy.samples,
        units=policy.units,
        comparisons=policy.treatments,
        level=2 * primary.level,
        power=power,
        guardrails=tuple(_size(policy, rule, None, known.get(rule.metric), power) for rule in margins),
        blockers=tuple(dict.fromkeys(blockers(policy))),
    )


def out_of_reach(
    policy: Policy, rule: Rule, units: int
) -> Literal["too-few-units", "margin-out-of-reach"] | None:
    """Why that many units cannot show what the rule asks, if they cannot."""
    metric, z = policy.metrics[rule.metric], _last_critical(policy, rule)
    if metric.quantile is not None:  # the units beyond the quantile are all that its test has to go on
        units = round(2 * units * (1 - metric.quantile))
    if rule.margin and metric.swing:
        return "margin-out-of-reach" if nearest_end(units, metric.swing, z) >= rule.margin else None
    return "too-few-units" if units <= z * z else None


def blockers(policy: Policy) -> Iterator[Blocker]:
    """Each reason why no result of this run could be PROGRESS."""
    if not policy.treatments:
        return
    # The upper Clopper-Pearson bound of an empty tail must lie below the level.
    empty_tail = (1 - policy.primary_rule.level) ** policy.resamples
    if policy.rfc_decision and empty_tail >= 0.005 / policy.treatments:
        yield "too-few-draws"
    rated = rated_metrics(policy) if policy.ratings else []
    for rule in policy.rules.values():
        if not rule.must_be_shown or (policy.rfc_decision and rule.role == "primary"):
            continue
        if short := out_of_reach(policy, rule, policy.metrics[rule.metric].units):
            yield short
        elif policy.ratings and rule.metric in rated and out_of_reach(policy, rule, policy.ratings.units):
            yield "too-few-ratings"
    judged = [each for each in policy.metrics.values() if each.kind in ("rubric", "side_by_side")]
    if judged and not (policy.ratings and policy.ratings.sealed):
        if policy.judges == 1 and policy.judge_check.needs_second:
            yield "single-judge"
        elif policy.judges > 1 and policy.judge_check.closeness is None and any(m.units == 1 for m in judged):
            yield "judge-agreement-too-few-samples"


def typical_stop(policy: Policy, gain: float, sd: float) -> int | None:
    """The first analysis at which a true gain of that size is shown half the time. None if there is none."""
    rule = policy.primary_rule
    for units, z in spending.boundaries(policy.units, rule.level):
        reach = _detectable(policy.primary, rule, units, sd, z, 0.5)
        if units >= policy.fewest_units and gain + (rule.margin or 0) - (rule.least_gain or 0) > reach:
            return units
    return None


def _size(policy: Policy, rule: Rule, effect: float | None, known_sd: float | None, power: float) -> Sizing:
    metric, effect = policy.metrics[rule.metric], effect or rule.margin
    sd = _assumed_sd(metric) if known_sd is None else known_sd
    if not policy.treatments:
        return Sizing(metric.name, sd, known_sd is None, None, effect, None, None)
    z = _last_critical(policy, rule)
    bar = max(each.least_gain or 0 for each in (rule, *policy.gates) if each.metric == rule.metric)

    def least_effect(units: int) -> float:
        return bar + _detectable(metric, rule, units, sd, z, power)

    least = least_effect(metric.units)
    units = _first(lambda n: least_effect(n) <= effect) if effect else None
    return Sizing(
        metric.name,
        sd,
        sd_assumed=known_sd is None,
        detectable=float(f"{least:.3g}") if least <= (metric.swing or 1e9) else None,
        effect=effect,
        samples_needed=math.ceil(units * policy.samples / metric.units) if units else None,
        fewest_units=_first(lambda n: not out_of_reach(policy, rule, n)),
    )


def _assumed_sd(metric: Metric) -> float:
    """A quarter of passes differ, 44% of preferences are ties, and a score moves a quarter range."""
    if metric.swing is None:
        return 0.5 if metric.quantile is None else 1.5
    return metric.swing * (0.75 if metric.even is not None else 0.25 if metric.graded else 0.5)


def _detectable(metric: Metric, rule: Rule, units: int, sd: float, z: float, power: float) -> float:
    if metric.swing is not None:
        if rule.margin:
            return detectable(units, sd, metric.swing, z, power, margin=True, skewed=not metric.graded)
        return detectable(units, sd, metric.swing / 2 if metric.graded else metric.swing, z, power)
    if not metric.relative:
        return detectable(units, sd, 3 * sd, z, power, skewed=True)
    # An amount cannot go below 0, so the more it varies, the longer its upper tail must be.
    change = detectable(units, sd, 3 * sd * math.hypot(1, sd), z, power, skewed=True)
    if change > GREATEST_LOG_RATIO:
        return math.inf
    # A ratio's interval is about even on the scale of logarithms, so it reaches further up than down.
    towards = -metric.sign if rule.margin else metric.sign
    return abs(math.expm1(towards * change))


def _last_critical(policy: Policy, rule: Rule) -> float:
    if policy.sequential:
        return spending.boundaries(policy.units, rule.level)[-1].critical
    return critical_value(rule.level)


def _first(enough: Callable[[int], bool]) -> int | None:
    units = bisect_left(range(MOST_UNITS), True, lo=1, key=enough)
    return units if units < MOST_UNITS else None
