"""When a sequential run may stop. The bounds hold at every look, so no rule here can add to their error."""

from bisect import bisect_left
from typing import TYPE_CHECKING, Literal

from omk_policy.release.policy import Policy
from omk_policy.release.prospects import outlook
from omk_stats.betting import REACH, lower_bound
from omk_stats.design import Design

if TYPE_CHECKING:  # it loads numpy, which a plan or a report does not need
    from omk_stats.looks import Look, Reader, Standing

Ruling = Literal["go-on", "answered", "unobserved"]


def reader(policy: Policy, design: Design, seed: int) -> "Reader":
    """A layer in doubt is worth more samples only if PROGRESS is otherwise within reach."""
    from omk_stats.looks import Reader

    gate = None if outlook(policy, design).blockers else policy.layer_score
    return Reader(design, policy.method, seed, policy.trivially_small_difference, gate)


def rule(policy: Policy, look: "Look") -> Ruling:
    if look.unobserved and policy.method.missing == "complete":
        return "unobserved"  # no later sample could bring a verdict
    settled = all(  # a loss in either the composite or the side-by-side is the treatment's verdict
        any(each.loss for each in own) or all(_settled(policy, each) for each in own)
        for own in look.standings
    )
    return "answered" if settled and look.units >= policy.minimum_comparison_units else "go-on"


def _settled(policy: Policy, standing: "Standing") -> bool:
    if standing.gain:  # an early stop must not settle a gate that more data could turn
        waits = standing.critical_open or standing.layer_open or (policy.fault_test and standing.more_faults)
        return not waits
    # Every loss passes through futility on its way to being shown, so one that would matter is followed up.
    futile = standing.short and standing.estimate > -policy.trivially_small_difference
    return futile and policy.method.margin is None


def typical_stop(policy: Policy, planned: int, level: float, effect: float, sd: float) -> int | None:
    """The units after which a gain is shown, if differences have just that mean and spread. None if never."""
    margin, sd = policy.method.margin, min(sd, REACH - effect)
    bar = policy.trivially_small_difference if margin is None else -margin

    def shown(n: int) -> bool:
        counts = {effect - sd: n / 2, effect + sd: n / 2} if sd else {effect: n}
        return lower_bound(counts, level, planned) > bar

    n = bisect_left(range(planned + 1), True, lo=policy.minimum_comparison_units, key=shown)
    return n if n <= planned else None
