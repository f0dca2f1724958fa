import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omk_runtime.cli import leaks, options

if TYPE_CHECKING:
    from omk_runtime.studies.registry.folder import Registry

PATH = click.Path(path_type=Path)
folder = click.option(
    "--registry", "root", type=PATH, metavar="DIR", help="Default: the nearest, or OMK_REGISTRY."
)


def find(root: Path | None, epoch: str = "") -> "Registry":
    from omk_runtime.studies.registry import folder

    return folder.find(root, epoch=epoch)


def say(lines: Iterable[object]) -> None:
    from omk_runtime.text import printable

    for line in lines:
        click.echo(printable(str(line)))


def show(facts: dict[str, Any], as_json: bool) -> None:
    def outline(node: dict[str, Any], indent: str) -> Iterator[str]:
        for key, value in node.items():
            if value and isinstance(value, dict):
                yield from (f"{indent}{key}:", *outline(value, indent + "  "))
            else:
                text = "; ".join(value) if isinstance(value, list) else value
                yield f"{indent}{key}: {'none' if text in (None, '', {}) else text}"

    say([json.dumps(facts, indent=2)] if as_json else outline(facts, ""))


@click.group("registry")
def command() -> None:
    """Keep tasks, splits and epochs as reviewable files in git."""


command.add_command(leaks.command)


@command.command()
@click.argument("root", metavar="[DIR]", default="registry", type=click.Path(file_okay=False, path_type=Path))
@click.option("--branch", help="Where an epoch must be merged to be sealed. Default: the main branch.")
def init(root: Path, branch: str | None) -> None:
    """Make an empty registry, by default in ./registry."""
    from omk_runtime.studies.registry.folder import create

    settings = create(root, branch).settings
    say([f"Made a registry in {root}. It seals what is merged into `{settings.branch}`."])
    if settings.remote:
        say([f"Each look is first claimed on the git remote `{settings.remote}`."])
    say(['Next: omk epoch freeze ID --hypothesis "..."'])


@command.command()
@folder
def check(root: Path | None) -> None:
    """Validate every file, as in CI. Exits 1 on a problem."""
    from omk_runtime.studies.registry.survey import problems

    found = [*problems(registry := find(root))]
    say(found or [f"The registry in {registry.root} is sound."])
    sys.exit(bool(found))


@command.command()
@click.argument("source", metavar="FILE", type=PATH)
@click.option("--id", "name", help="The dataset's id. Default: the file's name.")
@click.option("--hidden", type=PATH, required=True, help="A new .jsonl file outside the repository.")
@click.option("--field", default="input", show_default=True, help="The column in which to look for copies.")
@click.option(
    "--shares",
    type=click.IntRange(1),
    nargs=3,
    default=(50, 20, 30),
    show_default=True,
    help="Of development, calibration and hidden.",
)
@folder
def split(source: Path, name: str | None, root: Path | None, **how: Any) -> None:
    """Deal a dataset into development, calibration and hidden splits. Related rows stay together."""
    from omk_runtime.studies.registry import splits

    show(splits.split(find(root), name or source.stem, source, **how), False)
    say([f"{source} holds the hidden rows too: keep it out of the repository."])


@command.command()
@click.argument("claim", metavar="[SURFACE/CLAIM]", required=False)
@folder
@options.as_json
def coverage(claim: str | None, root: Path | None, as_json: bool) -> None:
    """List the gaps that block each claim. Exits 1 on a gap."""
    from omk_runtime.studies.registry import tasks

    gaps = {claim: tasks.claim_gaps(find(root), claim)} if claim else tasks.coverage(find(root))
    lines = [f"{name}: {'BLOCKED: ' + '; '.join(each) if each else 'covered'}" for name, each in gaps.items()]
    say(
        [json.dumps(gaps)]
        if as_json
        else lines or ["registry.yaml has no `surfaces`, so nothing is covered."]
    )
    sys.exit(not gaps or any(gaps.values()))


@command.command()
@folder
@options.as_json
def report(root: Path | None, as_json: bool) -> None:
    """Show coverage, split similarity, judge calibration and every epoch."""
    from omk_runtime.studies.registry import survey

    show(survey.report(find(root)), as_json)


@command.command()
@options.run
@options.as_json
def confusion(run: str, as_json: bool) -> None:
    """Tabulate a routing run: each expected label against each output."""
    from omk_runtime.report.terminal import table
    from omk_runtime.store.folder import find_run
    from omk_runtime.store.runfile import RunFile
    from omk_runtime.studies.registry import survey

    with RunFile.open(find_run(run)) as file:
        found = survey.confusion(file)
    if as_json:
        show({name: {e: +row for e, row in rows.items()} for name, rows in found.items()}, True)
        return
    for name, rows in found.items():
        given = [*rows, "(other)", "(none given)"]
        cells = ([label, *(str(row[each] or ".") for each in given)] for label, row in rows.items())
        click.echo("\n".join([*table([f"{name}: expected \\ given", *given], cells), ""]))


@command.command()
@click.argument("suspect", metavar="SPLIT|EPOCH")
@click.option("--reason", required=True, help="Why a leak is suspected.")
@folder
def incident(suspect: str, reason: str, root: Path | None) -> None:
    """Close a split that may have leaked, invalidate its claims and open replacements."""
    from omk_runtime.studies.registry import archive

    title, record = archive.incident(find(root), suspect, reason.strip() or "No reason was given.")
    say([f"{title} closed {', '.join(record.splits)}."])
    say(
        f"{old} is invalid. Give its suite fresh samples, then: omk epoch freeze {new}"
        for old, new in record.epochs.items()
    )


@command.command("import")
@click.argument("report", type=PATH)
@click.option("--inputs", type=PATH, help="Where its input file is. Default: its folder, or the one above.")
@click.option("--id", "name", help="The epoch's id. Default: the report's name.")
@folder
def import_(report: Path, inputs: Path | None, name: str | None, root: Path | None) -> None:
    """Keep a dated Markdown report, unaltered, as a closed epoch."""
    from omk_runtime.studies.registry import archive, survey

    name, _ = archive.import_report(registry := find(root), report, inputs, name)
    show({name: survey.standing(registry, name)}, False)
