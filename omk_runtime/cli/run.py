from contextlib import closing
from typing import Any

import click

from omk_runtime.cli import options


@click.command("run")
@options.suite
@options.reuse
@options.replay
@options.fail_on
@options.as_json
def command(reuse: str | None, replay: str | None, fail_on: str, as_json: bool, **source: Any) -> None:
    """Run a suite and give its verdict.

    SUITE is a file or its folder, and omk.yaml by default. The run is stored in .omk/runs.
    """
    from omk_runtime.cli.running import carry_out
    from omk_runtime.runs.launch import start

    with closing(options.load_suite(**source)) as suite, start(suite, reuse=reuse, replay=replay) as ready:
        carry_out(ready, as_json, fail_on)
