"""The human-ratings study of `calibration.py`: does the corrected interval cover what people would say?"""

import csv
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from calibration import row, table
from numpy.random import Generator
from numpy.typing import NDArray

from omk_policy.release import Choices, seal
from omk_stats.analysis import Comparison
from omk_stats.correction import Powered, bound, correct, drawn, powered
from omk_stats.design import Case, Design
from omk_stats.method import Subset
from omk_stats.scores import Score

Values = NDArray[np.float64]
Span = tuple[float, float]

TARGET, LEVEL, Z = 0.93, 0.05, 1.959964
UNITS, RATED = 200, (10, 30, 100)
WAYS = ("Judge alone", "Ratings alone", "Corrected", "Corrected, normal interval")


def _ordinal(rng: Generator, n: int, noise: float, favour: float) -> tuple[Values, Values]:
    quality = 3.2 + 0.5 * rng.normal(size=n) + 0.9 * rng.normal(size=(2, n))
    seen = quality + noise * rng.normal(size=(2, n)) + np.array([[0], [favour]])
    human, judge = np.clip(np.round([quality + 0.3 * rng.normal(size=(2, n)), seen]), 1, 5)
    return human[1] - human[0], judge[1] - judge[0]


def _hidden(rng: Generator, n: int, share: float, noisy: bool) -> tuple[Values, Values]:
    human, judge = _ordinal(rng, n, 0.3, 0.5)
    return np.where(rng.random(n) < share, -4.0, human * noisy), judge


# Scripted differences, by people and by the judge, and the true mean of the first.
MODELS: dict[str, tuple[Callable[[Generator, int], tuple[Values, Values]], float]] = {
    "a good judge": (lambda rng, n: _ordinal(rng, n, 0.3, 0), 0),
    "it favours one arm by 1": (lambda rng, n: _ordinal(rng, n, 0.3, 1), 0),
    "it is nearly noise": (lambda rng, n: _ordinal(rng, n, 4, 1), 0),
    "people tie every pair": (lambda rng, n: _hidden(rng, n, 0, False), 0),
    "ties, and 5% failures that it misses": (lambda rng, n: _hidden(rng, n, 0.05, False), -0.2),
    "noise, and 10% failures that it misses": (lambda rng, n: _hidden(rng, n, 0.1, True), -0.4),
}


def _normal(found: Powered) -> Span:
    half = Z * math.sqrt(found.variance)
    return found.estimate - half, found.estimate + half


def _cells(spans: Sequence[Sequence[Span]], truths: Sequence[float]) -> tuple[list[str], bool]:
    """Each way's coverage and mean width, and whether the corrected one meets the target."""
    ends, truth = np.array(spans), np.array(truths)[:, None]
    covered = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0)
    widths = (ends[..., 1] - ends[..., 0]).mean(axis=0)
    return [f"{100 * c:.1f} ({w:.2f})" for c, w in zip(covered, widths, strict=True)], covered[2] >= TARGET


def simulated(runs: int) -> Iterator[tuple[list[object], bool]]:
    for at, (name, (model, truth)) in enumerate(MODELS.items()):
        for n in RATED:
            rng, spans = np.random.default_rng([at, n]), []
            for _ in range(runs):
                human, judge = (each.tolist() for each in model(rng, UNITS))
                both, alone = powered(human[:n], judge[:n], judge[n:]), powered(human[:n], [], [])
                bounds = [(each.low, each.high) for each in (bound(*p[:3], n, LEVEL) for p in (alone, both))]
                spans.append([_normal(powered(judge, [], [])), *bounds, _normal(both)])
            cells, held = _cells(spans, [truth] * runs)
            yield [name, n, *cells], held


def hanna(path: Path, judge: str, subsets: int, rated: int = 30) -> Iterator[tuple[list[object], bool]]:
    """Every pair of systems on every criterion, through the product's own draw and node."""
    data: dict[str, dict[str, dict[str, tuple[float, float]]]] = defaultdict(lambda: defaultdict(dict))
    with path.open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            human = sum(float(line[f"human_{slot}"]) for slot in (1, 2, 3)) / 3
            data[line["criterion"]][line["system"]][line["prompt_id"]] = human, float(line[judge])
    spans, truths = [], []
    for systems in data.values():
        scores = {
            s: [Score(j, (None, None, j)) for _, (_, j) in sorted(own.items())] for s, own in systems.items()
        }
        for pair in combinations(systems, 2):
            old, new = (systems[name] for name in pair)
            design = Design(pair, tuple(Case(name, 0, name) for name in sorted(old)), ())
            people, judged = ({n: new[n][side] - old[n][side] for n in old} for side in (0, 1))
            blank = Comparison(*[None] * 3, 0, *[None] * 6, *pair, LEVEL, {})
            for _ in range(subsets):
                method = seal(Choices(seed=len(spans)), design).method
                ids = [case.id for case in drawn(design, method, rated)]
                subset = Subset(rated, True, {s: {n: systems[s][n][0] for n in ids} for s in pair})
                found = correct(blank, scores, design, method, subset).ratings
                rest = [value for n, value in judged.items() if n not in ids]
                both = powered([people[n] for n in ids], [judged[n] for n in ids], rest)
                bounds = [(each.low, each.high) for each in (found.alone, found.corrected)]
                spans.append([_normal(powered([*judged.values()], [], [])), *bounds, _normal(both)])
                truths.append(sum(people.values()) / len(people))
    cells, held = _cells(spans, truths)
    yield [f"HANNA, `{judge}`", rated, *cells], held


def too_high(runs: int) -> None:
    """The low end gates a release, and errs most where a few failures are expected, and may all be missed."""
    title = (
        "Human ratings: % of low ends above the truth, at the worst share of failures that the judge misses"
    )
    table(title, "Otherwise", *RATED)
    for noisy in False, True:
        cells = []
        for n in RATED:
            rng, rates = np.random.default_rng([noisy, n]), []
            for share in np.arange(1, 5.1, 0.5) / n:
                sets = ([each.tolist() for each in _hidden(rng, UNITS, share, noisy)] for _ in range(runs))
                lows = [bound(*powered(y[:n], f[:n], f[n:])[:3], n, LEVEL).low for y, f in sets]
                rates.append(np.mean(np.array(lows) > -4 * share))
            cells.append(f"{100 * max(rates):.1f}")
        row("noisy" if noisy else "tied", *cells)


def study(runs: int, path: Path | None) -> bool:
    title = "Human ratings: % of 95% intervals that cover the human difference (mean width)"
    table(title, "Judge", "Rated", *WAYS)
    held = True
    for rows in simulated(runs), hanna(path, "chatgpt", max(runs // 40, 1)) if path else ():
        for cells, met in rows:
            row(*cells)
            held &= bool(met)
    too_high(5 * runs)
    return held
