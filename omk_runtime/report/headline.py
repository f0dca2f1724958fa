"""Many readers see only the first line. So it gives the decision and its main cause, in one sentence."""

from omk_policy.release import Policy
from omk_runtime.report import figures, rules
from omk_runtime.report.clauses import unmet_limit, what_it_does
from omk_runtime.report.decided import deciding
from omk_runtime.runs.result import Compared, Result


def headline(result: Result, policy: Policy) -> str:
    if result.verdict is None:
        return _no_verdict(result, policy)
    if result.verdict == "SOLO":
        return _single_target(result, policy)
    compared, total = deciding(result), len(result.comparisons)
    old, new, does = compared.control, compared.treatment, what_it_does(compared, result, policy)
    if total > 1 and result.passed:
        return f"Ship {new}, the best of {total} treatments: it {does}."
    if any(each.verdict == "PROGRESS" for each in result.comparisons if each is not compared):
        return f"Keep {old}: by the reference standard the worst treatment decides, and {new} {does}."
    if total > 1:
        return f"Keep {old}: none of the {total} treatments passes, and {new} {does}."
    match compared.verdict:
        case "PROGRESS":
            return f"Ship {new}: it {does}."
        case "CAUTIOUS":
            return f"Do not ship {new} yet: it {does}."
        case "UNDERPOWERED":
            units = figures.count(compared.units, rules.unit(policy))
            return f"Keep {old} for now: with only {units}, {new} {does}."
        case _:
            return f"Keep {old}: {new} {does}."


def of_treatment(compared: Compared, result: Result, policy: Policy) -> str:
    """One of several treatments. It gives no advice, which is the headline's to give."""
    if compared.verdict:
        return f"{compared.treatment} {what_it_does(compared, result, policy)}."
    return f"{compared.treatment} has no verdict: {_why_none(result, compared)}."


def _single_target(result: Result, policy: Policy) -> str:
    ((target, arm),) = result.targets.items()
    if result.passed:
        value = figures.value(policy.primary, arm.mean, rules.limit_bars([policy.primary_rule]))
        return f"{target} passes: {policy.primary.name} is {value}, and every limit holds."
    unmet = unmet_limits(result, policy)
    return f"{target} fails: {unmet[0] if unmet else 'nothing was scored'}."


def unmet_limits(result: Result, policy: Policy) -> list[str]:
    """Of a single target."""
    (arm,) = result.targets.values()
    names = dict.fromkeys(each.metric for each in result.decision.causes if each.metric in arm.metrics)
    return [unmet_limit(name, arm.metrics[name], policy) for name in names if name]


def _no_verdict(result: Result, policy: Policy) -> str:
    if result.status == "cancelled":
        return f"The run did not finish: {result.message}."
    if result.status != "completed":
        return f"The run stopped: {result.message.rstrip('.')}."
    if "epoch-exploratory" in result.decision.reasons:
        return "This analysis is exploratory, and cannot gate."
    if any(each.verdict for each in result.comparisons):
        return of_treatment(deciding(result), result, policy)
    why = _why_none(result, deciding(result) if result.comparisons else None)
    return f"{why[0].upper()}{why[1:]}."


def _why_none(result: Result, compared: Compared | None) -> str:
    found = compared or result.decision
    names = figures.joined(dict.fromkeys(each.metric for each in found.causes if each.metric))
    if "human-ratings-pending" in found.reasons:
        return "the verdict waits for human ratings"
    if "too-many-readings-missing" in found.reasons:
        return f"too many readings of {names} are missing to decide"
    if "worst-case-inconclusive" in found.reasons:
        return f"the missing readings of {names} could turn the result either way"
    if "release-comparison-interval-unavailable" in found.reasons:
        return f"the change in {names} could not be measured"
    if any(figures.gaps(arm.coverage) for arm in result.targets.values()):
        return "the evidence is incomplete"
    return "the data cannot decide"
