"""The tables that a verdict rests on: each metric in its own units, and the primary in each slice."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from omk_policy.release import Cause, Metric, Policy, Rule, checks
from omk_policy.release.results import Arm, Change, Measured, SliceChange
from omk_policy.release.rules import FEWEST_TESTED
from omk_runtime.report import figures, rules
from omk_runtime.report.decided import deciding, is_corrected
from omk_runtime.report.tables import Depth, Table
from omk_runtime.runs.result import Compared, Result

MOST_CLASSES = 12  # in a summary. Of more, it lists only those that fell

_NOTHING = Measured(None, None, None, 0)


class MetricRow(NamedTuple):
    label: str
    role: str
    control: str
    treatment: str
    change: str
    interval: str
    outcome: str


class SliceRow(NamedTuple):
    label: str
    units: str
    control: str
    treatment: str
    change: str
    interval: str
    outcome: str


class SoloRow(NamedTuple):
    label: str
    role: str
    value: str
    interval: str
    outcome: str


def metric_tables(result: Result, policy: Policy, depth: Depth) -> Iterator[Table]:
    if not result.comparisons:
        yield _single_target(result, policy, depth)
    if len(result.comparisons) > 1:
        yield _treatments(result, policy)
    for compared in sorted(result.comparisons, key=lambda each: each is not deciding(result)):
        yield _comparison(compared, result, policy, depth)
        yield _slices(compared, policy, depth)
        yield from _classes(compared, policy, depth)


def listed_metrics(policy: Policy, arms: Sequence[Arm], depth: Depth) -> list[Metric]:
    return [policy.metrics[name] for name in policy.rules if _is_listed(name, policy, arms, depth)]


def _is_listed(name: str, policy: Policy, arms: Sequence[Arm], depth: Depth) -> bool:
    """A short report leaves out what says nothing: the composite, a rare metric, a fault that never came."""
    (rule, *gates), metric = rules.every_rule(name, policy), policy.metrics[name]
    values = [arm.metrics[name].value for arm in arms if name in arm.metrics]
    if not values:
        return False
    if gates or rule.role in ("primary", "guardrail"):
        return True
    if metric.kind == "composite":
        return depth == Depth.FULL or rule.role == "watched"
    if rule.same_as:
        return False
    if depth == Depth.FULL:
        return True
    if rule.role == "shown":
        return metric.units >= min(FEWEST_TESTED, policy.units)
    return metric.purpose != "faults" or any(values)


def label_and_role(metric: Metric, policy: Policy) -> tuple[str, str]:
    rule, *gates = rules.every_rule(metric.name, policy)
    return rules.label(metric), "gate" if gates and rule.role == "shown" else rule.role


def change_in(metric: Metric, compared: Compared, policy: Policy) -> Change:
    """A metric that only one of the targets has gets an empty change."""
    empty = Change(policy.rules[metric.name].role, None, None, None, 0, policy.alpha)
    return compared.metrics.get(metric.name, empty)


def _comparison(compared: Compared, result: Result, policy: Policy, depth: Depth) -> Table:
    listed = listed_metrics(
        policy, [result.targets[compared.control], result.targets[compared.treatment]], depth
    )
    title = f"{compared.treatment} against {compared.control}"
    header = ("metric", "role", compared.control, compared.treatment, "change", "interval", "")
    rows = [metric_row(metric, compared, result, policy) for metric in listed]
    note = " ".join(notes_on(listed, compared, result, policy))
    return Table(title, header, rows, note)


def metric_row(metric: Metric, compared: Compared, result: Result, policy: Policy) -> MetricRow:
    asked, change = rules.every_rule(metric.name, policy), change_in(metric, compared, policy)
    old, new = (
        result.targets[each].metrics.get(metric.name, _NOTHING)
        for each in (compared.control, compared.treatment)
    )
    outcomes = [*_outcomes(metric, compared, policy)]
    if Cause("limit-broken-by-ratings", metric.name) in compared.causes:
        outcomes.append(f"{rules.limits(asked[0], metric)}: broken by the human ratings")
    else:
        outcomes += [rules.limit_outcome(each, metric, new, final=not result.stop) for each in asked]
    return MetricRow(
        *label_and_role(metric, policy),
        figures.value(metric, old.value),
        figures.value(metric, new.value, rules.limit_bars(asked)),
        figures.change(metric, change.estimate),
        figures.span(metric, change.low, change.high, [x for r in asked for x in rules.bars(r, metric)]),
        "; ".join(filter(None, outcomes)) if compared.verdict else "",
    )


def _outcomes(metric: Metric, compared: Compared, policy: Policy) -> Iterator[str]:
    """What the interval shows, and each cause of the verdict that it does not show."""
    name, rule = metric.name, policy.rules[metric.name]
    if name not in compared.metrics:
        return
    change, reasons = compared.metrics[name], {each.reason for each in compared.causes if each.metric == name}
    if reasons & {"prohibition-broken", "new-prohibition-failure"}:
        yield figures.count(len(change.new_failures), "new failure")
    if "prohibition-broken" not in reasons or checks.fell(metric, change):
        yield rules.outcome(rule, metric, change, compared.tail if rule.role == "primary" else None)
    if "comparison-effect-practically-trivial" in reasons:
        yield f"the gain may be under {figures.bar(metric, rules.least_gain(name, policy))}"


def _extent(compared: Compared, result: Result, policy: Policy) -> str:
    # In a run of 0.1.0, `samples` and `units` are the composite's, even where a preference decided.
    beside = compared.side_by_side if policy.primary.even is not None else None
    samples = figures.count((beside or result.targets[compared.treatment]).samples, "sample")
    units = compared.metrics[policy.primary.name].units if beside else compared.units
    return f"{samples} in {figures.count(units, 'cluster')}" if policy.units < policy.samples else samples


def notes_on(listed: Sequence[Metric], compared: Compared, result: Result, policy: Policy) -> Iterator[str]:
    changes = {each.name: change_in(each, compared, policy) for each in listed}
    levels = {
        label_and_role(each, policy)[1]: figures.confidence(changes[each.name].level) for each in listed
    }
    main = figures.confidence(compared.level)
    arms = result.targets[compared.control], result.targets[compared.treatment]
    others = [f"{level} for {role} metrics" for role, level in levels.items() if level != main]
    yield f"Over {_extent(compared, result, policy)}. Intervals are {', and '.join([main, *others])}."
    if compared.tail:
        yield "The reference standard decides by a bootstrap test, and the interval only describes."
    if names := figures.joined(name for name in changes if is_corrected(compared, name)):
        yield f"For {names}, the two values are the judge's, and human ratings correct the change."
    if names := figures.joined(name for name, each in changes.items() if each.complete_pairs):
        yield f"For {names}, the interval counts every missing reading at its worst."
    if names := figures.joined(each.name for each in listed if each.label and each.units < policy.units):
        yield f"For {names}, only the samples that have or get the label count."
    if any(arm.metrics[name].missing for name in changes for arm in arms if name in arm.metrics):
        yield "A target's value is over all that it has, and a change is over the samples that both have."
    unlisted = {n: c.high for n, c in compared.metrics.items() if c.role == "watched" and n not in changes}
    if compared.verdict and (never := {name: high for name, high in unlisted.items() if high}):
        most = figures.size(policy.metrics[next(iter(never))], max(never.values()))
        yield f"Also watched, and 0% in both: {figures.joined(never)}, at most {most} worse."


def _slices(compared: Compared, policy: Policy, depth: Depth) -> Table:
    """The summary has those that the suite named, and any other column with an alarm."""
    metric, every = policy.primary, [each for each in _sliced(compared, policy) if not _is_class(each[0])]
    columns = {rule.slice.column for rule, _ in every if rule.slice and rule.slice.named}
    columns |= {each.column for rule, each in every if checks.watched_and_fell(rule, metric, each.change)}
    listed = [(rule, each) for rule, each in every if depth > Depth.SUMMARY or each.column in columns]
    title = f"{metric.name} in each slice, for {compared.treatment}"
    return _slice_table(title, f"{metric.name} where", listed, compared, policy)


def _classes(compared: Compared, policy: Policy, depth: Depth) -> Iterator[Table]:
    """Each classifier's recalls, with those that fell first."""
    every = [(rule, each) for rule, each in _sliced(compared, policy) if _is_class(rule)]
    for name in dict.fromkeys(rule.metric for rule, _ in every):
        own = [(rule, each) for rule, each in every if rule.metric == name]
        fallen = [
            (rule, each)
            for rule, each in own
            if checks.watched_and_fell(rule, policy.metrics[name], each.change)
        ]
        rest = (
            [each for each in own if each not in fallen]
            if depth > Depth.SUMMARY or len(own) <= MOST_CLASSES
            else []
        )
        title = f"Recall of each class of {name}, for {compared.treatment}"
        yield _slice_table(title, "recall of", fallen + rest, compared, policy)


