"""Every code that a decision or an outlook can give. Codes are stable; the words for them are not here."""

from typing import Literal

Verdict = Literal["PROGRESS", "CAUTIOUS", "REGRESSION", "NOISE", "UNDERPOWERED", "SOLO"]

Reason = Literal[
    # No verdict
    "analysis-run-not-completed",
    "decision-cancelled",
    "decision-evidence-gate-failed",
    "decision-analysis-result-unavailable",
    "release-evidence-incomplete",
    "release-analysis-result-binding-mismatch",
    "release-analysis-source-lineage-mismatch",
    "release-comparison-family-unavailable",
    "release-comparison-family-mismatch",
    "release-comparison-interval-unavailable",
    "release-bootstrap-monte-carlo-indeterminate",
    "worst-case-inconclusive",
    # Within an epoch: only the first goes with a verdict
    "epoch-confirmatory",
    "epoch-exploratory",
    "epoch-answers-reused",
    "epoch-drift",
    "epoch-optional-stopping",
    "epoch-post-result-exclusion",
    "epoch-unregistered-comparison",
    "epoch-pseudoreplication",
    # One target
    "single-target-no-comparison",
    "solo-layer-gate-passed",
    "solo-layer-gate-failed",
    # Findings
    "comparison-significant-progress",
    "comparison-significant-regression",
    "comparison-not-significant",
    "comparison-non-inferior",
    "comparison-inferior",
    "comparison-non-inferiority-not-shown",
    "comparison-gain-ruled-out",
    "comparison-sample-size-below-minimum",
    "comparison-sample-size-sufficient",
    "exact-test-too-few-units",
    "margin-out-of-reach",
    "release-gates-passed",
    "treatment-recovers-broken-control",
    "decided-side-by-side",  # the other codes are then about the preference, and not the composite
    "composite-and-side-by-side",
    # Cautions
    "treatment-layer-gate-failed",
    "comparison-effect-practically-trivial",
    "judge-ensemble-dissent",
    "judge-uncertainty-unmeasured",
    "holdout-generalization-gap",
    "treatment-faults-increased",
    "critical-margin-not-shown",
    # Human ratings: the first withholds the verdict
    "human-ratings-pending",
    "human-ratings-confirm",
    "human-ratings-do-not-confirm",
    "human-ratings-show-loss",
    "human-ratings-not-sealed",
    # Guards that took effect
    "exact-test-not-significant",
    "exact-test-settled-tail",
    "resamples-raised",
    "clusters-counted-once",
    "repeated-look",
    "judges-agree-closely",
    "single-judge-accepted",
    "worst-case-applied",
    "stopped-early",
]

Blocker = Literal[
    "nothing-scored",  # no sample has an assertion that counts, or a rubric
    "exact-test-too-few-units",  # even a win on every unit is not significant
    "too-few-draws",  # no tail count is significant: only a win on every unit would be
    "margin-out-of-reach",  # even a tie on every unit does not show non-inferiority
    "too-few-ratings",  # even a tie on every rated unit does not show non-inferiority
    "single-judge",
    "judge-agreement-too-few-samples",  # a dimension has one sample, so its judges have no correlation
]

# The suite key that a code is about, where there is one.
SUITE_KEYS: dict[Reason | Blocker, str] = {
    "decision-evidence-gate-failed": "decision.missing",
    "release-evidence-incomplete": "decision.missing",
    "release-bootstrap-monte-carlo-indeterminate": "decision.resamples",
    "worst-case-inconclusive": "decision.missing",
    "worst-case-applied": "decision.missing",
    "solo-layer-gate-failed": "decision.gates.layer_score",
    "comparison-sample-size-below-minimum": "decision.gates.minimum_comparison_units",
    "margin-out-of-reach": "decision.non_inferiority",
    "treatment-layer-gate-failed": "decision.gates.layer_score",
    "comparison-effect-practically-trivial": "decision.gates.trivially_small_difference",
    "judge-ensemble-dissent": "decision.gates.judge_dissent_pearson",
    "judge-uncertainty-unmeasured": "decision.gates.single_judge",
    "holdout-generalization-gap": "decision.gates.holdout_gap",
    "resamples-raised": "decision.resamples",
    "single-judge-accepted": "decision.gates.single_judge",
    "too-few-draws": "decision.resamples",
    "too-few-ratings": "decision.human_ratings",
    "human-ratings-pending": "decision.human_ratings",
    "human-ratings-not-sealed": "decision.human_ratings",
    "single-judge": "decision.gates.single_judge",
}
