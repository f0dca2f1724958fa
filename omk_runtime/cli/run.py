from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omk_runtime.cli import options

if TYPE_CHECKING:
    from omk_runtime.suite import Suite


@click.command("run")
@options.suite
@click.option("--limit", type=click.IntRange(1), metavar="N", help="A quick try, on N rows.")
@click.option("--only", multiple=True, metavar="COLUMN=VALUE", help="A quick try, on such rows. Repeatable.")
@click.option("--failed", is_flag=True, help="A quick try, on the rows that failed when last run.")
@click.option("--watch", is_flag=True, help="A quick try, made again whenever a file changes.")
@click.option(
    "--fresh", is_flag=True, help="Take nothing from the cache. The new answers replace those in it."
)
@click.option("--label", metavar="TEXT", help="A name for the run, which other commands take as RUN.")
@click.option("--batch", is_flag=True, help="Use the providers' batch APIs: half the price, within a day.")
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
    limit: int | None,
    only: tuple[str, ...],
    failed: bool,
    watch: bool,
    fresh: bool,
    label: str | None,
    batch: bool,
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

    SUITE is a file or its folder, and omk.yaml by default. The run is stored in .omk/runs. A quick try
    has figures and the first failures, and no verdict.
    """
    from omk_runtime.cli.running import carry_out
    from omk_runtime.runs.launch import start
    from omk_runtime.runs.quick_try import Selection, last_failures, quick_try

    is_try = bool(limit or only or failed or watch)
    if batch and (watch or epoch is not None):
        raise click.UsageError("--batch goes with neither --watch nor --epoch")
    if epoch is not None:
        if is_try or label:
            raise click.UsageError("an epoch's run is neither a quick try nor labelled")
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
    ids = None
    if failed:
        with closing(options.load_suite(**source)) as whole:
            ids = last_failures(whole)

    def load() -> "Suite":
        whole = options.load_suite(**source)
        return quick_try(whole, Selection(limit, only, ids)) if is_try else whole

    if watch:
        from omk_runtime.cli.watching import try_on_each_edit

        if replay:
            raise click.UsageError("--watch calls for what an edit changes, and --replay never calls")
        try_on_each_edit(load, reuse=reuse, fresh=fresh, label=label, as_json=as_json)
    suite = load()
    if fail_on == "regression" and suite.plan.policy.futility:  # giving up early could leave a loss unshown
        suite.close()
        source["overrides"] += ("decision.futility=false",)
        suite = options.load_suite(**source)
    with (
        closing(suite),
        start(
            suite, reuse=reuse, replay=replay, cache="fresh" if fresh else "read", label=label, batch=batch
        ) as ready,
    ):
        carry_out(ready, as_json, fail_on)
