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
    from omk_policy.release import Metric, Policy
    from omk_policy.release.series import SeriesRun
    from omk_runtime.plan import Plan
    from omk_runtime.store.runfile import RunFile


@click.command("series")
@click.argument("names", nargs=-1, metavar="RUN RUN... | --repeat N [SUITE]")
@click.option(
    "--repeat", type=click.IntRange(2), metavar="N", help="Make N runs, each with the whole budget."
)
@click.option(
    "--max-sd",
    metavar="AMOUNT",
    help="A primary that varies more is unstable: 5%, 0.25. Default: "
    "a sixteenth of its range, or 10% of a cost, token count or latency.",
)
@options.overrides
@options.fail_on
@options.as_json
def command(
    names: Sequence[str],
    repeat: int | None,
    max_sd: str | None,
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
    paths = list(_repeat(repeat, Path(*names), overrides, max_sd) if repeat else map(find_run, names))
    with ExitStack() as stack:
        runs = sorted(
            (stack.enter_context(RunFile.open(path)) for path in paths), key=lambda run: run.origin.id
        )
        _check(runs)
        primary, planned = runs[0].plan.policy.primary, repeat or len(runs)
        policy = SeriesPolicy(2, runs[0].origin.plan_digest, planned, primary.name, *_limit(max_sd, primary))
        series = decide_series(policy, [_member(run) for run in runs])
    click.echo(
        msgspec.json.format(msgspec.json.encode(series)) if as_json else "\n".join(summary(series, primary))
    )
    failed = {"any": not series.passed, "regression": series.verdict == "REGRESSION", "never": False}
    sys.exit(NO_VERDICT if series.verdict is None else int(failed[fail_on]))


def _limit(max_sd: str | None, primary: "Metric") -> tuple[float, bool]:
    from omk_policy.release import Conflict
    from omk_policy.release.series import read_max_sd

    try:
        return read_max_sd(max_sd, primary)
    except Conflict as error:
        raise InputError(error.cause, error.fix, place="--max-sd") from None


def _repeat(times: int, source: Path, overrides: Sequence[str], max_sd: str | None) -> Iterator[Path]:
    """Stop at a run with no verdict, since the series can then have none."""
    from msgspec.structs import asdict

    from omk_runtime.cli.running import note, watch
    from omk_runtime.report.preview import warnings
    from omk_runtime.runs.launch import start

    with closing(options.load_suite(source, None, None, (), None, (), overrides)) as suite:
        _check_policy(suite.plan.policy)
        _limit(max_sd, suite.plan.policy.primary)  # a misspelt one should cost no run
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


def _check_policy(policy: "Policy") -> None:
    if policy.sequential:
        cause = "a sequential run may stop after a few samples, so its means are too rough to show stability"
        raise InputError(cause, "make whole runs: omk series --repeat N --set decision.stopping=fixed")
    if policy.ratings:
        cause = "each run takes human ratings of its own, so no two such verdicts are of one plan"
        raise InputError(
            cause, "use runs without them: omk series --repeat N --set decision.human_ratings=null"
        )


def _check(runs: "Sequence[RunFile]") -> None:
    """Refuse runs that are not independent repeats of one plan."""
    from omk_runtime.runs.differences import first_difference
    from omk_stats.records import fingerprint

    ids, first, fix = [run.origin.id for run in runs], runs[0], "make fresh runs: omk series --repeat N"
    _check_policy(first.plan.policy)
    if twice := [name for name in ids if ids.count(name) > 1]:
        raise InputError(f"run {twice[0]} is given twice", "name each run once")
    # By content, so that answers which came by way of a third run or a recording are found too.
    borrowers = [run for run in runs if run.origin.borrowed]
    taken = {run: {fingerprint((a.key, a.outcome)) for a in run.answers() if a.reused} for run in borrowers}
    for run in runs:
        held = {fingerprint((each.key, each.outcome)) for each in run.answers()} if taken else set()
        for other, reused in taken.items():
            # A few fresh answers may have the same text and latency by chance.
            if other is not run and len(reused & held) > len(reused) / 4:
                cause = f"{other.origin.id} reuses answers that {run.origin.id} has, so it is no repeat"
                raise InputError(cause, fix)
        written = first_difference(_as_written(first.plan), _as_written(run.plan))
        if changed := written or first_difference(first.plan, run.plan):
            what = f"`{changed.path}` is {changed.old!r:.60} in one, and {changed.new!r:.60} in the other"
            if changed.path == "samples":
                what = f"sample {next(n for n in run.samples if run.samples[n] != first.samples[n])} differs"
            raise InputError(f"{ids[0]} and {run.origin.id} are of different plans: {what}", fix)
        if run.origin.plan_digest != first.origin.plan_digest:  # in what only an earlier omk sealed
            raise InputError(f"{ids[0]} and {run.origin.id} are of different plans", fix)


def _as_written(plan: "Plan") -> "Plan":
    """Without its rules: one changed key, such as `alpha`, moves them all, and is the one to name."""
    from msgspec.structs import replace

    return replace(plan, policy=replace(plan.policy, rules={}, slices=()))


def _member(run: "RunFile") -> "SeriesRun":
    from omk_policy.release.series import SeriesRun
    from omk_runtime.runs.result import read_result

    result = read_result(run)
    means = {name: arm.mean for name, arm in result.targets.items()}
    return SeriesRun(result.run_id, result.result_digest, result.decision, means)