def _sliced(compared: Compared, policy: Policy) -> Iterator[tuple[Rule, SliceChange]]:
    return zip(policy.slices, compared.slices, strict=True)


def _is_class(rule: Rule) -> bool:
    return rule.slice is not None and rule.slice.is_class


def _slice_table(
    title: str, heading: str, listed: Sequence[tuple[Rule, SliceChange]], compared: Compared, policy: Policy
) -> Table:
    rows = [slice_row(rule, each, compared, policy) for rule, each in listed]
    header = (
        heading,
        f"{rules.unit(policy)}s",
        compared.control,
        compared.treatment,
        "change",
        "interval",
        "",
    )
    return Table(title, header, rows, note_on_slices(listed))


def slice_row(rule: Rule, own: SliceChange, compared: Compared, policy: Policy) -> SliceRow:
    metric = policy.metrics[rule.metric]
    return SliceRow(
        own.value if _is_class(rule) else str(rule.slice),
        f"{own.change.units:,}",
        figures.value(metric, own.control),
        figures.value(metric, own.treatment),
        figures.change(metric, own.change.estimate),
        figures.span(metric, own.change.low, own.change.high, rules.bars(rule, metric)),
        rules.outcome(rule, metric, own.change) if compared.verdict else "",
    )


def note_on_slices(listed: Sequence[tuple[Rule, SliceChange]]) -> str:
    level = next((each.change.level for _, each in listed if each.change.role == "watched"), None)
    tested = "classes" if listed and _is_class(listed[0][0]) else "slices"
    return f"Intervals of the {tested} that are tested are {figures.confidence(level)}." if level else ""


