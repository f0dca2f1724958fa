import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omk_runtime.cli import NO_VERDICT, options, report_error
from omk_runtime.cli.registry import PATH, folder, say
from omk_runtime.errors import InputError

if TYPE_CHECKING:
    from omk_runtime.improve.improvement import Improvement
    from omk_runtime.improve.outcome import Outcome
    from omk_runtime.improve.page import Confirmation
    from omk_runtime.improve.steps import Steps
    from omk_runtime.runs.launch import Launch
    from omk_runtime.runs.result import Result

FILE = click.Path(dir_okay=False, path_type=Path)
READ = click.Path(exists=True, dir_okay=False, path_type=Path)
SEE_PAGE = "To see every prompt that was tried: `omk view --search`"
AGAIN = "Give the same command again, to go on from here."


@click.command("improve")
@click.argument("path", metavar="[SUITE]", required=False, type=PATH)
@click.option("-o", "--output", type=FILE, help="Where the new prompt goes. Default: improved-prompt.md.")
@click.option("--fresh", is_flag=True, help="Start the search over, and take nothing from the cache.")
@click.option("--record", type=FILE, help="Write the search's answers to this file, as a recording.")
@click.option(
    "--replay",
    type=READ,
    help="Repeat a recorded search, with no call and no look.",
)
@click.option("--epoch", metavar="ID", help="Submit the prompt to this hidden epoch, and take no look here.")
@click.option("--vault", envvar="OMK_VAULT", help="With --epoch: ssh://USER@HOST or a folder, or OMK_VAULT.")
@click.option("--key", type=READ, help="With --epoch: your SSH key.")
@click.option("--attestor", type=PATH, envvar="OMK_ATTESTOR", help="With --epoch: the vault's public key.")
@click.option("--ssh-config", type=PATH, envvar="OMK_SSH_CONFIG", help="With --epoch: for `ssh -F`.")
@options.overrides
@folder
@options.fail_on
@options.as_json
def command(
    path: Path | None,
    output: Path | None,
    fresh: bool,
    record: Path | None,
    replay: Path | None,
    epoch: str | None,
    overrides: tuple[str, ...],
    root: Path | None,
    fail_on: str,
    as_json: bool,
    **vault: Any,
) -> None:
    """Search the open rows for a better system prompt, and confirm it on the held-out ones.

    It improves the suite's first target. If it is cut short, give the same command again.
    """
    if find_spec("gepa") is None:
        raise InputError(
            "the search needs the `gepa` library",
            "install omk with its `improve` extra, from its wheel or checkout: pip install 'PATH[improve]'",
        )
    if epoch and not (vault["vault"] and vault["key"]):
        raise click.UsageError("--epoch needs --vault and --key")
    from omk_runtime.improve.improvement import prepare, write_prompt
    from omk_runtime.improve.outcome import nothing_found

    with prepare(
        options.suite_file(path),
        overrides,
        _carry_out,
        registry=root,
        for_vault=bool(epoch),
        fresh=fresh,
        replay=replay,
        written_to=[each for each in (output, record) if each],
    ) as improvement:
        outcome, steps = improvement.begun or _search(improvement), improvement.steps
        if record:
            with record.open("wb") as stream:
                stream.writelines(steps.recording())
        if outcome.best is None:
            _write_page(improvement, outcome, None)
            decision, step = nothing_found(outcome)
            _print(as_json, _fields(outcome, steps), [decision, SEE_PAGE, step])
            sys.exit(int(fail_on == "any"))
        file = write_prompt(outcome.best.prompt, output)
        _write_page(improvement, outcome, file)
        fields = _fields(outcome, steps, file=str(file))
        if replay:
            _print(
                as_json,
                fields,
                [*_found(outcome, file), "Recorded answers confirm nothing, so no look was taken."],
            )
        elif improvement.placed:
            _confirm(improvement, outcome, file, fail_on=fail_on, as_json=as_json)
        else:
            _submit(epoch or "", vault, outcome, steps, file, as_json=as_json)


def _carry_out(ready: "Launch") -> None:
    from omk_runtime.cli.running import signals_restored, watch

    with signals_restored():
        _, interrupted = watch(ready)
    if interrupted:
        click.echo(AGAIN, err=True)
        sys.exit(interrupted)


