"""A large run has millions of values, so they are kept as bare floats until the analysis needs arrays."""

import hashlib
import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from omk_policy.release import Metric, Policy
from omk_policy.release.values import Values
from omk_runtime.metrics.classification import true_classes
from omk_runtime.metrics.kind import Value
from omk_runtime.plan.design import Design
from omk_stats import trials
from omk_stats.estimate import NO_CLASS
from omk_stats.score_test import Floats

_WIDTH = 4  # an output's number, its value, and the least and the most that it could be


class MetricValues:
    """Each target's values of each metric. An output's number is its place by sample and then by trial."""

    def __init__(self, design: Design, policy: Policy) -> None:
        self._trials = design.trials
        self._cells = {
            target: defaultdict[str, "array[float]"](lambda: array("d")) for target in design.targets
        }
        numbers: dict[str, int] = {}
        units = [each.cluster if policy.clusters else each.id for each in design.samples]
        self.clusters = np.array([numbers.setdefault(name, len(numbers)) for name in units], np.intp)
        classifiers = [name for name, metric in policy.metrics.items() if metric.figure]
        self._truth = {name: np.array(true_classes(design, name), np.intp) for name in classifiers}
        self._predicted = {
            (target, name): np.full(len(units) * design.trials, NO_CLASS, np.intp)
            for target in design.targets
            for name in classifiers
        }

    def add(
        self, target: str, output: int, values: Iterable[Value], predictions: Mapping[str, int] = {}
    ) -> None:
        cells = self._cells[target]
        for name, seen, least, most in values:
            cells[name].fromlist([output, seen, least, most])
        for name, predicted in predictions.items():
            self._predicted[target, name][output] = predicted

    def by_output(self, target: str, metric: str) -> Values:
        cells = np.array(self._cells[target].get(metric, ()), float).reshape(-1, _WIDTH)
        numbers, seen, least, most = np.ascontiguousarray(cells[np.argsort(cells[:, 0])].T)
        rows = numbers.astype(np.intp)
        samples = rows // self._trials
        values = Values(rows, samples, self.clusters[samples], seen, least, most)
        if metric not in self._truth:
            return values
        return values._replace(
            truth=self._truth[metric][samples], predicted=self._predicted[target, metric][rows]
        )

    def of(self, metric: Metric) -> dict[str, Values]:
        """By target, with trials averaged within each sample. A quantile or an F1 is of single outputs."""
        arms = {target: self.by_output(target, metric.name) for target in self._cells}
        if metric.range is None:
            _widen_gaps(list(arms.values()), from_zero=metric.relative)
        if metric.quantile is not None or metric.figure or self._trials == 1:
            return arms
        if metric.passes:
            return {target: self._chance_of_passing(metric, each) for target, each in arms.items()}
        return {target: self._by_sample(each) for target, each in arms.items()}

    def _chance_of_passing(self, metric: Metric, outputs: Values) -> Values:
        samples, places = np.unique(outputs.samples, return_inverse=True)

        def count(values: Floats) -> list[int]:
            return [round(each) for each in np.bincount(places, np.nan_to_num(values)).tolist()]

        observed, failed = count(1.0 - np.isnan(outputs.seen)), count(1 - outputs.most)
        seen = [chance_of_passing(metric, *each) for each in zip(count(outputs.seen), observed, strict=True)]
        least = [chance_of_passing(metric, passes, self._trials) for passes in count(outputs.least)]
        most = [chance_of_passing(metric, self._trials - each, self._trials) for each in failed]
        columns = np.array([seen, least, most], float).reshape(3, -1)
        # Two passes of two trials settle pass@4, whatever the two that are missing would have done.
        columns[0] = np.where(columns[1] == columns[2], columns[1], columns[0])
        return Values(samples, samples, self.clusters[samples], columns[0], columns[1], columns[2])

    def _by_sample(self, outputs: Values) -> Values:
        samples, places = np.unique(outputs.samples, return_inverse=True)
        observed, trials = ~np.isnan(outputs.seen), np.bincount(places)
        with np.errstate(invalid="ignore"):
            seen = np.bincount(places, np.where(observed, outputs.seen, 0)) / np.bincount(places, observed)
        least, most = (np.bincount(places, each) / trials for each in (outputs.least, outputs.most))
        return Values(samples, samples, self.clusters[samples], seen, least, most)


def chance_of_passing(metric: Metric, passes: int, observed: int) -> float:
    """One sample's pass^k or pass@k, or NaN if it has fewer than k trials."""
    assert metric.passes
    which, k = metric.passes
    if observed < k:
        return math.nan
    return trials.pass_all(passes, observed, k) if which == "all" else trials.pass_any(passes, observed, k)


def _widen_gaps(arms: list[Values], *, from_zero: bool) -> None:
    """With no range, what is missing could lie as far out as anything that was seen."""
    seen = np.concatenate([each.observed().seen for each in arms])
    for each in arms if len(seen) else ():
        gaps = np.isnan(each.seen)
        if from_zero:  # and up to its worst case, which it holds already
            each.most[gaps] = np.maximum(each.most[gaps], seen.max())
        else:
            each.least[gaps], each.most[gaps] = seen.min(), seen.max()


def fingerprint_of(arms: Iterable[Values]) -> str:
    total = hashlib.sha256()
    for each in arms:
        for column in each.rows, np.nan_to_num(each.seen, nan=-np.inf), each.least, each.most, each.predicted:
            total.update(np.round(column, 9).astype("<f8").tobytes())
    return total.hexdigest()[:32]
