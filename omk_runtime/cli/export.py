import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name

import click

from omk_runtime.cli import options
from omk_runtime.errors import InputError
from omk_runtime.store.folder import find_run

FORMATS = {
    "html": "report.page:page",
    "markdown": "report.markdown:markdown",
    "junit": "report.junit:junit",
    "csv": "report.rows:spreadsheet",
    "jsonl": "report.rows:jsonl",
    "recording": "store.recording:lines",
    "run": "store.copies:whole_file",
}


@click.command("export")
@options.run
@click.option("--format", "kind", type=click.Choice(list(FORMATS)), required=True)
@click.option(
    "-o", "--output", type=click.Path(readable=False), default="-", help="Default: standard output."
)
def command(run: str, kind: str, output: str) -> None:
    """Write a stored run in another format.

    RUN is a path, an id or `latest`.

    \b
    Formats:
      html       the full report, as one offline file
      markdown   a pull-request comment
      junit      one test for each treatment's verdict
      csv        one row for each output, safe in a spreadsheet
      jsonl      one row for each output, with every reading and attempt
      recording  the answers, for --replay and --reuse
      run        the run file itself, whole even if the run was killed
    """
    export(find_run(run), kind, output)


def export(run: Path, kind: str, output: str) -> None:
    from omk_runtime.store.runfile import RunFile

    exists = os.path.exists(output)  # noqa: PTH110
    if (output.endswith(".omk") and (exists or kind != "run")) or (exists and run.samefile(output)):
        raise InputError("an export would overwrite a run", "give another name", place=output)
    with RunFile.open(run) as file:
        write(resolve_name(f"omk_runtime.{FORMATS[kind]}")(file), output)


def write(chunks: Iterable[bytes], output: str) -> None:
    if output == "-":
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    try:
        _replace(Path(output), chunks)
    except OSError as error:
        fix = "give -o the name of a file, in a folder that exists and that you can write to"
        raise InputError(f"cannot be written: {error.strerror}", fix, place=output) from None


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    """However this ends, the file is the old one or the whole new one."""
    if path.exists() and not path.is_file():  # a pipe or a device is written to, and a folder is refused
        with path.open("wb") as stream:
            stream.writelines(chunks)
        return
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".omk-{os.urandom(6).hex()}.draft")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            stream.writelines(chunks)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
