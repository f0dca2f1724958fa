"""What a treatment did, in words. Each clause quotes only figures that the table of metrics shows."""

import math

from msgspec.structs import replace

from omk_policy.release import Cause, Metric, Policy, checks
from omk_policy.release.results import Change, Measured
from omk_runtime.report import figures, rules
from omk_runtime.report.decided import is_corrected, objections
from omk_runtime.runs.result import Compared, Result

MOST_ACCEPTED = 3  # losses that a headline names. The remarks and the table have the rest


def what_it_does(compared: Compared, result: Result, policy: Policy) -> str:
    """What the treatment does, with it as the subject: the primary, and then the weightiest other cause."""
    said, change = _of_primary(compared, result, policy), compared.metrics[policy.primary.name]
    if against := objections(compared):
        good = checks.clears(policy.primary_rule, policy.primary, (change.low, change.high))
        if compared.tail:
            good = rules.direction(policy.primary, change, compared.tail) > 0
        return f"{said}, {'but' if good else 'and'} {objection(against[0], compared, result, policy)}"
    accepted = [*_accepted(compared, result, policy)] if compared.verdict == "PROGRESS" else []
    return f"{said}, though {figures.joined(accepted)}" if accepted else said


def objection(cause: Cause, compared: Compared, result: Result, policy: Policy) -> str:
    """A clause that can stand as a sentence."""
    name = cause.metric or policy.primary.name
    metric, own = policy.metrics[name], result.targets[compared.treatment].metrics[name]
    margin = figures.bar(metric, policy.rules[name].margin or 0)
    if cause.slice is not None:
        each, where = compared.slices[cause.slice], policy.slices[cause.slice].slice
        how = _how(metric, each.control, each.treatment, each.change, result)
        if where and where.is_class:
            return f"its recall of {where.value} falls {how}"
        return f"where {where}, {_worsens(metric)} {how}"
    match cause.reason:
        case "prohibition-broken" if result.targets[compared.control].metrics[name].failures:
            samples = figures.count(len(compared.metrics[name].new_failures), "sample")
            return f"it fails {name} on {samples} that {compared.control} passes"
        case "prohibition-broken":
            samples = figures.count(own.failures or 0, "sample")
            return f"it fails {name} on {samples}, and {compared.control} on none"
        case "limit-broken" | "treatment-layer-gate-failed":
            limit = unmet_limit(name, own, policy)
            before = result.targets[compared.control].metrics.get(name)
            shared = before and checks.limits(policy.rules[name], before) == "broken"
            return f"{limit} ({compared.control} misses that limit too)" if shared else limit
        case "limit-broken-by-ratings":
            rated = checks.as_rated(name, own, compared) or own
            return f"by the human ratings {unmet_limit(name, rated, policy)}"
        case "guardrail-broken":
            return f"{_worsens(metric)} {_moved(metric, compared, result)}, against a margin of {margin}"
        case "guardrail-not-shown":
            return f"{name} was not shown to stay within its margin of {margin}"
        case "judge-ensemble-dissent":
            return f"the judges disagree about {name}"
        case "judge-uncertainty-unmeasured":
            return f"nothing shows that a second judge would agree about {name}"
        case "comparison-effect-practically-trivial":
            return f"the gain in {name} may be under {figures.bar(metric, rules.least_gain(name, policy))}"
        case "holdout-generalization-gap":
            return "its held-out samples score well below the rest"
        case _:
            return f"{_worsens(metric)} {_moved(metric, compared, result)}"


def unmet_limit(name: str, own: Measured, policy: Policy) -> str:
    """The limit may be the metric's own or a gate's, and may be in doubt only for missing readings."""
    metric, asked = policy.metrics[name], rules.every_rule(name, policy)
    rule = min(asked, key=lambda each: ("broken", "unknown", "hold").index(checks.limits(each, own)))
    subject = f"the {name} layer" if rule.role == "gate" else _subject(metric)
    if checks.limits(rule, own) != "broken":
        return f"{subject} lacks the readings to show its limit ({rules.limits(rule, metric)})"
    if rule.max_failures is not None and (own.failures or 0) > rule.max_failures:
        allowed = f"at most {rule.max_failures:,} may" if rule.max_failures else "none may"
        verb = "has" if metric.purpose == "faults" else "fails"
        return f"it {verb} {name} on {figures.count(own.failures or 0, 'sample')}, where {allowed}"
    value = figures.value(metric, own.value, rules.limit_bars(asked))
    return f"{subject} is {value}, where it must be {rules.limits(replace(rule, max_failures=None), metric)}"


