import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import RUNS, find_run, list_runs


@click.command("diff")
@click.argument("first", required=False, shell_complete=options.complete_run)
@click.argument("second", default="latest", shell_complete=options.complete_run)
@options.as_json
def command(first: str | None, second: str, as_json: bool) -> None:
    """Show what changed from one run to another: in the suite, the metrics and the samples.

    Each is a path, an id, a label or `latest`. With neither, they are the last two runs.
    """
    from omk_runtime.report import diff, rows
    from omk_runtime.store.runfile import RunFile

    if first is None and len(list_runs()) < 2:
        raise InputError(f"there are not two runs in {RUNS}", "name two: omk diff RUN RUN")
    path = list_runs()[-2] if first is None else find_run(first)
    with RunFile.open(path) as old, RunFile.open(find_run(second)) as new:
        click.echo(rows.as_json(diff.diff_of(old, new)) if as_json else "\n".join(diff.lines(old, new)))
