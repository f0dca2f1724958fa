import click

from omk_runtime.cli import options
from omk_runtime.store.folder import find_run


@click.command("show")
@options.run
@options.as_json
def command(run: str, as_json: bool) -> None:
    """Show a stored run.

    RUN is a path, an id or `latest`.
    """
    from omk_runtime.report.terminal import summary
    from omk_runtime.runs.result import read_result
    from omk_runtime.store.runfile import RunFile

    with RunFile.open(find_run(run)) as file:
        result = read_result(file)
        click.echo(result.json() if as_json else "\n".join(summary(result, file)))
