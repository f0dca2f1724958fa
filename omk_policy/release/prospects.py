"""What a suite can show, worked out before anything is called."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable

from omk_policy.release.codes import Blocker
from omk_policy.release.gates import out_of_reach
from omk_policy.release.policy import Policy
from omk_stats.betting import REACH, lower_bound
from omk_stats.design import Design, Scheme
from omk_stats.power import detectable, fewest_units, z
from omk_stats.records import Record

MOST_UNITS = 10**9


class Outlook(Record, frozen=True):
    """With a margin, "effect" means the margin that two equal arms can be shown to lie within."""

    samples: int  # those that get a score
    units: int  # samples, or clusters
    comparisons: int
    level: float  # two-sided, for each comparison
    sd: float  # assumed: the standard deviation of a unit's difference between the arms
    power: float
    detectable: float | None  # the least effect that gives PROGRESS with that power; None if none can
    effect: float | None  # the one asked about, or else the power plan's, or else the margin
    samples_needed: int | None  # for that effect; None if no number would do
    fewest_units: int | None  # below which the exact test cannot reject, or ties cannot reach the margin
    blockers: tuple[Blocker, ...]


def outlook(policy: Policy, design: Design, effect: float | None = None, sd: float | None = None) -> Outlook:
    """Raise ValueError if `effect` or `sd` is off the scale.

    Without `sd` or a power plan, assume 2 if every score is a pass or a fail (the arms then disagree on a
    quarter of the samples), 3 for a side-by-side alone (44% are ties), and 1 otherwise.
    """
    for name, value in (("effect", effect), ("sd", sd)):
        if value is not None and not 0 < value <= REACH:
            raise ValueError(
                f"{name} is {value}, but scores run from 1 to 5. Give a value above 0 and at most 4."
            )
    method, plan, comparisons = policy.method, policy.power, len(design.targets) - 1
    parts = [_parts(scheme) for scheme in design.schemes]
    alone = method.side_by_side == "alone"
    cases = [case for case in design.cases if parts[case.scheme] or design.side_by_side]
    units = len({case.cluster for case in cases}) if method.clusters else len(cases)
    binary = max(parts, default=0) == 1 and not any(scheme.dimensions for scheme in design.schemes)
    spread = sd or (plan.sd if plan else 3.0 if alone else 2.0 if binary else 1.0)
    power, level = plan.power if plan else 0.8, method.level(comparisons)
    effect = effect or (plan.effect if plan else method.margin)
    sequential = method.stopping == "sequential"

    def least_effect(n: int) -> float:
        if method.margin is not None or sequential:
            # For a given spread, the bound is widest if it all comes from a few outright wins and losses.
            flips = n * (spread / REACH) * (spread / REACH)
            typical = lower_bound({-REACH: flips / 2, 0.0: n - flips, REACH: flips / 2}, level)
            bar = policy.trivially_small_difference if method.margin is None else 0
            return bar + z(power) * spread / math.sqrt(n) - typical
        if out_of_reach(policy, n, level):
            return math.inf
        return policy.trivially_small_difference + detectable(n, spread, power, level)

    found = needed = fewest = None
    if comparisons and units:
        least = least_effect(units)
        found = math.ceil(least * 100) / 100 if least <= REACH else None
        if effect and (n := _first(lambda n: least_effect(n) <= effect)):
            needed = math.ceil(n * len(cases) / units)
        if method.margin is not None or sequential:
            fewest = _first(lambda n: not out_of_reach(policy, n, level))
        elif policy.exact_test:
            fewest = fewest_units(method.design, level)
    blockers = _blockers(policy, design, units, level)
    return Outlook(
        len(cases), units, comparisons, level, spread, power, found, effect, needed, fewest, blockers
    )


def _parts(scheme: Scheme) -> int:
    return len(scheme.dimensions) + sum(each.layer != "excluded-mixed-layer" for each in scheme.criteria)


def _first(enough: Callable[[int], bool]) -> int | None:
    n = bisect_left(range(MOST_UNITS), True, lo=1, key=enough)
    return n if n < MOST_UNITS else None


def _blockers(policy: Policy, design: Design, units: int, level: float) -> tuple[Blocker, ...]:
    if not units:
        return ("nothing-scored",)
    comparisons, method = len(design.targets) - 1, policy.method
    if not comparisons:
        return ()
    blockers: list[Blocker] = []
    if short := out_of_reach(policy, units, level):
        blockers.append(short)
    # The upper Clopper-Pearson bound of an empty tail must lie below level/2.
    empty_tail = (1 - level / 2) ** method.resamples
    if not policy.exact_test and method.margin is None and empty_tail >= 0.005 / comparisons:
        blockers.append("too-few-draws")
    if method.subset and method.subset.sealed:
        from omk_stats.correction import bound

        if (
            method.margin
            and (bound(0, 0, 0, min(method.subset.units, units), level).low or 0) <= -method.margin
        ):
            blockers.append("too-few-ratings")
        return tuple(blockers)  # the ratings stand in for a second judge
    judged = Counter(each.id for case in design.cases for each in design.schemes[case.scheme].dimensions)
    needed = design.side_by_side and (method.side_by_side == "alone" or method.margin is not None)
    if (judged or needed) and len(design.members) == 1:
        if policy.single_judge != "accept":
            blockers.append("single-judge")
    elif 1 in judged.values() and policy.judge_closeness is None:
        blockers.append("judge-agreement-too-few-samples")
    return tuple(blockers)
