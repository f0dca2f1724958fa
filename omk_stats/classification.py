"""Precision, recall and F1 are no means of samples, so their spread comes from leaving each unit out in turn.

The figures are scikit-learn's, with 0 for 0/0 (Sokolova and Lapalme, Inf. Process. Manag. 45, 2009).
Leaving a unit out changes the counts of only the classes that it touches, so time stays linear.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omk_stats.estimate import NO_CLASS, Figure
from omk_stats.score_test import Floats

Indexes = NDArray[np.intp]


class Jackknife(NamedTuple):
    value: float
    without_each: Floats  # the value with each unit left out


def jackknife(figure: Figure, label: int, truth: Indexes, predicted: Indexes, clusters: Indexes) -> Jackknife:
    """`label` is the class that the figure is about. Macro F1 averages over the classes in `truth`."""
    units = np.unique(clusters, return_inverse=True)[1]
    classes, picked = int(max(truth.max(), predicted.max(), label)) + 1, predicted != NO_CLASS
    # One cell for each unit and each class that it touches, with its hits, samples and predictions there.
    touched = np.concatenate((units * classes + truth, (units * classes + predicted)[picked]))
    cells, places = np.unique(touched, return_inverse=True)
    of_truth, of_predicted = places[: len(truth)], places[len(truth) :]
    parts = [
        np.bincount(each, minlength=len(cells))
        for each in (of_truth[truth == predicted], of_truth, of_predicted)
    ]
    unit_of, class_of = np.divmod(cells, classes)
    totals = [np.asarray(np.bincount(class_of, each, classes), float) for each in parts]

    scores, weights = _by_class(figure, np.arange(classes) == label, *totals)
    rest = [total[class_of] - part for total, part in zip(totals, parts, strict=True)]
    scores_left, weights_left = _by_class(figure, class_of == label, *rest)
    above = scores.sum() + np.bincount(unit_of, scores_left - scores[class_of])
    below = weights.sum() + np.bincount(unit_of, weights_left - weights[class_of])
    return Jackknife(float(scores.sum() / weights.sum()), _ratio(above, below))


def concerned(figure: Figure, label: int, truth: Indexes, *predictions: Indexes) -> NDArray[np.bool_]:
    """The rows that the figure rests on. Counting others as units would make a rare class look certain."""
    if figure == "macro_f1":
        return np.ones(len(truth), bool)
    columns = {"recall": [truth], "precision": [*predictions], "f1": [truth, *predictions]}[figure]
    rows: NDArray[np.bool_] = (np.array(columns) == label).any(axis=0)
    rows[0] |= not rows.any()  # so that the figure is 0, with next to nothing known of it
    return rows


def worst_predictions(figure: Figure, label: int, truth: Indexes) -> Indexes:
    """For each row, a mistake that costs much: the label or, for macro F1, the rarest other class."""
    if figure != "macro_f1":
        return np.where(truth == label, NO_CLASS, label)
    present, counts = np.unique(truth, return_counts=True)
    rarest, second, *_ = *present[np.argsort(counts, kind="stable")][:2], NO_CLASS
    return np.asarray(np.where(truth == rarest, second, rarest), np.intp)


def _by_class(
    figure: Figure, is_label: NDArray[np.bool_], hits: Floats, samples: Floats, predictions: Floats
) -> tuple[Floats, Floats]:
    """Each class's part of the figure, and whether it counts."""
    counts = (samples > 0 if figure == "macro_f1" else is_label).astype(float)
    below = {"precision": predictions, "recall": samples}.get(figure, (samples + predictions) / 2)
    return counts * _ratio(hits, below), counts


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)
