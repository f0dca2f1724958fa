"""Does the interval that human ratings correct hold the change that people would find?

HANNA's judge gives means, which no single reading can be. So this fills the analysis's columns itself, and
calls the product's own draw and correction on them.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from benchmarks.calibration.coverage import COVERAGE, interval
from benchmarks.calibration.pipeline import SCORE, Suite
from benchmarks.calibration.rows import Row, draws, rate
from omk_policy.release import Ratings
from omk_policy.release.policy import RUBRIC
from omk_policy.release.results import Correction
from omk_runtime.analysis.metric_values import MetricValues
from omk_runtime.analysis.ratings import correct
from omk_stats.score_test import Floats

UNITS = 300


def study(scale: float) -> Iterator[Row]:
    judges: list[tuple[str, Callable[[Generator], Floats], float, float]] = [
        ("A good judge", partial(_scripted, noise=0.3, favour=0), 0, COVERAGE),
        ("A judge that favours one arm by 1", partial(_scripted, noise=0.3, favour=1), 0, COVERAGE),
        ("A judge that is nearly noise", partial(_scripted, noise=4, favour=1), 0, COVERAGE),
        ("Known limit: ties, and 5% of failures that the judge misses", _missed_failures, -0.2, 0),
    ]
    for name, model, truth, least in judges:
        for rated in 30, 100:
            what = f"{name}, {rated} rated"
            found = [_corrected(model(rng), rated) for rng in draws(what, 250, scale)]
            yield _covered(what, found, [truth] * len(found), least)


def hanna(path: Path, scale: float) -> Iterator[Row]:
    """For each criterion and pair of systems, the prompts are a population from which a run is drawn."""
    stories: dict[str, dict[str, dict[str, tuple[float, float]]]] = defaultdict(lambda: defaultdict(dict))
    with path.open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            people = sum(float(line[f"human_{slot}"]) for slot in (1, 2, 3)) / 3
            judge = max(float(line["chatgpt"]), 1)  # a few failed ratings were averaged in as -1
            stories[line["criterion"]][line["system"]][line["prompt_id"]] = people, judge
    populations = [
        np.array([[arm[prompt] for prompt in sorted(arm)] for arm in pair]).transpose(2, 0, 1)
        for systems in stories.values()
        for pair in combinations(systems.values(), 2)
    ]
    for rated in 30, 60, 100:
        what = f"ChatGPT as judge, {rated} rated"
        runs = [
            (each[..., rng.integers(each.shape[-1], size=UNITS)], np.diff(each[0], axis=0).mean())
            for rng in draws(what, 3, scale)
            for each in populations
        ]
        truths = [truth for _, truth in runs]
        yield _covered(what, [_corrected(data, rated) for data, _ in runs], truths, COVERAGE)
    policy = _suite().policy
    alone = (interval(policy, data[1]) for data, _ in runs)
    yield rate("The judge alone", (low <= x <= high for (low, high), x in zip(alone, truths, strict=True)))
    changes = [np.diff(each, axis=1)[:, 0] for each in populations]
    correlations = [np.corrcoef(each)[0, 1] for each in changes if each[1].std()]
    yield Row(
        "Median correlation of its differences with people's", f"{np.median(correlations):.2f}", "exact"
    )


def _scripted(rng: Generator, noise: float, favour: float) -> Floats:
    """Equal arms, as people rate them and as the judge scores them."""
    quality = 3.2 + 0.5 * rng.normal(size=UNITS) + 0.9 * rng.normal(size=(2, UNITS))
    judged = quality + noise * rng.normal(size=(2, UNITS)) + [[0], [favour]]
    return np.clip(np.round([quality + 0.3 * rng.normal(size=(2, UNITS)), judged]), 1, 5)


def _missed_failures(rng: Generator) -> Floats:
    people = np.where(rng.random((2, UNITS)) < [[0], [0.05]], 1.0, 5.0)
    return np.array([people, _scripted(rng, 0.3, 0.5)[1]])


@cache
def _suite() -> Suite:
    return Suite(UNITS, [SCORE])


def _corrected(data: Floats, rated: int) -> Correction:
    design, policy = _suite().design, _suite().policy
    columns, scores, ids = MetricValues(design, policy), {}, [each.id for each in design.samples]
    for target, people, judged in zip(design.targets, *data.tolist(), strict=True):
        scores[target] = dict(zip(ids, people, strict=True))  # of which only the drawn are read
        for output, score in enumerate(judged):
            columns.add(target, output, [(RUBRIC, score, score, score)])
    policy = replace(policy, ratings=Ratings(rated, sealed=True, scores=scores))
    return correct(design, policy, columns, design.targets[1], dict.fromkeys(policy.rules))[1]


def _covered(what: str, found: Sequence[Correction], truths: Sequence[float], least: float) -> Row:
    lows, highs = np.array([(each.corrected.low, each.corrected.high) for each in found]).T
    alone = np.mean([each.alone.high - each.alone.low for each in found])
    row = rate(f"Coverage: {what}", (lows <= truths) & (truths <= highs), least=least)
    return row._replace(
        measured=f"{row.measured} (width {np.mean(highs - lows):.2f}; ratings alone {alone:.2f})"
    )
