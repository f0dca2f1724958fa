"""The tables of a report. To add one to every format, write its function and name it in `SECTIONS`."""

import json
import math
import shlex
from collections.abc import Callable, Sequence
from enum import IntEnum
from statistics import fmean, median
from typing import Literal

import msgspec

from omk_runtime.evaluators.scheme import clip
from omk_runtime.plan.targets import AppTarget, ColumnTarget, CommandTarget, ModelTarget, PythonTarget, Target
from omk_runtime.report.figures import (
    UNKNOWN,
    as_win_rate,
    confidence,
    cost,
    count,
    gaps,
    interval,
    latency,
    listing,
    p_value,
    percent,
    score,
    signed,
    usd,
)
from omk_runtime.report.samples import Use
from omk_runtime.report.side_by_side import bar_of
from omk_runtime.runs.result import Compared, Result
from omk_runtime.store.runfile import RunFile
from omk_stats.analysis import Bound, Contrast
from omk_stats.method import HIGHEST, LOWEST, win_rate

Values = Sequence[float | None]


class Depth(IntEnum):
    SUMMARY = 0  # the end of a run
    COMMENT = 1  # a pull request
    FULL = 2


class Plot(msgspec.Struct, frozen=True):
    """A drawing beside some of a table's columns, with one mark for each row.

    Its values are, by kind: `effect` and `score`, (estimate, low, high); `bar`, (length, tick);
    `split`, (losses, ties, wins).
    """

    title: str
    kind: Literal["effect", "score", "bar", "split"]
    columns: Sequence[int]
    values: Sequence[Values]
    line: float | None = None  # a threshold
    note: str = ""
    scale: tuple[float, float] | None = None  # by default, what the values need
    verdicts: Sequence[str | None] = ()  # which colour the marks


class Table(msgspec.Struct, frozen=True):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    plots: Sequence[Plot] = ()  # a page shows these in the table's place
    prose: bool = False  # its cells are text, not figures


def _number(number: int | None) -> str:
    return UNKNOWN if number is None else f"{number:,}"


def _verdict(compared: Compared, part: str) -> str | None:
    """What the composite or the side-by-side says by itself."""
    return compared.parts.get(part, compared).verdict


def _effects(contrasts: Sequence[Contrast | Bound], title: str, columns: Sequence[int], run: RunFile) -> Plot:
    policy = run.plan.policy
    margin = policy.method.margin
    bar = -margin if margin else policy.trivially_small_difference
    note = f"To ship, the whole interval must clear the dashed line at {signed(bar)}."
    values = [(each.estimate, each.low, each.high) for each in contrasts]
    verdicts = [_verdict(each, "composite") if isinstance(each, Compared) else None for each in contrasts]
    return Plot(title, "effect", columns, values, bar, note, verdicts=verdicts)


def _comparisons(result: Result, run: RunFile) -> Table | None:
    if not (compared := result.comparisons) or run.plan.policy.method.side_by_side == "alone":
        return None
    control, level = compared[0].control, confidence(compared[0].level)
    title = f"Change against {control}"
    header = (f"against {control}", "change", f"{level} interval", "wins", "losses", "ties", "p", "verdict")
    rows = [
        (
            *(each.treatment, signed(each.estimate), interval(each.low, each.high, sign=True)),
            *map(_number, (each.wins, each.losses, each.ties)),
            *(p_value(each.p_value), _verdict(each, "composite") or UNKNOWN),
        )
        for each in compared
    ]
    splits = [(each.losses, each.ties, each.wins) for each in compared]
    plots = (
        _effects(compared, title + ("" if result.verdict else ", on what was observed"), (1, 2, 7), run),
        Plot("Wins and losses", "split", (4, 5, 3, 6), splits, note="Losses are hatched; wins are solid."),
    )
    return Table(title, header, rows, plots=plots)


def _win_rates(result: Result, run: RunFile) -> Table | None:
    found = [
        (each.treatment + end, contrast, None if end else _verdict(each, "side_by_side"))
        for each in result.comparisons
        if (side := each.side_by_side)
        for end, contrast in (("", side.contrast), (", at worst", side.worst), (", at best", side.best))
        if contrast
    ]
    if not found:
        return None
    control, level = result.comparisons[0].control, confidence(result.comparisons[0].level)
    header = (f"beside {control}", "win rate", f"{level} interval", "wins", "losses", "ties", "p", "verdict")
    rows = [
        (
            *(name, as_win_rate(each.estimate)),
            UNKNOWN if each.low is None else f"{as_win_rate(each.low)} to {as_win_rate(each.high)}",
            *map(_number, (each.wins, each.losses, each.ties)),
            *(p_value(each.p_value), verdict or UNKNOWN),
        )
        for name, each, verdict in found
    ]
    rates = [
        [x if x is None else 100 * win_rate(x) for x in (e.estimate, e.low, e.high)] for _, e, _ in found
    ]
    title, bar = f"Side by side with {control}", bar_of(run.plan.policy)
    note = f"Ties count as half. To ship, the whole interval must clear the dashed line at {percent(bar)}."
    splits = [(each.losses, each.ties, each.wins) for _, each, _ in found]
    plots = (
        Plot(title, "score", (1, 2, 7), rates, 100 * bar, note, (0, 100), [verdict for *_, verdict in found]),
        Plot("Preferences", "split", (4, 5, 3, 6), splits, note="Losses are hatched; wins are solid."),
    )
    return Table(title, header, rows, plots=plots)


