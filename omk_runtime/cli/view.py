from contextlib import suppress
from pathlib import Path

import click

from omk_runtime.cli import options
from omk_runtime.cli.export import export, write
from omk_runtime.errors import InputError
from omk_runtime.store.folder import RUNS, SEARCH_PAGE, SEARCHES, find_run


@click.command("view")
@options.run
@click.option("-o", "--output", type=click.Path(readable=False), help="Default: .omk/reports/RUN.html.")
@click.option("--history", is_flag=True, help="Plot each metric over all the runs of RUN's suite.")
@click.option("--search", is_flag=True, help="Open the report of the latest `omk improve`, and not a run.")
@click.option("--no-open", is_flag=True, help="Write the report, and start no browser.")
def command(run: str, output: str | None, history: bool, search: bool, no_open: bool) -> None:
    """Open a run's report in a browser.

    RUN is a path, an id or `latest`. The report is one file that works offline.
    """
    import webbrowser

    from omk_runtime.text import printable

    if search and (history or run != "latest"):
        raise click.UsageError("--search takes no RUN and no --history")
    output = _search_page(output) if search else _write_page(find_run(run), output, history=history)
    if output != "-":
        click.echo(printable(output))
        if not no_open and not webbrowser.open(Path(output).resolve().as_uri()):
            click.echo("note: no browser was found; open that file in one", err=True)


def _write_page(path: Path, output: str | None, *, history: bool) -> str:
    if output is None:
        folder = RUNS.with_name("reports")
        with suppress(OSError):  # the export says what is wrong
            folder.mkdir(parents=True, exist_ok=True)
        output = str(folder / ("history.html" if history else f"{path.stem}.html"))
    if history:
        _write_history(path, output)
    else:
        export(path, "html", output)
    return output


def _search_page(output: str | None) -> str:
    """A search writes its own page, since no single run holds it."""
    pages = sorted(SEARCHES.glob(f"*/{SEARCH_PAGE}"), key=lambda each: each.stat().st_mtime)
    if not pages:
        raise InputError("no search has finished in this folder", "start one with `omk improve`")
    if output is None:
        return str(pages[-1])
    _refuse_a_run(output)
    write([pages[-1].read_bytes()], output)
    return output


def _refuse_a_run(output: str) -> None:
    if output.endswith(".omk"):
        raise InputError("the page would overwrite a run", "give another name", place=output)


def _write_history(path: Path, output: str) -> None:
    from omk_runtime.report.history import history
    from omk_runtime.runs.history import whole_runs_like

    _refuse_a_run(output)
    if not (runs := whole_runs_like(path)):
        raise InputError("this suite has no finished run but quick tries", "run all of it with `omk run`")
    write(history(runs), output)
