"""A model may answer otherwise tomorrow, so one run cannot show that its result would repeat.

A series tells whether whole runs of one plan give one result. Runs are never pooled.
"""

import math
import re
from collections.abc import Sequence
from typing import Literal

from omk_policy.release.amounts import read_change, read_limit
from omk_policy.release.codes import Verdict
from omk_policy.release.decision import Decision
from omk_policy.release.metrics import Metric
from omk_stats.numbers import mean, total
from omk_stats.records import Record, digest

# CAUTIOUS claims a gain, so it ranks above the verdicts that show none.
WEAKEST_FIRST = ("REGRESSION", "UNDERPOWERED", "NOISE", "CAUTIOUS", "PROGRESS", "SOLO")

SD_OF_RANGE = 1 / 16  # the default limit, as a share of the primary's range
SD_OF_AMOUNT = 0.1  # and for cost, tokens and latency, as a share of the target's own mean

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
    version: Literal[2]
    plan_digest: str
    runs: int  # planned; at least 2
    primary: str
    max_sd: float  # of any target's run means, in the primary's units
    relative: bool = False  # `max_sd` is a share of that target's grand mean


class SeriesRun(Record, frozen=True):
    run_id: str
    result_digest: str
    decision: Decision
    means: dict[str, float | None]  # each target's value of the primary, the control first


class Spread(Record, frozen=True):
    run_means: list[float]
    grand_mean: float
    sample_variance: float


class SeriesResult(Record, frozen=True):
    policy: SeriesPolicy
    policy_digest: str
    verdict: Verdict | None
    reasons: list[SeriesReason]
    passed: bool
    targets: dict[str, Spread]  # empty if any planned run lacks a mean
    runs: Sequence[SeriesRun]


def read_max_sd(written: str | None, primary: Metric) -> tuple[float, bool]:
    """The limit on the spread of run means, and whether it is relative. Raises Conflict."""
    if written is None:
        if primary.range is None:
            return SD_OF_AMOUNT, True
        return (primary.range[1] - primary.range[0]) * SD_OF_RANGE, False
    if re.fullmatch(r"0+\.?0*%?", written.strip()):  # every run must give the same
        return 0.0, False
    if primary.relative and "%" not in written:
        return read_limit(written, primary, ("max_sd",)), False
    return read_change(written, primary, ("max_sd",)), primary.relative


def decide_series(policy: SeriesPolicy, runs: Sequence[SeriesRun]) -> SeriesResult:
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
        stable = all(_is_stable(each, policy) for each in targets.values())
        blocked = not all(run.decision.passed for run in runs)
        codes = {"series-member-blocked": blocked, "series-verdicts-differ": len(verdicts) > 1}
        codes["series-stable" if stable else "series-unstable"] = True
        verdict, passed = min(verdicts, key=WEAKEST_FIRST.index), stable and not blocked
        verdict = "CAUTIOUS" if verdict == "PROGRESS" and not stable else verdict
    reasons = sorted(code for code, applies in codes.items() if applies)
    return SeriesResult(policy, digest(policy), verdict, reasons, passed, targets, runs)


def _is_stable(spread: Spread, policy: SeriesPolicy) -> bool:
    size = abs(spread.grand_mean)
    limit = policy.max_sd * size if policy.relative else policy.max_sd
    # The allowance is for float noise: means of 3.1, 3.35 and 3.6 are exactly 0.25 apart.
    return math.sqrt(spread.sample_variance) <= limit + 1e-12 * size


def _spread(values: list[float]) -> Spread:
    centre = mean(values)
    return Spread(values, centre, total((x - centre) * (x - centre) for x in values) / (len(values) - 1))