def _orders(result: Result, _: RunFile) -> Table:
    rows = [
        (
            *(judge, each.treatment, _number(n.won + n.lost + n.tied)),
            *map(_number, (n.first_twice, n.second_twice, n.tied_once, n.unobserved)),
        )
        for each in result.comparisons
        for judge, n in (each.side_by_side.orders.items() if each.side_by_side else ())
    ]
    header = ("judge", "treatment", "consistent", "first twice", "second twice", "tied once", "unobserved")
    return Table("Both orders", header, rows, "A preference that changes with the order counts as a tie.")


def _bounds(result: Result, run: RunFile) -> Table:
    ends = [
        (f"{each.treatment}, at {end}", contrast)
        for each in result.comparisons
        for end, contrast in (("worst", each.worst), ("best", each.best))
        if contrast
    ]
    title = "With unobserved readings at their extremes"
    rows = [(name, signed(each.estimate), interval(each.low, each.high, sign=True)) for name, each in ends]
    plot = _effects([contrast for _, contrast in ends], title, (1, 2), run)
    return Table(title, ("with what is unobserved", "change", "interval"), rows, plots=[plot])


def _corrected(result: Result, run: RunFile) -> Table:
    ways = [
        (f"{each.treatment}, {way}", found)
        for each in result.comparisons
        if each.ratings
        for way, found in (
            ("by the judge", each.worst or each),
            ("by the ratings alone", each.ratings.alone),
            ("corrected", each.ratings.corrected),
        )
    ]
    title, header = "With human ratings", ("with human ratings", "change", "interval", "units")
    rows = [(n, signed(e.estimate), interval(e.low, e.high, sign=True), _number(e.units)) for n, e in ways]
    return Table(title, header, rows, plots=[_effects([each for _, each in ways], title, (1, 2, 3), run)])


def _bias(result: Result, _: RunFile) -> Table:
    arms = {name: b for each in result.comparisons if each.ratings for name, b in each.ratings.bias.items()}
    rows = [(name, signed(b.estimate), interval(b.low, b.high, sign=True)) for name, b in arms.items()]
    note = "The judge's score minus the rating. It favours the arm where this is higher."
    return Table("The judge's bias", ("judge's bias", "mean", "interval"), rows, note)


def _missing(result: Result, _: RunFile) -> Table:
    lost = {name: gaps(arm.coverage) for name, arm in result.targets.items()}
    kinds = list(dict.fromkeys(kind for each in lost.values() for kind in each))
    rows = [
        (
            *(name, f"{arm.coverage.observed:,} of {arm.coverage.planned:,}"),
            *(_number(lost[name].get(kind, 0)) for kind in kinds),
            listing(arm.unobserved),
        )
        for name, arm in result.targets.items()
        if kinds
    ]
    note = "Counted in readings. What was not observed is never scored."
    return Table("Missing evidence", ("target", "observed", *kinds, "causes"), rows, note)


def _scores(result: Result, run: RunFile) -> Table:
    arms = result.targets
    rows = [
        (
            *(name, score(arm.mean), interval(arm.low, arm.high), _number(arm.units)),
            ", ".join(f"{layer} {score(mean)}" for layer, mean in arm.layers.items()),
        )
        for name, arm in arms.items()
        if run.plan.policy.method.side_by_side != "alone"
    ]
    header = ("target", "score", f"{confidence(run.plan.policy.method.alpha)} interval", "units", "layers")
    values = [(arm.mean, arm.low, arm.high) for arm in arms.values()]
    plot = Plot("Scores", "score", (1, 2, 3), values, scale=(LOWEST, HIGHEST))
    return Table("Scores", header, rows, plots=[plot])


def _means(result: Result, part: Literal["layer", "dimension"], gate: float | None = None) -> Table:
    means = {name: getattr(arm, f"{part}s") for name, arm in result.targets.items()}
    keys = dict.fromkeys(key for each in means.values() for key, mean in each.items() if mean is not None)
    found = [(key, name, each.get(key)) for key in keys for name, each in means.items()]
    note = f"The dashed line is the gate: a mean of {gate:g}." if gate else ""
    title, values = f"{part.title()}s", [(mean,) for *_, mean in found]
    plot = Plot(title, "score", (1, 2), values, gate, note, (LOWEST, HIGHEST))
    return Table(title, (part, "target", "mean"), [(*names, score(x)) for *names, x in found], plots=[plot])


