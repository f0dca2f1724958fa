"""A classifier's figures come from all of its predictions together, and not from a mean over its outputs."""

from collections import Counter

import numpy as np

from omk_policy.release.metrics import Metric
from omk_policy.release.values import Values
from omk_stats import estimators
from omk_stats.classification import Indexes, Jackknife, concerned, jackknife, worst_predictions
from omk_stats.estimate import NO_CLASS
from omk_stats.score_test import Floats, ScoreTest

NO_LABEL = "(no label)"


def own_test(metric: Metric, arm: Values, right: Floats) -> ScoreTest:
    """`right` says which outputs count as right: as they were seen, or with those missing at one end."""
    (found,) = _jackknives(metric, (arm, right))
    return estimators.corpus(*found)


def change_test(metric: Metric, control: Values, old: Floats, treatment: Values, new: Floats) -> ScoreTest:
    before, after = _jackknives(metric, (control, old), (treatment, new))
    swing = 1.0
    if (
        metric.figure == "precision"
    ):  # an arm that picks the label twice has shown little, though both are right
        arms = (control, old), (treatment, new)
        picks = [
            np.unique(arm.clusters[_predictions(metric, arm, right) == _label(metric)]) for arm, right in arms
        ]
        swing = len(after.without_each) / max(min(map(len, picks)), 1)
    return estimators.corpus_change(
        after.value - before.value, after.without_each - before.without_each, swing
    )


def rows_concerned(metric: Metric, control: Values, treatment: Values) -> tuple[Values, Values]:
    """Of two paired arms, the rows that the metric rests on."""
    assert metric.figure
    rows = concerned(metric.figure, _label(metric), control.truth, control.predicted, treatment.predicted)
    return control.only(rows), treatment.only(rows)


def confusion(metric: Metric, arm: Values) -> dict[str, dict[str, int]]:
    """The outputs that were observed, by their sample's class and then by what they picked."""
    seen, matrix = arm.observed(), dict[str, dict[str, int]]()
    counts = Counter(zip(seen.truth.tolist(), seen.predicted.tolist(), strict=True))
    for (truth, predicted), count in sorted(counts.items()):
        picked = NO_LABEL if predicted == NO_CLASS else metric.classes[predicted]
        matrix.setdefault(metric.classes[truth], {})[picked] = count
    return matrix


def _jackknives(metric: Metric, *arms: tuple[Values, Floats]) -> list[Jackknife]:
    assert metric.figure
    figure, label, first = metric.figure, _label(metric), arms[0][0]
    predictions = [_predictions(metric, arm, right) for arm, right in arms]
    rows = concerned(figure, label, first.truth, *predictions)
    return [
        jackknife(figure, label, first.truth[rows], each[rows], first.clusters[rows]) for each in predictions
    ]


def _predictions(metric: Metric, arm: Values, right: Floats) -> Indexes:
    assert metric.figure
    if not (unseen := np.isnan(arm.seen)).any():
        return arm.predicted
    guessed = np.where(right > 0, arm.truth, worst_predictions(metric.figure, _label(metric), arm.truth))
    return np.where(unseen, guessed, arm.predicted)


def _label(metric: Metric) -> int:
    return 0 if metric.label is None else metric.classes.index(metric.label)
