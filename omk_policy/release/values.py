"""A reading that is missing is never guessed, so each value comes with the least and the most it could be."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omk_policy.release.metrics import Metric
from omk_stats.classification import Indexes
from omk_stats.score_test import Floats

_NO_CLASSES: Indexes = np.empty(0, np.intp)


class Values(NamedTuple):
    """One target's values of one metric. A row is a sample or, for a quantile or an F1, an output."""

    rows: Indexes  # their numbers, rising
    samples: Indexes  # the position of each row's sample
    clusters: Indexes
    seen: Floats  # NaN where it was not observed
    least: Floats
    most: Floats
    # Only of a classifier, whose value is 1 where it is right. Both are places in `Metric.classes`.
    truth: Indexes = _NO_CLASSES
    predicted: Indexes = _NO_CLASSES

    def only(self, chosen: NDArray[np.bool_] | Indexes) -> "Values":
        return Values(*(each[chosen] if len(each) else each for each in self))  # type: ignore[arg-type]

    def observed(self) -> "Values":
        return self.only(~np.isnan(self.seen))

    def is_complete(self) -> bool:
        return bool((self.least == self.most).all() and not np.isnan(self.seen).any())

    def failed(self, metric: Metric, *, possibly: bool = False) -> Indexes:
        """The samples that fall short of a full pass: for certain, or if all that is missing failed."""
        if metric.sign > 0:
            return self.samples[(self.least if possibly else self.most) < 1]
        return self.samples[(self.most if possibly else self.least) > 0]
