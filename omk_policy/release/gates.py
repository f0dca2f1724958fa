"""A gain can be real and still be too small, or rest on judges who disagree. These checks hold it back."""

from collections.abc import Iterator

from omk_policy.release import checks
from omk_policy.release.codes import Reason
from omk_policy.release.policy import COMPOSITE, SIDE_BY_SIDE, Policy
from omk_policy.release.results import Agreement, Analysis, Arm, Comparison
from omk_policy.release.rules import FEWEST_TESTED


def cautions(
    policy: Policy, analysis: Analysis, comparison: Comparison
) -> Iterator[tuple[Reason, str, int | None]]:
    """Each check that fails, with its metric. A target's own level is read only once every sample is in."""
    control, treatment = analysis.targets[comparison.control], analysis.targets[comparison.treatment]
    for rule in (policy.primary_rule, *policy.gates):
        change = comparison.metrics[rule.metric]
        least = checks.gains(policy.metrics[rule.metric], (change.low, change.high))[0]
        if rule.least_gain is not None and least < rule.least_gain:
            yield "comparison-effect-practically-trivial", rule.metric, None
        if (
            rule.role == "gate"
            and checks.limits(rule, treatment.metrics[rule.metric], final=not analysis.stop) != "hold"
        ):
            yield "treatment-layer-gate-failed", rule.metric, None
    if not (
        policy.ratings and policy.ratings.sealed
    ):  # then people check the gain, in a second judge's place
        found = (
            (_disagreement(policy, each), name)
            for name, each in _agreements(policy, comparison, control, treatment)
        )
        yield from dict.fromkeys((reason, name, None) for reason, name in found if reason)
    if not analysis.stop and _overfits(policy, treatment):
        yield "holdout-generalization-gap", COMPOSITE, None


def _agreements(policy: Policy, comparison: Comparison, *arms: Arm) -> Iterator[tuple[str, Agreement]]:
    fewest = 0 if policy.rfc_tables else min(FEWEST_TESTED, policy.units)
    for name, metric in policy.metrics.items():
        if metric.kind == "rubric" and metric.units >= fewest and not policy.rules[name].ignored:
            yield from (
                (name, arm.agreement[metric.source]) for arm in arms if metric.source in arm.agreement
            )
    if comparison.side_by_side and not policy.rules[SIDE_BY_SIDE].ignored:
        yield SIDE_BY_SIDE, comparison.side_by_side.agreement


def _disagreement(policy: Policy, agreement: Agreement) -> Reason | None:
    check, gap = policy.judge_check, agreement.mean_abs_diff
    if policy.judges == 1 and not check.needs_second:
        return None
    if agreement.pearson is not None and agreement.pearson >= check.pearson:
        return None
    # A correlation collapses when nearly every score is 5, so scores that lie close count as agreeing.
    if gap is not None and check.closeness is not None:
        return None if gap <= check.closeness else "judge-ensemble-dissent"
    return "judge-uncertainty-unmeasured" if agreement.pearson is None else "judge-ensemble-dissent"


def _overfits(policy: Policy, arm: Arm) -> bool:
    check, found = policy.holdout, arm.holdout
    if check is None or found is None or found.train is None or found.held is None:
        return False
    gap = found.train - found.held  # in floats, 4.03 - 3.53 is more than 0.5, and the RFC leaves it so
    enough = min(found.train_samples, found.held_samples) >= check.fewest
    return enough and (gap if policy.rfc_tables else round(gap, 2)) > check.gap
