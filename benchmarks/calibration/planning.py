"""`omk plan` states the effect that a run can detect, from an approximation. Is it found that often?"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.random import Generator

from benchmarks.calibration import models
from benchmarks.calibration.pipeline import COST, SCORE, Suite
from benchmarks.calibration.rows import Row, draws, rate
from omk_policy.release import Guardrail, outlook

TOLERANCE = 0.1  # around the stated power
RUNS = 300


def study(scale: float) -> Iterator[Row]:
    for part in _passes, _scores, _cost:
        yield from part(scale)


def _found(what: str, events: Iterable[bool], power: float = 0.8) -> Row:
    return rate(what, events, least=round(power - TOLERANCE, 2), most=round(power + TOLERANCE, 2))


def _stated(suite: Suite, sd: float) -> float:
    effect = outlook(suite.policy, sds={suite.policy.primary.name: sd}).detectable
    assert effect
    return effect


def _passes(scale: float) -> Iterator[Row]:
    def ships(suite: Suite, rng: Generator, gain: float, sd: float) -> bool:
        n, differing = len(suite.design.samples), max(sd * sd + gain * gain, gain)
        wins, losses, _ = rng.multinomial(n, [(differing + gain) / 2, (differing - gain) / 2, 1 - differing])
        return suite.run(models.counted_passes(n, wins, losses)).ships

    for n, sd in (30, 0.5), (100, 0.5), (400, 0.5), (200, 0.25):
        suite = Suite(n)
        gain = _stated(suite, sd)
        what = f"{n} passes, sd {sd}: the stated gain of {gain:.1%} is found"
        yield _found(what, (ships(suite, rng, gain, sd) for rng in draws((n, sd), RUNS, scale)))
    for n, sd in (50, 0.5), (400, 0.5), (100, 0.2):
        margin = _stated(Suite(n, non_inferiority="5%"), sd)
        suite = Suite(n, non_inferiority=f"{100 * margin:g}%")
        what = f"{n} passes, sd {sd}: equal arms keep the stated margin of {margin:.1%}"
        yield _found(what, (ships(suite, rng, 0, sd) for rng in draws((n, sd, "margin"), RUNS, scale)))


def _scores(scale: float) -> Iterator[Row]:
    for model, few in (models.ordinal, 20), (models.skewed, 50):
        sd = float(np.diff(model(np.random.default_rng(0), 100_000), axis=0).std())
        shifts = np.linspace(0, 1.2, 5)
        gains = [models.true_gain(model, each) for each in shifts]
        for n in few, 200:
            suite, name = Suite(n, [SCORE]), f"{n} {model.__name__} scores, sd {sd:.1f}"
            gain = _stated(suite, sd)
            data = (model(rng, n, np.interp(gain, gains, shifts)) for rng in draws(name, RUNS, scale))
            yield _found(
                f"{name}: the stated gain of {gain:.2f} is found", (suite.run(x).ships for x in data)
            )
            margin = _stated(Suite(n, [SCORE], non_inferiority=0.2), sd)
            suite = Suite(n, [SCORE], non_inferiority=margin)
            found = (suite.run(model(rng, n)).ships for rng in draws((name, "margin"), RUNS, scale))
            yield _found(f"{name}: equal arms keep the stated margin of {margin:.2f}", found)


def _cost(scale: float) -> Iterator[Row]:
    for n, sigma in (30, 0.5), (200, 0.5), (30, 1), (200, 1):
        sd = math.sqrt(2 * (math.exp(sigma**2) - math.exp(sigma**2 / 2)))  # of a change, over the mean
        suite = Suite(n, ["answer", COST], guardrails={COST: Guardrail(margin="10%")})
        stated = outlook(suite.policy, sds={COST: sd})
        margin, wins = stated.guardrails[0].detectable, models.counted_passes(n, n, 0)
        assert margin
        suite = Suite(n, ["answer", COST], guardrails={COST: Guardrail(margin=f"{100 * margin:g}%")})
        what = f"{n} costs, σ = {sigma}: equal arms keep the guardrail's stated margin of {margin:.0%}"
        data = (models.amounts(rng, n, (sigma, sigma)) for rng in draws((n, sigma), RUNS, scale))
        yield _found(what, (suite.run(wins, each).ships for each in data), stated.power)
    suite = Suite(100, [COST], primary=COST)
    saving = _stated(suite, 0.55)
    what = f"100 costs, σ = 0.5: the stated saving of {saving:.0%} is found"
    data = (
        models.amounts(rng, 100, (0.5, 0.5)) * [[1], [1 - saving]] for rng in draws("saving", RUNS, scale)
    )
    yield _found(what, (suite.run(each).ships for each in data))
