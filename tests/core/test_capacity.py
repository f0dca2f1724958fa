"""The real Core, in virtual time, against servers that queue and servers that are only slow."""

import random

import pytest
import trio

from omk_runtime.core.ports import Reply
from omk_runtime.core.settings import Settings
from tests.chaos import world as worlds
from tests.chaos.world import USAGE, World, work


def served(monkeypatch, seconds, slots=10_000, samples=150, **settings):
    """Run against a server that works on `slots` calls at once, and finishes a call whose caller has left."""
    free_at, latencies = [0.0] * min(slots, 64), []

    async def call(lease):
        now = trio.current_time()
        if lease.port.name == "old":
            slot = free_at.index(min(free_at))
            free_at[slot] = max(free_at[slot], now) + seconds(now)
            await trio.sleep_until(free_at[slot])
            latencies.append(trio.current_time() - now)
        return Reply("2", usage=USAGE)

    monkeypatch.setattr(worlds.Lease, "call", call)
    world = World(work(samples=samples, judges=0))
    assert world.run(Settings(**settings)).analysis.evidence == "complete"
    return world, latencies


@pytest.mark.parametrize("spread", [0, 0.6])
@pytest.mark.parametrize(("slots", "typical_s"), [(1, 60), (2, 2), (2, 100), (4, 20)])
def test_a_small_server_is_kept_busy_with_no_timeout_and_no_long_queue(monkeypatch, slots, typical_s, spread):
    rng = random.Random(0)
    world, latencies = served(monkeypatch, lambda now: typical_s * rng.lognormvariate(0, spread), slots)
    mean_s = typical_s * 2.718 ** (spread**2 / 2)
    assert world.tally().total.failures == {}
    assert world.ended <= 1.15 * 150 * mean_s / slots
    assert sum(latencies[-40:]) / 40 <= 2.6 * mean_s


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("typical_s", "spread"), [(300, 0), (200, 0.25), (3, 0.5), (3, 1)])
def test_a_slow_server_with_no_queue_is_not_held_back(monkeypatch, typical_s, spread, seed):
    rng = random.Random(seed)
    world, _ = served(monkeypatch, lambda now: typical_s * rng.lognormvariate(0, spread))
    assert world.tally().total.failures == {}
    assert world.pipeline._supervisor.limiters["a"].capacity._changes == 0


def test_a_server_that_becomes_slower_gets_its_calls_back(monkeypatch):
    world, _ = served(monkeypatch, lambda now: 1 if now < 2 else 10, samples=600)
    assert world.ended <= 1.1 * 600 * 10 / 16


@pytest.mark.parametrize("began", [3, 4.5, 6])
def test_a_short_slow_spell_holds_a_server_back_no_longer(monkeypatch, began):
    world, _ = served(monkeypatch, lambda now: 4 if began <= now < began + 8 else 1, samples=800)
    assert world.ended <= 800 / 16 + 12


def test_timeouts_halve_the_calls_at_once_and_replies_restore_them():
    world = World(work(samples=200, judges=0), lambda port: (1, "hang" if trio.current_time() < 15 else None))
    assert world.run(Settings(timeout_s=10)).analysis.evidence == "complete"
    starts = [at for name, at in world.starts if name == "old"]
    assert sum(10 <= at < 15 for at in starts) == 8
    assert world.pipeline._supervisor.limiters["a"].capacity.limit == 16


def test_a_server_that_never_answers_stops_the_run_within_a_few_timeouts():
    world = World(work(samples=200, judges=0), lambda port: (1, "hang" if port == "old" else None))
    assert "in a row" in world.run().message
    assert world.ended <= 6 * 600
