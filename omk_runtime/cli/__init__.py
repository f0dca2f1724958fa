"""The `omk` command. A subcommand's module imports little until that subcommand runs."""

import io
import signal
import sys
from importlib import import_module
from typing import Any

import click

from omk_runtime import __version__
from omk_runtime.errors import InputError

COMMANDS = ("init", "plan", "run", "resume", "verify", "show", "export")

BAD_INPUT, NO_VERDICT = 2, 3


class _Omk(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"{__name__}.{name}").command if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except InputError as error:
            _fail(f"error: {error}", BAD_INPUT)
        except OSError as error:
            _fail(f"error: {error}", NO_VERDICT)
        except Exception:
            import traceback

            # Python's own exit code would be 1, which means a verdict.
            _fail(f"{traceback.format_exc()}error: this is a fault in omk; please report it", NO_VERDICT)


def _fail(message: str, code: int) -> None:
    from omk_runtime.text import printable

    click.echo(printable(message), err=True)
    sys.exit(code)


@click.group(cls=_Omk, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="omk")
def omk() -> None:
    """Should this change to a prompt, skill, model or agent ship?

    Start with `omk init`, then `omk run`.

    \b
    Exit codes:
      0         PROGRESS, or a single target that passes its gate
      1         any other verdict
      2         bad usage or input; nothing was called
      3         no verdict
      130, 143  interrupted; `omk resume` goes on
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    omk(prog_name="omk")
