"""All that the page shows above its samples, in the order in which a reader needs it."""

import msgspec

from omk_policy.release import Metric, Policy
from omk_runtime.report import figures, metric_tables, rules
from omk_runtime.report.confusion import Matrix
from omk_runtime.report.decided import as_decided, deciding, objections
from omk_runtime.report.next_step import SEE_REPORT
from omk_runtime.report.page.comparisons import (
    SliceGroup,
    TradeOff,
    TreatmentShifts,
    slice_groups,
    trade_off,
    treatment_shifts,
)
from omk_runtime.report.page.meanings import Meanings
from omk_runtime.report.page.search import SearchFacts
from omk_runtime.report.page.setup import Setup, setup_of
from omk_runtime.report.sections import SECTIONS
from omk_runtime.report.tables import Depth, Table
from omk_runtime.report.view import view_of
from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import Origin, RunFile


class Said(msgspec.Struct, frozen=True):
    """In its sentences, `backticks` set off a command or a key."""

    label: str
    headline: str
    passed: bool = False
    alerts: list[str] = []
    remarks: list[str] = []
    next_step: str = ""


class MetricFacts(msgspec.Struct, frozen=True):
    name: str
    role: str
    meaning: str
    demand: str  # what the verdict asks of it
    leads: bool  # it is in sight from the start. The others say nothing new
    unit: str
    decimals: int  # of a score in points
    sign: int
    even: float | None
    is_fault: bool
    classifier: str | None  # the metric under which its picks are


class Confusion(msgspec.Struct, frozen=True):
    metric: str
    matrices: list[Matrix]  # by target


class Start(msgspec.Struct, frozen=True):
    """What the page shows until the reader chooses: whatever the verdict, or the lack of one, came from."""

    target: int = 0
    metric: str = ""
    show: str = "all"


class Overview(msgspec.Struct, frozen=True):
    verdict: Said
    setup: Setup
    stamp: list[str]  # when, and by which label and commit
    name: str = ""  # what a command takes for this run
    start: Start = Start()
    best: str | None = None
    metrics: list[MetricFacts] = []  # the primary first
    treatments: list[TreatmentShifts] = []  # or the only target
    trade_off: TradeOff | None = None
    slices: list[SliceGroup] = []
    confusions: list[Confusion] = []
    tables: list[Table] = []
    notes: list[str] = []
    search: SearchFacts | None = None


def overview_of(result: Result, run: RunFile) -> Overview:
    view, policy = view_of(result, run, Depth.SUMMARY), run.plan.policy
    result = as_decided(result, policy) if run.format > 1 else result
    every, leading = (_listed(result, policy, depth) for depth in (Depth.FULL, Depth.SUMMARY))
    meanings, names = Meanings(run), {each.name for each in leading}
    tables = (section(result, run) for _, section in SECTIONS)
    step = view.next_step.partition(SEE_REPORT)[0]
    return Overview(
        verdict=Said(view.label, view.headline, result.passed, view.alerts, view.remarks, step),
        setup=setup_of(run),
        stamp=_stamp(run.origin),
        name=view.name,
        start=_start(result, policy),
        best=result.decision.best,
        metrics=[_facts(each, meanings.of(each), policy, leads=each.name in names) for each in every],
        treatments=treatment_shifts(result, policy, every, leading),
        trade_off=trade_off(result, policy),
        slices=[*slice_groups(result, policy)],
        confusions=_confusions(result, policy),
        tables=[table for table in tables if table and table.rows],
        notes=[*view.notes, view.verify],
    )


def _stamp(origin: Origin) -> list[str]:
    when = f"{origin.created[:16].replace('T', ' ')} UTC"
    return [*filter(None, [when, origin.label, figures.commit(origin.commit)])]


def _listed(result: Result, policy: Policy, depth: Depth) -> list[Metric]:
    listed = metric_tables.listed_metrics(policy, [*result.targets.values()], depth)
    return sorted(listed, key=lambda each: each != policy.primary)


def _facts(metric: Metric, meaning: str, policy: Policy, *, leads: bool) -> MetricFacts:
    demands = (rules.demand(rule, metric, policy) for rule in rules.every_rule(metric.name, policy))
    return MetricFacts(
        name=metric.name,
        role=metric_tables.label_and_role(metric, policy)[1],
        meaning=meaning,
        demand=", and ".join(filter(None, demands)),
        leads=leads,
        unit=metric.unit,
        decimals=figures.score_decimals(metric),
        sign=metric.sign,
        even=metric.even,
        is_fault=metric.purpose == "faults",
        classifier=metric.source if metric.figure else None,
    )


def _start(result: Result, policy: Policy) -> Start:
    names, metric = [*result.targets], policy.primary.name
    lacking = [sum(figures.gaps(arm.coverage).values()) for arm in result.targets.values()]
    show = "missing" if result.verdict is None and not result.is_quick_try and any(lacking) else "all"
    if not result.comparisons:
        return Start(0, metric, show)
    if show == "missing":
        return Start(max(range(1, len(names)), key=lacking.__getitem__), metric, show)
    compared = deciding(result)
    if compared.verdict == "REGRESSION":
        metric = next((each.metric for each in objections(compared) if each.metric), metric)
    return Start(names.index(compared.treatment), metric)


def _confusions(result: Result, policy: Policy) -> list[Confusion]:
    found = []
    for name in policy.metrics:
        matrices = [
            getattr(arm.metrics.get(name), "confusion", None) or {} for arm in result.targets.values()
        ]
        if any(matrices):
            found.append(Confusion(name, matrices))
    return found
