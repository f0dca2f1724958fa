from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import RUNS, list_runs

if TYPE_CHECKING:
    from omk_policy.release import Metric

Entry = dict[str, Any]  # what `--json` gives of one run


@click.command("list")
@click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="Only the N newest.")
@options.as_json
def command(limit: int | None, as_json: bool) -> None:
    """List the stored runs, newest first."""
    from omk_runtime.report import rows, terminal

    runs = [_entry(path) for path in list_runs()[::-1][:limit]]
    if as_json:
        click.echo(rows.as_json({"runs": [entry for entry, _ in runs]}))
    elif runs:
        header = ("run", "verdict", "samples", "primary", "targets")
        click.echo("\n".join(terminal.table(header, (_row(*each) for each in runs))))
    else:
        click.echo(f"There is no run in {RUNS}. Start one with `omk run`.")


def _entry(path: Path) -> tuple[Entry, "Metric | None"]:
    """The run, and its primary if it can be read."""
    from omk_runtime.store.runfile import RunFile

    entry: Entry = {"run_id": path.stem, "path": str(path)}
    try:
        with RunFile.open(path) as file:
            design, end = file.plan.design, file.conclusion()
            compared = end.analysis.comparisons if end else ()
            entry |= {
                "created": file.origin.created,
                "status": end.ending if end else "cancelled",
                "verdict": end.decision.verdict if end else None,
                "samples": len(design.samples),
                "targets": design.targets,
                "primary": file.plan.policy.primary.name,
                "changes": {each.treatment: each.estimate for each in compared},
                "win_rates": {c.treatment: c.side_by_side.win_rate for c in compared if c.side_by_side},
            }
            return entry, file.plan.policy.primary
    except InputError as error:  # one that is running or damaged must not hide the rest
        return entry | {"status": "unreadable", "error": error.cause}, None


def _row(run: Entry, primary: "Metric | None") -> tuple[str, ...]:
    from omk_runtime.report.figures import UNKNOWN, change

    if primary is None:
        return run["run_id"], UNKNOWN, UNKNOWN, UNKNOWN, run["error"]
    changes = {name: change(primary, x) for name, x in run["changes"].items() if run["verdict"]}
    targets = (f"{name} ({changes[name]})" if name in changes else name for name in run["targets"])
    verdict = run["verdict"] or ("no verdict" if run["status"] == "completed" else run["status"])
    return run["run_id"], verdict, f"{run['samples']:,}", run["primary"], ", ".join(targets)
