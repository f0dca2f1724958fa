"""A large run has millions of values, so they are kept as bare floats until the analysis needs arrays."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from omk_policy.release import Metric, Policy
from omk_policy.release.estimates import Values
from omk_runtime.metrics.kind import Value
from omk_runtime.plan.design import Design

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

    def add(self, target: str, output: int, values: Iterable[Value]) -> None:
        cells = self._cells[target]
        for name, seen, least, most in values:
            cells[name].fromlist([output, seen, least, most])

    def by_output(self, target: str, metric: str) -> Values:
        cells = np.array(self._cells[target].get(metric, ()), float).reshape(-1, _WIDTH)
        numbers, seen, least, most = np.ascontiguousarray(cells[np.argsort(cells[:, 0])].T)
        rows = numbers.astype(np.intp)
        samples = rows // self._trials
        return Values(rows, samples, self.clusters[samples], seen, least, most)

    def of(self, metric: Metric) -> dict[str, Values]:
        """By target, with trials averaged within each sample. A quantile is of single outputs."""
        arms = {target: self.by_output(target, metric.name) for target in self._cells}
        if metric.range is None:  # so what is missing could be as large as anything that was seen
            greatest = max(float(np.nanmax(each.seen, initial=0)) for each in arms.values())
            for each in arms.values():
                np.maximum(each.most, greatest, out=each.most, where=np.isnan(each.seen))
        if metric.quantile is not None or self._trials == 1:
            return arms
        return {target: self._by_sample(each) for target, each in arms.items()}

    def _by_sample(self, outputs: Values) -> Values:
        samples, places = np.unique(outputs.samples, return_inverse=True)
        observed, trials = ~np.isnan(outputs.seen), np.bincount(places)
        with np.errstate(invalid="ignore"):
            seen = np.bincount(places, np.where(observed, outputs.seen, 0)) / np.bincount(places, observed)
        least, most = (np.bincount(places, each) / trials for each in (outputs.least, outputs.most))
        return Values(samples, samples, self.clusters[samples], seen, least, most)


def fingerprint_of(arms: Iterable[Values]) -> str:
    total = hashlib.sha256()
    for each in arms:
        for column in each.rows, np.nan_to_num(each.seen, nan=-np.inf), each.least, each.most:
            total.update(np.round(column, 9).astype("<f8").tobytes())
    return total.hexdigest()[:32]
