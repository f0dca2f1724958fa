"""Is this week's score better than last week's? One page plots each metric over a suite's runs.

A step in a line means little if the dataset or the checks changed at that run, so those runs are marked. The
page has no script, and users' text in it is escaped.
"""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from omk_policy.release import Metric
from omk_policy.release.results import Arm, Measured
from omk_runtime.report import figures
from omk_runtime.report.page import styles
from omk_runtime.report.terminal import one_line
from omk_runtime.runs import changes
from omk_runtime.scoring.scheme import clip
from omk_runtime.store.runfile import Origin, RunFile

MOST_RUNS, MOST_METRICS = 60, 24
WIDTH, HEIGHT, RIGHT, TOP, BOTTOM = 540, 210, 16, 26, 28
DIGIT = 7.5  # the most width that a character of an axis label takes
_SHAPES = ("M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "M-4-4h8v8h-8z", "M0-5l5 9h-10z", "M0-5l5 5-5 5-5-5z")
_TONES = {"PROGRESS": "good", "REGRESSION": "bad", "CAUTIOUS": "warn"}


class Point(NamedTuple):
    """One run."""

    origin: Origin
    verdict: str
    samples: int
    primary: Metric
    metrics: dict[str, Metric]  # those worth a plot, the primary first
    arms: dict[str, Arm]
    changed: str  # since the run before: "dataset", "checks", both or neither


def history(paths: Sequence[Path]) -> Iterator[bytes]:
    """`paths` are finished runs, the oldest first."""
    points = _points(paths[-MOST_RUNS:])
    targets = [*dict.fromkeys(name for point in points for name in point.arms)]
    metrics: dict[str, Metric] = {}
    for point in reversed(points):
        metrics |= {name: each for name, each in point.metrics.items() if name not in metrics}
    plots = (_plot(each, points, targets) for each in [*metrics.values()][:MOST_METRICS])
    legend = (
        f'<span class="target t{at % 5}"><svg width="12" height="12" viewBox="-6 -6 12 12">'
        f'<path d="{_SHAPES[at % 4]}"/></svg> {_text(name)}</span>'
        for at, name in enumerate(targets)
    )
    name = _text(points[-1].origin.suite or "this suite")
    runs = (
        f"The last {MOST_RUNS} of {len(paths):,} runs"
        if paths[MOST_RUNS:]
        else figures.count(len(paths), "run")
    )
    style = styles("base", "history")
    yield f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>History · omk</title>
<style>{style}</style>
<main>
<h1>The history of {name}</h1>
<p class="note">{runs}, without quick tries. A bar is a target's own interval. Where the dataset or the checks
changed, the lines break, since the figures on the two sides do not measure the same thing.</p>
<p class="legend">{" ".join(legend)}</p>
<section class="plots">{"".join(plots)}</section>
<h2>The runs, newest first</h2>
<section class="scroll" tabindex="0" aria-label="The runs">{_table(points)}</section>
</main>
</html>
""".encode()


def _points(paths: Sequence[Path]) -> list[Point]:
    points = []
    for at, path in enumerate(paths):
        with RunFile.open(path) as run:
            end, policy = run.conclusion(), run.plan.policy
            assert end
            arms = {name: end.analysis.targets[name] for name in run.plan.design.targets}
            metrics = {
                name: policy.metrics[name]
                for name, rule in policy.rules.items()
                if not rule.same_as and _says_something(policy.metrics[name], rule.role, arms)
            }
            changed = _changed(paths[at - 1], run) if at else ""
            samples = len(run.plan.design.samples)
            verdict = end.decision.verdict or "NO VERDICT"
            points.append(Point(run.origin, verdict, samples, policy.primary, metrics, arms, changed))
    return points


def _says_something(metric: Metric, role: str, arms: dict[str, Arm]) -> bool:
    if role in ("primary", "guardrail"):
        return True
    values = [arm.metrics[metric.name].value for arm in arms.values() if metric.name in arm.metrics]
    if metric.purpose == "faults":
        return any(values)
    return (
        metric.kind != "composite"
        and (role == "watched" or metric.relative)
        and values != [None] * len(values)
    )


def _changed(earlier: Path, run: RunFile) -> str:
    with RunFile.open(earlier) as old:
        samples = changes.sample_changes(old, run)
        checks = bool(samples.checked_otherwise or [*changes.grading_changes(old, run)])
    return " and ".join(
        name for name, did in (("dataset", samples.dataset_changed), ("checks", checks)) if did
    )


def _measured(point: Point, target: str, metric: Metric) -> Measured | None:
    own = point.arms[target].metrics.get(metric.name) if target in point.arms else None
    same_unit = point.metrics.get(metric.name, metric).unit == metric.unit
    return own if own and own.value is not None and same_unit else None


def _plot(metric: Metric, points: Sequence[Point], targets: Sequence[str]) -> str:
    lines = {name: [_measured(point, name, metric) for point in points] for name in targets}
    ends = [x for own in lines.values() for m in own if m for x in (m.low, m.value, m.high) if x is not None]
    least, most = min(ends, default=0), max(ends, default=1)
    labels = {value: figures.value(metric, value) for value in (least, (least + most) / 2, most)}
    left = round(10 + DIGIT * max(6, *map(len, labels.values())))
    step = (WIDTH - left - RIGHT) / len(points)

    def y(value: float) -> float:
        share = (value - least) / (most - least) if most > least else 0.5
        return round(HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * share, 1)

    def x(at: float) -> float:
        return round(left + step * (at + 0.5), 1)

    parts = []
    for value, label in labels.items():
        parts.append(f'<line class="grid" x1="{left}" x2="{WIDTH - RIGHT}" y1="{y(value)}" y2="{y(value)}"/>')
        parts.append(f'<text x="{left - 6}" y="{y(value) + 4}" text-anchor="end">{label}</text>')
    for at, point in enumerate(points):
        if (len(points) - 1 - at) % (1 + len(points) // 16) == 0:
            parts.append(f'<text x="{x(at)}" y="{HEIGHT - 8}" text-anchor="middle">{at + 1}</text>')
        if point.changed:
            edge = x(at - 0.5)
            parts.append(f'<line class="changed" x1="{edge}" x2="{edge}" y1="16" y2="{HEIGHT - BOTTOM}"/>')
            word = point.changed.replace("dataset and checks", "both") if step >= 44 else ""
            parts.append(f'<text class="changed" x="{edge}" y="11" text-anchor="middle">{word}</text>')
    for number, (name, own) in enumerate(lines.items()):
        aside = (number - (len(lines) - 1) / 2) * min(0.6 / len(lines), 8 / step)
        parts.append(f'<g class="target t{number % 5}">')
        for at, (before, now) in enumerate(zip([None, *own], own, strict=False)):
            if now is None or now.value is None:
                continue
            across, up = x(at + aside), y(now.value)
            if before and before.value is not None and not points[at].changed:
                start = f'x1="{x(at - 1 + aside)}" y1="{y(before.value)}"'
                parts.append(f'<line class="step" {start} x2="{across}" y2="{up}"/>')
            low, high = y(least if now.low is None else now.low), y(most if now.high is None else now.high)
            parts.append(f'<line class="interval" x1="{across}" x2="{across}" y1="{low}" y2="{high}"/>')
            title = f"<title>Run {at + 1}, {_text(name)}: {_figure(metric, now)}</title>"
            parts.append(
                f'<path transform="translate({across} {up})" d="{_SHAPES[number % 4]}">{title}</path>'
            )
        parts.append("</g>")
    name = _text(metric.name)
    return (
        f'<figure><figcaption>{name} <small>{metric.better} is better</small></figcaption><svg role="img" '
        f'aria-label="{name} in each run" viewBox="0 0 {WIDTH} {HEIGHT}">{"".join(parts)}</svg></figure>'
    )


def _figure(metric: Metric, own: Measured | None) -> str:
    if own is None or own.value is None:
        return figures.UNKNOWN
    value, low, high = (figures.value(metric, each) for each in (own.value, own.low, own.high))
    return _text(f"{value} ({low} to {high})")


def _table(points: Sequence[Point]) -> str:
    """Each run has its own primary and its own targets, so those are in the cells and not in the header."""
    header = ("", "Run", "Verdict", "Samples", "Changed", "Primary", "Each target, with its interval")
    head = "".join(f"<th>{cell}</th>" if cell else "<td></td>" for cell in header)
    rows = [_row(number, point) for number, point in enumerate(points, 1)]
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(reversed(rows))}</tbody></table>"


def _row(number: int, point: Point) -> str:
    origin, primary = point.origin, point.primary
    known_as = " · ".join(filter(None, [origin.label, figures.commit(origin.commit)]))
    values = (
        f"<div>{_figure(primary, arm.metrics.get(primary.name))} <small>{_text(name)}</small></div>"
        for name, arm in point.arms.items()
    )
    cells = [
        f"{_text(origin.id)}<br><small>{_text(known_as)}</small>",
        f'<span class="badge {_TONES.get(point.verdict, "plain")}">{point.verdict}</span>',
        f"{point.samples:,}",
        point.changed,
        _text(primary.name),
        "".join(values),
    ]
    return f'<tr><th scope="row">{number}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'


def _text(text: str) -> str:
    return escape(clip(one_line(text), 80))
