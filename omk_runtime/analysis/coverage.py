"""A mean over what was observed can hide how much was not, so every planned reading is accounted for."""

from collections import Counter
from collections.abc import Iterable

from omk_policy.release.results import Coverage, Ending
from omk_runtime.metrics.readings import Graded, Observed, Unobserved
from omk_runtime.plan.design import Design, Scheme

_BUCKETS = {
    "missing": "missing",
    "source-unavailable": "missing",
    "invalid": "invalid",
    "evaluation-failed": "failed",
    "not-started": "not_started",
}


class ReadingCounts:
    """One target's readings, by how they ended, and its outputs' faults."""

    def __init__(self) -> None:
        self.observed = self.not_applicable = 0
        self.gaps: Counter[tuple[str, str, bool]] = Counter()  # by status, reason and whether censored
        self.faults: Counter[str] = Counter()

    def add(self, graded: Graded, not_applicable: int) -> None:
        for reading in graded.readings + graded.preferences:
            if isinstance(reading.result, Observed):
                self.observed += 1
            else:
                self.lose(reading.result)
        self.not_applicable += not_applicable
        for fault in graded.faults:
            self.faults[fault] += 1

    def lose(self, gap: Unobserved, readings: int = 1) -> None:
        self.gaps[gap.status, gap.reason, gap.censored] += readings

    def close(self, absent: int, ending: Ending) -> tuple[Coverage, dict[str, int]]:
        """With the counts of what was not observed, by reason. `absent` is of outputs that never came."""
        censored = ending == "budget-exhausted"
        gaps = self.gaps + Counter(
            {("not-started", "budget-censored" if censored else "not-started", censored): absent}
        )
        buckets: Counter[str] = Counter(dict.fromkeys([*_BUCKETS.values(), "censored"], 0))
        reasons: Counter[str] = Counter()
        for (status, reason, cut), count in gaps.items():
            buckets["censored" if cut else _BUCKETS[status]] += count
            reasons[reason] += count
        planned = self.observed + gaps.total()
        coverage = Coverage(planned, self.observed, not_applicable=self.not_applicable, **buckets)
        return coverage, dict(sorted(reasons.items()))


def planned_readings(design: Design, target: str, schemes: Iterable[Scheme]) -> int:
    """Of one output for each of `schemes`."""
    by_judges = len(design.judges) * design.repeats
    preferences = 2 * by_judges if design.side_by_side and target != design.targets[0] else 0
    return sum(
        len(each.criteria) + len(each.measurements) + len(each.dimensions) * by_judges + preferences
        for each in schemes
    )
