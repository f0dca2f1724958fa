"""When a sequential run may stop.

The intervals already allow for there being several analyses. What is left to guard against is a stop on
the primary alone, which would ship a treatment before a fall in another metric had time to show.
"""

from typing import Literal

from omk_policy.release import verdict
from omk_policy.release.policy import Policy
from omk_policy.release.results import Analysis, Change, Comparison
from omk_policy.release.rules import Rule
from omk_stats import spending
from omk_stats.estimate import critical_value

Ruling = Literal["go-on", "answered", "unobserved"]

FUTILE = 0.02  # the chance of being shown at the last analysis, below which a run gives up
UNLIKELY_ALARM = 0.1  # the chance of an alarm at the last analysis, below which none is waited for
PLAIN_Z = critical_value(0.025)


def interim_sizes(policy: Policy) -> list[int]:
    """The numbers of units after which the run may stop."""
    planned = spending.boundaries(policy.units, policy.primary_rule.level)
    return [each.units for each in planned if policy.fewest_units <= each.units < policy.units]


def rule(policy: Policy, analysis: Analysis) -> Ruling:
    """`analysis` is of the units so far. The run stops once every treatment is settled."""
    if analysis.evidence != "complete" and policy.missing == "complete":
        return "unobserved"  # no later sample could bring a verdict
    return "answered" if all(_settled(policy, analysis, each) for each in analysis.comparisons) else "go-on"


def _settled(policy: Policy, analysis: Analysis, comparison: Comparison) -> bool:
    assert analysis.stop
    found, share = verdict.of_treatment(policy, analysis, comparison), analysis.stop.units / policy.units
    changes = [
        (rule, comparison.metrics[name]) for name, rule in policy.rules.items() if rule.role != "shown"
    ]
    changes += [(rule, each.change) for rule, each in zip(policy.slices, comparison.slices, strict=True)]

    def chance(rule: Rule, z: float) -> float:
        return spending.chance_of_crossing(
            z, share, spending.boundaries(policy.units, rule.level)[-1].critical
        )

    def is_calm(rule: Rule, change: Change) -> bool:
        return chance(rule, -(change.z or 0)) < UNLIKELY_ALARM or (change.z_small_fall or 0) > PLAIN_Z

    if found.verdict is None or found.verdict == "REGRESSION":
        return found.verdict is not None
    if found.verdict == "PROGRESS":
        if policy.gates or policy.holdout or any(rule.has_limit for rule in policy.rules.values()):
            return False
        if any(
            each.new_failures and not policy.rules[name].ignored for name, each in comparison.metrics.items()
        ):
            return False
        return all(is_calm(rule, change) for rule, change in changes if rule.role == "watched")
    if not policy.futility or analysis.stop.units < round(policy.units / spending.TENTHS):
        return False
    return any(rule.must_be_shown and chance(rule, change.z or 0) < FUTILE for rule, change in changes)
