"""The tables that follow the metrics. One that is listed in `SECTIONS` appears in every format."""

import json
import shlex
from collections.abc import Callable

from omk_policy.release.policy import RUBRIC
from omk_runtime.plan.targets import AppTarget, ColumnTarget, CommandTarget, ModelTarget, PythonTarget, Target
from omk_runtime.report import figures, unobserved
from omk_runtime.report.figures import UNKNOWN, cost, count, gaps, score
from omk_runtime.report.rules import describe_rules, unit
from omk_runtime.report.tables import Depth, Table
from omk_runtime.runs.result import Result
from omk_runtime.scoring.scheme import clip
from omk_runtime.store.runfile import RunFile


def _number(number: int | None) -> str:
    return UNKNOWN if number is None else f"{number:,}"


def _wins(result: Result, run: RunFile) -> Table:
    title, compared = f"Wins and losses on {run.plan.policy.primary.name}", result.comparisons
    rows = [
        (c.treatment, *map(_number, (c.losses, c.ties, c.wins)), figures.p_value(c.p_value)) for c in compared
    ]
    return Table(title, ("treatment", "losses", "ties", "wins", "p"), rows)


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


def _corrected(result: Result, run: RunFile) -> Table | None:
    rated = [(each.treatment, each.ratings) for each in result.comparisons if each.ratings]
    if not rated:
        return None
    metric = run.plan.policy.metrics[RUBRIC]
    rows = [
        (
            f"{name}, {way}",
            figures.change(metric, c.estimate),
            figures.span(metric, c.low, c.high),
            _number(c.units),
        )
        for name, found in rated
        for way, c in (
            ("by the judge", next(iter(found.judged.values()))),
            ("by the ratings alone", found.alone),
            ("corrected", found.corrected),
        )
    ]
    units = f"{unit(run.plan.policy)}s"
    known = [
        f"{score(found.correlation)} for {name}" for name, found in rated if found.correlation is not None
    ]
    note = "The ratings remove the judge's bias."
    if known:
        note += f" Its differences correlate with people's at ρ = {', '.join(known)}."
        note += " The judge saves at most a share ρ² of the ratings."
    return Table("With human ratings", ("with human ratings", "change", "interval", units), rows, note)


def _bias(result: Result, _: RunFile) -> Table:
    arms = {name: b for each in result.comparisons if each.ratings for name, b in each.ratings.bias.items()}
    rows = [
        (n, figures.signed(b.estimate), figures.interval(b.low, b.high, sign=True)) for n, b in arms.items()
    ]
    note = "The judge's score minus the rating. It favours the target for which this is higher."
    return Table("The judge's bias", ("judge's bias", "mean", "interval"), rows, note)


def _missing(result: Result, _: RunFile) -> Table:
    lost = {name: gaps(arm.coverage) for name, arm in result.targets.items()}
    kinds = list(dict.fromkeys(kind for each in lost.values() for kind in each))
    rows = [
        (
            *(name, f"{arm.coverage.observed:,} of {arm.coverage.planned:,}"),
            *(_number(lost[name].get(kind, 0)) for kind in kinds),
            unobserved.causes(arm.unobserved),
        )
        for name, arm in result.targets.items()
        if kinds
    ]
    note = "Counted in readings. What was not observed is never scored."
    return Table("Missing evidence", ("target", "observed", *kinds, "causes"), rows, note)


def _agreement(result: Result, run: RunFile) -> Table:
    rows = [
        (dimension, name, score(each.pearson), score(each.mean_abs_diff))
        for name, arm in result.targets.items()
        for dimension, each in arm.agreement.items()
        if len(run.plan.design.judges) > 1
    ]
    rows += [
        ("side by side", each.treatment, score(side.agreement.pearson), score(side.agreement.mean_abs_diff))
        for each in result.comparisons
        if (side := each.side_by_side) and len(side.orders) > 1
    ]
    check = run.plan.policy.judge_check
    close = f", or lie within {check.closeness:g} of each other" if check.closeness else ""
    note = f"Judges agree if they correlate at {check.pearson:g} or more{close}."
    header = ("dimension", "target", "correlation", "mean gap")
    return Table("Judge agreement", header, sorted(rows, key=lambda row: row[0]), note)


def _spending(result: Result, _: RunFile) -> Table:
    used = result.usage
    parties = {"spent": used.targets, "on grading": used.evaluators}
    if used.users:
        parties["on the simulated user"] = used.users
    rows = [
        (
            name,
            *(
                cost(each[name]).removeprefix("cost ") if name in each else UNKNOWN
                for each in parties.values()
            ),
            _number(used.targets[name].reused if name in used.targets else 0),
        )
        for name in result.targets
        if used.targets or used.evaluators
    ]
    note = (
        "Reused answers keep their first cost and latency as metrics, and spend nothing."
        if used.reused
        else ""
    )
    return Table("Spending", ("target", *parties, "answers reused"), rows, note)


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
    stopping = "sequential" if policy.sequential else "fixed"
    rows = [
        *((name, _described(run.plan.targets[name])) for name in design.targets),
        ("Samples", f"{len(design.samples):,}, {count(design.trials, 'trial')} each"),
        ("Judges", ", ".join(design.judges)),
        *(describe_rules(policy) if run.format > 1 else ()),
        (
            "Decision",
            f"{policy.standard}, {policy.design}, alpha {policy.alpha:g}, "
            f"missing: {policy.missing}, stopping: {stopping}",
        ),
        ("Reason codes", ", ".join(result.decision.reasons)),
        ("Run", result.run_id),
        ("Plan digest", result.plan_digest),
        ("Result digest", result.result_digest),
    ]
    return Table("Plan", (), [row for row in rows if row[1]], prose=True)


SECTIONS: list[tuple[Depth, Callable[[Result, RunFile], Table | None]]] = [
    (Depth.COMMENT, _missing),
    (Depth.SUMMARY, _orders),
    (Depth.SUMMARY, _corrected),
    (Depth.SUMMARY, _bias),
    (Depth.COMMENT, _wins),
    (Depth.COMMENT, _agreement),
    (Depth.COMMENT, _spending),
    (Depth.FULL, _plan),
]
