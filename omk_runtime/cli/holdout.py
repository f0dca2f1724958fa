from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from omk_runtime.cli import options
from omk_runtime.cli.registry import PATH, folder, say

if TYPE_CHECKING:
    from omk_runtime.studies.registry.holdouts import Placed

ADD_ROWS = "Next: add fresh rows to the dataset. Two in three of them will be held out."


@click.command("holdout")
@click.argument("path", metavar="[SUITE]", required=False, type=PATH)
@click.option(
    "--looks",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Allow N confirmations, which share the error rate. Default: 1.",
)
@click.option("--release", is_flag=True, help="Return the rows whose looks are spent to the open ones.")
@options.overrides
@folder
def command(
    path: Path | None, looks: int | None, release: bool, overrides: tuple[str, ...], root: Path | None
) -> None:
    """Set two thirds of the dataset's units aside, for `omk confirm`.

    Every other run then leaves those rows out. The dataset's file stays as it is.
    """
    from omk_runtime.studies.registry import confirming

    if release and looks:
        raise click.UsageError("release the rows first, and then give --looks")
    with closing(options.load_whole(path, overrides)) as suite:
        if release:
            opened = confirming.release(confirming.held(suite, root))
            say([f"Released {opened:,} rows, which plain runs now score."])
            say([ADD_ROWS])
            return
        placed, is_new = confirming.hold_out(suite, root, looks)
    say(_summary(placed, is_new))


def _summary(placed: "Placed", is_new: bool) -> list[str]:
    from omk_runtime.report.figures import count
    from omk_runtime.studies.registry.attempts import looks_taken
    from omk_runtime.studies.registry.confirming import RELEASE

    registry, holdout, held = placed.registry, placed.holdout, len(placed.ids("held"))
    left = max(holdout.looks - looks_taken(registry, holdout.split), 0)
    rows = f"{held:,} of {len(placed.prints):,} rows"
    lines = [
        f"{f'Held out {rows}' if is_new else f'{rows} are held out'}, with {count(left, 'look')} left.",
        f"Every other run has only the {len(placed.prints) - held:,} open rows. The dataset is unchanged.",
        f"The record is {registry.file('holdouts', placed.name)}. Commit its folder, to share it.",
    ]
    if registry.settings.remote:
        lines.append(f"Each look is first claimed on the git remote `{registry.settings.remote}`.")
    if holdout.seen_by:
        lines.append(
            f"{count(len(holdout.seen_by), 'earlier run')} had these rows, and the verdict will say so."
        )
    if not left:
        return [*lines, f"Next: {RELEASE}."]
    if not held:
        return [*lines, ADD_ROWS]
    return [*lines, "Next: tune with `omk run` and then `omk confirm`, or let `omk improve` do both."]
