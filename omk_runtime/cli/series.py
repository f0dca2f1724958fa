import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from omk_runtime.cli import NO_VERDICT, options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import find_run

if TYPE_CHECKING:
    from omk_policy.release.series import Member
    from omk_runtime.store.runfile import RunFile
    from omk_stats.method import Method


@click.command("series")
@click.argument("names", nargs=-1, metavar="RUN RUN... | --repeat N [SUITE]")
@click.option(
    "--repeat", type=click.IntRange(2), metavar="N", help="Make N runs, each with the whole budget."
)
@click.option("--max-sd", default=0.25, show_default=True, help="Run means that vary more are unstable.")
@options.overrides
@options.fail_on
@options.as_json
def command(
    names: Sequence[str],
    repeat: int | None,
    max_sd: float,
    overrides: Sequence[str],
    fail_on: str,
    as_json: bool,
) -> None:
    """Tell whether whole runs of one plan give one result. Runs are never pooled."""
    import msgspec

    from omk_policy.release.series import SeriesPolicy, decide_series
    from omk_runtime.report.series import summary
    from omk_runtime.store.runfile import RunFile

    if len(names) > 1 if repeat else len(names) < 2 or overrides:
        fix = "omk series RUN RUN..., or omk series --repeat N [SUITE] [--set KEY=VALUE]"
        raise InputError("a series is two or more stored runs, or one suite to repeat", fix)
    if not 0 <= max_sd <= 4:
        raise InputError(f"--max-sd is {max_sd:g}", "give a number from 0 to 4")
    paths = list(_repeat(repeat, Path(*names), overrides) if repeat else map(find_run, names))
    with ExitStack() as stack:
        runs = sorted(
            (stack.enter_context(RunFile.open(path)) for path in paths), key=lambda run: run.origin.id
        )
        _check(runs)
        policy = SeriesPolicy(1, runs[0].origin.plan_digest, repeat or len(runs), max_sd)
        series = decide_series(policy, [_member(run) for run in runs])
    click.echo(msgspec.json.format(msgspec.json.encode(series)) if as_json else "\n".join(summary(series)))
    failed = {"any": not series.passed, "regression": series.verdict == "REGRESSION", "never": False}
    sys.exit(NO_VERDICT if series.verdict is None else int(failed[fail_on]))


def _repeat(times: int, source: Path, overrides: Sequence[str]) -> Iterator[Path]:
    """Stop at a run with no verdict, since the series can then have none."""
    from msgspec.structs import asdict

    from omk_runtime.cli.running import note, watch
    from omk_runtime.report.preview import warnings
    from omk_runtime.runs.launch import start

    with closing(options.load_suite(source, None, None, (), None, (), overrides)) as suite:
        _check_method(suite.plan.policy.method)
        caps = [f"{name} {cap * times:,.10g}" for name, cap in asdict(suite.config.budget).items() if cap]
        spend = f", each with the whole budget, so in all up to: {', '.join(caps)}" if caps else ""
        note([f"this makes {times} full runs{spend}", *suite.notes, *warnings(suite.plan)])
        for n in range(1, times + 1):
            with start(suite) as ready:
                result, interrupted = watch(ready)
            note([f"run {n} of {times}, {result.run_id}: {result.verdict or result.message or 'no verdict'}"])
            if interrupted:
                sys.exit(interrupted)
            yield Path(result.path)
            if result.verdict is None:
                return


def _check_method(method: "Method") -> None:
    if method.stopping == "sequential":
        cause = "a sequential run may stop after a few samples, so its means are too rough to show stability"
        raise InputError(cause, "make whole runs: omk series --repeat N --set decision.stopping=fixed")
    if method.subset:
        cause = "each run takes human ratings of its own, so no two such verdicts are of one plan"
        raise InputError(
            cause, "use runs without them: omk series --repeat N --set decision.human_ratings=null"
        )


def _check(runs: "Sequence[RunFile]") -> None:
    """Refuse runs that are not independent repeats of one plan."""
    from omk_runtime.runs.differences import first_difference
    from omk_stats.records import fingerprint

    ids, first, fix = [run.origin.id for run in runs], runs[0], "make fresh runs: omk series --repeat N"
    _check_method(first.plan.policy.method)
    if twice := [name for name in ids if ids.count(name) > 1]:
        raise InputError(f"run {twice[0]} is given twice", "name each run once")
    # By content, so that answers which came by way of a third run or a recording are found too.
    borrowers = [run for run in runs if run.origin.borrowed]
    taken = {fingerprint((a.key, a.outcome)): run for run in borrowers for a in run.answers() if a.reused}
    for run in runs:
        for answer in run.answers() if taken else ():
            if (other := taken.get(fingerprint((answer.key, answer.outcome)), run)) is not run:
                cause = f"{other.origin.id} reuses answers that {run.origin.id} has, so it is no repeat"
                raise InputError(cause, fix)
        if changed := first_difference(first.plan, run.plan):
            what = f"`{changed.path}` is {changed.old!r:.60} in one, and {changed.new!r:.60} in the other"
            if changed.path == "samples":
                what = f"sample {next(n for n in run.samples if run.samples[n] != first.samples[n])} differs"
            raise InputError(f"{ids[0]} and {run.origin.id} are of different plans: {what}", fix)


def _member(run: "RunFile") -> "Member":
    from omk_policy.release.series import Member
    from omk_runtime.runs.result import read_result
    from omk_stats.design import id_order
    from omk_stats.numbers import mean

    scores: dict[str, list[tuple[bytes, int, float]]] = {name: [] for name in run.plan.design.targets}
    for rows in (each.rows for each in run.units()):
        if rows.composite and rows.composite.score is not None:
            scores[rows.target].append((id_order(rows.sample), rows.trial, rows.composite.score))
    means = {name: mean([x for *_, x in sorted(own)]) if own else None for name, own in scores.items()}
    result = read_result(run)
    if run.plan.policy.method.side_by_side == "alone":
        means.clear()
    for each in result.comparisons:
        if side := each.side_by_side:  # on the scale of `--max-sd`, where a loss is 1 and a win is 5
            rate = side.win_rate
            means[f"{each.treatment}, side by side"] = None if rate is None else 1 + 4 * rate
    return Member(result.run_id, result.result_digest, result.decision, means)
