"""Two pieces of advice leave the reader to decide after all. So a run has only one next step."""

import shlex

from omk_policy.release import Metric, Policy, Slice, checks
from omk_policy.release.amounts import spell_change
from omk_policy.release.results import Measured
from omk_policy.release.verdict import MOST_MISSING, MOST_MISSING_WATCHED
from omk_runtime.report import budget, figures, looks, rules, suite_lines
from omk_runtime.report.commands import run_name, run_word, suite_command
from omk_runtime.report.decided import deciding, is_corrected, objections
from omk_runtime.runs.result import Compared, Result
from omk_runtime.store.runfile import Origin, RunFile

SEE_REPORT = "Read the samples: "  # always last, so that the page can leave it out
_PRICE_IT = "Make every call's cost known: list the model under `prices`, or have the target report it."
OWN_CODE_FAILED = (
    "target-crashed",
    "custom-function-failure",
    "custom-result-malformed",
    "score-out-of-range",
)

_FOR_CAUTION = {
    "judge-ensemble-dissent": "Make the criterion clearer, so that the judges read it alike.",
    "judge-uncertainty-unmeasured": "Add a second judge, or accept one with "
    "`decision: {gates: {single_judge: accept}}`",
    "treatment-layer-gate-failed": "Improve that layer, or lower `decision.gates.layer_score`.",
    "holdout-generalization-gap": "Check whether the treatment was tuned on the other samples.",
}


def next_step(result: Result, run: RunFile) -> str:
    """It is empty if there is nothing to do."""
    policy, origin = run.plan.policy, run.origin
    if policy.epoch and policy.epoch.on_trust and (step := looks.after_confirmation(result, policy.epoch)):
        return step
    if result.verdict is None:
        return _for_no_verdict(result, run)
    if result.verdict == "SOLO":
        return "Add a second target to compare it with." if result.passed else _read_samples(result)
    compared = deciding(result)
    match compared.verdict:
        case "PROGRESS" if origin.held_out and not policy.epoch:
            confirm = suite_command("confirm", result, origin) or "omk confirm"
            return f"You tune on these samples, so test it on the held-out ones: `{confirm}`"
        case "PROGRESS":
            return f"Ship {compared.treatment}."
        case "REGRESSION":
            return _for_regression(compared, result)
        case "CAUTIOUS":
            return _for_caution(compared, result, run)
        case _:
            return _other_primary(compared, policy) or _for_no_change(compared, result, policy, origin)


def _read_samples(result: Result) -> str:
    return f"{SEE_REPORT}`omk view {run_name(result)}`"


def _for_regression(compared: Compared, result: Result) -> str:
    names = [cause.metric for cause in objections(compared) if cause.metric]
    name = names[0] if names else result.decision.primary
    if name.isprintable() and "`" not in name and "  " not in name:  # others do not print exactly
        return f"Read the failures: `omk show {run_name(result)} --failures {shlex.quote(name)}`"
    return _read_samples(result)


def _for_caution(compared: Compared, result: Result, run: RunFile) -> str:
    policy, origin, cause = run.plan.policy, run.origin, objections(compared)[0]
    if cause.slice is not None:
        column = compared.slices[cause.slice].column
        others = [*dict.fromkeys(each.column for each in _slices(policy) if each.column != column)]
        return (
            f"If {column} only records how {compared.control} did, leave it out with "
            f"`{suite_lines.decision(slices=others)}`. {_read_samples(result)}"
        )
    metric = policy.metrics[cause.metric or policy.primary.name]
    own = result.targets[compared.treatment].metrics[metric.name]
    if cause.reason == "treatment-layer-gate-failed" and _is_in_doubt(metric, own, policy):
        return _for_no_verdict(result, run)
    return _FOR_CAUTION.get(cause.reason) or _for_not_shown(metric, compared, result, policy, origin)


def _slices(policy: Policy) -> list[Slice]:
    return [rule.slice for rule in policy.slices if rule.slice and not rule.slice.is_class]


def _is_in_doubt(metric: Metric, own: Measured, policy: Policy) -> bool:
    return any(checks.limits(each, own) == "unknown" for each in rules.every_rule(metric.name, policy))


def _other_primary(compared: Compared, policy: Policy) -> str | None:
    """A suite may be asking another question than its user has in mind."""
    old = policy.primary
    for name, change in compared.metrics.items() if policy.standard == "guarded" and not policy.epoch else ():
        metric = policy.metrics[name]
        if change.role == "watched" and checks.rose(metric, change) and not old.leaves <= metric.leaves:
            line = suite_lines.new_primary(name, policy.primary_rule.margin or _small(old), policy)
            return f"If the gain in {name} is what you are after, ask that with `{line}`"
    return None


def _for_no_change(compared: Compared, result: Result, policy: Policy, origin: Origin) -> str:
    rule, metric = policy.primary_rule, policy.primary
    if compared.verdict == "UNDERPOWERED":
        return _more_samples(metric, compared, result, policy, origin)
    change, margin = compared.metrics[metric.name], _small(metric)
    gain, least = _gain(metric, compared), checks.gains(metric, (change.low, change.high))[0]
    may_ask = not (rule.margin or rule.least_gain or policy.epoch)
    if may_ask and (least > -margin or -margin < gain <= 0):
        line = suite_lines.decision(non_inferiority=suite_lines.Amount(spell_change(margin, metric)))
        return f'If "no worse" is enough, ask that with `{line}`'
    return _for_not_shown(metric, compared, result, policy, origin)


