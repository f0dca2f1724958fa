"""The confidence sequence against its definition, and the rules that stop on it."""

import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from msgspec.structs import replace

from omk_policy.release import decide, result_digest
from omk_policy.release.stopping import reader, rule
from omk_stats import betting
from omk_stats.design import Criterion, Scheme, seeded_order
from omk_stats.readings import Reading, Unit
from omk_stats.sequence import Wager
from tests.stats.runs import design_of, policy_of, result


def run(arms, *, clusters=None, faults=(), margins=(), shuffle=None, **choices):
    """Each arm's passes, in the order in which they are read. A pair is a fact and a behavior check."""
    first = next(iter(arms.values()))
    layers = ("fact", "behavior")[: 1 + isinstance(first[0], tuple)]
    design = design_of(len(first), Scheme(tuple(Criterion(x, x, 1.0) for x in layers)), arms, clusters)
    policy = policy_of(design, stopping="sequential", **choices)
    policy = replace(policy, method=replace(policy.method, margins=margins))
    units = []
    for at, case in enumerate(seeded_order(design, 0)):
        for name, values in arms.items():
            passes = values[at] if len(layers) > 1 else [values[at]]
            readings = tuple(Reading(x, result(value)) for x, value in zip(layers, passes, strict=True))
            units.append(Unit(name, case.id, 0, readings, ("refused",) * ((name, at) in faults)))
    if shuffle:
        random.Random(shuffle).shuffle(units)
    reading = reader(policy, design, 0)
    for unit in units:
        reading.add(unit)
        for look in reading.looks():
            reading.closed = rule(policy, look) != "go-on"
    analysis = reading.finish("completed")
    return analysis, decide(policy, design, analysis)


def coin(rate, n=600, seed=0):
    draw = random.Random(f"{rate} {seed}")
    return [draw.random() < rate for _ in range(n)]


def capital(values, claim, planned, level):
    """The paper's capital process on [0, 1], with bets of share/claim, averaged, in exact arithmetic."""
    total, shares = Fraction(0), betting.stakes(planned, level)
    for share in shares:
        wealth = Fraction(1)
        for x in values:
            wealth *= 1 + Fraction(share) / claim * (x - claim)
        total += wealth
    return total / len(shares)


def test_every_interval_ends_where_the_capital_process_crosses():
    old, new = coin(0.4), coin(0.8)
    analysis, _ = run({"old": old, "new": new})
    (found,), arm, n = analysis.comparisons, analysis.targets["new"], analysis.stop.samples
    differences = [Fraction(b - a + 1, 2) for a, b in zip(old[:n], new[:n], strict=True)]
    for values, each, least, span in (differences, found, -4, 8), ([*map(Fraction, new[:n])], arm, 1, 4):
        low, high = ((Fraction(str(end)) - least) / span for end in (each.low, each.high))
        for xs, claim in (values, low), ([1 - x for x in values], 1 - high):
            assert (
                capital(xs, claim, 600, 0.05)
                >= 40
                > capital(xs, claim + Fraction(1, 10_000 * span), 600, 0.05)
            )
    assert found.p_value == pytest.approx(
        float(2 / capital(differences, Fraction(1, 2), 600, 0.05)), rel=1e-5
    )


@pytest.mark.parametrize("mark", [-0.2, 0.0, 0.1, 0.12345])
def test_a_wager_is_won_exactly_while_the_bound_is_past_its_mark(mark):
    draw, seen, states = random.Random(1), Counter(), set()
    past, at_least = Wager(mark, 0.05, 500), Wager(mark, 0.05, 500, strictly=False)
    for _ in range(150):
        seen[value := draw.choice([4, 4, 4, 1.33, 0, 0, -0.5, -4])] += 1
        past.add(value)
        at_least.add(value)
        low = betting.lower_bound(seen, 0.05, 500)
        assert (past.won, at_least.won) == (low > mark, low >= mark)
        states.add(past.won)
    assert states == {True, False}


def test_the_exact_chance_of_ever_crossing_is_within_the_level():
    """Every path of 1,000 fair wins and losses, which is the spread that crosses most easily."""
    shares, alive, crossed = betting.stakes(1000, 0.05), np.ones(1), 0.0
    for n in range(1, 1001):
        alive, wins = np.convolve(alive, [0.5, 0.5]), np.arange(n + 1)
        wealth = np.mean([np.exp(wins * np.log1p(f) + (n - wins) * np.log1p(-f)) for f in shares], axis=0)
        crossed += alive[wealth >= 40].sum()
        alive[wealth >= 40] = 0
    assert 0.01 < crossed <= 0.025


def test_it_stops_at_the_first_look_that_shows_a_gain_whatever_the_order_of_arrival():
    old, new = coin(0.5), coin(0.75)
    analysis, decision = run({"old": old, "new": new})
    differences = [4.0 * (b - a) for a, b in zip(old, new, strict=True)]
    first = next(n for n in range(20, 600) if betting.lower_bound(Counter(differences[:n]), 0.05, 600) >= 0.1)
    assert (analysis.stop.samples, analysis.evidence, decision.verdict) == (first, "complete", "PROGRESS")
    spoiled = new[:first] + [None] * (600 - first)
    assert result_digest(*run({"old": old, "new": spoiled}, shuffle=1)) == result_digest(analysis, decision)


