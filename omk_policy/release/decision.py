"""The release decision, version 7: from an analysis to a verdict and its reasons."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import asdict, replace

from omk_policy.release.codes import Reason, Verdict
from omk_policy.release.gates import cautions, judge_notes, layers_pass, shortfalls
from omk_policy.release.policy import Policy, Registration
from omk_policy.release.ratings import held_to_ratings
from omk_stats.analysis import Analysis, Arm, Comparison, Contrast, graph_of
from omk_stats.design import Design
from omk_stats.records import Record, digest, fingerprint

WORST_FIRST = ("REGRESSION", "CAUTIOUS", "UNDERPOWERED", "NOISE", "PROGRESS")
# Of a composite and a side-by-side, the first to apply: either may show a gain, but both must keep a margin.
EITHER = (None, "REGRESSION", "PROGRESS", "CAUTIOUS", "NOISE", "UNDERPOWERED")
BOTH = (None, "REGRESSION", "UNDERPOWERED", "NOISE", "CAUTIOUS", "PROGRESS")


class Finding(Record, frozen=True):
    """The verdict on one treatment."""

    verdict: Verdict | None
    reasons: tuple[Reason, ...]
    parts: dict[str, "Finding"] = {}  # with a side-by-side: the findings that this one follows from


class Decision(Record, frozen=True):
    status: Literal["decided", "not-decided"]
    verdict: Verdict | None
    reasons: tuple[Reason, ...]  # sorted; those of the worst treatment
    treatments: dict[str, Finding]  # every treatment, with or without a verdict
    passed: bool  # PROGRESS, or a SOLO that passed its gate
    epoch: Registration | None = None


def decide(policy: Policy, design: Design, analysis: Analysis) -> Decision:
    decision, epoch = _decide(policy, design, analysis), policy.epoch
    if epoch is None:
        return decision
    if epoch.role != "confirmatory":  # it keeps its statistics, and gets no verdict that could gate
        general = () if decision.verdict else decision.reasons
        decision = _withheld(design, [*general, "epoch-exploratory", *epoch.deviations])
    elif decision.verdict:
        findings = {name: _noted(each, "epoch-confirmatory") for name, each in decision.treatments.items()}
        decision = _decision(_finding(decision.verdict, [*decision.reasons, "epoch-confirmatory"]), findings)
    return replace(decision, epoch=epoch)


def _decide(policy: Policy, design: Design, analysis: Analysis) -> Decision:
    general: dict[Reason, bool] = {
        "decision-evidence-gate-failed": not _admissible(policy, analysis),
        "analysis-run-not-completed": analysis.ending != "completed",
        "decision-cancelled": analysis.ending == "cancelled",
        "decision-analysis-result-unavailable": any(
            n.status in ("failed", "blocked") for n in analysis.nodes
        ),
    }
    if reasons := [reason for reason, applies in general.items() if applies]:
        return _withheld(design, reasons)
    return release(policy, design, analysis)


def release(policy: Policy, design: Design, analysis: Analysis) -> Decision:
    """The part of `decide` that follows the general gates."""
    if mismatch := _mismatch(policy, design, analysis):
        return _withheld(design, [mismatch])
    if len(design.targets) == 1:
        return _decision(_solo(policy, analysis.targets[design.targets[0]]), {})
    findings = {each.treatment: _compare(policy, design, analysis, each) for each in analysis.comparisons}
    if analysis.stop:
        findings = {name: _noted(each, "stopped-early") for name, each in findings.items()}
    for rated in analysis.comparisons if policy.method.subset else ():
        judged = findings[rated.treatment]
        findings[rated.treatment] = _finding(*held_to_ratings(policy, rated, judged.verdict, judged.reasons))
    worst = min(findings.values(), key=lambda each: (None, *WORST_FIRST).index(each.verdict))
    return _decision(worst, findings)


def result_digest(analysis: Analysis, decision: Decision) -> str:
    """The name of a result: its scores, statistics and decision, wherever the answers came from."""
    return digest([analysis.scores, analysis.targets, analysis.comparisons, decision])


def _admissible(policy: Policy, analysis: Analysis) -> bool:
    bounded = policy.method.missing == "worst-case" and analysis.ending == "completed"
    return analysis.evidence == "complete" or bounded


def _mismatch(policy: Policy, design: Design, analysis: Analysis) -> Reason | None:
    if not _admissible(policy, analysis):
        return "release-evidence-incomplete"
    if {node.name: (node.version, node.parents) for node in analysis.nodes} != graph_of(policy.method):
        return "release-analysis-result-binding-mismatch"
    if analysis.basis != fingerprint((design, policy.method)):
        return "release-analysis-source-lineage-mismatch"
    if len(design.targets) > 1 and not analysis.comparisons:
        return "release-comparison-family-unavailable"
    if sorted(each.treatment for each in analysis.comparisons) != sorted(design.targets[1:]):
        return "release-comparison-family-mismatch"
    return None


def _solo(policy: Policy, arm: Arm) -> Finding:
    passed = layers_pass(policy, (arm.floor or arm).layers)
    if passed != layers_pass(policy, (arm.ceiling or arm).layers):
        return _finding(None, ["worst-case-inconclusive"])
    reasons: list[Reason] = ["single-target-no-comparison"]
    reasons.append("solo-layer-gate-passed" if passed else "solo-layer-gate-failed")
    return _finding("SOLO", [*reasons, "worst-case-applied"] if arm.floor else reasons)


def _compare(policy: Policy, design: Design, analysis: Analysis, comparison: Comparison) -> Finding:
    control, treatment = analysis.targets[comparison.control], analysis.targets[comparison.treatment]
    if (side := comparison.side_by_side) is None:
        return _weigh(policy, design, comparison, control, treatment)
    # The preference stands in for the difference. Layers, holdout, faults and margins still gate its gain.
    beside = replace(comparison, **asdict(side.contrast), worst=side.worst, best=side.best)
    judged = replace(treatment, units=beside.units, samples=side.samples, agreement={"": side.agreement})
    parts = {"side_by_side": _weigh(policy, design, beside, replace(control, agreement={}), judged)}
    if policy.method.side_by_side == "with-composite":
        parts["composite"] = _weigh(policy, design, comparison, control, treatment)
    order = EITHER if policy.method.margin is None else BOTH
    # What is missing from one does not hold back the other's finding, unless it could hide a loss.
    ranks = {name: order.index(each.verdict) * 2 for name, each in parts.items()}
    for name, worst in ("side_by_side", side.worst), ("composite", comparison.worst):
        if worst and ranks.get(name) == 0:
            safe = order is EITHER and _sign(policy, worst, comparison.level)[0] in (0, 1)
            ranks[name] = order.index("CAUTIOUS" if safe else "REGRESSION") * 2 + 1
    decider = min(ranks, key=ranks.__getitem__)
    notes: dict[Reason, bool] = {
        "decided-side-by-side": decider == "side_by_side",
        "composite-and-side-by-side": len(parts) > 1,
    }
    reasons = [*parts[decider].reasons, *(reason for reason, applies in notes.items() if applies)]
    return replace(_finding(parts[decider].verdict, reasons), parts=parts)


def _weigh(policy: Policy, design: Design, comparison: Comparison, control: Arm, treatment: Arm) -> Finding:
    # A gain must hold at the worst for the treatment, and a loss at the best.
    worst, best = comparison.worst or comparison, comparison.best or comparison
    sign, reasons = _sign(policy, worst, comparison.level)
    if comparison.worst and sign != 1:
        sign, reasons = _sign(policy, best, comparison.level)
        if sign != -1:
            futile = [reason for reason in reasons if reason == "comparison-gain-ruled-out"]
            return _finding(None, ["worst-case-inconclusive", *futile])
    if sign is None:
        return _finding(None, reasons)

    guards: dict[Reason, bool] = {
        "worst-case-applied": comparison.worst is not None,
        "resamples-raised": policy.resamples_raised,
        "clusters-counted-once": treatment.units < treatment.samples,
        "repeated-look": policy.method.look > 1,
    }
    reasons += [reason for reason, applies in guards.items() if applies]
    if sign < 0:
        return _finding("REGRESSION", reasons)
    if sign == 0:
        if short := shortfalls(policy, comparison.units, comparison.level):
            return _finding("UNDERPOWERED", [*reasons, *short])
        return _finding("NOISE", [*reasons, "comparison-sample-size-sufficient"])
    reasons += judge_notes(policy, design, control, treatment)
    if fired := cautions(policy, design, comparison, control, treatment):
        return _finding("CAUTIOUS", reasons + fired)
    if policy.method.side_by_side != "alone" and not layers_pass(policy, (control.ceiling or control).layers):
        reasons.append("treatment-recovers-broken-control")
    return _finding("PROGRESS", [*reasons, "release-gates-passed"])


def _sign(policy: Policy, contrast: Contrast, level: float) -> tuple[int | None, list[Reason]]:
    """What is shown: 1 for a gain, -1 for a loss, 0 for neither, and None if there is no telling."""
    if contrast.estimate is None or contrast.low is None or contrast.high is None:
        return None, ["release-comparison-interval-unavailable"]
    if (margin := policy.method.margin) is not None:
        if contrast.low > -margin:
            return 1, ["comparison-non-inferior"]
        if contrast.high < -margin:
            return -1, ["comparison-inferior"]
        return 0, ["comparison-non-inferiority-not-shown"]
    if policy.method.stopping == "sequential":
        if contrast.low > 0:
            return 1, ["comparison-significant-progress"]
        if contrast.high < 0:
            return -1, ["comparison-significant-regression"]
        futile: list[Reason] = ["comparison-gain-ruled-out"] * (
            contrast.high < policy.trivially_small_difference
        )
        return 0, ["comparison-not-significant", *futile]

    tail = contrast.tail
    assert tail is not None and contrast.p_value is not None
    if tail.status == "not-significant":
        return 0, ["comparison-not-significant"]
    if policy.exact_test and contrast.p_value > level:
        return 0, ["comparison-not-significant", "exact-test-not-significant"]
    if tail.status == "indeterminate" and not policy.exact_test:
        return None, ["release-bootstrap-monte-carlo-indeterminate"]
    settled: list[Reason] = ["exact-test-settled-tail"] if tail.status == "indeterminate" else []
    # Without the exact test the rounded estimate decides, and a tiny loss rounds to 0.
    if tail.direction == "negative" if policy.exact_test else contrast.estimate < 0:
        return -1, ["comparison-significant-regression", *settled]
    return 1, ["comparison-significant-progress", *settled]


def _finding(verdict: Verdict | None, reasons: Iterable[Reason]) -> Finding:
    return Finding(verdict, tuple(sorted(set(reasons))))


def _noted(finding: Finding, reason: Reason) -> Finding:
    return replace(finding, reasons=tuple(sorted({*finding.reasons, reason})))


def _withheld(design: Design, reasons: Iterable[Reason]) -> Decision:
    finding = _finding(None, reasons)
    return _decision(finding, dict.fromkeys(design.targets[1:], finding))


def _decision(overall: Finding, treatments: dict[str, Finding]) -> Decision:
    passed = overall.verdict == "PROGRESS" or "solo-layer-gate-passed" in overall.reasons
    status: Literal["decided", "not-decided"] = "decided" if overall.verdict else "not-decided"
    return Decision(status, overall.verdict, overall.reasons, treatments, passed)
