"""How often a run of fixed size ships in error, raises a false alarm, or finds a real change."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from benchmarks.calibration import models
from benchmarks.calibration.pipeline import SCORE, Outcome, Suite
from benchmarks.calibration.rows import FALSE_RATE, Row, draws, exact, rate
from omk_stats.score_test import Floats

SHARES = (0.02, 0.05, 0.1, 0.25, 0.5)  # of the samples, on which the arms differ by chance
RUBRIC_SHIFT = 0.58  # which the rounding to whole scores makes a gain of 0.57


def study(scale: float) -> Iterator[Row]:
    for part in _exact_passes, _equal_arms, _at_margin, _candidates, _alarms, _real_changes:
        yield from part(scale)


def shipping_counts(suite: Suite, most_losses: int) -> Floats:
    """1 for each count of wins (rows) and losses (columns) that ships.

    A further win never stops a ship and a further loss never brings one, so only the border is analysed.
    Past `most_losses` the border is taken to stay where it is, which can only overstate a rate.
    """
    n, wins = len(suite.design.samples), 0
    ships = np.zeros((n + 1, n + 1))
    for losses in range(n + 1):
        while losses <= most_losses and wins + losses <= n:
            if suite.run(models.counted_passes(n, wins, losses)).ships:
                break
            wins += 1
        ships[wins:, losses] = 1
    return ships


def _exact_passes(scale: float) -> Iterator[Row]:
    for n in 5, 10, 20, 30, 50, 100, 400:
        ships = shipping_counts(Suite(n), 150)
        worst = max((ships * models.chances_of_counts(n, x / 2, x / 2)).sum() for x in SHARES)
        yield exact(f"False ship: {n} passes", worst, most=FALSE_RATE)
    for n, points in (200, 2), (200, 5), (500, 2):
        ships = shipping_counts(Suite(n, non_inferiority=f"{points}%"), 180)
        worst = max(
            (ships * models.chances_of_counts(n, x / 2, x / 2 + points / 100)).sum() for x in (0, *SHARES)
        )
        yield exact(f"False ship: {n} passes, at a margin of {points}%", worst, most=FALSE_RATE)


def _equal_arms(scale: float) -> Iterator[Row]:
    for model in models.ordinal, models.skewed:
        for n in 10, 30, 200:
            what, suite = f"False ship: {n} {model.__name__} scores", Suite(n, [SCORE])
            yield rate(
                what, (suite.run(model(rng, n)).ships for rng in draws(what, 600, scale)), most=FALSE_RATE
            )
    for even in True, False:
        what, clusters = (
            f"False ship: scores in 20 {'even' if even else 'uneven'} clusters",
            models.clustered(20, even=even),
        )
        suite = Suite(len(clusters), [SCORE], clusters=clusters)
        data = (models.ordinal(rng, len(clusters), 0, clusters) for rng in draws(what, 400, scale))
        yield rate(what, (suite.run(each).ships for each in data), most=FALSE_RATE)
    what, suite = "False ship: 50 passes, unpaired", Suite(50, design="independent")
    yield rate(
        what, (suite.run(rng.random((2, 50)) < 0.7).ships for rng in draws(what, 600, scale)), most=FALSE_RATE
    )
    for n in 30, 50, 100:
        what, suite = f"Known limit: small wins hide 5% of failures, and {n} scores ship", Suite(n, [SCORE])
        yield rate(what, (suite.run(models.hidden_failures(rng, n)).ships for rng in draws(what, 500, scale)))


def _at_margin(scale: float) -> Iterator[Row]:
    """The loss comes from rare outright failures, which a sample is the most likely to miss."""
    suite, failing = Suite(200, [SCORE], non_inferiority=0.2), 0.2 / (3.7 - 1)

    def ships(rng: Generator, tied: bool) -> bool:
        old, new = models.ordinal(rng, 200)
        return suite.run(np.array([old, np.where(rng.random(200) < failing, 1, old if tied else new)])).ships

    for tied in True, False:
        what = f"False ship: 200 scores, at a margin of 0.2, otherwise {'tied' if tied else 'noisy'}"
        yield rate(what, (ships(rng, tied) for rng in draws(what, 400, scale)), most=FALSE_RATE)


def _candidates(scale: float) -> Iterator[Row]:
    what, together = "False ship: any of 5 candidates in one run, 100 passes", Suite(100, arms=6)
    found = (together.run(models.passes(rng, 100, *[0] * 5)).ships for rng in draws(what, 400, scale))
    yield rate(what, found, most=FALSE_RATE)
    held_out = Suite(400)

    def confirmed(rng: Generator, gain: float) -> bool:
        gains = [0.0] * 19 + [gain]
        best = models.passes(rng, 200, *gains)[1:].mean(axis=1).argmax()
        return held_out.run(models.passes(rng, 400, gains[best])).ships

    what = "False ship: the best of 20 on 200 passes, confirmed on 400"
    yield rate(what, (confirmed(rng, 0) for rng in draws(what, 800, scale)), most=FALSE_RATE)
    what = "Ships: the same, where one gains 8 points"
    yield rate(what, (confirmed(rng, 0.08) for rng in draws(what, 300, scale)))


def _alarms(scale: float) -> Iterator[Row]:
    def run(suite: Suite, rng: Generator, watched: int, fall: float = 0) -> Outcome:
        n = len(suite.design.samples)
        return suite.run(*(models.passes(rng, n, gain) for gain in [0, -fall, *[0] * (watched - 1)]))

    def watching(n: int, watched: int, slices: int = 0) -> Suite:
        names = ["answer", *(f"check{at}" for at in range(watched))]
        suite = Suite(n, names, slices=slices, ignore=("assertions",))
        assert sum(rule.role == "watched" for rule in suite.policy.rules.values()) == watched
        return suite

    for n, watched, slices, runs in (200, 5, 0, 400), (100, 20, 0, 200), (200, 5, 4, 400):
        what = f"False alarm: {watched} watched metrics and {slices or 'no'} slices, {n} passes"
        suite = watching(n, watched, slices)
        yield rate(
            what, (run(suite, rng, watched).alarms for rng in draws(what, runs, scale)), most=FALSE_RATE
        )
    what, suite = "Alarm: one of 5 watched metrics falls 10 points, 400 passes", watching(400, 5)
    yield rate(what, (run(suite, rng, 5, 0.1).alarms for rng in draws(what, 100, scale)))


def _real_changes(scale: float) -> Iterator[Row]:
    suite = Suite(20, [SCORE])
    for name, shift, verdict in ("gain", RUBRIC_SHIFT, "PROGRESS"), ("loss", -RUBRIC_SHIFT, "REGRESSION"):
        what = f"Found: a {name} of {abs(models.true_gain(models.ordinal, shift)):.2f} in 20 rubric scores"
        found = (suite.run(models.ordinal(rng, 20, shift)).decision for rng in draws(what, 500, scale))
        yield rate(what, (each.verdict == verdict for each in found), least=0.75)
    for n in 20, 50:
        what, suite = (
            f"Ships: accuracy from 95% to 60% with shorter answers, {n} samples",
            Suite(n, ["answer", "short"]),
        )
        data = (rng.random((2, 2, n)) < [[[0.95], [0.6]], [[0.1], [1]]] for rng in draws(what, 500, scale))
        yield rate(what, (suite.run(*each).ships for each in data), most=0)
