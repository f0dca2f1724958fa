from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import CACHE, find_run

if TYPE_CHECKING:
    from omk_policy.release import Metric


@click.command("plan")
@options.suite
@options.reuse
@click.option(
    "--effect", metavar="GAIN", help="Say how many samples it takes to show this gain in the primary, as 5%."
)
@click.option(
    "--sd", metavar="SIZE", help="The standard deviation of a sample's change. Default: the last run's."
)
@click.option("--batch", is_flag=True, help="At the prices of `omk run --batch`.")
@options.as_json
def command(
    reuse: str | None, effect: str | None, sd: str | None, batch: bool, as_json: bool, **source: Any
) -> None:
    """Check a suite, and show what it would cost and detect.

    Calls nothing, and needs no key.
    """
    import msgspec

    from omk_policy.release import outlook
    from omk_runtime.report.preview import preview, warnings
    from omk_runtime.runs.batch_checks import check_batch
    from omk_runtime.runs.binding import connect
    from omk_runtime.runs.borrowing import plan_and_answers
    from omk_runtime.runs.caching import with_cache
    from omk_runtime.runs.forecast import forecast
    from omk_runtime.runs.history import last_spreads
    from omk_runtime.text import printable

    with closing(options.load_suite(**source)) as suite, ExitStack() as opened:
        plan, stored_answers = plan_and_answers(
            suite, None if reuse is None else find_run(reuse), opened, live=True
        )
        stored_answers, _ = with_cache(suite, stored_answers, "read" if CACHE.exists() else None, opened)
        if batch:
            check_batch(suite, stored_answers)
        primary = plan.policy.primary
        last, spreads = (None, {}) if plan.policy.power else last_spreads(suite)
        measured = spreads and (sd is None or any(r.role == "guardrail" for r in plan.policy.rules.values()))
        if sd is not None:
            spreads[primary.name] = _amount(sd, primary, "--sd")
        gain = None if effect is None else _amount(effect, primary, "--effect")
        cost, reach = forecast(suite, stored_answers, batch=batch), outlook(plan.policy, gain, spreads)
        notes = [*suite.notes, *warnings(plan)]
        if measured:
            notes.append(f"the spread is that of this suite's last run, {last}; `--sd` sets the primary's")
        try:
            connect(suite)
        except InputError as error:
            notes.append(f"a live run cannot start yet: {error}")
    if as_json:
        fields = {"plan_digest": plan.digest(), **msgspec.to_builtins(cost), "outlook": reach, "notes": notes}
        fields["rules"] = [*plan.policy.rules.values(), *plan.policy.slices, *plan.policy.gates]
        click.echo(msgspec.json.format(msgspec.json.encode(fields)))
    else:
        for line in (
            *preview(plan, cost, reach, suite.config.prices),
            *(f"Note      {each}" for each in notes),
        ):
            click.echo(printable(line))


def _amount(written: str, metric: "Metric", option: str) -> float:
    from omk_policy.release import Conflict
    from omk_policy.release.amounts import read_change

    try:
        return read_change(written, metric, ())
    except Conflict as error:
        raise InputError(error.cause, error.fix, place=option) from None
