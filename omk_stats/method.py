"""The sealed parameters of the analysis. A default means "off", so a stored run never changes meaning."""

from typing import Literal

from omk_stats.records import Record

LOWEST, HIGHEST = 1.0, 5.0  # every score lies on this scale

Pairing = Literal["paired", "independent"]
Missing = Literal["complete", "worst-case"]
Stopping = Literal["fixed"]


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

    def level(self, comparisons: int) -> float:
        """The two-sided level of each of that many comparisons, at this look."""
        return self.alpha / (1 if self.look == 1 else 1 << self.look) / max(comparisons, 1)
