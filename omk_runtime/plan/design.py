"""What a run sets out to measure. A dataset may not fit in memory, so this holds none of its text."""

import hashlib
from typing import Literal

from omk_policy.release.metrics import Slice
from omk_runtime.plan.metrics import SuiteMetric
from omk_stats.records import Record

Layer = Literal["fact", "behavior", "excluded-mixed-layer"]
TargetKind = Literal["model", "code", "app", "column"]


class Criterion(Record, frozen=True):
    """One top-level assertion of a sample: one pass or fail for each output."""

    id: str
    layer: Layer
    weight: float
    metric: str  # the pass rate that it counts in
    prohibits: bool = False  # it passes where something is absent
    checks_answer: bool = False  # it holds the output against what is right for this very sample
    of_sample: bool = False  # the sample brought it, and not the suite


class Dimension(Record, frozen=True):
    """One rubric dimension: one score for each output, judge and repeat."""

    id: str
    weight: float


class Measurement(Record, frozen=True):
    """One entry under the suite's `metrics`, as it applies to a sample: one reading for each output."""

    metric: str  # its name, which is also the reading's id
    label: str = ""  # the sample's class
    fields: tuple[str, ...] = ()  # of the sample's expected object


class Scheme(Record, frozen=True):
    """How a sample is scored. What its scheme does not name is not applicable to it."""

    criteria: tuple[Criterion, ...] = ()
    dimensions: tuple[Dimension, ...] = ()
    measurements: tuple[Measurement, ...] = ()

    @property
    def has_composite(self) -> bool:
        return bool(self.dimensions) or any(each.layer != "excluded-mixed-layer" for each in self.criteria)


class SampleEntry(Record, frozen=True, gc=False):
    """A sample, as the analysis sees it."""

    id: str
    scheme: int  # an index into `Design.schemes`
    cluster: str  # the smallest id among the samples that are not independent of this one
    slices: tuple[int, ...] = ()  # indexes into `Design.slices`


class Design(Record, frozen=True):
    targets: tuple[str, ...]  # the first is the control
    samples: tuple[SampleEntry, ...]  # sorted by `id_order`
    schemes: tuple[Scheme, ...]
    trials: int = 1
    judges: tuple[str, ...] = ()
    repeats: int = 1  # of each judge's reading
    side_by_side: bool = False  # whether the judges also compare each treatment's output with the control's
    slices: tuple[Slice, ...] = ()
    kinds: dict[str, TargetKind] = {}  # by target. They say what can be measured of its calls
    metrics: tuple[SuiteMetric, ...] = ()  # in the suite's order
    # All that an output may pick from, by the name of a classification metric or of a `choice` assertion.
    labels: dict[str, tuple[str, ...]] = {}
    streamed: tuple[str, ...] = ()  # the targets whose first token is timed

    @property
    def has_checks(self) -> bool:
        return self.side_by_side or any(each != Scheme() for each in self.schemes)


def id_order(identifier: str) -> bytes:
    """The sort key of every identifier: UTF-16 code units, as in RFC 8785."""
    return identifier.encode("utf-16-be")


def seeded_order(design: Design, seed: int) -> list[SampleEntry]:
    """The order in which samples run: clusters are shuffled, and each stays together."""
    return sorted(design.samples, key=lambda each: hashlib.sha256(f"{seed} {each.cluster}".encode()).digest())
