from contextlib import suppress
from pathlib import Path

import click

from omk_runtime.cli import options
from omk_runtime.cli.export import export
from omk_runtime.store.folder import RUNS, find_run


@click.command("view")
@options.run
@click.option("-o", "--output", type=click.Path(readable=False), help="Default: .omk/reports/RUN.html.")
@click.option("--no-open", is_flag=True, help="Write the report, and start no browser.")
def command(run: str, output: str | None, no_open: bool) -> None:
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
        output = str(folder / f"{path.stem}.html")
    export(path, "html", output)
    if output != "-":
        click.echo(printable(output))
        if not no_open and not webbrowser.open(Path(output).resolve().as_uri()):
            click.echo("note: no browser was found; open that file in one", err=True)
