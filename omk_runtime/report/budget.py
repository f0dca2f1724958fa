"""Doubling a budget that covered a tenth of a run would only stop it again, so this sizes the whole run."""

import math
from collections import Counter

from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import RunFile

SPARE = 1.25  # the samples to come may be dearer than those so far, and some calls are retried


def enough(limit: str, cap: float, result: Result, run: RunFile) -> float | None:
    """A value of `budget.LIMIT` that should finish the run. None if it made no call to go by."""
    design, used = run.plan.design, result.usage
    made = sum(each.output is not None for each in run.outputs())
    if not (made and used.calls):
        return None
    planned = len(design.samples) * design.trials * len(design.targets)
    calls_left = (used.calls + used.reused) * (planned - made) / made
    spent = used.charged[limit]
    need = spent + SPARE * calls_left * spent / used.calls + _dearest_reservation(limit, run)
    return _rounded_up(max(need, SPARE * cap), whole=limit != "usd")


def _dearest_reservation(limit: str, run: RunFile) -> float:
    """A sample starts only if the worst case of all its calls fits, and that is far above what they cost."""
    if limit == "seconds":
        return 0
    reserved: Counter[tuple[str, int]] = Counter()
    for attempt in run.attempts():
        reserved[attempt.at.sample, attempt.at.trial] += getattr(attempt.reserved, limit)
    return max(reserved.values(), default=0)


def _rounded_up(amount: float, *, whole: bool) -> float:
    """To two significant digits."""
    step = 10.0 ** (math.floor(math.log10(amount)) - 1) if amount else 1
    step = max(step, 1) if whole else step
    return math.ceil(amount / step) * step
