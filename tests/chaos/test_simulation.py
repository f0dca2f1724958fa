"""The real Core under drawn latencies, faults, budgets, cancel times and task orders."""

import inspect
import math
import os
from collections import Counter
from functools import cache

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from omk_runtime.core import pipeline, supervisor
from omk_runtime.core.ports import Failure, Reply
from omk_runtime.core.settings import Limits, Settings
from tests.chaos.world import World, cued, work

SCHEDULES = int(os.environ.get("OMK_SCHEDULES", 200))

# Whole seconds make deadlines collide on purpose.
moments = st.just(math.inf) | st.integers(0, 12)
fates = st.sampled_from(
    [None] * 8
    + [
        "hang",
        Failure("transient"),
        Failure("transient", billed=True),
        Failure("unreachable"),
        Failure("rejected"),
        Failure("rate-limited"),
        Failure("rate-limited", wait_s=2),
        Failure("rate-limited", wait_s=86_400),
        Failure("fatal"),
    ]
)
schedules = st.fixed_dictionaries(
    {
        "shape": st.tuples(
            st.sampled_from([1, 3, 6, 20]), st.integers(1, 2), st.integers(0, 2), st.integers(1, 3)
        ),
        "events": st.lists(st.tuples(st.integers(0, 4), fates), max_size=40),
        "acquire_s": st.integers(0, 1),
        "release_s": st.integers(0, 1),
        "settings": st.builds(Settings, st.sampled_from([1, 2, 8]), st.integers(2, 5), st.integers(0, 2)),
        "limits": st.builds(
            Limits,
            st.none() | st.integers(0, 40),
            st.none() | st.integers(0, 3000),
            st.none() | st.integers(0, 50).map(lambda cents: cents / 100),
            st.none() | st.integers(1, 20),
        ),
        "halts": st.lists(st.tuples(moments, moments), min_size=1, max_size=2),
    }
)


@cache
def undisturbed(shape):
    world = World(work(*shape))
    return world.run().digest, world.replies


def check(schedule):
    shape, limits = schedule["shape"], schedule["limits"]
    world = World(work(*shape), cued(*schedule["events"]), schedule["acquire_s"], schedule["release_s"])
    for halt_at, cancel_at in schedule["halts"]:
        conclusion = world.run(schedule["settings"], limits, halt_at, cancel_at)

        assert all(lease.releases == 1 for lease in world.leases), "each lease is released once"
        assert all(port.closed == 1 for port in world.ports.values())
        assert not world.late, "no call starts after a halt"
        assert world.ended <= min(halt_at, cancel_at) + 0.2 + world.release_s, "a halt is prompt"
        assert world.peak <= schedule["settings"].concurrency

        charged = world.tally().charged
        for name in ("calls", "tokens", "usd"):
            billed, cap = getattr(world.billed, name), getattr(limits, name)
            assert cap is None or billed <= cap + 1e-9, "spend stays within the cap"
            assert billed <= getattr(charged, name) + 1e-9, "all that was billed is charged"
        assert charged.calls <= len(world.starts), "a call that never started is not charged"

        answers = world.tables["answers"]
        settled = Counter(answer.attempt for answer in answers)
        assert all(settled[attempt.number] == 1 for attempt in world.tables["attempts"]), "settled once"
        replied = [answer.at for answer in answers if isinstance(answer.outcome, Reply)]
        assert len(set(replied)) == len(replied) == world.replies, "each reply is kept, and paid for once"
        outputs = [
            (each.graded.target, each.graded.sample, each.graded.trial) for each in world.tables["graded"]
        ]
        assert len(set(outputs)) == len(outputs) == 2 * conclusion.blocks, "each output is graded once"
        for arm in conclusion.analysis.targets.values():
            c = arm.coverage
            assert c.planned == shape[0] * shape[1] * (1 + shape[2])
            assert c.planned == c.observed + c.failed + c.censored + c.not_started
        assert conclusion.decision.verdict is None or conclusion.ending == "completed"
        if conclusion.decision.verdict and conclusion.analysis.evidence == "complete":
            assert conclusion.digest == undisturbed(shape)[0]

    world.script = cued()
    assert (world.run().digest, world.replies) == undisturbed(shape), "a resume gives the undisturbed result"


@pytest.mark.slow
@settings(max_examples=SCHEDULES)
@given(schedules, st.random_module())
def test_every_schedule_holds_every_invariant(schedule, _order):
    check(schedule)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "without", "broken"),
    [
        ("RELEASE_S, shield=True", "RELEASE_S", "released once"),
        ("partial(self.ceilings.raised, call, paced)", "lambda: NOTHING", "within the cap"),
    ],
)
def test_the_simulation_catches_a_missing_guard(monkeypatch, guard, without, broken):
    source = inspect.getsource(supervisor)
    assert source.count(guard) == 1
    mutant = dict(vars(supervisor))
    exec(source.replace(guard, without), mutant)
    monkeypatch.setattr(pipeline, "Supervisor", mutant["Supervisor"])

    @settings(max_examples=1000, phases=[Phase.generate], report_multiple_bugs=False)
    @given(schedules, st.random_module())
    def search(schedule, _order):
        try:
            check(schedule)
        except AssertionError as error:
            if broken in str(error):
                raise

    with pytest.raises(AssertionError, match=broken):
        search()
