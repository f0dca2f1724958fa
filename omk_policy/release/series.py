"""The series decision, version 1: whether whole runs of one plan tell one story. Runs are never pooled."""

from collections.abc import Sequence
from typing import Literal

from omk_policy.release.codes import Verdict
from omk_policy.release.decision import Decision
from omk_stats.numbers import mean, total
from omk_stats.records import Record, digest

# CAUTIOUS claims a gain, so it ranks above the verdicts that show none.
WEAKEST_FIRST = ("REGRESSION", "UNDERPOWERED", "NOISE", "CAUTIOUS", "PROGRESS", "SOLO")

SeriesReason = Literal[
    "series-coverage-incomplete",
    "series-run-mean-evidence-incomplete",
    "series-member-not-decided",
    "series-member-blocked",
    "series-verdicts-differ",
    "series-unstable",
    "series-stable",
]


class SeriesPolicy(Record, frozen=True):
    version: Literal[1]
    plan_digest: str
    runs: int  # planned; at least 2
    max_sd: float  # of any target's run means


class Member(Record, frozen=True):
    run_id: str
    result_digest: str
    decision: Decision
    means: dict[str, float | None]  # of each target's observed composites, the control first


class Spread(Record, frozen=True):
    run_means: list[float]
    grand_mean: float
    sample_variance: float


class Series(Record, frozen=True):
    policy: SeriesPolicy
    policy_digest: str
    verdict: Verdict | None
    reasons: list[SeriesReason]
    passed: bool
    targets: dict[str, Spread]  # empty if any planned run lacks a mean
    runs: Sequence[Member]


def decide_series(policy: SeriesPolicy, runs: Sequence[Member]) -> Series:
    """The weakest verdict of any run; CAUTIOUS in place of PROGRESS if the runs' means are unstable."""
    values = {name: [x for run in runs if (x := run.means[name]) is not None] for name in runs[0].means}
    whole = all(len(each) == policy.runs for each in values.values())
    targets = {name: _spread(each) for name, each in values.items()} if whole else {}
    verdicts = {run.decision.verdict for run in runs}
    codes: dict[SeriesReason, bool] = {
        "series-coverage-incomplete": len(runs) != policy.runs,
        "series-run-mean-evidence-incomplete": not whole,
        "series-member-not-decided": None in verdicts,
    }
    verdict, passed = None, False
    if not any(codes.values()):
        # The allowance is for float noise: means of 3.1, 3.35 and 3.6 are exactly 0.25 apart.
        stable = all(each.sample_variance <= policy.max_sd**2 + 1e-12 for each in targets.values())
        blocked = not all(run.decision.passed for run in runs)
        codes = {"series-member-blocked": blocked, "series-verdicts-differ": len(verdicts) > 1}
        codes["series-stable" if stable else "series-unstable"] = True
        verdict, passed = min(verdicts, key=WEAKEST_FIRST.index), stable and not blocked
        verdict = "CAUTIOUS" if verdict == "PROGRESS" and not stable else verdict
    reasons = sorted(code for code, applies in codes.items() if applies)
    return Series(policy, digest(policy), verdict, reasons, passed, targets, runs)


def _spread(values: list[float]) -> Spread:
    centre = mean(values)
    return Spread(values, centre, total((x - centre) * (x - centre) for x in values) / (len(values) - 1))
