"""A batch is paid for at once and may take a day, so what would waste either is refused before it is sent."""

import math
from pathlib import Path

from omk_runtime.core.answers import StoredAnswers
from omk_runtime.errors import InputError
from omk_runtime.runs.caching import reads_latency
from omk_runtime.runs.forecast import forecast
from omk_runtime.runs.history import runs_of
from omk_runtime.suite import Suite

MOST_PARTS = 4  # that a budget may cut a run into, each of which waits for the one before


def check_batch(suite: Suite, stored_answers: StoredAnswers) -> None:
    """Raises InputError if the verdict needs what a batch cannot give, or the run would take weeks."""
    if reads_latency(suite):
        cause = "a rule or an assertion reads latency, which a call in a batch does not have"
        raise InputError(cause, "remove it, or run without --batch")
    if suite.plan.policy.sequential:
        cause = "a sequential run reads its answers as they come, and a batch gives them all at once"
        raise InputError(cause, "add --set decision.stopping=fixed, or run without --batch")
    cap = suite.config.budget.usd
    worst = forecast(suite, stored_answers, batch=True).worst_usd if cap else None
    if cap and worst and worst > MOST_PARTS * cap:
        raise InputError(
            f"a batch reserves its worst case, which is ${worst:,.2f} here, so under `budget.usd` the run "
            f"would go out in {math.ceil(worst / cap):,} parts or more, each of which may take a day",
            "lower `max_tokens` in the `params` of its models and judges, or raise `budget.usd`",
        )


def check_none_open(suite: Suite, folder: Path) -> None:
    """Whoever pressed Ctrl-C may give the same command again, and a CI job may be run again."""
    for run in runs_of(suite, folder):
        if run.origin.batch and run.origin.plan_digest == suite.plan.digest() and run.batches():
            cause = f"run {run.origin.id} has sent these requests as a batch, and has not collected it"
            raise InputError(cause, f"omk resume {run.origin.id}; or, to pay for them again, add --fresh")
