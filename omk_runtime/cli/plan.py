from contextlib import ExitStack, closing
from typing import Any

import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import find_run

SCALE = click.FloatRange(0, 4, min_open=True)


@click.command("plan")
@options.suite
@options.reuse
@click.option("--effect", type=SCALE, help="Say how many samples it takes to show this gain.")
@click.option("--sd", type=SCALE, help="The standard deviation of a sample's difference, if you know it.")
@options.as_json
def command(reuse: str | None, effect: float | None, sd: float | None, as_json: bool, **source: Any) -> None:
    """Check a suite, and show what it would cost and detect.

    Calls nothing, and needs no key.
    """
    import msgspec

    from omk_policy.release import outlook
    from omk_runtime.report.preview import preview, warnings
    from omk_runtime.runs.binding import connect
    from omk_runtime.runs.borrowing import plan_and_recall
    from omk_runtime.runs.forecast import forecast
    from omk_runtime.text import printable

    with closing(options.load_suite(**source)) as suite, ExitStack() as opened:
        plan, recall = plan_and_recall(suite, None if reuse is None else find_run(reuse), opened, live=True)
        cost, reach = forecast(suite, recall), outlook(plan.policy, plan.design, effect, sd)
        notes = [*suite.notes, *warnings(plan)]
        try:
            connect(suite)
        except InputError as error:
            notes.append(f"a live run cannot start yet: {error}")
    if as_json:
        fields = {"plan_digest": plan.digest(), **msgspec.to_builtins(cost), "outlook": reach, "notes": notes}
        click.echo(msgspec.json.format(msgspec.json.encode(fields)))
    else:
        for line in (
            *preview(plan, cost, reach, suite.config.prices),
            *(f"Note      {each}" for each in notes),
        ):
            click.echo(printable(line))
