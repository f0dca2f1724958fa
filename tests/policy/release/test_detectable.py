"""The effect that a plan states, against the very test that will have to show it."""

import math

import numpy as np
import pytest

from omk_policy.release import Choices, Experiment, Metric, outlook, seal
from omk_stats import estimators

Z = 1.959964
SCORE = Metric("score", "rubric", "points", "higher", (1, 5), units=20, graded=True)
COST = Metric("cost", "usage", "USD", "lower", None, units=200, relative=True)


def stated(metric, sd, **choices):
    experiment = Experiment([metric], (), treatments=1, samples=metric.units, units=metric.units, judges=0)
    policy = seal(Choices(primary=metric.name, **choices), experiment)
    return outlook(policy, sds={metric.name: sd}).detectable


@pytest.mark.parametrize("margin", [False, True])
def test_a_score_shows_what_is_stated_about_four_times_in_five(margin):
    effect = stated(SCORE, 0.7, non_inferiority=0.2 if margin else None)
    mean, bar, swing = (0, -effect, 4) if margin else (effect, 0, 2)
    runs = np.random.default_rng(0).normal(mean, 0.7, (600, 20))
    shown = [estimators.mean(each, np.arange(20), (-swing, swing)).z(bar) > Z for each in runs]
    assert 0.72 < np.mean(shown) < 0.88


def test_equal_costs_with_a_long_tail_keep_the_stated_margin():
    margin = stated(COST, math.sqrt(2 * math.expm1(1)), non_inferiority="10%")
    runs = np.random.default_rng(0).lognormal(size=(600, 2, 200))
    kept = [estimators.ratio_of_means(*each, np.arange(200)).z(margin) < -Z for each in runs]
    assert 0.72 < np.mean(kept) < 0.88
