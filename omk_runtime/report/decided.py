"""A run holds more figures than its verdict read. A sentence that quoted the others would contradict it."""

from msgspec.structs import replace

from omk_policy.release import Cause, Policy, verdict
from omk_policy.release.results import Analysis
from omk_runtime.runs.result import Compared, Result

_ABOUT_PRIMARY = ("comparison-significant-", "comparison-not-", "comparison-non-", "comparison-inferior")
_NOTES = ("loss-within-margin", "new-prohibition-failure")


def deciding(result: Result) -> Compared:
    """The treatment to ship, or else the one that gave the run its verdict."""
    name = result.decision.best or result.decision.deciding
    return next((each for each in result.comparisons if each.treatment == name), result.comparisons[0])


def objections(compared: Compared) -> list[Cause]:
    """What speaks against a treatment, besides its primary."""
    return [c for c in compared.causes if not c.reason.startswith(_ABOUT_PRIMARY) and c.reason not in _NOTES]


def is_corrected(compared: Compared, name: str) -> bool:
    """Whether the metric's change rests on human ratings, and so differs from the judge's two values."""
    judged = compared.ratings.judged if compared.ratings else {}
    return name in judged and compared.metrics[name] != judged[name]


def as_decided(result: Result, policy: Policy) -> Result:
    """Ratings that were not planned cannot raise a verdict. Where they would, the judge's changes stand."""
    if policy.ratings is None or policy.ratings.sealed:
        return result
    trusting = replace(policy, ratings=replace(policy.ratings, sealed=True))
    analysis = Analysis("", result.status, "complete", "", result.targets, result.comparisons)

    def read(compared: Compared) -> Compared:
        if (
            compared.ratings
            and compared.verdict != verdict.of_treatment(trusting, analysis, compared).verdict
        ):
            return replace(compared, metrics=compared.metrics | compared.ratings.judged)
        return compared

    return replace(result, comparisons=tuple(map(read, result.comparisons)))
