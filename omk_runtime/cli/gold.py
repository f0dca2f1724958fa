from pathlib import Path
from typing import Any

import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import find_run


@click.command("gold")
@click.argument("run", nargs=-1, metavar="[RUN]")
@click.argument("ratings", type=click.Path(exists=True, path_type=Path))
@click.option("--target", help="Whose outputs were rated.")
@click.option("--dimension", help="One rubric dimension. By default, the weighted mean of all.")
@click.option("--human", multiple=True, default=["score"], metavar="COL", help="Repeatable, and averaged.")
@click.option("--judge", metavar="COL", help="The column of judge ratings. With it, no run is needed.")
@click.option("--where", multiple=True, metavar="COL=VALUE", help="Keep only these rows. Repeatable.")
@click.option("--scale", type=(float, float), metavar="MIN MAX", help="Of the table. By default, 1 5.")
@click.option(
    "--drop-off-scale", is_flag=True, help="Leave out, and count, rows with a rating off the scale."
)
@options.as_json
def command(run: tuple[str, ...], ratings: Path, judge: str | None, as_json: bool, **given: Any) -> None:
    """Hold a judge against human ratings. It changes no verdict.

    RATINGS is a gold folder, or a table with `id` and `score`. RUN is the latest by default.
    """
    import msgspec

    from omk_policy.release import Choices, seal
    from omk_runtime.report.gold import summary
    from omk_runtime.runs.gold import Sheet, from_run, from_table
    from omk_runtime.store.runfile import RunFile
    from omk_runtime.suite.values import column_name
    from omk_stats.design import Design

    if len(run) > 1 or (judge and (run or given["target"] or given["dimension"])):
        fix = "omk gold [RUN] RATINGS --target NAME, or omk gold TABLE --human COL --judge COL"
        raise InputError("the judge's ratings come from one run, or from one column", fix)
    if (scale := given["scale"]) and not -1e9 <= scale[0] < scale[1] - 1e-9 <= 1e9:
        raise InputError("--scale takes the lowest rating and then the highest", "as in --scale 0 10")
    where: dict[str, set[str]] = {}
    for column, equals, value in (each.partition("=") for each in given["where"]):
        if not equals:
            raise InputError(f"--where {column} has no value", "write it as COL=VALUE")
        where.setdefault(column_name(column), set()).add(value.strip().casefold())
    humans = [*dict.fromkeys(map(column_name, given["human"]))]
    sheet = Sheet(ratings, humans, judge and column_name(judge), where, scale, given["drop_off_scale"])
    if judge:
        study = from_table(sheet, seal(Choices(), Design((judge,), (), ())).method)
    else:
        with RunFile.open(find_run(run[0] if run else "latest")) as file:
            study = from_run(file, sheet, given["target"], given["dimension"])
    click.echo(msgspec.json.format(msgspec.json.encode(study)) if as_json else "\n".join(summary(study)))
