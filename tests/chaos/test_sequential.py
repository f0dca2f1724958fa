"""A sequential run in the simulation: its stop depends on the answers, and on nothing else."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omk_policy.release.stopping import interim_sizes
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.core.pipeline import MIN_WINDOW, Pipeline
from omk_runtime.core.ports import Failure, Reply
from omk_runtime.core.settings import Limits, Settings
from tests.chaos.test_simulation import SCHEDULES, schedules
from tests.chaos.world import World, cued, simulate, work

SAMPLES = 60


@cache
def undisturbed(shape):
    conclusion = World(work(*shape, missing="complete")).run()
    assert conclusion.decision.verdict and conclusion.analysis.stop.samples < SAMPLES - MIN_WINDOW
    return conclusion


def verified(world, like):
    """Recompute the pass from its stored answers, as `omk verify` does."""
    again, stored = World(world.work), {answer.key: answer for answer in world.tables["answers"]}

    async def main():
        again.conclusion = await Pipeline(world.work, again, StoredAnswers(stored.get, live=False)).run(like)

    simulate(main)
    graded = [sorted(map(repr, each.tables["graded"])) for each in (world, again)]
    return again.conclusion == like and graded[0] == graded[1] and not again.tables["answers"]


@pytest.mark.slow
@settings(max_examples=SCHEDULES // 2)
@given(schedules, st.integers(0, 30), st.booleans(), st.random_module())
def test_every_schedule_stops_at_the_same_sample(schedule, calm, limited, _order):
    shape = (SAMPLES, *schedule["shape"][1:], "sequential")
    expected, limits = undisturbed(shape), schedule["limits"] if limited else Limits()
    events = [(1, None)] * calm + schedule["events"]  # so that trouble also comes near the stop, and past it
    world = World(
        work(*shape, missing="complete"), cued(*events), schedule["acquire_s"], schedule["release_s"]
    )
    for halt_at, cancel_at in schedule["halts"]:
        conclusion = world.run(schedule["settings"], limits, halt_at, cancel_at)
        assert all(lease.releases == 1 for lease in world.leases) and not world.late
        assert world.billed.usd <= world.tally().charged.usd + 1e-9, "what is past the stop is charged"
        assert sum(isinstance(each.outcome, Reply) for each in world.tables["answers"]) == world.replies
        assert conclusion.blocks <= expected.analysis.stop.samples * shape[1] + MIN_WINDOW
        assert conclusion.decision.verdict is None or conclusion.digest == expected.digest
        assert verified(world, conclusion)

    world.script = cued()
    assert world.run().digest == expected.digest, "a resume gives the undisturbed result"
    calls = len(world.starts)
    assert (world.run().digest, len(world.starts)) == (expected.digest, calls)


def test_a_slow_first_call_holds_back_the_rest():
    world = World(work(1000, 1, 0, 1, "sequential"), cued((100, None)))
    conclusion = world.run(Settings(concurrency=4))
    blocks = sum(began < 100 for _, began in world.starts) / 2
    assert MIN_WINDOW <= blocks < 2 * MIN_WINDOW  # the first call is that of any block in the first window
    assert conclusion.ending == "completed" and conclusion.decision.verdict


def test_where_no_reading_may_be_missing_one_failed_call_ends_the_pass_at_the_next_look():
    strict = work(1000, 1, 0, 1, "sequential", missing="complete")
    world = World(strict, cued((1, Failure("rejected"))))
    first = world.run(Settings(concurrency=1))
    assert (
        first.decision.verdict is None and first.analysis.stop.samples == interim_sizes(strict.plan.policy)[0]
    )
    assert len(world.starts) <= 2 * (first.analysis.stop.samples + 4)
    assert world.run().digest == World(strict).run().digest


def test_by_default_one_failed_call_counts_as_the_worst_case_and_the_run_goes_on():
    world = World(work(1000, 1, 0, 1, "sequential"), cued((1, Failure("rejected"))))
    conclusion = world.run(Settings(concurrency=1))
    assert conclusion.decision.verdict == "PROGRESS" and "worst-case-applied" in conclusion.decision.reasons
    assert conclusion.analysis.stop.samples < 1000 and verified(world, conclusion)
