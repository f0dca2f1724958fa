import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import find_run

if TYPE_CHECKING:
    from omk_runtime.runs.gold import Sheet


@click.command("gold")
@click.argument("names", nargs=-1, metavar="[RUN] [RATINGS]")
@click.option("--draw", type=click.IntRange(10, 10**8), metavar="N", help="Units to rate. Default: 100.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="The blind sheet: .xlsx or .csv.")
@click.option("--target", help="Whose outputs were rated.")
@click.option("--dimension", help="One rubric dimension. By default, the weighted mean of all.")
@click.option("--human", multiple=True, default=["score"], metavar="COL", help="Repeatable, and averaged.")
@click.option("--judge", metavar="COL", help="The column of judge ratings. With it, no run is needed.")
@click.option("--where", multiple=True, metavar="COL=VALUE", help="Keep only these rows. Repeatable.")
@click.option("--scale", type=(float, float), metavar="MIN MAX", help="Of the table. By default, 1 5.")
@click.option(
    "--drop-off-scale", is_flag=True, help="Leave out, and count, rows with a rating off the scale."
)
@options.fail_on
@options.as_json
def command(
    names: tuple[str, ...], draw: int | None, output: Path | None, as_json: bool, **given: Any
) -> None:
    """Hold a judge against human ratings.

    \b
    omk gold [RUN] -o sheet.xlsx             write a blind sheet of random outputs
    omk gold [RUN] sheet.xlsx                correct the judge by it, in a new run
    omk gold [RUN] RATINGS                   only measure how well the judge agrees

    RATINGS is a gold folder, or a table with `id` and `score`. RUN is the latest by default.
    """
    import msgspec

    from omk_runtime.report.gold import summary
    from omk_runtime.runs import gold
    from omk_runtime.runs.sheet import is_drawn
    from omk_runtime.store.runfile import RunFile

    if output and len(names) < 2:
        return _draw(find_run(names[0] if names else "latest"), draw, output, as_json)
    if draw or output or not names:
        fix = "omk gold [RUN] --draw N -o sheet.xlsx, and later omk gold [RUN] sheet.xlsx"
        raise InputError("give a sheet to write, or ratings to read", fix)
    *run, ratings = names
    if len(run) > 1 or (given["judge"] and (run or given["target"] or given["dimension"])):
        fix = "omk gold [RUN] RATINGS --target NAME, or omk gold TABLE --human COL --judge COL"
        raise InputError("the judge's ratings come from one run, or from one column", fix)
    sheet = _sheet(Path(ratings), given)
    if sheet.judge:
        study = gold.from_table(sheet)
    else:
        path = find_run(run[0] if run else "latest")
        if not gold.is_gold(sheet.path) and is_drawn(gold.rows_of(sheet._replace(where={}))):
            return _correct(path, sheet, as_json, given)
        with RunFile.open(path) as file:
            study = gold.from_run(file, sheet, given["target"], given["dimension"])
    return click.echo(
        msgspec.json.format(msgspec.json.encode(study)) if as_json else "\n".join(summary(study))
    )


def _sheet(path: Path, given: dict[str, Any]) -> "Sheet":
    from omk_runtime.runs.gold import Sheet
    from omk_runtime.suite.values import column_name

    if not path.exists():
        raise InputError("does not exist", "name the file of ratings last", place=str(path))
    if (scale := given["scale"]) and not -1e9 <= scale[0] < scale[1] - 1e-9 <= 1e9:
        raise InputError("--scale takes the lowest rating and then the highest", "as in --scale 0 10")
    where: dict[str, set[str]] = {}
    for column, equals, value in (each.partition("=") for each in given["where"]):
        if not equals:
            raise InputError(f"--where {column} has no value", "write it as COL=VALUE")
        where.setdefault(column_name(column), set()).add(value.strip().casefold())
    humans, judge = [*dict.fromkeys(map(column_name, given["human"]))], given["judge"]
    return Sheet(path, humans, judge and column_name(judge), where, scale, given["drop_off_scale"])


def _draw(run: Path, units: int | None, output: Path, as_json: bool) -> None:
    import shlex

    from omk_runtime.report import rows, sheet
    from omk_runtime.runs.sheet import draw
    from omk_runtime.store.runfile import RunFile
    from omk_runtime.text import printable

    if (write := {".csv": sheet.as_csv, ".xlsx": sheet.as_xlsx}.get(output.suffix.lower())) is None:
        raise InputError("a sheet is .xlsx or .csv", "end its name in one of them", place=str(output))
    with RunFile.open(run) as file:
        subset, items = draw(file, units)
    content = write(sheet.table(items, subset.units))
    try:
        with output.open("xb") as stream:  # one that exists may hold hours of ratings
            stream.write(content)
    except OSError as error:
        fix = "give -o a new name, in a folder that you can write to"
        raise InputError(f"cannot be written: {error.strerror}", fix, place=str(output)) from None
    text = (
        f"Wrote {len(items):,} outputs to {output}, in random order.\n"
        "Have someone who has not seen the run fill in every `score`, from 1 (fails the rubric) to 5.\n"
        f"Next: `{shlex.join(['omk', 'gold', str(run), str(output)])}`"
    )
    click.echo(rows.as_json({"path": str(output), "rows": len(items)}) if as_json else printable(text))


def _correct(run: Path, sheet: "Sheet", as_json: bool, given: dict[str, Any]) -> None:
    from omk_runtime.cli.running import exit_code
    from omk_runtime.report.terminal import summary
    from omk_runtime.runs.gold import rows_of
    from omk_runtime.runs.result import read_result
    from omk_runtime.runs.sheet import read
    from omk_runtime.store.runfile import RunFile
    from omk_runtime.studies.registry.looks import rate

    for name in filter(given.get, ("target", "dimension", "where", "drop_off_scale")):
        raise InputError("a drawn sheet counts only as a whole", f"leave out --{name.replace('_', '-')}")
    with RunFile.open(run) as file:
        rated = rate(file, read(file, list(rows_of(sheet)), sheet))
    with RunFile.open(rated) as file:
        result = read_result(file)
        click.echo(result.json() if as_json else "\n".join(summary(result, file)))
    sys.exit(exit_code(result, given["fail_on"]))
