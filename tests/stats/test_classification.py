from itertools import combinations
from statistics import mean

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from omk_stats import trials
from omk_stats.classification import jackknife
from omk_stats.estimate import NO_CLASS

FIGURES = {"precision": 0, "recall": 1, "f1": 2, "macro_f1": 2}


def by_scikit_learn(figure, truth, predicted):
    labels = sorted(set(truth)) if figure == "macro_f1" else [1]
    found = precision_recall_fscore_support(truth, predicted, labels=labels, average="macro", zero_division=0)
    return found[FIGURES[figure]]


@pytest.mark.parametrize("figure", FIGURES)
@pytest.mark.parametrize("seed", range(4))
def test_each_figure_is_scikit_learns_with_and_without_each_unit(figure, seed):
    random = np.random.default_rng(seed)
    truth, clusters = random.choice(4, 16, p=[0.5, 0.3, 0.1, 0.1]), random.integers(0, 10, 16)
    predicted = np.where(random.random(16) < 0.5, truth, random.integers(NO_CLASS, 5, 16))
    found = jackknife(figure, 1, truth, predicted, clusters)
    assert found.value == pytest.approx(by_scikit_learn(figure, truth, predicted))
    rests = (clusters != each for each in np.unique(clusters))
    assert found.without_each == pytest.approx(
        [by_scikit_learn(figure, truth[x], predicted[x]) for x in rests]
    )


@pytest.mark.parametrize("passes", range(6))
@pytest.mark.parametrize("k", [1, 2, 5])
def test_the_chance_of_passing_is_the_mean_over_every_draw_of_k_trials(passes, k):
    draws = list(combinations([at < passes for at in range(5)], k))
    assert trials.pass_all(passes, 5, k) == pytest.approx(mean(map(all, draws)))
    assert trials.pass_any(passes, 5, k) == pytest.approx(mean(map(any, draws)))
