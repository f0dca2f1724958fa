"""What a run sets out to measure. It holds no text, so all of it stays in memory."""

import hashlib
from typing import Literal

from omk_stats.records import Record

Layer = Literal["fact", "behavior", "excluded-mixed-layer"]
Ending = Literal["completed", "cancelled", "budget-exhausted", "failed"]


class Criterion(Record, frozen=True):
    """One top-level assertion: one pass or fail per unit."""

    id: str
    layer: Layer
    weight: float


class Dimension(Record, frozen=True):
    """One rubric dimension: one score per unit, judge and replicate."""

    id: str
    weight: float


class Scheme(Record, frozen=True):
    """How a sample is scored. What its scheme does not name is not applicable to it."""

    criteria: tuple[Criterion, ...] = ()
    dimensions: tuple[Dimension, ...] = ()

    @property
    def scored(self) -> bool:
        """Whether it gives a composite."""
        return bool(self.dimensions) or any(each.layer != "excluded-mixed-layer" for each in self.criteria)


class Case(Record, frozen=True, array_like=True, gc=False):
    """A sample, as the analysis sees it."""

    id: str
    scheme: int  # an index into `Design.schemes`
    cluster: str  # the smallest id among the samples that are not independent of this one


class Design(Record, frozen=True):
    targets: tuple[str, ...]  # the first is the control
    cases: tuple[Case, ...]  # sorted by `id_order`
    schemes: tuple[Scheme, ...]
    trials: int = 1
    members: tuple[str, ...] = ()  # the judges
    replicates: int = 1
    side_by_side: bool = False  # whether the judges also compare each treatment's output with the control's


def id_order(identifier: str) -> bytes:
    """The sort key of every identifier: UTF-16 code units, as in RFC 8785."""
    return identifier.encode("utf-16-be")


def seeded_order(design: Design, seed: int) -> list[Case]:
    """The order in which samples run: clusters are shuffled, and each stays together."""
    return sorted(design.cases, key=lambda case: hashlib.sha256(f"{seed} {case.cluster}".encode()).digest())
