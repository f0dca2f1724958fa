from pathlib import Path
from typing import Any

import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import RUNS, list_runs


@click.command("list")
@click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="Only the N newest.")
@options.as_json
def command(limit: int | None, as_json: bool) -> None:
    """List the stored runs, newest first."""
    from omk_runtime.report import rows, terminal

    runs = [_entry(path) for path in list_runs()[::-1][:limit]]
    if as_json:
        click.echo(rows.as_json({"runs": runs}))
    elif runs:
        click.echo("\n".join(terminal.table(("run", "verdict", "samples", "targets"), map(_row, runs))))
    else:
        click.echo(f"There is no run in {RUNS}. Start one with `omk run`.")


def _entry(path: Path) -> dict[str, Any]:
    from omk_runtime.store.runfile import RunFile

    entry: dict[str, Any] = {"run_id": path.stem, "path": str(path)}
    try:
        with RunFile.open(path) as file:
            design, end = file.plan.design, file.conclusion()
            compared = end.analysis.comparisons if end else ()
            return entry | {
                "created": file.origin.created,
                "status": end.ending if end else "cancelled",
                "verdict": end.decision.verdict if end else None,
                "samples": len(design.cases),
                "targets": design.targets,
                "changes": {each.treatment: each.estimate for each in compared},
                "win_rates": {c.treatment: c.side_by_side.win_rate for c in compared if c.side_by_side},
            }
    except InputError as error:  # one that is running or damaged must not hide the rest
        return entry | {"status": "unreadable", "error": error.cause}


def _row(run: dict[str, Any]) -> tuple[str, ...]:
    from omk_runtime.report.figures import UNKNOWN, percent, signed

    if "error" in run:
        return run["run_id"], UNKNOWN, UNKNOWN, run["error"]
    changes = {name: [signed(x)] * (x is not None) for name, x in run["changes"].items() if run["verdict"]}
    for name in changes.keys() & run["win_rates"].keys():
        changes[name].append(f"wins {percent(run['win_rates'][name])}")
    targets = (f"{name} ({', '.join(changes[name])})" if name in changes else name for name in run["targets"])
    verdict = run["verdict"] or ("no verdict" if run["status"] == "completed" else run["status"])
    return run["run_id"], verdict, f"{run['samples']:,}", ", ".join(targets)