def _for_not_shown(metric: Metric, compared: Compared, result: Result, policy: Policy, origin: Origin) -> str:
    """More samples only narrow an interval, so they help only if the estimate is on the right side."""
    bar = rules.least_gain(metric.name, policy) - (policy.rules[metric.name].margin or 0)
    if result.stop or _gain(metric, compared) <= bar:
        return f"More samples are unlikely to help, so try another change. {_read_samples(result)}"
    return _more_samples(metric, compared, result, policy, origin)


def _more_samples(metric: Metric, compared: Compared, result: Result, policy: Policy, origin: Origin) -> str:
    if policy.epoch:
        return "Register a new epoch with more samples."
    if is_corrected(compared, metric.name) and policy.ratings and policy.ratings.units < policy.units:
        line = suite_lines.decision(human_ratings=min(2 * policy.ratings.units, policy.units))
        return f"Plan a new run with more ratings: `{line}`"
    asked = []
    if metric == policy.primary and not policy.primary_rule.margin:
        seen = float(f"{_gain(metric, compared):.2g}")
        gain = seen if seen > 0 and compared.verdict != "UNDERPOWERED" else 2 * _small(metric)
        asked = ["--effect", spell_change(gain, metric)]
    plan = suite_command("plan", result, origin, *asked)
    return "Add samples." + (f" To see how many it takes: `{plan}`" if plan else "")


def _gain(metric: Metric, compared: Compared) -> float:
    return metric.sign * (compared.metrics[metric.name].estimate or 0)


def _small(metric: Metric) -> float:
    """A margin to start from: a twentieth of the range, or a tenth of the control's amount."""
    return metric.swing / 20 if metric.swing else 0.1


def _for_no_verdict(result: Result, run: RunFile) -> str:
    policy, origin = run.plan.policy, run.origin
    name, arms, completed = run_name(result), result.targets.values(), result.status == "completed"
    if "human-ratings-pending" in result.decision.reasons:
        return f"Write the blind sheet for people to rate: `omk gold {name} -o sheet.xlsx`"
    if not completed and _is_lost_to_invalid_replies(result, policy):
        return "Too many of the judge's replies are invalid, so fix the judge before you spend more."
    if result.status == "budget-exhausted":
        return _for_spent_budget(result, run)
    if completed and any(code in arm.unobserved for arm in arms for code in OWN_CODE_FAILED):
        again = suite_command("run", result, origin, "--reuse", run_word(result))
        return "Fix the code that failed, and run again" + (f": `{again}`" if again else ".")
    if completed and _lacks_cost(result) and any(arm.metrics["cost"].value is None for arm in arms):
        return _PRICE_IT
    if not completed or any(arm.coverage.failed for arm in arms):
        return f"Call for what is missing, keeping every answer so far: `{resume_command(result, origin)}`"
    if "release-bootstrap-monte-carlo-indeterminate" in result.decision.reasons:
        line = suite_lines.decision(resamples=min(10 * policy.resamples, 1_000_000))
        return f"Draw more, with `{line}`"
    return _for_lasting_gaps(result, policy, origin)


def _is_lost_to_invalid_replies(result: Result, policy: Policy) -> bool:
    """Whether going on could not give a verdict, however the other readings come out."""
    most = MOST_MISSING if policy.primary.kind in ("rubric", "side_by_side") else MOST_MISSING_WATCHED
    allowed = 0 if policy.missing == "complete" else most
    return any(arm.coverage.invalid > allowed * arm.coverage.planned for arm in result.targets.values())


def _lacks_cost(result: Result) -> bool:
    return any(each.metric == "cost" for each in result.decision.causes)


def resume_command(result: Result, origin: Origin) -> str:
    return f"omk resume {run_name(result)}" if origin.root else f"omk_runtime.resume({result.path!r}, suite)"


def _for_spent_budget(result: Result, run: RunFile) -> str:
    policy, origin = run.plan.policy, run.origin
    if policy.epoch:
        return f"A budget can be raised only up to the epoch's ceiling: `omk epoch show {policy.epoch.id}`"
    key, cap = result.message.split()[:2]
    amount = budget.enough(key.removeprefix("budget."), float(cap.strip("()")), result, run)
    if amount is None:
        plan = suite_command("plan", result, origin)
        advice = f"Not one sample fits `{key}`, so raise it and run again."
        return advice + (f" To see what the run takes: `{plan}`" if plan else "")
    if origin.root is None:
        return f"Raise `{key}` to {amount:.12g} and go on: `{resume_command(result, origin)}`"
    return f"Raise the budget and go on: `{resume_command(result, origin)} --set {key}={amount:.12g}`"


def _for_lasting_gaps(result: Result, policy: Policy, origin: Origin) -> str:
    """For readings that another call would not bring."""
    arms = result.targets.values()
    if _lacks_cost(result):
        return _PRICE_IT
    if policy.epoch or not any(figures.gaps(arm.coverage) for arm in arms):  # an epoch has sealed its rule
        return ""
    if policy.missing == "complete":
        return _count_as_worst(result, policy, origin)
    if any(arm.coverage.invalid for arm in arms):
        return "Too many of the judge's replies are invalid, so name a judge that keeps to the format."
    return f"Have the target report what is missing. {_read_samples(result)}"


def _count_as_worst(result: Result, policy: Policy, origin: Origin) -> str:
    keys = ["--set", "decision.missing=worst-case"]
    keys += [] if policy.standard == "guarded" else ["--set", "decision.standard=guarded"]
    command = suite_command("run", result, origin, *keys, replay=True)
    how = f"`{command}`" if command else "replay this run with `decision: {missing: worst-case}`"
    then = "and go on" if result.stop else "with no new call"
    return f"Count what is missing as the worst case, {then}: {how}"
