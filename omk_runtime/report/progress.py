"""Progress on standard error. It never shows a score: peeking at one invites stopping early."""

import sys
from collections.abc import Callable

import click
import trio

from omk_runtime.core.pipeline import Pipeline
from omk_runtime.report import figures

BAR = 20
REDRAW_S = 0.25
LINE_S = 10.0  # between lines, where there is no terminal
RETRIED = ("transient", "unreachable", "crashed", "timed-out")


async def show_progress(pipeline: Pipeline) -> None:
    """Until cancelled."""
    design = pipeline.work.plan.design
    total = len(design.samples) * len(design.targets) * design.trials
    status = _status(pipeline, total)
    if not sys.stderr.isatty():
        last = ""
        while True:
            await trio.sleep(LINE_S)
            line = ", ".join(status())
            if line != last or not pipeline.waiting_for:  # a batch may take all day
                click.echo(line, err=True)
            last = line

    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True) as live:
        while True:
            done = 0 if pipeline.waiting_for else BAR * pipeline.outputs // total
            text = Text.assemble(("━" * done, "green"), ("─" * (BAR - done), "dim"))
            text.append(_folded(status(), console.width - BAR))
            live.update(text, refresh=True)
            await trio.sleep(REDRAW_S)


def _folded(parts: list[str], width: int) -> str:
    """Beside the bar, on as many lines as it takes to break no part and to drop none."""
    lines = [f" {parts[0]}"]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) + 3 < width:
            lines[-1] += f" · {part}"
        else:
            lines.append(f" {part}")
    return ("\n" + " " * BAR).join(lines)


def _status(pipeline: Pipeline, total: int) -> Callable[[], list[str]]:
    limits = pipeline.limits
    calls_before, began, outputs_before = pipeline.tally.total.calls, trio.current_time(), 0

    def status() -> list[str]:
        nonlocal outputs_before
        if pipeline.waiting_for:
            return [pipeline.waiting_for]
        tally = pipeline.tally
        now, calls = trio.current_time(), tally.total.calls - calls_before
        if not calls and tally.total.calls + tally.total.reused:
            outputs_before = pipeline.outputs  # stored answers say nothing about the rate of the rest
        parts = [f"{pipeline.outputs:,}/{total:,} outputs"]
        if calls and now > began:
            parts.append(f"{calls / (now - began):,.1f} calls/s")
        if (done := pipeline.outputs - outputs_before) and now > began:
            parts.append(f"{figures.duration((total - pipeline.outputs) * (now - began) / done)} left")
        if limits.usd is not None:
            parts.append(f"{figures.usd(tally.charged.usd)} of {figures.usd(limits.usd)}")
        elif tally.total.cost_usd:
            parts.append(figures.cost(tally.total))
        for name in ("calls", "tokens"):
            if (limit := getattr(limits, name)) is not None:
                parts.append(f"{getattr(tally.charged, name):,} of {limit:,} {name}")
        failures = tally.total.failures
        if retried := sum(failures.get(cause, 0) for cause in RETRIED):
            parts.append(f"{retried:,} retried")
        if limited := failures.get("rate-limited"):
            wait_s = pipeline.paused_s()
            parts.append(f"{limited:,} rate-limited" + (f", waiting {wait_s:.0f} s" if wait_s >= 1 else ""))
        return parts

    return status
