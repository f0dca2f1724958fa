import shlex
from importlib.resources import files
from pathlib import Path

import click

from omk_runtime.errors import InputError

STARTER = ("omk.yaml", "samples.jsonl")


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write a small suite that runs with no key."""
    for name in STARTER:
        if (folder / name).exists():
            raise InputError("already exists", "name another folder: omk init DIR", place=str(folder / name))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in STARTER:
            (folder / name).write_bytes(files("omk_runtime").joinpath("starter", name).read_bytes())
    except OSError as error:
        raise InputError(
            f"cannot be written: {error.strerror}", "name another folder", place=str(folder)
        ) from None
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"Wrote {' and '.join(str(folder / name) for name in STARTER)}.\n")
    click.echo(f"Run it on its scripted answers, with no key:  {enter}omk run")
    click.echo(
        "To go live, replace its `targets` with the commented block below them, and set OPENAI_API_KEY."
    )