def _agreement(result: Result, run: RunFile) -> Table:
    rows = [
        (dimension, name, score(each.pearson), score(each.mean_abs_diff))
        for name, arm in result.targets.items()
        for dimension, each in arm.agreement.items()
        if len(run.plan.design.members) > 1
    ]
    rows += [
        ("side by side", each.treatment, score(side.agreement.pearson), score(side.agreement.mean_abs_diff))
        for each in result.comparisons
        if (side := each.side_by_side) and len(side.orders) > 1
    ]
    policy = run.plan.policy
    close = f", or lie within {policy.judge_closeness:g} of each other" if policy.judge_closeness else ""
    note = f"Judges agree if they correlate at {policy.judge_dissent_pearson:g} or more{close}."
    header = ("dimension", "target", "correlation", "mean gap")
    return Table("Judge agreement", header, sorted(rows, key=lambda row: row[0]), note)


def _usage(result: Result, run: RunFile) -> Table | None:
    uses: dict[str, dict[tuple[str, int], Use]] = {name: {} for name in result.targets}
    for answer in run.answers():
        if (at := answer.at).evaluator is None:
            uses[at.target].setdefault((at.sample, at.trial), Use()).add(answer)
    if not result.usage.targets and not result.usage.evaluators:
        return None
    rows, costs, times = [], [], []
    for name, units in uses.items():
        made = [use for use in units.values() if use.delivered]
        prices = [use.cost_usd for use in made if use.cost_usd is not None]
        price = fmean(prices) if made and len(prices) == len(made) else None
        basis = "estimated" if any(use.cost_basis == "estimated" for use in made) else "reported"
        ms = sorted(use.latency_ms for use in made if use.latency_ms is not None)
        time = (median(ms), ms[math.ceil(0.95 * len(ms)) - 1]) if ms else (None, None)
        accounts = (each.get(name) for each in (result.usage.targets, result.usage.evaluators))
        rows.append(
            (
                name,
                UNKNOWN if not made else "unknown" if price is None else f"{usd(price)} ({basis})",
                *(cost(each).removeprefix("cost ") if each else UNKNOWN for each in accounts),
                *map(latency, time),
                _number(sum(use.reused for use in made)),
            )
        )
        costs.append((price,))
        times.append(time)
    header = ("target", "per output", "spent", "on grading", "median", "p95", "reused")
    note = "Reused outputs keep their first cost and latency, and spend nothing."
    ticks = "The bar is the median, and the tick is p95. Queueing is left out."
    plots = (
        Plot("Cost", "bar", (1, 2, 3), costs, note=note if result.usage.reused else ""),
        Plot("Latency", "bar", (4, 5, 6), times, note=ticks),
    )
    return Table("Cost and latency", header, rows, note if result.usage.reused else "", plots)


def _described(target: Target) -> str:
    match target:
        case ModelTarget(model=model):
            what = f"{model.provider}/{model.name} {json.dumps(model.params) if model.params else ''}"
        case ColumnTarget():
            what = f"the column {target.column}"
        case CommandTarget():
            what = shlex.join(target.argv)
        case PythonTarget():
            what = target.code.ref
        case AppTarget():
            what = target.url
    return f"{what}\n{clip(getattr(target, 'system', None) or '', 600)}".strip()


def _plan(result: Result, run: RunFile) -> Table:
    design, policy = run.plan.design, run.plan.policy
    method = policy.method
    margin = f", non-inferiority margin {method.margin:g}" if method.margin else ""
    rows = [
        *((name, _described(run.plan.targets[name])) for name in design.targets),
        ("Samples", f"{len(design.cases):,}, {count(design.trials, 'trial')} each"),
        ("Judges", ", ".join(design.members)),
        (
            "Decision",
            f"{policy.standard}, {method.design}, alpha {method.alpha:g}{margin}, "
            f"{method.resamples:,} draws, missing: {method.missing}, stopping: {method.stopping}",
        ),
        ("Reason codes", ", ".join(result.decision.reasons)),
        ("Plan digest", result.plan_digest),
        ("Result digest", result.result_digest),
    ]
    return Table("Plan", (), [row for row in rows if row[1]], prose=True)


SECTIONS: list[tuple[Depth, Callable[[Result, RunFile], Table | None]]] = [
    (Depth.COMMENT, _missing),
    (Depth.SUMMARY, _comparisons),
    (Depth.SUMMARY, _win_rates),
    (Depth.SUMMARY, _orders),
    (Depth.SUMMARY, _corrected),
    (Depth.SUMMARY, _bias),
    (Depth.SUMMARY, _bounds),
    (Depth.SUMMARY, _scores),
    (Depth.FULL, lambda result, run: _means(result, "layer", run.plan.policy.layer_score)),
    (Depth.COMMENT, lambda result, _: _means(result, "dimension")),
    (Depth.COMMENT, _agreement),
    (Depth.COMMENT, _usage),
    (Depth.FULL, _plan),
]
