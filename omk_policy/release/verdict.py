"""The verdict on one target.

Ship when the primary is shown to gain, each guardrail is shown to hold, and nothing else is shown to fall.
Every question is asked of an interval that the summary prints.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from omk_policy.release import checks, gates
from omk_policy.release.codes import Reason, Verdict
from omk_policy.release.metrics import Metric
from omk_policy.release.policy import Policy
from omk_policy.release.preflight import out_of_reach
from omk_policy.release.results import Analysis, Arm, Change, Comparison, Measured
from omk_policy.release.rules import Rule
from omk_stats.records import Record

MOST_MISSING = 0.1  # of the readings of the primary or a guardrail
MOST_MISSING_WATCHED = 0.5  # past this, "nothing was shown to fall" would say too little
NEW_FAILURES = 3  # of a prohibition that the control never fails. No test can see so few

_UNKNOWN = Measured(None, None, None, 0, missing=1.0)
_RANK = ("REGRESSION", None, "UNDERPOWERED", "NOISE", "CAUTIOUS", "PROGRESS")


class Cause(Record, frozen=True):
    """A reason, and what it is about."""

    reason: Reason
    metric: str | None = None
    slice: int | None = None  # its place among the comparison's slices


class Finding(Record, frozen=True):
    verdict: Verdict | None
    reasons: tuple[Reason, ...]  # sorted
    causes: tuple[Cause, ...] = ()  # those reasons that are about a metric, the weightiest first


def finding(verdict: Verdict | None, causes: Iterable[Cause | Reason]) -> Finding:
    every = [Cause(each) if isinstance(each, str) else each for each in causes]
    reasons = tuple(sorted({each.reason for each in every}))
    return Finding(verdict, reasons, tuple(each for each in every if each.metric is not None))


def noted(found: Finding, *reasons: Reason) -> Finding:
    return replace(found, reasons=tuple(sorted({*found.reasons, *reasons})))


def of_treatment(policy: Policy, analysis: Analysis, comparison: Comparison) -> Finding:
    found = _weigh(policy, analysis, comparison)
    if policy.ratings is None:
        return found
    if comparison.ratings is None:
        return finding(None, ["human-ratings-pending"])
    if policy.ratings.sealed:
        return noted(found, "human-ratings-applied")
    # Ratings that were asked for after a result would be a second chance, so they can only lower it.
    judged = _weigh(
        policy, analysis, replace(comparison, metrics=comparison.metrics | comparison.ratings.judged)
    )
    lower = min(found, judged, key=lambda each: _RANK.index(each.verdict))
    return noted(lower, "human-ratings-applied", "human-ratings-not-sealed")


def of_single_target(policy: Policy, arm: Arm) -> Finding:
    """With nothing to compare with, a target passes if every limit holds."""
    rules = [rule for rule in (*policy.rules.values(), *policy.gates) if rule.has_limit]
    states = [(rule, checks.limits(rule, arm.metrics.get(rule.metric, _UNKNOWN))) for rule in rules]
    if policy.rfc_tables:  # the RFC reads the layers that were observed, and needs one
        states = [(rule, state) for rule, state in states if rule.role != "gate" or state != "unknown"]
        passed = bool(arm.layers) and all(state == "hold" for _, state in states)
        result: Reason = "solo-layer-gate-passed" if passed else "solo-layer-gate-failed"
        causes = [Cause(result, rule.metric) for rule, state in states if state != "hold"]
        return finding("SOLO", ["single-target-no-comparison", result, *causes])
    if lacking := [*_lacking([policy.primary_rule, *rules], [arm], MOST_MISSING)]:
        return finding(None, lacking)
    if broken := [Cause("limit-broken", rule.metric) for rule, state in states if state == "broken"]:
        return finding("SOLO", ["single-target-no-comparison", "solo-limits-failed", *broken])
    if unknown := [
        Cause("worst-case-inconclusive", rule.metric) for rule, state in states if state != "hold"
    ]:
        return finding(None, unknown)
    return finding("SOLO", ["single-target-no-comparison", "solo-limits-passed"])


def _weigh(policy: Policy, analysis: Analysis, comparison: Comparison) -> Finding:
    control, treatment = analysis.targets[comparison.control], analysis.targets[comparison.treatment]
    final, primary = analysis.stop is None, _primary(policy, comparison)
    if primary.reason == "release-bootstrap-monte-carlo-indeterminate":
        return finding(None, [primary])
    notes = [*_notes(policy, comparison)]
    lost = primary.reason in ("comparison-significant-regression", "comparison-inferior")
    harms = [*_harms(policy, comparison, control, treatment, final=final)]
    if lost or harms:
        return finding("REGRESSION", [*([primary] if lost else []), *harms, *notes])

    if primary.reason == "release-comparison-interval-unavailable":
        return finding(None, [primary])
    deciding = [rule for rule in policy.rules.values() if rule.role in ("primary", "guardrail")]
    gaps = [*_lacking(deciding, [control, treatment], MOST_MISSING)]
    if gaps := gaps or [*_inconclusive(policy, deciding, comparison, treatment, final=final)]:
        return finding(None, gaps)

    cautions = [*_cautions(policy, comparison), *gates.cautions(policy, analysis, comparison)]
    if primary.reason in ("comparison-not-significant", "comparison-non-inferiority-not-shown"):
        short = _shortfalls(policy, comparison.metrics[policy.primary.name].units if final else policy.units)
        if short:
            return finding("UNDERPOWERED", [primary, *short, *notes])
        return finding("NOISE", [primary, "comparison-sample-size-sufficient", *notes])
    watched = [rule for rule in policy.rules.values() if rule.role == "watched"]
    if gaps := [*_lacking(watched, [control, treatment], MOST_MISSING_WATCHED)]:
        return finding(None, gaps)
    if cautions:
        return finding("CAUTIOUS", [*(Cause(*each) for each in cautions), primary, *notes])
    passed: list[Reason] = ["release-gates-passed"]
    if any(
        gate.has_limit and checks.limits(gate, control.metrics[gate.metric]) != "hold"
        for gate in policy.gates
    ):
        passed.append("treatment-recovers-broken-control")
    return finding("PROGRESS", [primary, *notes, *passed])


def _primary(policy: Policy, comparison: Comparison) -> Cause:
    rule, metric = policy.primary_rule, policy.primary
    change, tail = comparison.metrics[metric.name], comparison.tail
    reason: Reason
    if change.estimate is None:
        reason = "release-comparison-interval-unavailable"
    elif tail and tail.status == "indeterminate":
        reason = "release-bootstrap-monte-carlo-indeterminate"
    elif (
        tail and tail.status == "significant"
    ):  # in the RFC the tail decides, and the interval only describes
        reason = (
            "comparison-significant-regression" if change.estimate < 0 else "comparison-significant-progress"
        )
    elif tail:
        reason = "comparison-not-significant"
    elif checks.clears(rule, metric, (change.low, change.high)):
        reason = "comparison-non-inferior" if rule.margin else "comparison-significant-progress"
    elif checks.fell(metric, change):
        reason = "comparison-inferior" if rule.margin else "comparison-significant-regression"
    else:
        reason = "comparison-non-inferiority-not-shown" if rule.margin else "comparison-not-significant"
    return Cause(reason, metric.name)


def _harms(
    policy: Policy, comparison: Comparison, control: Arm, treatment: Arm, *, final: bool
) -> Iterator[Cause]:
    """All that makes a REGRESSION, besides the primary itself."""
    for name, rule in policy.rules.items():
        metric, change = policy.metrics[name], comparison.metrics.get(name)
        if change is None:
            continue
        old, new = control.metrics[name], treatment.metrics[name]
        if checks.limits(rule, new, final=final) == "broken":
            yield Cause("limit-broken", name)
        elif (rated := checks.as_rated(name, new, comparison)) and checks.limits(rule, rated) == "broken":
            yield Cause("limit-broken-by-ratings", name)
        elif final and is_guarded(policy, rule) and _newly_broken(metric, old, change):
            yield Cause("prohibition-broken", name)
        elif rule.role == "guardrail" and rule.margin and checks.fell(metric, change):
            if not checks.clears(rule, metric, (change.low, change.high)):
                yield Cause("guardrail-broken", name)
        elif checks.watched_and_fell(rule, metric, change):
            yield Cause("watched-metric-fell", name)
    for at in _fallen(policy, comparison, named=True):
        rule = policy.slices[at]
        yield Cause(
            "class-recall-fell" if rule.slice and rule.slice.is_class else "slice-fell", rule.metric, at
        )


def is_guarded(policy: Policy, rule: Rule) -> bool:
    """Whether it is a prohibition for which the suite has no rule of its own."""
    own = policy.rules[rule.same_as] if rule.same_as else rule
    if policy.rfc_tables or rule.ignored or own.role == "guardrail" or own.has_limit:
        return False
    return policy.metrics[rule.metric].prohibition


def _newly_broken(metric: Metric, control: Measured, change: Change) -> bool:
    """Whether the treatment fails a prohibition that the control keeps.

    Where samples bring their own prohibitions, one that both targets fail excuses no other. A control that
    was hardly observed has not been seen to keep any.
    """
    kept = not change.wins if metric.pooled else not control.failures
    return kept and control.missing <= MOST_MISSING_WATCHED and len(change.new_failures) >= NEW_FAILURES


def _fallen(policy: Policy, comparison: Comparison, *, named: bool) -> Iterator[int]:
    for at, (rule, each) in enumerate(zip(policy.slices, comparison.slices, strict=True)):
        if (
            rule.slice
            and rule.slice.named == named
            and checks.watched_and_fell(rule, policy.metric_of(rule), each.change)
        ):
            yield at


def _lacking(rules: Iterable[Rule], arms: list[Arm], most: float) -> Iterator[Cause]:
    for name in dict.fromkeys(rule.metric for rule in rules):
        if any(arm.metrics.get(name, _UNKNOWN).missing > most for arm in arms):
            yield Cause("too-many-readings-missing", name)


def _inconclusive(
    policy: Policy, rules: Iterable[Rule], comparison: Comparison, treatment: Arm, *, final: bool
) -> Iterator[Cause]:
    """The rules that would pass but for the missing readings."""
    for rule in rules:
        metric, change = policy.metrics[rule.metric], comparison.metrics[rule.metric]
        intervals = (change.low, change.high), change.complete_pairs or (change.low, change.high)
        at_worst, on_pairs = (checks.clears(rule, metric, each) for each in intervals)
        unknown = checks.limits(rule, treatment.metrics[rule.metric], final=final) == "unknown"
        if unknown or (rule.must_be_shown and on_pairs and not at_worst):
            yield Cause("worst-case-inconclusive", rule.metric)


def _cautions(policy: Policy, comparison: Comparison) -> Iterator[tuple[Reason, str, int | None]]:
    for name, rule in policy.rules.items():
        if rule.role == "guardrail" and rule.margin:
            change = comparison.metrics[name]
            if not checks.clears(rule, policy.metrics[name], (change.low, change.high)):
                yield "guardrail-not-shown", name, None
    for at in _fallen(policy, comparison, named=False):
        yield "unnamed-slice-fell", policy.primary.name, at


def _notes(policy: Policy, comparison: Comparison) -> Iterator[Cause | Reason]:
    for name, change in comparison.metrics.items():
        rule, metric = policy.rules[name], policy.metrics[name]
        held = rule.must_be_shown and checks.clears(rule, metric, (change.low, change.high))
        if held and checks.fell(metric, change):
            yield Cause("loss-within-margin", name)
        if change.new_failures and is_guarded(policy, rule):
            yield Cause("new-prohibition-failure", name)
        if change.complete_pairs:
            yield "worst-case-applied"


def _shortfalls(policy: Policy, units: int) -> list[Reason]:
    """Why finding nothing in that many units says little."""
    reasons: list[Reason] = ["comparison-sample-size-below-minimum"] if units < policy.fewest_units else []
    if not policy.rfc_decision and (reason := out_of_reach(policy, policy.primary_rule, units)):
        reasons.append(reason)
    return reasons
