from contextlib import suppress
from pathlib import Path

import click

from omk_runtime.cli import options
from omk_runtime.cli.export import export, write
from omk_runtime.errors import InputError
from omk_runtime.store.folder import RUNS, find_run


@click.command("view")
@options.run
@click.option("-o", "--output", type=click.Path(readable=False), help="Default: .omk/reports/RUN.html.")
@click.option("--history", is_flag=True, help="Plot each metric over all the runs of RUN's suite.")
@click.option("--no-open", is_flag=True, help="Write the report, and start no browser.")
def command(run: str, output: str | None, history: bool, no_open: bool) -> None:
    """Open a run's report in a browser.

    RUN is a path, an id or `latest`. The report is one file that works offline.
    """
    import webbrowser

    from omk_runtime.text import printable

    path = find_run(run)
    if output is None:
        folder = RUNS.with_name("reports")
        with suppress(OSError):  # the export says what is wrong
            folder.mkdir(parents=True, exist_ok=True)
        output = str(folder / ("history.html" if history else f"{path.stem}.html"))
    if history:
        _write_history(path, output)
    else:
        export(path, "html", output)
    if output != "-":
        click.echo(printable(output))
        if not no_open and not webbrowser.open(Path(output).resolve().as_uri()):
            click.echo("note: no browser was found; open that file in one", err=True)


def _write_history(path: Path, output: str) -> None:
    from omk_runtime.report.history import history
    from omk_runtime.runs.history import whole_runs_like

    if output.endswith(".omk"):
        raise InputError("the page would overwrite a run", "give another name", place=output)
    if not (runs := whole_runs_like(path)):
        raise InputError("this suite has no finished run but quick tries", "run all of it with `omk run`")
    write(history(runs), output)
