"""What human ratings of a random subset do to a verdict."""

from omk_policy.release.codes import Reason, Verdict
from omk_policy.release.policy import Policy
from omk_stats.analysis import Comparison

_OF_THE_JUDGE_ALONE = {
    "comparison-significant-progress",
    "comparison-non-inferior",
    "release-gates-passed",
    "treatment-recovers-broken-control",
}


def held_to_ratings(
    policy: Policy, comparison: Comparison, verdict: Verdict | None, reasons: tuple[Reason, ...]
) -> tuple[Verdict | None, list[Reason]]:
    """The judge's verdict, kept or lowered. A gain needs both tests, so they need not share the level."""
    subset, margin = policy.method.subset, policy.method.margin
    if subset is None or verdict is None:
        return verdict, [*reasons]
    if comparison.ratings is None:
        return None, ["human-ratings-pending"]
    low, high = comparison.ratings.corrected.low, comparison.ratings.corrected.high
    found = [*reasons] if subset.sealed else [*reasons, "human-ratings-not-sealed"]
    even = -margin if margin else 0.0
    # With unobserved readings at their worst, the high end shows nothing.
    if high is not None and high < even and comparison.worst is None:
        return "REGRESSION", [*(r for r in found if r not in _OF_THE_JUDGE_ALONE), "human-ratings-show-loss"]
    if verdict not in ("PROGRESS", "CAUTIOUS"):
        return verdict, found
    if low is not None and low > even and (margin or low >= policy.trivially_small_difference):
        return verdict, [*found, "human-ratings-confirm"]
    return "CAUTIOUS", [*(r for r in found if r != "release-gates-passed"), "human-ratings-do-not-confirm"]