def _search(improvement: "Improvement") -> "Outcome":
    from omk_runtime.cli.running import note
    from omk_runtime.improve.outcome import progress
    from omk_runtime.improve.steps import Stopped
    from omk_runtime.text import printable

    part, steps = improvement.part, improvement.steps
    going_on = ["an earlier search goes on; --fresh starts it over"] if steps.folder.exists() else []
    note([*part.notes, steps.allowance.in_words(), *going_on])
    most = part.config.improve.proposals
    try:
        return improvement.search(lambda now: click.echo(printable(progress(now, most)), err=True))
    except Stopped as stopped:
        report_error(f"The search stopped: {stopped}\n{AGAIN}")
        sys.exit(NO_VERDICT)


def _confirm(
    improvement: "Improvement", outcome: "Outcome", file: Path, *, fail_on: str, as_json: bool
) -> None:
    import msgspec

    from omk_runtime.cli.running import exit_code, watch
    from omk_runtime.report.terminal import summary

    assert outcome.best is not None
    click.echo("Confirming the best prompt on the held-out rows.", err=True)
    with _keeping(file), improvement.confirm(outcome.best.prompt) as ready:
        result, interrupted = watch(ready)
        _write_page(improvement, outcome, file, (result, ready.file))
        fields = _fields(outcome, improvement.steps, file=str(file)) | msgspec.to_builtins(result)
        _print(as_json, fields, _found(outcome, file, result))
        if not as_json:
            click.echo("\n".join(summary(result, ready.file)))
    sys.exit(interrupted if interrupted and result.status != "completed" else exit_code(result, fail_on))


def _submit(
    epoch: str, vault: dict[str, Any], outcome: "Outcome", steps: "Steps", file: Path, *, as_json: bool
) -> None:
    from omk_runtime.cli.vault import submit_text

    assert outcome.best is not None
    with _keeping(file):
        receipt = submit_text(epoch, outcome.best.prompt, vault, search=steps.folder.name)
    flags = [f"--{name.replace('_', '-')}={given}" for name, given in vault.items() if given]
    step = f"Submitted to the vault. Next: omk org fetch {receipt} --wait {shlex.join(flags)}"
    fields = _fields(outcome, steps, file=str(file)) | {"receipt": receipt}
    _print(as_json, fields, [*_found(outcome, file), step])
    sys.exit(NO_VERDICT)


@contextmanager
def _keeping(file: Path) -> Iterator[None]:
    """After the search, exit 2 would promise that nothing was called."""
    try:
        yield
    except InputError as error:
        report_error(f"error: {error}\nThe new prompt is in {file}, unconfirmed. {AGAIN}")
        sys.exit(NO_VERDICT)


def _write_page(
    improvement: "Improvement",
    outcome: "Outcome",
    file: Path | None,
    confirmation: "Confirmation | None" = None,
) -> None:
    from omk_runtime.cli.export import write
    from omk_runtime.improve.page import search_page
    from omk_runtime.store.folder import SEARCH_PAGE

    write(
        search_page(improvement.part, outcome, file, confirmation),
        str(improvement.steps.folder / SEARCH_PAGE),
    )


def _found(outcome: "Outcome", file: Path, confirmed: "Result | None" = None) -> list[str]:
    from omk_runtime.improve.outcome import gains
    from omk_runtime.report.terminal import table

    header, *rows = gains(outcome, confirmed)
    lines = [click.unstyle(line) for line in table(header, rows)]
    return ["", *outcome.diff(), "", f"The new prompt is in {file}.", SEE_PAGE, "", *lines, ""]


def _fields(outcome: "Outcome", steps: "Steps", file: str | None = None) -> dict[str, Any]:
    import msgspec

    more = {"file": file, "diff": "\n".join(outcome.diff()), "spent": steps.allowance.spent}
    return {"search": msgspec.to_builtins(outcome) | more, "decision": None}


def _print(as_json: bool, fields: dict[str, Any], lines: Sequence[str]) -> None:
    import msgspec

    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(fields)))
    else:
        say(lines)
