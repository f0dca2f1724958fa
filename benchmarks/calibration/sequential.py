"""What `stopping: sequential` does to the error rates, what power it costs, and what it saves."""

import csv
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

import numpy as np

from benchmarks.calibration import models
from benchmarks.calibration.coverage import macro_f1_test
from benchmarks.calibration.pipeline import COST, LATENCY, SCORE, Outcome, Suite
from benchmarks.calibration.rows import FALSE_RATE, Row, draws, mean_share, rate
from omk_stats import spending

MOST_READ, POWER_LOSS = 0.55, 0.06
GSM8K_STOP = 88  # the analysis at which half the orders must have stopped


def study(scale: float) -> Iterator[Row]:
    for part in _equal_arms, _other_estimators, _power, _watched:
        yield from part(scale)


def gsm8k(path: Path, scale: float) -> Iterator[Row]:
    """`path` has a column of 0 or 1 for each system, and a row for each question."""
    with path.open(encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file))
    data = np.array(
        [[float(line[arm]) for line in lines] for arm in ("175b_finetuning", "175b_verification")]
    )
    suite, whole = Suite(len(lines), stopping="sequential"), data[1].mean() - data[0].mean()
    orders = [seed for seed, _ in enumerate(draws("orders", 400, scale))]
    found = [suite.run(data, seed=seed) for seed in orders]
    stops = [each.comparison.units for each in found]
    yield rate("175b_verification ships against 175b_finetuning", (each.ships for each in found), least=0.99)
    yield rate(
        f"Stops by {GSM8K_STOP} of {len(lines):,} samples", (x <= GSM8K_STOP for x in stops), least=0.5
    )
    yield Row("Quartiles of the stop", ", ".join(f"{x:.0f}" for x in quantiles(stops)), len(found))
    estimate = np.mean([each.comparison.estimate for each in found])
    yield Row(
        f"Mean estimate at the stop, where all samples give {whole:+.1%}", f"{estimate:+.1%}", len(found)
    )
    yield rate(
        "The interval holds that", (each.comparison.low <= whole <= each.comparison.high for each in found)
    )
    found = [suite.run(data[::-1], seed=seed) for seed in orders]
    yield rate("The reverse is a REGRESSION", (each.decision.verdict == "REGRESSION" for each in found))


def _false_ships(what: str, found: list[Outcome]) -> Row:
    return rate(f"False ship: {what}", (each.ships for each in found), most=FALSE_RATE)


def _read(what: str, found: list[Outcome], n: int, most: float = 1) -> Row:
    return mean_share(f"Samples read: {what}", (each.comparison.units / n for each in found), most=most)


def _equal_arms(scale: float) -> Iterator[Row]:
    for n, runs in (100, 400), (400, 600):
        what, suite = f"{n} passes, equal arms", Suite(n, stopping="sequential")
        found = [suite.run(models.passes(rng, n, 0)) for rng in draws(what, runs, scale)]
        yield _false_ships(what, found)
        yield _read(what, found, n, MOST_READ)
    for model in models.ordinal, models.skewed:
        what, suite = f"400 {model.__name__} scores, equal arms", Suite(400, [SCORE], stopping="sequential")
        found = [suite.run(model(rng, 400)) for rng in draws(what, 250, scale)]
        yield _false_ships(what, found)
        yield _read(what, found, 400, MOST_READ)
    what, suite = "400 passes, at a margin of 5%", Suite(400, stopping="sequential", non_inferiority="5%")
    yield _false_ships(what, [suite.run(models.passes(rng, 400, -0.05)) for rng in draws(what, 400, scale)])
    what = "Known limit: small wins hide 5% of failures, and 400 scores ship"
    suite = Suite(400, [SCORE], stopping="sequential")
    yield rate(what, (suite.run(models.hidden_failures(rng, 400)).ships for rng in draws(what, 200, scale)))


def _other_estimators(scale: float) -> Iterator[Row]:
    for column, primary, runs in (COST, COST, 250), (LATENCY, "latency_p95", 100):
        what = f"`{primary}` of 200 samples, at a margin of 10%"
        suite = Suite(200, [column], primary=primary, non_inferiority="10%", stopping="sequential")
        data = (models.amounts(rng, 200) * [[1], [1.1]] for rng in draws(what, runs, scale))
        yield _false_ships(what, [suite.run(each) for each in data])
    what, boundaries = (
        "False ship: macro-F1 of 300 samples, by the estimator and the boundaries alone",
        spending.boundaries(300, 0.025),
    )
    data = (models.labels(rng, 300, 0) for rng in draws(what, 600, scale))
    crossed = (any(macro_f1_test(each[:, :n], np.arange(n)).z(0) > z for n, z in boundaries) for each in data)
    yield rate(what, crossed, most=FALSE_RATE)


def _power(scale: float) -> Iterator[Row]:
    for n, points, runs in (100, 14, 400), (400, 7, 400), (2000, 3.1, 100):
        what, suites = f"{n:,} passes, a gain of {points} points", (Suite(n), Suite(n, stopping="sequential"))
        data = [models.passes(rng, n, points / 100) for rng in draws(what, runs, scale)]
        fixed, early = ([suite.run(each) for each in data] for suite in suites)
        lost = [a.ships - b.ships for a, b in zip(fixed, early, strict=True)]
        row = mean_share(f"Power lost: {what}", lost, most=POWER_LOSS)
        before, after = (np.mean([each.ships for each in found]) for found in (fixed, early))
        yield row._replace(measured=f"{row.measured} (from {before:.0%} to {after:.0%})")
        yield _read(what, early, n)
    what, suite = "Median stop: 10,000 passes, a gain of 22 points", Suite(10_000, stopping="sequential")
    stops = [suite.run(models.passes(rng, 10_000, 0.22)).comparison.units for rng in draws(what, 50, scale)]
    yield Row(what, f"{median(stops):.0f}", len(stops))


def _watched(scale: float) -> Iterator[Row]:
    names = ["answer", *(f"check{at}" for at in range(5))]
    suite = Suite(400, names, stopping="sequential", ignore=("assertions",))
    for name, fall in ("none falls", 0), ("one falls 10 points", 0.1):
        what = f"Ships: 400 passes, a gain of 22 points, and of 5 watched metrics {name}"
        data = (
            [models.passes(rng, 400, x) for x in (0.22, -fall, 0, 0, 0, 0)] for rng in draws(what, 100, scale)
        )
        yield rate(what, (suite.run(*each).ships for each in data))
