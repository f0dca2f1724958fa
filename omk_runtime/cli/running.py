"""What `run` and `resume` share: progress, signals, the summary and the exit code."""

import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import click
import trio

from omk_runtime.cli import NO_VERDICT
from omk_runtime.core.halt import ARRIVING_S
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.core.supervisor import DRAIN_S
from omk_runtime.report.preview import warnings
from omk_runtime.report.progress import show_progress
from omk_runtime.report.terminal import summary
from omk_runtime.report.view import overruns
from omk_runtime.runs.launch import Launch
from omk_runtime.runs.result import Result
from omk_runtime.text import printable


def note(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(f"note: {printable(line)}", err=True)


def watch(ready: Launch) -> tuple[Result, int | None]:
    """Run with progress, until the end or a signal. Also return the exit code that a signal calls for."""
    caught: list[int] = []
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    stops = [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]

    async def main() -> Result:
        with trio.open_signal_receiver(*stops) as signals:

            async def listen(pipeline: Pipeline) -> None:
                if caught:  # before the receiver was open
                    signal.raise_signal(caught.pop())
                async for number in signals:
                    if not caught:
                        click.echo("\nStopping. Every answer so far is kept.", err=True)
                    # Whoever presses Ctrl-C is waiting. A job that is being shut down has some seconds.
                    grace_s = ARRIVING_S if caught or number == signal.SIGINT else DRAIN_S
                    caught.append(number)
                    why = f"it was interrupted by {signal.Signals(number).name}"
                    pipeline.halt.stop("cancelled", why, grace_s)

            return await ready.go(listen, show_progress)

    for number in stops:
        signal.signal(number, lambda number, _: caught.append(number))  # so that none cuts the summary short
    return trio.run(main), 128 + caught[0] if caught else None


@contextmanager
def signals_restored() -> Iterator[None]:
    """`watch` leaves its handlers in place. A command that goes on would lose a signal to them."""
    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def carry_out(ready: Launch, as_json: bool, fail_on: str) -> NoReturn:
    result, interrupted = run_and_report(ready, as_json)
    sys.exit(interrupted if interrupted and result.status != "completed" else exit_code(result, fail_on))


def run_and_report(ready: Launch, as_json: bool) -> tuple[Result, int | None]:
    plan = ready.file.plan
    note([*ready.notes, *(() if plan.policy.quick_try else warnings(plan))])
    ready.tell = lambda line: note([line])
    result, interrupted = watch(ready)
    click.echo(result.json() if as_json else "\n".join(summary(result, ready.file)))
    for line in overruns(result) if as_json else ():
        click.echo(line, err=True)
    if as_json and result.message:
        click.echo(printable(f"The run stopped: {result.message}"), err=True)
    if ready.cache and ready.cache.trouble:
        note([f"the cache failed ({ready.cache.trouble}); `omk cache clear` empties it"])
    return result, interrupted


def exit_code(result: Result, fail_on: str) -> int:
    if result.verdict is None:
        return 0 if result.is_quick_try else NO_VERDICT
    if fail_on == "any":
        return 0 if result.passed else 1
    # One target has no control to regress from, so there a broken limit is the regression.
    regressed = result.verdict == "REGRESSION" or (result.verdict == "SOLO" and not result.passed)
    return 1 if fail_on == "regression" and regressed else 0
