import click

from omk_runtime.cli import options
from omk_runtime.store.folder import find_run


@click.command("resume")
@options.run
@options.overrides
@options.fail_on
@options.as_json
def command(run: str, overrides: tuple[str, ...], fail_on: str, as_json: bool) -> None:
    """Continue a run, paying only for what it lacks.

    RUN is a path, an id or `latest`. The suite must still seal to the same plan; `budget`, `run`, prices
    and the way to a provider may change. A budget covers the run and all its resumes together.
    """
    from omk_runtime.cli.running import carry_out
    from omk_runtime.runs.resuming import check_resumable
    from omk_runtime.studies.registry.looks import resume

    path = find_run(run)
    check_resumable(path, overrides)  # before an epoch's log is touched
    with resume(path, overrides) as ready:
        carry_out(ready, as_json, fail_on)
