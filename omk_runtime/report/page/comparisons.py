"""The changes that the page draws: each metric's, and each slice's for all the treatments at once."""

from collections.abc import Iterator, Sequence

import msgspec

from omk_policy.release import Metric, Policy, Rule, checks
from omk_policy.release.results import Change
from omk_runtime.report import figures, metric_tables, rules
from omk_runtime.report.decided import objections
from omk_runtime.report.page.plots import Mark, Scales, Tone, mark_of_value
from omk_runtime.runs.result import Compared, Result


class Shift(msgspec.Struct, frozen=True):
    """How one figure moved from the control to a treatment. A single target has no `control` or `change`."""

    control: str
    value: str
    change: str  # empty after a sequential stop too, where the estimate is overstated
    interval: str
    outcome: str
    tone: Tone
    mark: Mark | None


class TreatmentShifts(msgspec.Struct, frozen=True):
    target: int  # its place among the targets
    verdict: str
    shifts: list[Shift]  # one for each of the page's metrics
    note: str


class SliceShifts(msgspec.Struct, frozen=True):
    place: int  # in `Design.slices`, unless it is a class
    column: str
    value: str
    units: str
    shifts: list[Shift]  # one for each treatment


class SliceGroup(msgspec.Struct, frozen=True):
    metric: str
    of_classes: bool
    unit: str  # "samples" or "clusters"
    rows: list[SliceShifts]
    note: str


def treatment_shifts(
    result: Result, policy: Policy, metrics: Sequence[Metric], leading: Sequence[Metric]
) -> list[TreatmentShifts]:
    """The note is about the `leading` metrics, which are in sight from the start."""
    if not result.comparisons:
        return [_single_target(result, policy, metrics)]
    scales = Scales(
        (metric, policy.rules[metric.name], metric_tables.change_in(metric, each, policy))
        for each in result.comparisons
        for metric in metrics
    )

    def shift(metric: Metric, compared: Compared) -> Shift:
        row = metric_tables.metric_row(metric, compared, result, policy)
        rule, change = policy.rules[metric.name], metric_tables.change_in(metric, compared, policy)
        is_cause = any(each.metric == metric.name and each.slice is None for each in objections(compared))
        tone = _tone(metric, rule, change, compared, is_cause=is_cause)
        mark = scales.mark(metric, rule, change, with_estimate=not result.stop)
        estimate = "" if result.stop else row.change
        return Shift(row.control, row.treatment, estimate, row.interval, row.outcome, tone, mark)

    return [
        TreatmentShifts(
            place,
            each.verdict or ("" if result.is_quick_try else "NO VERDICT"),
            [shift(metric, each) for metric in metrics],
            " ".join(metric_tables.notes_on(leading, each, result, policy)),
        )
        for place, each in enumerate(result.comparisons, 1)
    ]


def _single_target(result: Result, policy: Policy, metrics: Sequence[Metric]) -> TreatmentShifts:
    (arm,) = result.targets.values()
    failed = {each.metric for each in result.decision.causes if result.verdict and not result.passed}
    shifts = []
    for metric in metrics:
        row = metric_tables.solo_row(metric, arm, result, policy)
        mark = mark_of_value(metric, policy.rules[metric.name], arm.metrics[metric.name])
        tone: Tone = "bad" if metric.name in failed else "plain"
        shifts.append(Shift("", row.value, "", row.interval, row.outcome, tone, mark))
    return TreatmentShifts(0, result.verdict or "", shifts, metric_tables.note_on_solo(arm, policy))


def slice_groups(result: Result, policy: Policy) -> Iterator[SliceGroup]:
    """The primary's slices, and then each classifier's classes."""
    groups: dict[tuple[str, bool], list[int]] = {}
    for at, rule in enumerate(policy.slices if result.comparisons else ()):
        groups.setdefault((rule.metric, bool(rule.slice and rule.slice.is_class)), []).append(at)
    for (name, of_classes), places in groups.items():
        metric = policy.metrics[name]
        scales = Scales(
            (metric, policy.slices[at], each.slices[at].change)
            for each in result.comparisons
            for at in places
        )
        rows = [_slice_shifts(at, scales, result, policy) for at in places]
        tested = [(policy.slices[at], result.comparisons[0].slices[at]) for at in places]
        yield SliceGroup(
            name, of_classes, f"{rules.unit(policy)}s", rows, metric_tables.note_on_slices(tested)
        )


def _slice_shifts(at: int, scales: Scales, result: Result, policy: Policy) -> SliceShifts:
    rule, shifts = policy.slices[at], []
    metric = policy.metrics[rule.metric]
    for compared in result.comparisons:
        own = compared.slices[at]
        row = metric_tables.slice_row(rule, own, compared, policy)
        tone = _tone(metric, rule, own.change, compared, is_cause=any(c.slice == at for c in compared.causes))
        mark = scales.mark(metric, rule, own.change, with_estimate=not result.stop)
        estimate = "" if result.stop else row.change
        shifts.append(Shift(row.control, row.treatment, estimate, row.interval, row.outcome, tone, mark))
    first = result.comparisons[0].slices[at]
    units = max(each.slices[at].change.units for each in result.comparisons)
    return SliceShifts(at, first.column, first.value, f"{units:,}", shifts)


def _tone(metric: Metric, rule: Rule, change: Change, compared: Compared, *, is_cause: bool) -> Tone:
    """Only what the verdict read is coloured. `is_cause` says that it counts against the treatment."""
    if compared.verdict is None:
        return "plain"
    if is_cause:
        return (
            "bad"
            if compared.verdict == "REGRESSION" and not _is_only_in_doubt(metric, rule, change)
            else "warn"
        )
    if change.role == "shown":
        return "plain"
    moved = rules.direction(metric, change, compared.tail if rule.role == "primary" else None)
    if moved < 0:
        return "warn" if checks.clears(rule, metric, (change.low, change.high)) else "bad"
    return "good" if moved else "plain"


def _is_only_in_doubt(metric: Metric, rule: Rule, change: Change) -> bool:
    """A guardrail that was neither shown to hold nor to fall."""
    return rule.must_be_shown and not (rule.has_limit or change.new_failures or checks.fell(metric, change))


class TradeOffPoint(msgspec.Struct, frozen=True):
    across: float
    up: float
    amount: str
    value: str


class TradeOff(msgspec.Struct, frozen=True):
    """The primary against what each target takes."""

    amount: str  # the metric across the plot
    points: list[TradeOffPoint]  # by target


def trade_off(result: Result, policy: Policy) -> TradeOff | None:
    """With several treatments, on the first amount that is known for every target."""
    primary, arms = policy.primary, result.targets.values()
    if len(result.comparisons) < 2 or primary.relative:
        return None
    for amount in (policy.metrics[name] for name in ("cost", "tokens", "latency") if name in policy.metrics):
        pairs = [(getattr(arm.metrics.get(amount.name), "value", None), arm.mean) for arm in arms]
        points = [
            TradeOffPoint(x, y, figures.value(amount, x), figures.value(primary, y))
            for x, y in pairs
            if x is not None and y is not None
        ]
        if len(points) == len(arms) and len({each.across for each in points}) > 1:
            return TradeOff(amount.name, points)
    return None
