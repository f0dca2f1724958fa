"""What `run` and `resume` share: progress, signals, the summary and the exit code."""

import signal
import sys
from collections.abc import Iterable
from typing import NoReturn

import click
import trio

from omk_runtime.cli import NO_VERDICT
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.report.preview import warnings
from omk_runtime.report.progress import show_progress
from omk_runtime.report.terminal import summary
from omk_runtime.runs.launch import Launch
from omk_runtime.runs.result import Result
from omk_runtime.text import printable

STOPS = (signal.SIGINT, signal.SIGTERM)


def note(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(f"note: {printable(line)}", err=True)


def watch(ready: Launch) -> tuple[Result, int | None]:
    """Run with progress, until the end or a signal. Also return the exit code that a signal calls for."""
    caught: list[int] = []

    async def main() -> Result:
        with trio.open_signal_receiver(*STOPS) as signals:

            async def listen(pipeline: Pipeline) -> None:
                if caught:  # before the receiver was open
                    signal.raise_signal(caught.pop())
                async for number in signals:
                    if not caught:
                        click.echo("\nStopping. Every answer so far is kept.", err=True)
                    caught.append(number)
                    pipeline.halt.stop("cancelled", f"it was interrupted by {signal.Signals(number).name}")

            return await ready.go(listen, show_progress)

    for number in STOPS:
        signal.signal(number, lambda number, _: caught.append(number))  # so that none cuts the summary short
    return trio.run(main), 128 + caught[0] if caught else None


def carry_out(ready: Launch, as_json: bool, fail_on: str) -> NoReturn:
    note([*ready.notes, *warnings(ready.file.plan)])
    result, interrupted = watch(ready)
    click.echo(result.json() if as_json else "\n".join(summary(result, ready.file)))
    if as_json and result.message:
        click.echo(printable(f"The run stopped: {result.message}"), err=True)
    sys.exit(interrupted if interrupted and result.status != "completed" else exit_code(result, fail_on))


def exit_code(result: Result, fail_on: str) -> int:
    if result.verdict is None:
        return NO_VERDICT
    if fail_on == "any":
        return 0 if result.passed else 1
    return 1 if fail_on == "regression" and result.verdict == "REGRESSION" else 0
