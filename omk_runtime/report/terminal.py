"""The summary of a run, for a terminal. Users' text is printed as text, with its controls spelled out."""

from collections.abc import Iterable, Iterator, Sequence

import click

from omk_runtime.report import figures
from omk_runtime.report.words import explain, run_name
from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import RunFile
from omk_runtime.text import printable
from omk_stats.readings import Unobserved

COLOURS = {"PROGRESS": "green", "REGRESSION": "red", "CAUTIOUS": "yellow", "NO VERDICT": "magenta"}
EXAMPLES = 3


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    from rich.cells import cell_len

    cells = [[" ".join(printable(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        line = "  ".join(padded).rstrip()
        yield line if index else click.style(line, dim=True)


def summary(result: Result, run: RunFile) -> Iterator[str]:
    policy = run.plan.policy
    label, meaning, reasons, steps = explain(result, policy)
    yield f"{click.style(label, fg=COLOURS.get(label), bold=True)}  {printable(meaning)}"
    yield from (f"  - {printable(line)}" for line in [*reasons, *examples(result, run)])
    yield ""
    yield from _targets(result, policy.method.alpha)
    if result.comparisons:
        yield ""
        yield from _comparisons(result)
    yield ""
    yield from (printable(line) for line in (*_troubles(result), _usage(result)))
    yield printable(f"Stored in {result.path}. Recompute it offline: `omk verify {run_name(result)}`")
    yield from (click.style("Next: ", bold=True) + printable(step) for step in steps)


def examples(result: Result, run: RunFile) -> list[str]:
    """What went wrong, in the words of whoever said so: the first case of each kind."""
    wanted = {
        code for arm in result.targets.values() for code in arm.unobserved if not code.startswith("call-")
    }
    found: dict[str, str] = {}
    for scored in run.units() if wanted and result.status != "cancelled" else ():
        for reading in scored.unit.readings:
            lost = reading.result
            if isinstance(lost, Unobserved) and lost.note and lost.note not in result.message:
                place = f"{scored.unit.target}, sample {scored.unit.sample}"
                found.setdefault(lost.reason, f"{lost.reason} ({place}): {lost.note}")
        if len(found) >= min(len(wanted), EXAMPLES):
            break
    return list(found.values())


def _targets(result: Result, alpha: float) -> Iterator[str]:
    rows = (
        (
            name,
            figures.score(arm.mean),
            figures.interval(arm.low, arm.high),
            f"{arm.units:,}",
            ", ".join(f"{layer} {figures.score(mean)}" for layer, mean in arm.layers.items()),
        )
        for name, arm in result.targets.items()
    )
    return table(("target", "score", f"{figures.confidence(alpha)} interval", "units", "layers"), rows)


def _comparisons(result: Result) -> Iterator[str]:
    first = result.comparisons[0]
    header = (f"against {first.control}", "change", f"{figures.confidence(first.level)} interval")
    rows = (
        (
            each.treatment,
            figures.signed(each.estimate),
            figures.interval(each.low, each.high, sign=True),
            *(figures.UNKNOWN if n is None else f"{n:,}" for n in (each.wins, each.losses, each.ties)),
            figures.p_value(each.p_value),
            each.verdict or figures.UNKNOWN,
        )
        for each in result.comparisons
    )
    return table((*header, "wins", "losses", "ties", "p", "verdict"), rows)


def _troubles(result: Result) -> Iterator[str]:
    for name, arm in result.targets.items():
        parts = [f"outputs: {figures.listing(arm.faults)}"] if arm.faults else []
        for party, accounts in ("its", result.usage.targets), ("evaluators'", result.usage.evaluators):
            if name in accounts and (failures := accounts[name].failures):
                parts.append(f"{party} failed attempts: {figures.listing(failures)}")
        if result.verdict and (missing := figures.gaps(arm.coverage)):
            parts.append(f"readings: {figures.listing(missing)}")
        if parts:
            yield f"{name}: {'; '.join(parts)}."


def _usage(result: Result) -> str:
    used = result.usage
    parts = [figures.count(used.calls, "call")]
    if used.reused:
        parts.append(f"{figures.count(used.reused, 'answer')} reused")
    if used.calls and used.input_tokens is not None and used.output_tokens is not None:
        parts.append(f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out")
    if used.calls:
        parts.append(figures.cost(used))
    return ", ".join(parts) + "."
