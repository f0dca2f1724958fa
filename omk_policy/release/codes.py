"""Scripts act on why a verdict was given, so each reason has a stable code."""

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
    "too-many-readings-missing",
    "worst-case-inconclusive",
    "human-ratings-pending",
    "quick-try",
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
    "solo-limits-passed",
    "solo-limits-failed",
    "solo-layer-gate-passed",
    "solo-layer-gate-failed",
    # What the primary shows
    "comparison-significant-progress",
    "comparison-significant-regression",
    "comparison-not-significant",
    "comparison-non-inferior",
    "comparison-inferior",
    "comparison-non-inferiority-not-shown",
    "comparison-sample-size-below-minimum",
    "comparison-sample-size-sufficient",
    "too-few-units",
    "margin-out-of-reach",
    # What else makes a REGRESSION
    "guardrail-broken",
    "limit-broken",
    "limit-broken-by-ratings",
    "prohibition-broken",
    "watched-metric-fell",
    "slice-fell",
    "class-recall-fell",
    # What holds a gain back
    "guardrail-not-shown",
    "unnamed-slice-fell",
    "judge-ensemble-dissent",
    "judge-uncertainty-unmeasured",
    "treatment-layer-gate-failed",
    "comparison-effect-practically-trivial",
    "holdout-generalization-gap",
    # What to know besides
    "release-gates-passed",
    "treatment-recovers-broken-control",
    "loss-within-margin",
    "new-prohibition-failure",
    "worst-case-applied",
    "stopped-early",
    "human-ratings-applied",
    "human-ratings-not-sealed",
]

Blocker = Literal[
    "too-few-units",  # even a win on every unit would not show a gain
    "too-few-draws",  # no count of the bootstrap's tail is significant
    "margin-out-of-reach",  # even a tie on every unit would not show that a margin holds
    "too-few-ratings",  # the same, over the units that people rate
    "single-judge",
    "judge-agreement-too-few-samples",  # a dimension has one sample, so its judges have no correlation
]
