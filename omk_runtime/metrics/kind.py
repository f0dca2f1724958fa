"""What a kind of metric must give, so that the analysis, the rules and the reports need not know it.

A kind is a module with the three names of `Kind`. It is listed in `KINDS`, in this package's `__init__`.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from omk_policy.release import Metric
from omk_runtime.metrics.readings import Graded, Observed, Unobserved
from omk_runtime.metrics.scores import Scores
from omk_runtime.plan.design import Design, Scheme

UNSEEN = math.nan

Value = tuple[str, float, float, float]
"""One metric of one output: its name, its value or `UNSEEN`, and the least and the most that it could be.

The last three are equal unless a reading is missing. A metric that does not apply to the output has no value.
"""


class ScoredOutput(NamedTuple):
    graded: Graded
    scheme: int  # an index into `Design.schemes`
    scores: Scores
    measured: Mapping[str, Observed | Unobserved] = {}  # the readings of the entries under `metrics`


Measure = Callable[[ScoredOutput], Iterable[Value]]


class Kind(Protocol):
    @property
    def RESERVED(self) -> tuple[str, ...]:
        """The names of its built-in metrics, which no assertion or dimension may take."""

    def declare(
        self, design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]
    ) -> Iterable[Metric]:
        """Its metrics for this design. `taken` has the reserved names, and the metrics of earlier kinds."""

    def measurer(self, design: Design, metrics: Mapping[str, Metric]) -> Measure:
        """`metrics` are those that it declared."""


def count_units(design: Design, names_of: Callable[[Scheme], Iterable[str]]) -> dict[str, int]:
    """For each name that some scheme has, the clusters that it applies to."""
    by_scheme: dict[int, set[str]] = {}
    for sample in design.samples:
        by_scheme.setdefault(sample.scheme, set()).add(sample.cluster)
    by_name: dict[str, set[str]] = {}
    for scheme, clusters in by_scheme.items():
        for name in names_of(design.schemes[scheme]):
            by_name.setdefault(name, set()).update(clusters)
    return {name: len(clusters) for name, clusters in by_name.items()}


def all_units(design: Design) -> int:
    return len({sample.cluster for sample in design.samples})
