import shlex
from pathlib import Path
from typing import Literal

import click

from omk_runtime.text import printable

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group("import")
def command() -> None:
    """Turn a promptfoo project, or logs and traces, into omk's files."""


@command.command()
@click.argument("config", metavar="[FILE]", default="promptfooconfig.yaml", type=_FILE)
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the suite.",
)
@click.option("--judge", metavar="PROVIDER/MODEL", help="The judge, if an assertion needs one.")
def promptfoo(config: Path, folder: Path, judge: str | None) -> None:
    """Write a suite that passes the same outputs as a promptfoo config.

    It runs none of the project's code, and lists all that it could not carry over.
    """
    from omk_runtime.report.figures import count
    from omk_runtime.suite.importers.promptfoo import import_promptfoo

    imported = import_promptfoo(config, folder, judge)
    lines = [f"Wrote {', '.join(map(str, imported.files))}."]
    sizes = f"It has {count(imported.samples, 'sample')} and {count(len(imported.targets), 'target')}"
    lines.append(f"{sizes}. The control is {imported.targets[0]}." if imported.targets[1:] else f"{sizes}.")
    lines += ["", *(imported.findings or ["Everything was carried over."]), ""]
    if imported.unready:
        lines.append(f"The suite needs an edit before it runs:\n{imported.unready}")
    else:
        lines.append(f"Next: omk plan {shlex.quote(str(imported.files[0]))}")
    click.echo(printable("\n".join(lines)))


@command.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_FILE)
@click.option("-o", "--output", metavar="FILE", required=True, type=_FILE, help="The dataset, as .jsonl.")
@click.option(
    "--per",
    type=click.Choice(["call", "trace"]),
    default="call",
    show_default=True,
    help="A row for each call to a model, or for each trace.",
)
@click.option("--sample", metavar="N", type=click.IntRange(1), help="Keep this many rows, drawn at random.")
@click.option("--seed", type=int, default=0, show_default=True, help="Of that draw.")
@click.option("--input", "given", metavar="PATH", help="In a log of your own: the input, as in req.text.")
@click.option("--reply", metavar="PATH", help="In a log of your own: the reply.")
@click.option("--thread", metavar="PATH", help="In a log of your own: the id of the conversation.")
def traces(
    files: tuple[Path, ...],
    output: Path,
    per: Literal["call", "trace"],
    sample: int | None,
    seed: int,
    given: str | None,
    reply: str | None,
    thread: str | None,
) -> None:
    """Write a dataset from OpenTelemetry traces, LangSmith or Langfuse exports, or request logs.

    The logged reply becomes the column `reply`, which can be the control.
    """
    from omk_runtime.report.figures import count
    from omk_runtime.suite.importers.traces import LogPaths, import_traces

    rows = import_traces(
        files, output, per=per, sample=sample, seed=seed, paths=LogPaths(given, reply, thread)
    )
    clusters = f" in {count(rows.clusters, 'cluster')}" if rows.clusters < rows.written else ""
    lines = [f"Wrote {count(rows.written, 'row')}{clusters} to {output}, from {count(rows.found, per)}."]
    if rows.steps and per == "call":
        lines.append(f"Passed over {count(rows.steps, 'other span')}.")
    lines += [f"Left out {number:,}: {cause}." for cause, number in rows.left_out.most_common()]
    lines += [
        "",
        "Next: name it as a suite's `dataset`. To make the logged replies the control, start `targets`",
    ]
    lines += ["with `logged: {column: reply}`."]
    click.echo(printable("\n".join(lines)))
