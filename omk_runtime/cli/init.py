import shlex
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import click

from omk_runtime.errors import InputError


class Starter(NamedTuple):
    folder: str  # within the package
    files: tuple[str, ...]
    command: str
    going_live: str


PLAIN = Starter(
    "starter",
    ("omk.yaml", "samples.jsonl"),
    "omk run",
    "replace its `targets` with the commented block below them",
)
TEMPLATES = {
    "improve": Starter(
        "starter/improve",
        ("omk.yaml", "tickets.csv", "prompt.md", "model.py"),
        "omk holdout && omk improve",
        "name your models under `targets` and `improve`",
    )
}


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--template", type=click.Choice(list(TEMPLATES)), help="A starter for one job.")
def command(folder: Path, template: str | None) -> None:
    """Write a small suite that runs with no key."""
    starter = TEMPLATES[template] if template else PLAIN
    for name in starter.files:
        if (folder / name).exists():
            raise InputError("already exists", "name another folder: omk init DIR", place=str(folder / name))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in starter.files:
            (folder / name).write_bytes(files("omk_runtime").joinpath(starter.folder, name).read_bytes())
    except OSError as error:
        raise InputError(
            f"cannot be written: {error.strerror}", "name another folder", place=str(folder)
        ) from None
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    *others, last = (str(folder / name) for name in starter.files)
    click.echo(f"Wrote {', '.join(others)} and {last}.\n")
    click.echo(f"Run it on its scripted answers, with no key:  {enter}{starter.command}")
    click.echo(f"To go live, {starter.going_live}, and set OPENAI_API_KEY.")
