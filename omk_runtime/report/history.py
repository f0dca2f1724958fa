"""Is this week's score better than last week's? One page plots each metric over a suite's runs.

A step in a line means little if the dataset or the checks changed at that run, so those runs are marked. The
page has no script, and users' text in it is escaped.
"""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from omk_policy.release import Metric
from omk_policy.release.results import Arm, Measured
from omk_runtime.report import figures
from omk_runtime.report.terminal import one_line
from omk_runtime.runs import changes
from omk_runtime.scoring.scheme import clip
from omk_runtime.store.runfile import Origin, RunFile

MOST_RUNS, MOST_METRICS = 60, 24
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 540, 210, 62, 16, 26, 28
_SHAPES = ("M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "M-4-4h8v8h-8z", "M0-5l5 9h-10z", "M0-5l5 5-5 5-5-5z")
_STYLE = """
main { padding-top: 32px; } h1 { font-size: 22px; letter-spacing: 0; } h1::before { display: none; }
td, th { white-space: nowrap; } section { margin-top: 28px; overflow-x: auto; }
.plots { display: grid; gap: 20px 32px; }
.plots { grid-template-columns: repeat(auto-fill, minmax(min(100%, 420px), 1fr)); }
figure { margin: 0; } figcaption { font-weight: 600; } figure svg { width: 100%; height: auto; }
svg text { fill: var(--quiet); font-size: 11px; } .grid { stroke: var(--rule); }
.changed { stroke: var(--warn); stroke-dasharray: 4 3; } svg text.changed { fill: var(--warn); stroke: none; }
.target { color: var(--own); } .target path { fill: var(--own); } .target line { stroke: var(--own); }
.target .step { stroke-width: 1.5; } .target .interval { opacity: 0.45; stroke-width: 3; }
.legend span { margin-right: 16px; white-space: nowrap; } .legend svg { display: inline; }
.t0 { --own: var(--quiet); } .t1 { --own: light-dark(#1f5fbf, #7db0ff); } .t2 { --own: var(--good); }
.t3 { --own: light-dark(#8a3fb5, #cf9bf0); } .t4 { --own: var(--bad); }
"""


class Point(NamedTuple):
    """One run."""

    origin: Origin
    verdict: str
    samples: int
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
    style = files("omk_runtime.report.page").joinpath("report.css").read_text("utf-8") + _STYLE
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
<section tabindex="0" aria-label="The runs">{_table(points, next(iter(metrics.values())), targets)}</section>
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
            points.append(Point(run.origin, end.decision.verdict or "none", samples, metrics, arms, changed))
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
    step = (WIDTH - LEFT - RIGHT) / len(points)

    def y(value: float) -> float:
        return round(HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * (value - least) / (most - least or 1), 1)

    def x(at: float) -> float:
        return round(LEFT + step * (at + 0.5), 1)

    parts = []
    for value in dict.fromkeys((least, (least + most) / 2, most)):
        parts.append(f'<line class="grid" x1="{LEFT}" x2="{WIDTH - RIGHT}" y1="{y(value)}" y2="{y(value)}"/>')
        label = _text(figures.value(metric, value))
        parts.append(f'<text x="{LEFT - 6}" y="{y(value) + 4}" text-anchor="end">{label}</text>')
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
    if own is None:
        return figures.UNKNOWN
    value, low, high = (figures.value(metric, each) for each in (own.value, own.low, own.high))
    return _text(f"{value} ({low} to {high})")


def _table(points: Sequence[Point], primary: Metric, targets: Sequence[str]) -> str:
    header = ["number", "run", "label", "commit", "verdict", "samples", "changed"]
    header += [_text(f"{primary.name}, {name}") for name in targets]
    rows = [
        [
            *(
                str(at),
                _text(point.origin.id),
                _text(point.origin.label or ""),
                _text(figures.commit(point.origin.commit)),
            ),
            *(point.verdict, f"{point.samples:,}", point.changed),
            *(_figure(primary, _measured(point, name, primary)) for name in targets),
        ]
        for at, point in enumerate(points, 1)
    ]
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in reversed(rows))
    head = "".join(f"<th>{cell}</th>" for cell in header)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _text(text: str) -> str:
    return escape(clip(one_line(text), 80))
