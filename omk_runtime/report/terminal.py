"""Runs and samples for a terminal. Users' text is printed as text, with its controls spelled out."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

import click
import msgspec

from omk_policy.release import Policy
from omk_runtime.plan.models import Attachment
from omk_runtime.report import figures
from omk_runtime.report.samples import OutputView, SampleView
from omk_runtime.report.tables import Depth
from omk_runtime.report.view import View, view_of
from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite.values import as_text
from omk_runtime.text import printable

COLOURS = {"PROGRESS": "green", "REGRESSION": "red", "CAUTIOUS": "yellow", "NO VERDICT": "magenta"}


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _sentence(text: str) -> str:
    """On one line, since it may quote a name or a reply. Spaces stay: a command in it may need them."""
    return printable(text).replace("\n", " ")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    from rich.cells import cell_len

    cells = [[one_line(cell) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        line = "  ".join(padded).rstrip()
        yield line if index or not header else click.style(line, dim=True)


def summary(result: Result, run: RunFile) -> Iterator[str]:
    from omk_runtime.report.failures import first_samples  # which lays them out with this module

    samples = first_samples(run) if result.is_quick_try else ()
    return lines(view_of(result, run, Depth.SUMMARY), samples=samples)


def lines(view: View, *, titled: bool = False, samples: Iterable[str] = ()) -> Iterator[str]:
    yield from (click.style(_sentence(line), fg="red", bold=True) for line in view.alerts)
    yield f"{click.style(view.label, fg=COLOURS.get(view.label), bold=True)}  {_sentence(view.headline)}"
    for each in view.tables:
        yield f"\n{click.style(one_line(each.title), bold=True)}" if titled else ""
        yield from table(each.header, each.rows)
        if each.note:
            yield click.style(_sentence(each.note), dim=True)
    yield from samples
    yield ""
    yield from (f"- {_sentence(line)}" for line in view.remarks)
    yield from (click.style(_sentence(line), dim=True) for line in (*view.notes, view.verify))
    if view.next_step:
        yield f"\n{click.style('Next: ', bold=True)}{_sentence(view.next_step)}"


def sample_lines(sample: SampleView, policy: Policy) -> Iterator[str]:
    yield click.style(f"Sample {one_line(sample.id)}", bold=True)
    for name, value in [("input", sample.input), ("expected", sample.expected), *sample.columns.items()]:
        if value is not None:
            yield from _block(name, value)
    yield from _attached(sample.attachments)
    several = any(each.trial for each in sample.outputs)
    for each in sample.outputs:
        facts = [f"trial {each.trial}"] if several else []
        facts += _values(each, policy)
        facts.append(each.status)
        if each.win_rate is not None:
            facts.append(f"win rate {figures.percent(each.win_rate)}")
        if each.latency_ms is not None:
            facts.append(figures.latency(each.latency_ms))
        if each.cost_usd is not None:
            facts.append(f"{figures.usd(each.cost_usd)} ({each.cost_basis})")
        if each.reused:
            facts.append("reused")
        yield f"\n{click.style(one_line(each.target), bold=True)}  {', '.join(facts)}"
        for at, message in enumerate(each.conversation):
            yield from _block("user" if message.role == "user" else f"reply {at // 2 + 1}", message.content)
            yield from _attached(message.attachments)
        if not each.conversation:
            yield _indented(each.error or "" if each.output is None else each.output)
        for reading in each.readings:
            mark = click.style(
                f"{reading.result:<4}", fg={"pass": "green", "fail": "red"}.get(reading.result)
            )
            name = reading.name + (f" ({reading.judge})" if reading.judge else "")
            yield f"  {mark}  {one_line(f'{name}: {reading.note}' if reading.note else name)}"
        for rank, passage in enumerate(each.retrieved or (), 1):
            yield from _block(f"retrieved {rank}" + (f": {passage.id}" if passage.id else ""), passage.text)
        for use in each.trace.tool_calls if each.trace else ():
            yield from _block(f"calls {use.tool}", as_text(use.input))
            yield from _block("gets" if use.success else "fails with", as_text(use.output))
        for turn in each.trace.turns if each.trace else ():
            if turn.content.strip() not in ("", (each.output or "").strip()) and not each.conversation:
                yield from _block(f"on the way, {turn.role}", turn.content)
        for attempt in each.attempts:
            usual = "finished" if each.conversation else each.status
            if attempt.text or attempt.outcome not in (usual, "tool-calls"):
                yield click.style(one_line(f"{attempt.party}, {attempt.outcome}"), dim=True)
            if attempt.text:
                yield _indented(attempt.text)


def _values(output: OutputView, policy: Policy) -> Iterator[str]:
    """The metrics that decide, but for those that the line gives anyway."""
    for name, rule in policy.rules.items():
        metric = policy.metrics[name]
        given = metric.even is not None or metric.unit in ("USD", "ms") or metric.purpose == "faults"
        given |= bool(metric.figure or metric.passes)  # which one output does not have
        if rule.role != "shown" and name in output.metrics and not given:
            yield f"{one_line(name)} {figures.value(metric, output.metrics[name])}"


def _attached(files: Sequence[Attachment]) -> Iterator[str]:
    if files:
        lines = (
            each.name if each.is_pdf else f"{each.name} ({each.width} x {each.height})" for each in files
        )
        yield from _block("attachments", "\n".join(lines))


def _block(name: str, value: object) -> Iterator[str]:
    yield click.style(one_line(name), dim=True)
    yield _indented(
        value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value)).decode()
    )


def _indented(text: str) -> str:
    """With a bar before each line, so that no output can pass for omk's own words."""
    return textwrap.indent(printable(text.replace("\r\n", "\n")), "  | ", lambda _: True)
