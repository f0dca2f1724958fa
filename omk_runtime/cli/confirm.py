from contextlib import closing
from pathlib import Path

import click

from omk_runtime.cli import options
from omk_runtime.cli.registry import PATH, folder


@click.command("confirm")
@click.argument("path", metavar="[SUITE]", required=False, type=PATH)
@options.overrides
@folder
@options.fail_on
@options.as_json
def command(
    path: Path | None, overrides: tuple[str, ...], root: Path | None, fail_on: str, as_json: bool
) -> None:
    """Test the suite's treatment on the held-out rows, and count the look.

    It seals the targets and the rule, and calls both targets afresh. If it is cut short, give the same
    command again to go on with the same look.
    """
    from omk_runtime.cli.running import carry_out
    from omk_runtime.studies.registry import confirming

    with (
        closing(options.load_whole(path, overrides)) as suite,
        confirming.confirm(confirming.held(suite, root), suite, overrides) as ready,
    ):
        carry_out(ready, as_json, fail_on)
