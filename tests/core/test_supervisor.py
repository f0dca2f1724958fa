from itertools import pairwise

import pytest
import trio

from omk_runtime.core.journal import StoreError
from omk_runtime.core.ports import Failure, Server
from omk_runtime.core.settings import Settings
from tests.chaos.world import World, cued, work


def only(port, event):
    return lambda name: (1, event if name == port else None)


def starts(world, port):
    return [at for name, at in world.starts if name == port]


def bucket(rate, size, wait_s, latency_s=0.01):
    """A provider's token bucket, on server `a`."""
    level, filled = size, 0

    def script(port):
        nonlocal level, filled
        if port == "new":
            return 0, None
        level, filled = min(size, level + (trio.current_time() - filled) * rate), trio.current_time()
        if level < 1:
            return 0.005, Failure("rate-limited", wait_s=wait_s)
        level -= 1
        return latency_s, None

    return script


def test_retries_back_off_and_then_end():
    world = World(work(samples=1, judges=0), only("new", Failure("transient")))
    conclusion = world.run(Settings(retries=3))
    times = starts(world, "new")
    waits = [later - earlier - 1 for earlier, later in pairwise(times)]
    assert [0.5 * 2**n <= wait <= 0.625 * 2**n for n, wait in enumerate(waits)] == [True] * 3
    assert conclusion.analysis.targets["new"].unobserved == {"target-transient": 1}
    assert (conclusion.ending, conclusion.decision.verdict) == ("completed", None)


def test_a_slow_reply_arrives_and_a_timeout_names_its_setting():
    world = World(work(samples=1, judges=0), lambda port: (600, None))
    assert world.run(Settings(timeout_s=900)).analysis.evidence == "complete"
    assert {answer.outcome.latency_ms for answer in world.tables["answers"]} == {600_000}
    world = World(work(samples=1, judges=0), lambda port: (601, None))
    world.run(Settings(retries=0))
    assert "run.timeout_s (600 s)" in world.tables["answers"][0].outcome.message


@pytest.mark.parametrize(("runs_code", "faults"), [(True, {"timed-out": 1}), (False, {})])
def test_only_the_timeouts_of_code_count_against_its_arm(runs_code, faults):
    fates = iter(["hang", None])
    world = World(work(samples=1, judges=0), lambda port: (1, next(fates) if port == "new" else None))
    world.runs_code = runs_code
    arm = world.run().analysis.targets["new"]
    assert (arm.faults, arm.coverage.observed) == (faults, 1)


def test_a_rate_limit_is_one_shared_wait_and_uses_no_retry():
    fates = iter([Failure("rate-limited", wait_s=30)] * 5)
    world = World(work(samples=8, judges=0), lambda port: (1, next(fates, None) if port == "old" else None))
    assert world.run(Settings(concurrency=2, retries=0)).analysis.evidence == "complete"
    assert not [at for at in starts(world, "old") if 0 < at < 31]
    assert max(starts(world, "new")) == 3, "the other provider goes on"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "size", "wait_s", "latency_s"),
    [(40, 40, 1, 0.01), (40, 40, None, 0.5), (10, 600, 2, 1), (5, 5, 1, 3), (200, 200, 1, 0.1)],
)
def test_an_unknown_limit_is_found_and_filled(rate, size, wait_s, latency_s):
    world = World(work(samples=1600, judges=0), bucket(rate, size, wait_s, latency_s))
    assert world.run(Settings(concurrency=64)).analysis.evidence == "complete"
    assert 1600 / world.ended >= 0.9 * rate
    assert world.tally().total.failures["rate-limited"] <= 160


@pytest.mark.parametrize(("server", "gap_s"), [(Server("a", 30), 2), (Server("a", None, 600), 5)])
def test_limits_that_the_suite_sets_are_kept(server, gap_s):
    world = World(work(samples=31, judges=0), server=server)
    world.run()
    assert starts(world, "old")[-1] == pytest.approx(30 * gap_s, abs=0.02)


@pytest.mark.parametrize(
    ("event", "within_s", "says"),
    [
        (Failure("fatal", "bad key"), 4, "bad key"),
        (Failure("unreachable", "refused"), 8, "refused"),
        (Failure("rate-limited", wait_s=86_400), 4, "86,400 s"),
        (Failure("rate-limited"), 400, "rate-limited for 300 s"),
        (Failure("transient", "502"), 30, "in a row"),
    ],
)
def test_a_run_that_cannot_go_on_stops_and_resumes(event, within_s, says):
    world = World(work(samples=500, judges=0), only("old", event))
    conclusion = world.run()
    assert conclusion.ending == "failed" and says in conclusion.message
    assert world.ended <= within_s
    world.script = cued()
    assert world.run().analysis.evidence == "complete"
    assert world.replies == 1000


def test_a_renewed_key_uses_no_retry():
    world = World(work(samples=1), cued((1, Failure("key-expired"))))
    assert world.run(Settings(retries=0)).analysis.evidence == "complete"


def test_judges_go_before_new_outputs():
    world = World(work(samples=10))
    world.run(Settings(concurrency=1))
    assert starts(world, "judge")[0] < starts(world, "old")[3]


def test_no_call_starts_unless_its_reservation_is_stored():
    world = World(work(samples=50))
    commit = world.commit

    def until_full(entries):
        if len(world.tables["attempts"]) > 20:
            raise StoreError("disk full")
        commit(entries)

    world.commit = until_full
    assert world.run(Settings(concurrency=2)).message == "disk full"
    assert len(world.starts) <= len(world.tables["attempts"])


def test_a_bug_keeps_the_replies_in_flight():
    world = World(work(samples=4), lambda port: (1 if port == "old" else 1.1, None))
    world.work.grader.check = lambda sample, output: 1 / 0
    with pytest.RaisesGroup(ZeroDivisionError, flatten_subgroups=True):
        world.run()
    assert len(world.tables["answers"]) == world.replies >= 4
    assert all(lease.releases == 1 for lease in world.leases)