def _of_primary(compared: Compared, result: Result, policy: Policy) -> str:
    rule, metric, old = policy.primary_rule, policy.primary, compared.control
    change = compared.metrics[metric.name]
    on = f"on {metric.name}" if metric.even is None else "side by side"
    if change.estimate is None:
        return f"could not be compared with {old} {on}"
    direction, margin = rules.direction(metric, change, compared.tail), figures.bar(metric, rule.margin or 0)
    holds = checks.clears(rule, metric, (change.low, change.high))
    if direction < 0 and rule.margin:
        said = _shown(direction, compared, result, policy)
        return f"{said}, {'within' if holds else 'against'} a margin of {margin}"
    if direction:
        return _shown(direction, compared, result, policy)
    said = f"was not shown to beat {old} {on}"
    if rule.margin and holds:
        said = f"is at most {margin} worse than {old} {on}"
    elif rule.margin:
        said = f"was not shown to stay within {margin} of {old} {on}"
    unbounded = change.low is None and change.high is None
    if compared.tail or unbounded or (not result.stop and (holds or objections(compared))):
        return said
    span = figures.span(metric, change.low, change.high, rules.bars(rule, metric))
    return f"{said}, with a change anywhere from {span}{' points' if metric.unit == '%' else ''}"


def _shown(direction: int, compared: Compared, result: Result, policy: Policy) -> str:
    """A primary that is shown to be better, or worse."""
    metric = policy.primary
    how = _moved(metric, compared, result)
    if metric.even is None:
        return f"{'raises' if direction == metric.sign else 'lowers'} {_subject(metric)} {how}"
    said = f"{'beats' if direction > 0 else 'loses to'} {compared.control} side by side"
    if how.startswith("by"):
        return f"{said}, {how}"
    return f"{said}, with a win rate of {figures.value(metric, result.targets[compared.treatment].mean)}"


def _accepted(compared: Compared, result: Result, policy: Policy) -> list[str]:
    """What a treatment ships in spite of. A loss in the primary has been said already."""
    said = []
    for cause in compared.causes[:MOST_ACCEPTED]:
        metric = policy.metrics[cause.metric or policy.primary.name]
        if cause.reason == "loss-within-margin" and metric != policy.primary:
            margin = figures.bar(metric, policy.rules[metric.name].margin or 0)
            said.append(
                f"{_worsens(metric)} {_moved(metric, compared, result)} (within its margin of {margin})"
            )
        elif cause.reason == "new-prohibition-failure":
            samples = figures.count(len(compared.metrics[metric.name].new_failures), "sample")
            said.append(f"it newly fails {metric.name} on {samples}")
    return said


def _moved(metric: Metric, compared: Compared, result: Result) -> str:
    change = compared.metrics[metric.name]
    if is_corrected(compared, metric.name):
        return f"{_how(metric, None, None, change, result)} with the human ratings"
    old, new = (result.targets[each].metrics[metric.name] for each in (compared.control, compared.treatment))
    return _how(metric, old.value, new.value, change, result)


def _how(metric: Metric, old: float | None, new: float | None, change: Change, result: Result) -> str:
    """From one value to the other, if they make up the change. With missing readings they may not."""
    if result.stop:  # an estimate at an early stop is overstated
        return f"by {figures.sizes(metric, change.low, change.high)}"
    before, after = figures.value(metric, old), figures.value(metric, new)
    if old is not None and new is not None and before != after:
        apart = new / old - 1 if metric.relative and old else new - old
        if change.estimate is None or math.isclose(apart, change.estimate, rel_tol=1e-3, abs_tol=2e-4):
            return f"from {before} to {after}"
    return f"by {figures.size(metric, change.estimate or 0)}"


def _subject(metric: Metric) -> str:
    return f"the rate of {metric.name}" if metric.purpose == "faults" else metric.name


def _worsens(metric: Metric) -> str:
    return f"{_subject(metric)} {'falls' if metric.sign > 0 else 'rises'}"
