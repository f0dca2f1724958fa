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
@click.option("--full", is_flag=True, help="Add every metric and slice, agreement, spending and the plan.")
@options.as_json
def command(run: str, sample: str | None, full: bool, as_json: bool) -> None:
    """Show a stored run, or one of its samples.

    RUN is a path, an id or `latest`.
    """
    from difflib import get_close_matches

    from omk_runtime.report import rows, terminal
    from omk_runtime.report.samples import Samples
    from omk_runtime.report.view import view_of
    from omk_runtime.runs.result import read_result
    from omk_runtime.store.runfile import RunFile

    with RunFile.open(find_run(run)) as file:
        if sample is None:
            result = read_result(file)
            lines = (
                terminal.lines(view_of(result, file), titled=True) if full else terminal.summary(result, file)
            )
            click.echo(result.json() if as_json else "\n".join(lines))
        elif sample in (names := list(file.samples)):
            found = Samples(file)[sample]
            click.echo(
                rows.as_json(found) if as_json else "\n".join(terminal.sample_lines(found, file.plan.policy))
            )
        else:
            near = get_close_matches(sample, names, n=1)
            fix = f"did you mean `{near[0]}`?" if near else f"give an id, such as `{names[0]}`"
            raise InputError(f"has no sample `{sample}`", fix, place=str(file.path))
