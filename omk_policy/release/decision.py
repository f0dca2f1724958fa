"""The decision on a whole run: whether its evidence allows one, and which of its treatments to ship."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from omk_policy.release import checks, verdict
from omk_policy.release.codes import Reason, Verdict
from omk_policy.release.policy import Policy, Registration
from omk_policy.release.results import Analysis
from omk_policy.release.verdict import Cause, Finding, finding, noted
from omk_stats.records import Record, fingerprint

WORST_FIRST = (None, "REGRESSION", "CAUTIOUS", "UNDERPOWERED", "NOISE", "PROGRESS")

# The RFC's tables, parents first, each with its version and its parents.
RFC_GRAPH: dict[str, tuple[int, tuple[str, ...]]] = {
    "judge-replicate-table": (2, ()),
    "judge-ensemble-table": (2, ("judge-replicate-table",)),
    "dimension-table": (2, ("judge-ensemble-table",)),
    "assertion-layer-table": (1, ()),
    "composite-table": (2, ("assertion-layer-table", "dimension-table")),
    "judge-agreement": (1, ("judge-ensemble-table",)),
    "bootstrap-family-table": (2, ("composite-table",)),
}


class Decision(Record, frozen=True):
    status: Literal["decided", "not-decided"]
    verdict: Verdict | None
    reasons: tuple[Reason, ...]  # sorted; those of the `deciding` treatment
    treatments: dict[str, Finding]  # every treatment, with or without a verdict
    passed: bool  # PROGRESS, or a SOLO that passed
    primary: str
    best: str | None  # the treatment to ship
    deciding: str | None = None  # the treatment whose verdict the run takes
    causes: tuple[Cause, ...] = ()
    epoch: Registration | None = None


def decide(policy: Policy, analysis: Analysis) -> Decision:
    decision, epoch = _decide(policy, analysis), policy.epoch
    if epoch is None:
        return decision
    if epoch.role != "confirmatory":  # it keeps its figures, and gets no verdict that could gate a release
        general = () if decision.verdict else decision.reasons
        decision = _withheld(policy, analysis, [*general, "epoch-exploratory", *epoch.deviations])
    elif decision.verdict:
        findings = {name: noted(each, "epoch-confirmatory") for name, each in decision.treatments.items()}
        reasons = noted(Finding(None, decision.reasons), "epoch-confirmatory").reasons
        decision = replace(decision, reasons=reasons, treatments=findings)
    return replace(decision, epoch=epoch)


def release(policy: Policy, analysis: Analysis) -> Decision:
    """The part of `decide` that follows the general checks of the evidence."""
    if mismatch := _mismatch(policy, analysis):
        return _withheld(policy, analysis, [mismatch])
    if len(analysis.targets) == 1:
        return _decision(policy, verdict.of_single_target(policy, *analysis.targets.values()), {})
    findings = {each.treatment: verdict.of_treatment(policy, analysis, each) for each in analysis.comparisons}
    if analysis.stop:
        findings = {name: noted(each, "stopped-early") for name, each in findings.items()}
    shipping = [each for each in analysis.comparisons if findings[each.treatment].verdict == "PROGRESS"]
    if shipping and (not policy.rfc_decision or len(shipping) == len(findings)):
        best = max(
            shipping, key=lambda each: checks.gains(policy.primary, (each.low, each.high))[0]
        ).treatment
    else:
        best = None
    # The RFC takes the worst verdict in any case, and among equals the first name.
    names = sorted(findings, key=lambda name: name.encode("utf-16-be"))
    worst = min(names, key=lambda name: WORST_FIRST.index(findings[name].verdict))
    deciding = worst if best is None or policy.rfc_decision else best
    return replace(_decision(policy, findings[deciding], findings), best=best, deciding=deciding)


def _decide(policy: Policy, analysis: Analysis) -> Decision:
    general: dict[Reason, bool] = {
        "decision-evidence-gate-failed": not _admissible(policy, analysis),
        "analysis-run-not-completed": analysis.ending != "completed",
        "decision-cancelled": analysis.ending == "cancelled",
        "decision-analysis-result-unavailable": bool(analysis.error),
        "quick-try": policy.quick_try,
    }
    if reasons := [reason for reason, applies in general.items() if applies]:
        return _withheld(policy, analysis, reasons)
    return release(policy, analysis)


def _admissible(policy: Policy, analysis: Analysis) -> bool:
    if any("not-started" in arm.unobserved for arm in analysis.targets.values()):
        return False  # an output that never reached the analysis is in no worst case
    return analysis.evidence == "complete" or (policy.missing, analysis.ending) == ("worst-case", "completed")


def _mismatch(policy: Policy, analysis: Analysis) -> Reason | None:
    if not _admissible(policy, analysis):
        return "release-evidence-incomplete"
    if (
        policy.rfc_tables
        and {node.name: (node.version, node.parents) for node in analysis.nodes} != RFC_GRAPH
    ):
        return "release-analysis-result-binding-mismatch"
    if analysis.basis != fingerprint(policy):
        return "release-analysis-source-lineage-mismatch"
    if len(analysis.targets) > 1 and not analysis.comparisons:
        return "release-comparison-family-unavailable"
    if [each.treatment for each in analysis.comparisons] != [*analysis.targets][1:]:
        return "release-comparison-family-mismatch"
    return None


def _withheld(policy: Policy, analysis: Analysis, reasons: Iterable[Reason]) -> Decision:
    found = finding(None, reasons)
    return _decision(policy, found, dict.fromkeys([*analysis.targets][1:], found))


def _decision(policy: Policy, overall: Finding, treatments: dict[str, Finding]) -> Decision:
    solo_passed = not {"solo-limits-passed", "solo-layer-gate-passed"}.isdisjoint(overall.reasons)
    return Decision(
        status="decided" if overall.verdict else "not-decided",
        verdict=overall.verdict,
        reasons=overall.reasons,
        treatments=treatments,
        passed=overall.verdict == "PROGRESS" or solo_passed,
        primary=policy.primary.name,
        best=None,
        causes=overall.causes,
    )