def _treatments(result: Result, policy: Policy) -> Table:
    metric, bars = policy.primary, rules.bars(policy.primary_rule, policy.primary)
    changes = [each.metrics[metric.name] for each in result.comparisons]
    rows = [
        (
            each.treatment,
            each.verdict or "no verdict",
            figures.value(metric, result.targets[each.treatment].mean),
            figures.change(metric, change.estimate),
            figures.span(metric, change.low, change.high, bars),
        )
        for each, change in zip(result.comparisons, changes, strict=True)
    ]
    header = ("treatment", "verdict", metric.name, "change", "interval")
    return Table("Treatments", header, rows)


def _single_target(result: Result, policy: Policy, depth: Depth) -> Table:
    ((target, arm),) = result.targets.items()
    rows = [solo_row(metric, arm, result, policy) for metric in listed_metrics(policy, [arm], depth)]
    return Table("Metrics", ("metric", "role", target, "interval", ""), rows, note_on_solo(arm, policy))


def solo_row(metric: Metric, arm: Arm, result: Result, policy: Policy) -> SoloRow:
    own, asked = arm.metrics[metric.name], rules.every_rule(metric.name, policy)
    ends = ["unbounded" if end is None else figures.value(metric, end) for end in (own.low, own.high)]
    outcomes = [rules.limit_outcome(each, metric, own) for each in asked if result.verdict]
    return SoloRow(
        *label_and_role(metric, policy),
        figures.value(metric, own.value, rules.limit_bars(asked)),
        figures.UNKNOWN if own.value is None else " to ".join(ends),
        "; ".join(filter(None, outcomes)),
    )


def note_on_solo(arm: Arm, policy: Policy) -> str:
    return f"Over {figures.count(arm.samples, 'sample')}. Intervals are {figures.confidence(policy.alpha)}."
