"""A first suite is easier to edit than to write, so `omk init` copies one that already runs."""

import shlex
from pathlib import Path
from typing import NamedTuple

import click

from omk_runtime.errors import InputError

STARTERS = Path(__file__).parent.parent / "starter"  # a folder for each template


class Starter(NamedTuple):
    command: str
    going_live: str


TEMPLATES = {
    "plain": Starter(
        "omk run", "replace its `targets` with the commented block below them, and set OPENAI_API_KEY"
    ),
    "classifier": Starter("omk run", "name your own function or model under `targets`"),
    "rag": Starter("omk run", "name your own function under `targets`, and a real model under `judges`"),
    "agent": Starter("omk run", "name a real model under `x-agent`, and set its provider's key"),
    "chat": Starter(
        "omk run", "name your own function or model under `targets`, and a real model under `user`"
    ),
    "judge": Starter("omk run", "name a real model under `judges`, and set its provider's key"),
    "ci": Starter(
        "omk run --fail-on regression --set targets.main.ref=null",
        "name a real model under `targets`, and fill in .github/workflows/omk.yml",
    ),
    "improve": Starter(
        "omk holdout && omk improve",
        "name real models under `targets` and `improve`, and set their provider's key",
    ),
    "promptfoo": Starter(
        "omk import promptfoo promptfooconfig.yaml -o evals && omk run evals",
        "import your own project's config",
    ),
}


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--template",
    type=click.Choice(list(TEMPLATES)),
    default="plain",
    help="The job to start from. Default: plain.",
)
def command(folder: Path, template: str) -> None:
    """Write a small suite that runs with no key."""
    copies = {folder / name: STARTERS / template / name for name in _files(STARTERS / template)}
    for path in copies:
        if path.exists():
            raise InputError("already exists", "name another folder: omk init DIR", place=str(path))
    try:
        for path, source in copies.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.read_bytes())
    except OSError as error:
        raise InputError(
            f"cannot be written: {error.strerror}", "name another folder", place=str(folder)
        ) from None
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    *others, last = map(str, copies)
    click.echo(f"Wrote {', '.join(others)} and {last}.\n")
    click.echo(f"Run it as it is, with no key:  {enter}{TEMPLATES[template].command}")
    click.echo(f"To go live, {TEMPLATES[template].going_live}.")


def _files(template: Path) -> list[Path]:
    """An installer compiles a template's Python files, and those caches are no part of it."""
    paths = (path.relative_to(template) for path in template.rglob("*") if path.is_file())
    return sorted(path for path in paths if "__pycache__" not in path.parts)
