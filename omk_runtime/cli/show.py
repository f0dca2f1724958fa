from contextlib import suppress

import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import find_run


def _complete_sample(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    from omk_runtime.store.runfile import RunFile

    with suppress(InputError), RunFile.open(find_run(context.params.get("run") or "latest")) as file:
        return [name for name in file.samples if name.startswith(start) and name.isprintable()]
    return []


@click.command("show")
@options.run
@click.option(
    "--sample",
    metavar="ID",
    shell_complete=_complete_sample,
    help="Show one sample's whole outputs, readings and attempts.",
)
@click.option(
    "--failures",
    is_flag=False,
    flag_value="",
    metavar="[METRIC]",
    help="List the samples that fail, those that got worse first.",
)
@click.option("--full", is_flag=True, help="Add every metric and slice, agreement, spending and the plan.")
@options.as_json
def command(run: str, sample: str | None, failures: str | None, full: bool, as_json: bool) -> None:
    """Show a stored run, its failures, or one of its samples.

    RUN is a path, an id, a label or `latest`.
    """
    from difflib import get_close_matches

    from omk_runtime.report import rows, terminal
    from omk_runtime.report.failures import failure_lines
    from omk_runtime.report.samples import Samples
    from omk_runtime.report.view import view_of
    from omk_runtime.runs.failures import failing_samples
    from omk_runtime.runs.result import read_result
    from omk_runtime.store.runfile import RunFile

    with RunFile.open(find_run(run)) as file:
        if failures is not None:
            failing = failing_samples(file, failures or None)
            if as_json:
                samples = Samples(file)
                found = [each._asdict() | {"sample": samples[each.id]} for each in failing]
                click.echo(rows.as_json({"failures": found}))
            else:
                click.echo("\n".join(failure_lines(file, failing, failures)))
        elif sample is None:
            result = read_result(file)
            lines = (
                terminal.lines(view_of(result, file), titled=True) if full else terminal.summary(result, file)
            )
            click.echo(result.json() if as_json else "\n".join(lines))
        elif sample in (names := list(file.samples)):
            view = Samples(file)[sample]
            click.echo(
                rows.as_json(view) if as_json else "\n".join(terminal.sample_lines(view, file.plan.policy))
            )
        else:
            near = get_close_matches(sample, names, n=1)
            fix = f"did you mean `{near[0]}`?" if near else f"give an id, such as `{names[0]}`"
            raise InputError(f"has no sample `{sample}`", fix, place=str(file.path))
