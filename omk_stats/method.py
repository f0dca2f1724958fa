"""The sealed parameters of the analysis. A default means "off", so a stored run never changes meaning."""

from typing import Literal

from omk_stats.records import Record

LOWEST, HIGHEST = 1.0, 5.0  # every score lies on this scale

Pairing = Literal["paired", "independent"]
Missing = Literal["complete", "worst-case"]
Stopping = Literal["fixed", "sequential"]


def win_rate(difference: float) -> float:
    """The share of wins, with ties as half, that a mean difference stands for side by side."""
    return 0.5 + difference / (2 * (HIGHEST - LOWEST))


class Subset(Record, frozen=True):
    """The random units that people rate."""

    units: int
    sealed: bool  # whether its size was fixed before the run
    ratings: dict[str, dict[str, float]] = {}  # by target and sample; empty until they come in


class Method(Record, frozen=True):
    design: Pairing
    alpha: float  # two-sided, for the whole family of comparisons
    look: int  # 1, or j for the j-th look at the same comparison
    resamples: int
    seed: int
    clusters: bool  # whether a cluster is one unit
    exact_size: int  # the most additions that an exact p-value may cost
    missing: Missing
    margin: float | None  # of non-inferiority
    holdout: float | None  # the share of samples held out
    stopping: Stopping
    agreement_interval: Literal["fixed-expected", "recomputed"]  # the expected disagreement in each draw
    margins: tuple[tuple[str, float], ...] = ()  # of non-inferiority, by critical dimension or layer
    subset: Subset | None = None
    side_by_side: Literal["alone", "with-composite"] | None = None

    def level(self, comparisons: int) -> float:
        """The two-sided level of each of that many comparisons, at this look."""
        tests = max(comparisons, 1) * (2 if self.side_by_side == "with-composite" else 1)
        return self.alpha / (1 if self.look == 1 else 1 << self.look) / tests