@pytest.mark.parametrize(
    ("old", "new", "choices", "verdict", "reason"),
    [
        (coin(0.8), coin(0.5), {}, "REGRESSION", "comparison-significant-regression"),
        (coin(0.8), coin(0.8), {}, "NOISE", "comparison-gain-ruled-out"),
        (coin(0.8), coin(0.8), {"non_inferiority": 0.2}, "PROGRESS", "comparison-non-inferior"),
        (coin(0.8), coin(0.5), {"non_inferiority": 0.2}, "REGRESSION", "comparison-inferior"),
        (coin(0.4), [None, *coin(0.9, 599)], {}, None, "decision-evidence-gate-failed"),
        (coin(0.4), [None, *coin(0.9, 599)], {"missing": "worst-case"}, "PROGRESS", "worst-case-applied"),
    ],
)
def test_each_way_to_stop(old, new, choices, verdict, reason):
    analysis, decision = run({"old": old, "new": new}, **choices)
    assert decision.verdict == verdict and reason in decision.reasons
    assert analysis.stop.samples <= (400 if verdict else 1)


def test_the_last_sample_gives_a_verdict_too():
    analysis, decision = run({"old": coin(0.7, 50), "new": coin(0.7, 50, seed=1)})
    assert (analysis.stop, decision.verdict) == (None, "NOISE") and "stopped-early" not in decision.reasons
    assert run({"old": [False] * 3, "new": [True] * 3})[1].verdict == "UNDERPOWERED"


def test_it_reads_whole_clusters_and_no_fewer_than_the_minimum():
    analysis, _ = run(
        {"old": [False] * 300, "new": [True] * 300}, clusters=[at // 3 * 3 for at in range(300)]
    )
    assert (analysis.stop.samples, analysis.comparisons[0].units) == (60, 20)


def test_several_treatments_share_the_level_and_stop_together():
    old, big = coin(0.5), coin(0.95)
    analysis, decision = run({"old": old, "big": big, "bad": coin(0.25)})
    assert [each.verdict for each in decision.treatments.values()] == ["REGRESSION", "PROGRESS"]
    assert {(each.level, each.units) for each in analysis.comparisons} == {(0.025, analysis.stop.samples)}
    assert analysis.stop.samples > run({"old": old, "big": big})[0].stop.samples


def test_a_gain_does_not_outrun_the_fault_test():
    refusals = {("new", at) for at in range(5, 600, 20)}
    analysis, decision = run({"old": coin(0.3), "new": coin(0.9)}, faults=refusals)
    assert analysis.stop is None and "treatment-faults-increased" in decision.reasons


def test_a_layer_that_fails_only_by_chance_is_followed_until_it_is_settled():
    new = [True, False, False] * 20 + coin(0.7, 540)
    analysis, decision = run({"old": [False] * 600, "new": new})
    assert decision.verdict == "PROGRESS" and 60 < analysis.stop.samples < 600
    assert analysis.targets["new"].low >= 3


def test_a_layer_in_doubt_does_not_pass_by_wandering_over_its_gate():
    new = [True, False, False] * 10 + [True] * 14 + [False, True] * 268 + [False] * 20
    analysis, decision = run({"old": [False] * 600, "new": new})
    assert analysis.stop is None and "treatment-layer-gate-failed" in decision.reasons


def test_a_layer_that_clearly_fails_ends_the_run():
    analysis, decision = run({"old": [False] * 600, "new": coin(0.25)})
    assert decision.verdict == "CAUTIOUS" and analysis.targets["new"].high <= 3
    assert analysis.stop.samples < 150


def test_a_stop_for_futility_says_so_when_unobserved_readings_withhold_the_verdict():
    analysis, decision = run({"old": coin(0.8), "new": [None, *coin(0.8)[1:]]}, missing="worst-case")
    assert analysis.stop and decision.verdict is None
    assert {"worst-case-inconclusive", "comparison-gain-ruled-out"} <= {*decision.reasons}


def test_a_gain_waits_for_each_critical_margin():
    arms = {"old": [(False, True)] * 600, "new": [(True, True)] * 600}
    analysis, decision = run(arms, margins=(("behavior", 0.2),))
    n = analysis.stop.samples
    assert decision.verdict == "PROGRESS"
    assert (
        betting.lower_bound({0: n - 1}, 0.05, 600) <= -0.2 < analysis.comparisons[0].critical["behavior"].low
    )
    assert analysis.comparisons[0].critical["behavior"].low == betting.lower_bound({0: n}, 0.05, 600)

    arms["new"] = [(True, passed) for passed in coin(0.6)]
    analysis, decision = run(arms, margins=(("behavior", 0.2),))
    assert analysis.stop and "critical-margin-not-shown" in decision.reasons


@pytest.mark.parametrize(
    ("shape", "choices", "fix"),
    [
        ({}, {"standard": "reference"}, "standard: guarded"),
        ({}, {"design": "independent"}, "design: paired"),
        ({"targets": ("only",)}, {}, "second target"),
    ],
)
def test_what_has_no_sequence_is_refused(shape, choices, fix):
    with pytest.raises(ValueError, match=fix):
        policy_of(design_of(50, **shape), stopping="sequential", **choices)
