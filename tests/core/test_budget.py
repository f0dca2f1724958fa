import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, consumes, invariant, multiple, rule

from omk_runtime.core.budget import Hold, Ledger, charge_for
from omk_runtime.core.ports import Failure, Reply, Spend, Usage
from omk_runtime.core.settings import Limits, Settings
from tests.chaos.world import World, cued, work

needs = st.builds(Spend, st.just(1), st.integers(0, 400), st.integers(0, 40).map(lambda cents: cents / 100))


class Accounts(RuleBasedStateMachine):
    holds, attempts = Bundle("holds"), Bundle("attempts")

    def __init__(self):
        super().__init__()
        self.ledger, self.open = Ledger(Limits(calls=12, tokens=2000, usd=1.5)), 0

    @rule(target=holds, need=needs)
    def hold(self, need):
        hold = Hold(need)
        return hold if self.ledger.hold(hold) == "granted" else multiple()

    @rule(hold=consumes(holds))
    def drop(self, hold):
        self.ledger.drop(hold)

    @rule(target=attempts, need=needs, hold=holds)
    def reserve(self, need, hold):
        admission = self.ledger.reserve(need, hold)
        assert admission != "wait" or self.open, "it would wait for nothing"
        self.open += admission == "granted"
        return need if admission == "granted" else multiple()

    @rule(need=consumes(attempts), share=st.floats(0, 1))
    def settle(self, need, share):
        self.open -= 1
        self.ledger.settle(need, Spend(1, int(need.tokens * share), need.usd * share))

    @invariant()
    def within_the_caps(self):
        worst = self.ledger.spent + self.ledger.reserved
        assert worst.calls <= 12 and worst.tokens <= 2000 and worst.usd <= 1.5 + 1e-9


TestAccounts = Accounts.TestCase
TestAccounts.settings = settings(max_examples=40)


def test_what_is_unknown_is_charged_at_its_worst():
    need = Spend(1, 100, 0.5)
    assert charge_for(Reply(""), need) == need
    assert charge_for(Failure("timed-out", billed=True), need) == need
    assert charge_for(Failure("crashed"), need) == need
    assert charge_for(Failure("transient"), need) == Spend(1)
    assert charge_for(Failure("rate-limited"), need) == Spend()
    assert charge_for(Reply("", usage=Usage(3, 4, cost_usd=0, estimated_usd=0.1)), need) == Spend(1, 7, 0)


def test_a_block_is_admitted_or_censored_whole():
    world = World(work(samples=10, judges=1))
    conclusion = world.run(limits=Limits(calls=15))
    assert (conclusion.ending, world.billed.calls) == ("budget-exhausted", 12)
    assert [arm.coverage.censored for arm in conclusion.analysis.targets.values()] == [14, 14]
    assert world.run(limits=Limits(calls=40)).ending == "completed"


def test_most_of_a_dollar_cap_is_used():
    world = World(work(samples=200))
    world.run(Settings(concurrency=64), Limits(usd=1))
    assert 0.9 <= world.billed.usd <= 1


@pytest.mark.parametrize("first", [None, Failure("transient")])
def test_a_price_that_is_too_low_passes_no_cap_and_leaves_whole_blocks(first):
    world = World(work(samples=200), cued((0, first), (0, first)), worst=Spend(1, 100, 0.0001))
    for _ in range(2):
        conclusion = world.run(Settings(concurrency=64), Limits(usd=0.255))
        assert world.billed.usd == pytest.approx(0.24)
        assert [arm.coverage.observed for arm in conclusion.analysis.targets.values()] == [12, 12]


def test_a_resume_with_no_budget_left_still_shows_what_was_paid_for():
    world = World(work(samples=10, judges=0), cued((1, Failure("rejected"))))
    observed = []
    for _ in range(2):
        arms = world.run(limits=Limits(calls=12)).analysis.targets.values()
        observed.append(sum(arm.coverage.observed for arm in arms))
    assert observed == [11, 11]


def test_seconds_add_up_over_resumes():
    world = World(work(samples=100, judges=0), cued())
    one = Settings(concurrency=1)
    assert world.run(one, Limits(seconds=10.5)).message == "budget.seconds (10.5) is spent"
    calls = world.billed.calls
    world.run(one, Limits(seconds=10.5))
    assert world.billed.calls == calls
    world.run(one, Limits(seconds=15))
    assert world.ended == 4.5
