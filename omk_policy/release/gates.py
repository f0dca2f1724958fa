"""The gates that qualify a finding: too little data for one, or a reason to distrust a gain."""

from collections.abc import Mapping
from typing import Literal

from omk_policy.release.codes import Reason
from omk_policy.release.policy import Policy
from omk_stats.analysis import Agreement, Arm, Comparison
from omk_stats.betting import REACH, lower_bound
from omk_stats.design import Design
from omk_stats.numbers import fixed
from omk_stats.power import fewest_units


def layers_pass(policy: Policy, layers: Mapping[str, float]) -> bool:
    return bool(layers) and min(layers.values()) >= policy.layer_score


def out_of_reach(
    policy: Policy, units: int, level: float
) -> Literal["margin-out-of-reach", "exact-test-too-few-units"] | None:
    """Why that many units cannot answer the question, if they cannot."""
    if (margin := policy.method.margin) is not None:
        return "margin-out-of-reach" if lower_bound({0.0: units}, level) <= -margin else None
    if policy.method.stopping == "sequential":
        return "exact-test-too-few-units" if lower_bound({REACH: units}, level) <= 0 else None
    if policy.exact_test and units < fewest_units(policy.method.design, level):
        return "exact-test-too-few-units"
    return None


def shortfalls(policy: Policy, units: int, level: float) -> list[Reason]:
    """Why finding nothing in that many units says little."""
    reasons: list[Reason] = []
    if units < policy.minimum_comparison_units:
        reasons.append("comparison-sample-size-below-minimum")
    if reason := out_of_reach(policy, units, level):
        reasons.append(reason)
    return reasons


def cautions(
    policy: Policy, design: Design, comparison: Comparison, control: Arm, treatment: Arm
) -> list[Reason]:
    """Every reason to hold a gain back."""
    low = (comparison.worst or comparison).low
    assert low is not None
    judges = _judges(policy, design, control, treatment)
    gates: dict[Reason, bool] = {
        "treatment-layer-gate-failed": policy.method.side_by_side != "alone"
        and not layers_pass(policy, (treatment.floor or treatment).layers),
        "comparison-effect-practically-trivial": policy.method.margin is None
        and low < policy.trivially_small_difference,
        "judge-ensemble-dissent": "judge-ensemble-dissent" in judges,
        "judge-uncertainty-unmeasured": "judge-uncertainty-unmeasured" in judges,
        "holdout-generalization-gap": _overfits(policy, treatment),
        "treatment-faults-increased": policy.fault_test
        and any(p <= comparison.level for p in comparison.excess_faults.values()),
        "critical-margin-not-shown": any(
            (bound := comparison.critical[name].low) is None or bound <= -margin
            for name, margin in policy.method.margins
        ),
    }
    return [reason for reason, fires in gates.items() if fires]


def judge_notes(policy: Policy, design: Design, control: Arm, treatment: Arm) -> list[Reason]:
    """What spared the judges a caution."""
    return list(
        _judges(policy, design, control, treatment) & {"judges-agree-closely", "single-judge-accepted"}
    )


def _judges(policy: Policy, design: Design, *arms: Arm) -> set[Reason]:
    if policy.method.subset and policy.method.subset.sealed:
        return set()  # people check the gain, in a second judge's place
    return {code for arm in arms for each in arm.agreement.values() if (code := _panel(policy, design, each))}


def _panel(policy: Policy, design: Design, agreement: Agreement) -> Reason | None:
    if len(design.members) == 1 and policy.single_judge == "accept":
        return "single-judge-accepted"
    if agreement.pearson is not None and agreement.pearson >= policy.judge_dissent_pearson:
        return None
    gap, closeness = agreement.mean_abs_diff, policy.judge_closeness
    if gap is not None and closeness is not None and gap <= closeness:
        return "judges-agree-closely"
    return "judge-uncertainty-unmeasured" if agreement.pearson is None else "judge-ensemble-dissent"


def _overfits(policy: Policy, arm: Arm) -> bool:
    upper, lower = (arm.ceiling or arm).holdout, (arm.floor or arm).holdout
    if upper is None or lower is None or upper.train is None or lower.held is None:
        return False
    if min(upper.train_samples, lower.held_samples) < policy.minimum_scorable_per_partition:
        return False
    gap = upper.train - lower.held  # in floats, 4.03 - 3.53 is more than 0.5
    return (fixed(gap, 2) if policy.exact_test else gap) > policy.holdout_gap
