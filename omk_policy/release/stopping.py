"""When a sequential run may stop. The bounds hold at every look, so no rule here can add to their error."""

from bisect import bisect_left
from typing import Literal

from omk_policy.release.policy import Policy
from omk_stats.betting import REACH, lower_bound
from omk_stats.looks import Look, Standing

Ruling = Literal["go-on", "answered", "unobserved"]


def rule(policy: Policy, look: Look) -> Ruling:
    if look.unobserved and policy.method.missing == "complete":
        return "unobserved"  # no later sample could bring a verdict
    enough = look.units >= policy.minimum_comparison_units
    return "answered" if enough and all(_settled(policy, each) for each in look.standings) else "go-on"


def _settled(policy: Policy, standing: Standing) -> bool:
    if standing.gain:  # an early stop must not spare it a gate that more data could fail
        return not standing.critical_open and not (policy.fault_test and standing.more_faults)
    # Every loss passes through futility on its way to being shown, so one that would matter is followed up.
    futile = standing.short and standing.estimate > -policy.trivially_small_difference
    return standing.loss or (futile and policy.method.margin is None)


def typical_stop(policy: Policy, planned: int, level: float, effect: float, sd: float) -> int | None:
    """The units after which a gain is shown, if differences have just that mean and spread. None if never."""
    margin, sd = policy.method.margin, min(sd, REACH - effect)
    bar = policy.trivially_small_difference if margin is None else -margin

    def shown(n: int) -> bool:
        counts = {effect - sd: n / 2, effect + sd: n / 2} if sd else {effect: n}
        return lower_bound(counts, level, planned) > bar

    n = bisect_left(range(planned + 1), True, lo=policy.minimum_comparison_units, key=shown)
    return n if n <= planned else None
