"""A pull-request comment. Users' text in it makes no markup, link or mention."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from omk_runtime.evaluators.scheme import clip
from omk_runtime.report import figures
from omk_runtime.report.samples import Samples, ranking
from omk_runtime.report.sections import Depth, Table
from omk_runtime.report.terminal import one_line
from omk_runtime.report.view import view_of
from omk_runtime.runs.result import read_result
from omk_runtime.store.runfile import RunFile

MARKER = "<!-- omk -->"  # by which a workflow finds its comment again
LIMIT = 60_000  # bytes; GitHub takes 65,536 characters
ROWS, WORST = 24, 5

_TOKEN = re.compile(r"(\(?)`([^`]+)`([).,:]*)(?!\S)|\S+")
_PLAIN = re.compile(r"""[("]?[+-]?[^\W_](?:[^\W_]|['-]|[.,](?=\d))*[)",.:;%]*|–""")
_REFERENCE = re.compile(r"(?i)[0-9a-f]{7}|gh-\d|www\.")  # GitHub links commits, issues and hosts


def code(text: str) -> str:
    """GitHub looks for nothing inside a code span, while a backslash does not stop a mention."""
    text = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " * (len(fence) > 1)
    return f"{fence}{pad}{text}{pad}{fence}" if text else ""


def prose(text: str) -> str:
    """Plain words and numbers as they are, and anything else as code."""

    def write(found: re.Match[str]) -> str:
        if found[2]:
            return found[1] + code(found[2]) + found[3]
        return found[0] if _PLAIN.fullmatch(found[0]) and not _REFERENCE.search(found[0]) else code(found[0])

    return _TOKEN.sub(write, clip(one_line(text), 2000))


def regressions(run: RunFile) -> Table:
    """The samples that lost most, each with the control's output and the worst treatment's."""
    samples, targets, rows = Samples(run), run.plan.design.targets, []
    for change, name, scores in islice((each for each in ranking(run) if (each.change or 0) < 0), WORST):
        worst = min((score, at) for at, score in enumerate(scores) if at and score is not None)[1]
        units = [unit for unit in samples[name].units if unit.score is not None]
        old = max((unit for unit in units if unit.target == targets[0]), key=lambda unit: unit.score or 0)
        new = min((unit for unit in units if unit.target == targets[worst]), key=lambda unit: unit.score or 0)
        outputs = [clip(unit.output or "", 120) for unit in (old, new)]
        rows.append((clip(name, 120), clip(new.target, 120), figures.signed(change), *outputs))
    return Table("Worst regressions", ("sample", "treatment", "change", "before", "after"), rows, prose=True)


def defeats(run: RunFile) -> Table:
    """The first outputs that lost side by side, with a judge's reason."""
    samples = Samples(run) if run.plan.design.side_by_side else ()
    lost = (
        (sample.id, unit.target, sample.units[unit.trial].output or "", unit.output or "", reason)
        for sample in samples
        for unit in sample.units
        if unit.win_rate is not None and unit.win_rate < 0.5
        for reason in [next(each.note for each in unit.readings if each.result == "lost")]
    )
    rows = [[clip(cell, 120) for cell in row] for row in islice(lost, WORST)]
    return Table("Lost side by side", ("sample", "treatment", "before", "after", "why"), rows, prose=True)


def _table(table: Table) -> str:
    def row(cells: Sequence[str], quoted: bool = False) -> str:
        written = (code(cell) if quoted else prose(clip(cell, 200)) for cell in cells)
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in written) + " |"

    lines = [row(table.header), "|" + " --- |" * len(table.header)]
    lines += [row(cells, table.prose) for cells in table.rows[:ROWS]]
    more = f"{len(table.rows) - ROWS:,} more rows are in the full report." if len(table.rows) > ROWS else ""
    return "\n\n".join(filter(None, ["\n".join(lines), more, prose(table.note)]))


def _title(table: Table) -> str:
    title = one_line(table.title)
    return title if prose(title) == title else f"<code>{html.escape(title)}</code>"


def markdown(run: RunFile) -> Iterator[bytes]:
    view = view_of(read_result(run), run, Depth.COMMENT)
    blocks = [
        f"{MARKER}\n### omk: {view.label}",
        f"**{prose(view.meaning)}**",
        "\n".join(f"- {prose(line)}" for line in (*view.reasons, view.turning_point) if line),
        *(f"**Next:** {prose(step)}" for step in view.steps),
        *map(_table, view.tables[:2]),
    ]
    for table in (*view.tables[2:], regressions(run), defeats(run)):
        if table.rows:
            blocks.append(f"<details><summary>{_title(table)}</summary>\n\n{_table(table)}\n\n</details>")
    blocks.append(
        " ".join(["Run", code(view.run_id) + ":", *map(prose, (*view.notes[-1:], *view.notes[:-1]))])
    )
    blocks.append(f"Recompute it offline: {code(f'omk verify {view.name}')}")
    room = LIMIT
    for block in (block.encode() + b"\n\n" for block in blocks if block):
        if len(block) > room:
            yield b"The rest is in the full report.\n"
            return
        room -= len(block)
        yield block
