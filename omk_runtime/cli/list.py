from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import RUNS, list_runs

if TYPE_CHECKING:
    from omk_policy.release import Metric

Entry = dict[str, Any]  # what `--json` gives of one run
_COLUMNS = ("run", "label", "commit", "verdict", "samples", "primary", "targets")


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
        table = [_row(*each) for each in runs]
        header = [name for name in _COLUMNS if any(row.get(name) for row in table)]
        click.echo(
            "\n".join(terminal.table(header, ([row.get(name, "") for name in header] for row in table)))
        )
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
                "label": file.origin.label,
                "commit": file.origin.commit,
                "quick_try": file.plan.policy.quick_try,
                "status": end.ending if end else "cancelled",
                "verdict": end.decision.verdict if end else None,
                "samples": len(design.samples),
                "targets": design.targets,
                "primary": file.plan.policy.primary.name,
                "values": {name: end.analysis.targets[name].mean for name in design.targets} if end else {},
                "changes": {each.treatment: each.estimate for each in compared},
                "win_rates": {c.treatment: c.side_by_side.win_rate for c in compared if c.side_by_side},
            }
            return entry, file.plan.policy.primary
    except InputError as error:  # one that is running or damaged must not hide the rest
        return entry | {"status": "unreadable", "error": error.cause}, None


def _row(run: Entry, primary: "Metric | None") -> dict[str, str]:
    from omk_runtime.report import figures

    if primary is None:
        return {"run": run["run_id"], "verdict": figures.UNKNOWN, "targets": run["error"]}
    completed = run["status"] == "completed"

    def target(name: str) -> str:
        value = f" {figures.value(primary, run['values'][name])}" if completed else ""
        has_change = run["verdict"] and name in run["changes"]
        return name + value + (f" ({figures.change(primary, run['changes'][name])})" if has_change else "")

    without = "quick try" if run["quick_try"] else "no verdict"
    return {
        "run": run["run_id"],
        "label": run["label"] or "",
        "commit": figures.commit(run["commit"]),
        "verdict": run["verdict"] or (without if completed else run["status"]),
        "samples": f"{run['samples']:,}",
        "primary": run["primary"],
        "targets": ", ".join(map(target, run["targets"])),
    }
