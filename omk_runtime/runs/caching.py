"""What a plain run takes from the cache, and whether that leaves anything to call for."""

from contextlib import ExitStack
from typing import Literal

from omk_runtime.core.answers import StoredAnswers
from omk_runtime.core.ports import Port
from omk_runtime.runs.binding import bind, connect
from omk_runtime.runs.borrowing import pricer, unversioned
from omk_runtime.store.cache import Cache
from omk_runtime.suite import Suite
from omk_runtime.suite.ages import read_age
from omk_runtime.targets.scripts import function_port

CacheUse = Literal["read", "fresh"]  # both write to it


def with_cache(
    suite: Suite, stored_answers: StoredAnswers, use: CacheUse | None, closing: ExitStack
) -> tuple[StoredAnswers, Cache | None]:
    """Add the cache to the places to look, if the suite has one, and keep it open until `closing` ends."""
    if use is None or not suite.config.cache or not stored_answers.live:
        return stored_answers, None
    cache = Cache(read_age(str(suite.config.cache)))
    closing.callback(cache.close)
    stored_answers = stored_answers._replace(
        caches=True, unversioned=unversioned(suite), at_todays_price=pricer(suite)
    )
    if use == "read":
        stored_answers = stored_answers._replace(cached=cache.answer, times_targets=reads_latency(suite))
    return stored_answers, cache


def reads_latency(suite: Suite) -> bool:
    """A time from last week, set against one from today, would compare the provider's two days."""
    policy = suite.plan.policy
    timed = (name for name, metric in policy.metrics.items() if metric.unit == "ms")
    return "latency_max" in suite.checks or any(policy.rules[name].role != "shown" for name in timed)


def connect_for_the_rest(suite: Suite, stored_answers: StoredAnswers) -> dict[str, Port]:
    """The ports that the run may need. One whose answers are all at hand needs no key and no server."""
    functions, missing = {function_port(code) for code in suite.functions}, False
    for _, jobs in bind(suite.plan, suite.samples).blocks():
        for each in (each for job in jobs for each in job.planned_calls(stored_answers) if not each.stored):
            if each.call.port not in functions:
                return connect(suite)
            missing = True
    return connect(suite, only_checks=True) if missing else {}
