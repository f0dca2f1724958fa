import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import find_run


@click.command("export")
@options.run
@click.option("--format", "kind", type=click.Choice(["recording"]), required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="Default: standard output.",
)
def command(run: str, kind: str, output: str) -> None:
    """Write a stored run in another format."""
    from omk_runtime.store.recording import lines
    from omk_runtime.store.runfile import RunFile

    if output.endswith(".omk"):
        raise InputError("an export would overwrite a run", "give another name", place=output)
    with RunFile.open(find_run(run)) as file, click.open_file(output, "wb", atomic=True) as out:
        out.writelines(lines(file))
