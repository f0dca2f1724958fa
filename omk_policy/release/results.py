"""What the analysis finds, and the verdict reads. None stands for what is unknown."""

from typing import Literal

from omk_policy.release.rules import Role
from omk_stats.estimate import Tail
from omk_stats.lineage import Node
from omk_stats.records import Record

Ending = Literal["completed", "cancelled", "budget-exhausted", "failed"]


class Measured(Record, frozen=True):
    """One metric of one target, over the outputs on which it was observed."""

    value: float | None
    low: float | None
    high: float | None
    units: int
    failures: int | None = None  # of a rate: the samples that failed it, in any trial
    # The rest is given only if readings are missing.
    missing: float = 0.0  # their share
    bounds: tuple[float, float] | None = None  # the least and the most that `value` could be with them
    possible_failures: int | None = None
    # Of a classifier, under its first metric: outputs by their sample's class, and then by what they picked.
    confusion: dict[str, dict[str, int]] | None = None


class Change(Record, frozen=True):
    """One metric of a treatment, minus the control's. An end of the interval that is None is unbounded."""

    role: Role
    estimate: float | None
    low: float | None
    high: float | None
    units: int  # complete pairs, or the smaller arm if the design is independent
    level: float  # two-sided
    p_value: float | None = None  # two-sided, against no change
    relative: bool = False  # it is a share of the control's value: 0.1 is a rise of a tenth
    wins: int | None = None  # units on which the treatment is better
    losses: int | None = None
    ties: int | None = None
    sd: float | None = None  # of one unit's change, for planning the next run
    # If `low` and `high` count missing readings as the worst case: the interval on complete pairs.
    complete_pairs: tuple[float | None, float | None] | None = None
    new_failures: tuple[str, ...] = ()  # of a prohibition: the samples that only the treatment fails
    # At an early analysis of a sequential run, turned so that a gain is positive:
    z: float | None = None  # against the rule's margin
    z_small_fall: float | None = None  # against a fall that is too small to wait for


class SliceChange(Record, frozen=True):
    """The primary, on the samples that have one value in one column; or the recall of one class."""

    column: str
    value: str
    control: float | None
    treatment: float | None
    change: Change


class Coverage(Record, frozen=True):
    """A target's readings. Those from `observed` to `not_started` add up to `planned`."""

    planned: int
    observed: int
    missing: int
    invalid: int
    failed: int
    censored: int
    not_started: int
    not_applicable: int = 0  # assertions that only other samples have. They are not among `planned`


class Agreement(Record, frozen=True):
    """How the judges of one dimension agree with each other, in one arm."""

    pearson: float | None
    mean_abs_diff: float | None


class HoldoutScores(Record, frozen=True):
    """The mean composites of the two partitions, and how many samples are behind each."""

    train: float | None
    held: float | None
    train_samples: int
    held_samples: int


class Arm(Record, frozen=True):
    """One target. `mean`, `low`, `high` and `units` are the primary's."""

    mean: float | None
    low: float | None
    high: float | None
    units: int
    samples: int  # those on which the primary was observed
    metrics: dict[str, Measured]
    coverage: Coverage
    unobserved: dict[str, int]  # readings, by reason code
    faults: dict[str, int]  # outputs, by kind of fault
    layers: dict[str, float]  # the RFC's mean of each observed layer: fact, behavior, judge
    dimensions: dict[str, float | None]
    agreement: dict[str, Agreement]  # by dimension
    holdout: HoldoutScores | None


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
    """A treatment beside the control: its win rate, with ties as half, and how the judges came to it."""

    win_rate: float | None
    low: float | None
    high: float | None
    samples: int  # those with a preference
    orders: dict[str, Orders]  # by judge
    agreement: Agreement


class Correction(Record, frozen=True):
    """The change in the rubric as people would rate it. The metric's own entry is `corrected`."""

    corrected: Change
    alone: Change  # from the ratings, without the judge
    judged: dict[str, Change]  # by metric: what the judge alone found
    weight: float  # of the judge, from 0 to 1
    correlation: float | None  # of the judge's differences with people's
    bias: dict[str, Change]  # the judge's score minus the rating, for the control and the treatment


class Comparison(Record, frozen=True):
    """A treatment against the control. The fields from `estimate` to `p_value` are the primary's."""

    control: str
    treatment: str
    estimate: float | None
    low: float | None
    high: float | None
    level: float
    units: int
    wins: int | None
    losses: int | None
    ties: int | None
    p_value: float | None
    metrics: dict[str, Change]
    slices: tuple[SliceChange, ...] = ()  # one for each of `Policy.slices`
    tail: Tail | None = None  # only where the RFC's bootstrap decides
    ratings: Correction | None = None
    side_by_side: Preference | None = None


class Stop(Record, frozen=True):
    """A sequential run that ended early read only the first `samples`, in the plan's order."""

    samples: int
    planned: int
    units: int = 0  # in those samples


class Analysis(Record, frozen=True):
    basis: str  # the fingerprint of the policy that it was made for
    ending: Ending
    evidence: Literal["complete", "partial", "unresolvable"]
    values: str  # the digest of every output's value in each metric that can be repeated or that decides
    targets: dict[str, Arm]
    comparisons: tuple[Comparison, ...]  # both in the plan's order
    nodes: tuple[Node, ...] = ()  # the RFC's tables, where the policy stores them
    error: str = ""  # why the analysis failed
    stop: Stop | None = None
