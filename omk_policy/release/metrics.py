"""A team decides on its own measures, in its own units. The rules know each one only by this description."""

from typing import Literal

from omk_stats.estimate import Figure
from omk_stats.records import Record


class Metric(Record, frozen=True):
    """Something that is measured on each output, and summarised over a target's outputs."""

    name: str
    kind: str  # names the code that gives each output's value
    unit: str  # "%", "points", "USD", "tokens" or "ms". A rate is held as a number from 0 to 1
    better: Literal["higher", "lower"]
    range: tuple[float, float] | None
    units: int  # the independent units that it applies to
    # Quality and faults are watched by default. Information decides nothing unless the suite says so.
    purpose: Literal["quality", "faults", "information"] = "quality"
    source: str = ""  # what the kind reads, where the name does not say
    parts: tuple[str, ...] = ()  # the metrics that it combines
    rank: int | None = None  # with no `primary` in the suite, the metric with the lowest rank is taken
    graded: bool = False  # its values also lie between the ends of its range
    quantile: float | None = None  # it is summarised by this quantile, and not by the mean
    relative: bool = False  # it is an amount, whose change is given as a share of the control's
    even: float | None = None  # it compares two outputs, and this is the control's value against itself
    prohibition: bool = False  # it passes where something is absent
    pooled: bool = False  # samples bring their own checks to it, so one failure says nothing of another
    passes: tuple[Literal["all", "any"], int] | None = None  # it is the chance that so many trials pass
    # Of a classifier. `source` is then the first metric that reads the same predictions.
    figure: Figure | None = None
    classes: tuple[str, ...] = ()
    class_units: tuple[int, ...] = ()  # the units that each class has
    label: str | None = None  # the class that the figure is about

    @property
    def sign(self) -> int:
        """Multiply a change by this, and a gain is positive."""
        return 1 if self.better == "higher" else -1

    @property
    def swing(self) -> float | None:
        """The furthest that one sample's value can move between two targets."""
        if self.range is None:
            return None
        least, most = self.range
        return most - least if self.even is None else max(most - self.even, self.even - least)

    @property
    def has_failures(self) -> bool:
        """Whether each sample either passes it in full or falls short."""
        return self.unit == "%" and self.even is None and self.figure is None

    @property
    def leaves(self) -> frozenset[str]:
        """The metrics whose readings it rests on."""
        return frozenset(self.parts or (self.name,))


class Slice(Record, frozen=True):
    """The samples that have one value in one column."""

    column: str
    value: str
    named: bool  # by the suite. Any other column might only record how the control did
    units: int = 0
    is_class: bool = (
        False  # `column` is a classification metric, and the recall of `value` is what is watched
    )

    def __str__(self) -> str:
        return f"{self.column}={self.value or '(empty)'}"
