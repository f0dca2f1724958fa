"""The `omk` command. A subcommand's module imports little until that subcommand runs."""

import errno
import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from omk_runtime import __version__
from omk_runtime.errors import InputError

COMMANDS = (
    "init",
    "import",
    "plan",
    "run",
    "resume",
    "verify",
    "show",
    "diff",
    "list",
    "view",
    "export",
    "cache",
    "schema",
    "gold",
    "series",
    "holdout",
    "confirm",
    "improve",
    "registry",
    "epoch",
    "org",
)
# For these, exit 2 would promise that nothing was called.
CALLING = ("run", "resume", "series", "confirm", "improve", "epoch", "org")

BAD_INPUT, NO_VERDICT = 2, 3


class _Omk(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]  # `list` may be the subcommand's module here

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"{__name__}.{name}").command if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # trio takes only this one safely
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, SystemExit):
            raise
        except InputError as error:
            _fail(f"error: {error}", BAD_INPUT)
        except OSError as error:
            _fail(f"error: {error}", NO_VERDICT if ctx.invoked_subcommand in CALLING else BAD_INPUT)
        except BaseException as error:
            if BaseExceptionGroup("", [error]).subgroup(KeyboardInterrupt):
                sys.exit(128 + signal.SIGINT)
            import traceback

            # Python's own exit code would be 1, which means a verdict.
            _fail(f"{traceback.format_exc()}error: this is a fault in omk; please report it", NO_VERDICT)


def _fail(message: str, code: int) -> None:
    report_error(message)
    sys.exit(code)


def report_error(message: str) -> None:
    from omk_runtime.secrets import Secrets
    from omk_runtime.text import printable

    click.echo(printable(Secrets(os.environ).scrub(message)), err=True)


@click.group(cls=_Omk, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="omk")
def omk() -> None:
    """Should this change to a prompt, skill, model or agent ship?

    Start with `omk init`, then `omk run`.

    \b
    Exit codes:
      0         PROGRESS, a single target that passes, or a quick try that ran
      1         any other verdict
      2         bad usage or input; nothing was called
      3         no verdict
      129-143   interrupted; `omk resume` goes on
    """


class _Stream(io.FileIO):
    """A reader that went away, or a full log, neither stops a run nor changes an exit code.

    A result that cannot be written is an error, and is raised once.
    """

    _failed = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._failed else super().write(data)
        except OSError as error:
            self._failed = True
            if self.fileno() == 1 and error.errno not in (errno.EPIPE, errno.EIO, errno.EBADF):
                raise OSError(f"cannot write to standard output: {error.strerror}") from None
            return len(data)


def main() -> None:
    gc.set_threshold(20_000)  # by default, the objects of calls in flight are scanned again and again
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    for descriptor, name in (1, "stdout"), (2, "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # it was closed, so the run file could take its number
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        raw = io.BufferedWriter(_Stream(descriptor, "w", closefd=False))
        encoding = stream.encoding if stream else "utf-8"
        setattr(sys, name, io.TextIOWrapper(raw, encoding, "backslashreplace", line_buffering=True))
    omk(prog_name="omk")
