from contextlib import closing
from pathlib import Path
from typing import Any

import click

from omk_runtime.cli import options


@click.command("run")
@options.suite
@options.reuse
@options.replay
@click.option("--epoch", metavar="ID", help="Take a look of this sealed epoch, with its own suite.")
@click.option(
    "--exploratory", is_flag=True, help="With --epoch: allow changes, take no look, give no verdict."
)
@click.option("--registry", type=click.Path(path_type=Path), metavar="DIR", help="Where the epoch is.")
@options.fail_on
@options.as_json
def command(
    reuse: str | None,
    replay: str | None,
    epoch: str | None,
    exploratory: bool,
    registry: Path | None,
    fail_on: str,
    as_json: bool,
    **source: Any,
) -> None:
    """Run a suite and give its verdict.

    SUITE is a file or its folder, and omk.yaml by default. The run is stored in .omk/runs.
    """
    from omk_runtime.cli.running import carry_out
    from omk_runtime.runs.launch import start

    if epoch is not None:
        from omk_policy.studies.registry.epochs import Role
        from omk_runtime.studies.registry import folder, looks

        overrides = source.pop("overrides")
        if any(source.values()):
            raise click.UsageError("an epoch names its own suite; with --epoch, only --set can change it")
        home = folder.find(registry, epoch=epoch)
        role: Role = "exploratory" if exploratory else "confirmatory"
        with looks.start(home, epoch, role, overrides, reuse=reuse, replay=replay) as ready:
            carry_out(ready, as_json, fail_on)
    if exploratory or registry:
        raise click.UsageError("--exploratory and --registry go with --epoch")
    suite = options.load_suite(**source)
    if fail_on == "regression" and suite.plan.policy.futility:  # giving up early could leave a loss unshown
        suite.close()
        source["overrides"] += ("decision.futility=false",)
        suite = options.load_suite(**source)
    with closing(suite), start(suite, reuse=reuse, replay=replay) as ready:
        carry_out(ready, as_json, fail_on)
