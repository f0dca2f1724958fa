"""A pull-request comment. Users' text in it makes no markup, link or mention."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter

from omk_runtime.report import figures
from omk_runtime.report.samples import Samples
from omk_runtime.report.tables import Depth, Table
from omk_runtime.report.terminal import one_line
from omk_runtime.report.view import view_of
from omk_runtime.runs.result import Result, read_result
from omk_runtime.scoring.scheme import clip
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
    pad = " " if len(fence) > 1 else ""
    return f"{fence}{pad}{text}{pad}{fence}" if text else ""


def prose(text: str) -> str:
    """Plain words and numbers as they are, and anything else as code."""

    def write(found: re.Match[str]) -> str:
        if found[2]:
            return found[1] + code(found[2]) + found[3]
        return found[0] if _PLAIN.fullmatch(found[0]) and not _REFERENCE.search(found[0]) else code(found[0])

    return _TOKEN.sub(write, clip(one_line(text), 2000))


def regressions(result: Result, run: RunFile) -> Table:
    """The samples that lost most on the metric that decided, each with both outputs."""
    policy, targets, samples, rows = run.plan.policy, run.plan.design.targets, Samples(run), []
    metric = policy.metrics[next((c.metric for c in result.decision.causes if c.metric), policy.primary.name)]
    lost = (each for each in samples.ranked(metric) if (each.gain or 0) < 0 and metric.even is None)
    for _, name, means in islice(lost, WORST):
        worst = min((metric.sign * mean, at) for at, mean in enumerate(means) if at and mean is not None)[1]
        outputs = [
            (metric.sign * x, each)
            for each in samples[name].outputs
            if (x := each.metrics.get(metric.name)) is not None
        ]
        old = max((pair for pair in outputs if pair[1].target == targets[0]), key=itemgetter(0))[1]
        new = min((pair for pair in outputs if pair[1].target == targets[worst]), key=itemgetter(0))[1]
        change = f"{figures.value(metric, means[0])} to {figures.value(metric, means[worst])}"
        rows.append([clip(cell or "", 120) for cell in (name, new.target, change, old.output, new.output)])
    return Table(
        "Worst regressions", ("sample", "treatment", metric.name, "before", "after"), rows, prose=True
    )


def lost_comparisons(run: RunFile) -> Table:
    """The first outputs that lost side by side, with a judge's reason."""
    samples = Samples(run) if run.plan.design.side_by_side else ()
    lost = (
        (sample.id, ours.target, sample.outputs[ours.trial].output or "", ours.output or "", reason)
        for sample in samples
        for ours in sample.outputs
        if ours.win_rate is not None and ours.win_rate < 0.5
        for reason in [next(each.note for each in ours.readings if each.result == "lost")]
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
    result = read_result(run)
    view = view_of(result, run, Depth.COMMENT)
    leading = 2 if len(result.comparisons) > 1 else 1  # the treatments, and then the one that decided
    blocks = [
        f"{MARKER}\n### omk: {view.label}",
        *(f"**{prose(line)}**" for line in (*view.alerts, view.headline)),
        *map(_table, view.tables[:leading]),
        "\n".join(f"- {prose(line)}" for line in view.remarks),
        f"**Next:** {prose(view.next_step)}" if view.next_step else "",
    ]
    for table in (*view.tables[leading:], regressions(result, run), lost_comparisons(run)):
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
