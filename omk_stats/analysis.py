"""What the analysis finds. None stands for what is unknown."""

from typing import Literal

from omk_stats.design import Ending
from omk_stats.method import Method
from omk_stats.records import Record

Direction = Literal["positive", "negative", "none"]
Significance = Literal["significant", "not-significant", "indeterminate"]
NodeStatus = Literal["completed", "inconclusive", "failed", "blocked", "cancelled"]

# Each node's version and parents, parents first. A change to a node's arithmetic needs a new version.
GRAPH: dict[str, tuple[int, tuple[str, ...]]] = {
    "judge-replicate-table": (2, ()),
    "judge-ensemble-table": (2, ("judge-replicate-table",)),
    "dimension-table": (2, ("judge-ensemble-table",)),
    "assertion-layer-table": (1, ()),
    "composite-table": (2, ("assertion-layer-table", "dimension-table")),
    "judge-agreement": (1, ("judge-ensemble-table",)),
    "bootstrap-family-table": (2, ("composite-table",)),
}


def graph_of(method: Method) -> dict[str, tuple[int, tuple[str, ...]]]:
    """`GRAPH`, and the nodes that only this method asks for."""
    graph = GRAPH | ({"preference-table": (1, ())} if method.side_by_side else {})
    graph |= {"stopping-point": (2, ("composite-table",))} if method.stopping == "sequential" else {}
    graph |= (
        {"human-correction": (2, ("composite-table",))} if method.subset and method.subset.ratings else {}
    )
    return graph | ({"critical-dimension-table": (1, ("composite-table",))} if method.margins else {})


class Node(Record, frozen=True):
    name: str
    version: int
    parents: tuple[str, ...]
    status: NodeStatus
    digest: str | None
    error: str = ""  # why it failed


class Coverage(Record, frozen=True):
    """Applicable readings. The other six add up to `planned`."""

    planned: int
    observed: int
    missing: int
    invalid: int
    failed: int
    censored: int
    not_started: int


class Agreement(Record, frozen=True):
    """How the judges of one dimension agree with each other, in one arm."""

    pearson: float | None
    mean_abs_diff: float | None


class Holdout(Record, frozen=True):
    """Mean scores of the two partitions, and how many samples are behind each."""

    train: float | None
    held: float | None
    train_samples: int
    held_samples: int


class Extreme(Record, frozen=True):
    """An arm with every unobserved reading at one end of its scale."""

    mean: float | None
    layers: dict[str, float]
    holdout: Holdout | None


class Arm(Record, frozen=True):
    """One target, over what was observed."""

    mean: float | None
    low: float | None
    high: float | None
    units: int  # what is resampled: samples, or clusters
    samples: int  # those with a score
    coverage: Coverage
    unobserved: dict[str, int]  # readings, by reason code
    faults: dict[str, int]  # outputs, by kind of fault
    layers: dict[str, float]  # the mean of each observed layer: fact, behavior, judge
    dimensions: dict[str, float | None]
    agreement: dict[str, Agreement]  # by dimension
    holdout: Holdout | None
    floor: Extreme | None = None  # both only under `missing: worst-case`, with readings unobserved
    ceiling: Extreme | None = None


class Tail(Record, frozen=True):
    """What the bootstrap draws say about the sign of a difference."""

    kind: Literal["zero-point-estimate", "exact-resampling-support", "monte-carlo-tail"]
    status: Significance
    direction: Direction
    count: int | None = None  # draws at zero or beyond it
    probability: float | None = None
    low: float | None = None  # Clopper-Pearson bounds on that probability
    high: float | None = None


class Contrast(Record, frozen=True):
    """Treatment minus control. `low` and `high` are betting bounds under a margin or if sequential."""

    estimate: float | None
    low: float | None
    high: float | None
    units: int  # complete pairs, or the smaller arm if independent
    wins: int | None
    losses: int | None
    ties: int | None
    p_value: float | None  # two-sided, against no difference
    p_exact: bool | None  # false if `p_value` comes from random draws
    tail: Tail | None


class Bound(Record, frozen=True):
    """A mean paired difference and its betting bounds. None if no unit has a value in both arms."""

    estimate: float | None
    low: float | None
    high: float | None
    units: int


class Orders(Record, frozen=True, omit_defaults=False):
    """How often one judge's picks in the two orders came to each outcome. The first three are consistent."""

    won: int = 0  # by the treatment
    lost: int = 0
    tied: int = 0
    first_twice: int = 0  # this flip and the next count as ties
    second_twice: int = 0
    tied_once: int = 0  # and so does this
    unobserved: int = 0  # in either order


class Preference(Record, frozen=True):
    """A treatment beside the control. In the contrasts a win is +4, a tie 0 and a loss -4."""

    win_rate: float | None  # with ties as half
    low: float | None
    high: float | None
    samples: int  # those with a preference
    orders: dict[str, Orders]  # by judge
    agreement: Agreement
    contrast: Contrast
    worst: Contrast | None = None  # both as in `Comparison`
    best: Contrast | None = None


class Correction(Record, frozen=True):
    """A difference as people would rate it. Each bound is a score interval, over the rated units."""

    corrected: Bound
    alone: Bound  # from the ratings, without the judge
    weight: float  # of the judge, from 0 to 1
    bias: dict[str, Bound]  # the judge's rubric score minus the rating, for the control and the treatment


class Comparison(Contrast, frozen=True):
    control: str
    treatment: str
    level: float  # two-sided: alpha, shared among the comparisons and the looks
    # The p-value of each kind of fault, and of "any", that the treatment has more often than the control.
    excess_faults: dict[str, float]
    # Both only under `missing: worst-case`, with readings unobserved in either arm.
    worst: Contrast | None = None  # the treatment's floor against the control's ceiling
    best: Contrast | None = None  # the treatment's ceiling against the control's floor
    critical: dict[str, Bound] = {}  # for each of `Method.margins`; unobserved readings count as the worst
    ratings: Correction | None = None
    side_by_side: Preference | None = None


class Stop(Record, frozen=True):
    """A sequential run that ended early read only the first `samples`, in the plan's order."""

    samples: int
    planned: int


class Analysis(Record, frozen=True):
    basis: str  # the fingerprint of the design and the method
    ending: Ending
    evidence: Literal["complete", "partial", "unresolvable"]
    nodes: tuple[Node, ...]
    scores: str  # the digest of every unit's scores, with no lineage
    targets: dict[str, Arm]
    comparisons: tuple[Comparison, ...]  # by treatment, in `id_order`
    stop: Stop | None = None
