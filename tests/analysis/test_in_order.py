"""When a sequential run stops, and with what verdict."""

import math
import random

import pytest
from scipy import stats

from omk_policy.release import decide, stopping
from omk_runtime.analysis.digest import result_digest
from omk_runtime.analysis.in_order import OrderedAnalyser
from omk_runtime.plan.design import seeded_order
from omk_stats.spending import boundaries
from tests.analysis.runs import Run, coin, passes, policy_of, script

BIG = {"old": coin(0.3), "new": coin(0.9)}  # alone, it is shown at the second look, after 40 of 600
SAME = passes(both=600)


def run(table, *, clusters=None, shuffle=None, **choices):
    """The values are in the order in which they are read."""
    design, outputs = script(table, clusters, lambda design: seeded_order(design, 0))
    policy = policy_of(design, stopping="sequential", **choices)
    if shuffle:
        random.Random(shuffle).shuffle(outputs)
    reader = OrderedAnalyser(design, policy, 0)
    for graded in outputs:
        reader.add(graded)
        for look in reader.interim_analyses():
            reader.closed = stopping.rule(policy, look) != "go-on"
    analysis = reader.analyse("completed")
    return Run(analysis, decide(policy, analysis), policy)


def read(found):
    return found.analysis.stop.samples if found.analysis.stop else "all"


def mcnemar(old, new, n):
    changes = [b - a for a, b in zip(old[:n], new[:n], strict=True)]
    return sum(changes) / math.sqrt(sum(map(abs, changes)))


def failing(*positions):
    return {"old": [True] * 600, "new": [at not in positions for at in range(600)]}


def test_it_stops_at_the_first_look_that_shows_a_gain_whatever_the_order_of_arrival():
    old, new = coin(0.5), coin(0.7)
    found = run({"old": old, "new": new})
    first, critical = next(
        each for each in boundaries(600, 0.025) if mcnemar(old, new, each.units) > each.critical
    )
    assert (read(found), found.analysis.evidence, found.verdict) == (first, "complete", "PROGRESS")
    assert "stopped-early" in found.reasons and found.comparison.p_value < 0.05
    wilson = stats.binomtest(sum(new[:first]), first).proportion_ci(1 - 2 * stats.norm.sf(critical), "wilson")
    arm = found.analysis.targets["new"]
    assert (arm.low, arm.high) == pytest.approx(tuple(wilson), abs=1e-6)
    spoiled = run({"old": old, "new": new[:first] + [None] * (600 - first)}, shuffle=1)
    assert result_digest(*spoiled[:2]) == result_digest(*found[:2])


@pytest.mark.parametrize(
    ("old", "new", "choices", "verdict", "reason"),
    [
        (coin(0.9), coin(0.3), {}, "REGRESSION", "comparison-significant-regression"),
        (coin(0.8), coin(0.8), {}, "NOISE", "comparison-not-significant"),
        (coin(0.8), coin(0.8), {"non_inferiority": "5%"}, "PROGRESS", "comparison-non-inferior"),
        (coin(0.9), coin(0.3), {"non_inferiority": "5%"}, "REGRESSION", "comparison-inferior"),
        (coin(0.4), [None, *coin(0.9, 599)], {"missing": "complete"}, None, "decision-evidence-gate-failed"),
        (coin(0.4), [None, *coin(0.9, 599)], {}, "PROGRESS", "worst-case-applied"),
    ],
)
def test_each_way_to_stop(old, new, choices, verdict, reason):
    found = run({"old": old, "new": new}, **choices)
    assert found.verdict == verdict and reason in found.reasons
    assert read(found) <= (360 if verdict else 27)


def test_futility_stops_once_the_chance_of_crossing_is_under_a_fiftieth():
    def chance(units):
        return stats.norm.cdf(-2.139 * math.sqrt(units / (600 - units)))

    assert read(run(SAME)) == next(units for units in range(60, 600, 60) if chance(units) < 0.02)
    assert read(run(SAME, futility=False)) == "all"


def test_futility_waits_for_the_first_tenth():
    """Eight losses make a gain hopeless at once, and show no regression."""
    found = run(failing(*range(8)))
    assert (read(found), found.verdict) == (60, "NOISE")


def test_the_last_sample_gives_a_verdict_too():
    found = run({"old": coin(0.7, 50), "new": coin(0.7, 50, seed=1)}, futility=False)
    assert (read(found), found.verdict) == ("all", "NOISE") and "stopped-early" not in found.reasons
    assert run(passes(wins=3)).verdict == "UNDERPOWERED"
    assert run(passes(wins=4)).verdict == "UNDERPOWERED"  # Z is 2, and the last look needs 2.093


def test_it_reads_whole_clusters_and_no_fewer_than_the_minimum():
    found = run(passes(wins=300), clusters=[at // 3 * 3 for at in range(300)])
    assert (read(found), found.comparison.units) == (60, 20)


def test_several_treatments_share_the_level_and_stop_together():
    found = run(BIG | {"bad": coin(0.08)}, futility=False)
    assert [each.verdict for each in found.decision.treatments.values()] == ["PROGRESS", "REGRESSION"]
    assert {(each.level, each.units) for each in found.analysis.comparisons} == {(0.025, read(found))}
    assert read(found) > read(run(BIG))


def test_a_gain_waits_until_a_watched_metric_is_unlikely_to_alarm():
    found = run({"right": BIG, "short": SAME}, ignore=["assertions"])
    assert found.verdict == "PROGRESS"
    assert [mcnemar(*BIG.values(), n) > c for n, c in boundaries(600, 0.025)[:2]] == [False, True]
    assert (read(run(BIG)), read(found)) == (40, 120)  # 73 ties rule out a fall of 5 points


def test_a_gain_does_not_outrun_a_fall_in_a_watched_metric():
    refusals = {"old": [None] * 600, "new": ["refused" if at % 20 == 5 else None for at in range(600)]}
    found = run({"check": BIG, "faults": refusals})
    assert found.verdict == "REGRESSION" and ("watched-metric-fell", "refusals") in found.causes
    assert 40 < read(found) < 600


@pytest.mark.parametrize(
    "choices",
    [{"guardrails": {"check": {"at_least": "10%"}}}, {"gates": {"layer_score": 1.5}}, {"holdout": 0.5}],
)
def test_it_never_ships_early_with_a_limit_or_a_gate(choices):
    found = run(BIG, **choices)
    assert (read(found), found.verdict) == ("all", "PROGRESS")


@pytest.mark.parametrize(
    ("choices", "verdict"),
    [
        ({"guardrails": {"check": {"at_least": "50%"}}}, "REGRESSION"),
        ({"gates": {"layer_score": 3}}, "CAUTIOUS"),
    ],
)
def test_a_level_is_read_only_at_the_last_look(choices, verdict):
    late = run({"old": [False] * 600, "new": [True, False, False] * 20 + coin(0.7, 540)}, **choices)
    early = run({"old": [False] * 600, "new": [True] * 60 + coin(0.3, 540)}, **choices)
    assert [(read(each), each.verdict) for each in (late, early)] == [("all", "PROGRESS"), ("all", verdict)]


def test_a_broken_count_of_failures_stops_at_once():
    found = run({"right": BIG, "no_ssn": failing(30)}, guardrails={"no_ssn": {"max_failures": 0}})
    assert (read(found), found.causes[0]) == (40, ("limit-broken", "no_ssn"))


@pytest.mark.parametrize(("positions", "verdict"), [((1,), "PROGRESS"), ((1, 2, 3), "REGRESSION")])
def test_a_new_failure_of_a_prohibition_waits_for_the_last_look(positions, verdict):
    found = run({"right": BIG, "no_ssn": failing(*positions)})
    assert (read(found), found.verdict) == ("all", verdict)


def test_a_prohibition_with_a_margin_of_its_own_waits_too():
    found = run({"right": BIG, "no_ssn": failing(1)}, guardrails={"no_ssn": {"margin": "10%"}})
    assert (read(found), found.verdict) == ("all", "PROGRESS")


def test_a_gain_waits_for_each_guardrail():
    choices = {"guardrails": {"short": {"margin": "5%"}}}
    found = run({"right": BIG, "short": SAME}, **choices)
    first = next(units for units, c in boundaries(600, 0.025) if c * c / (units + c * c) < 0.05)
    assert (read(found), found.verdict) == (first, "PROGRESS")
    found = run({"right": BIG, "short": {"old": [True] * 600, "new": coin(0.5)}}, **choices)
    assert read(found) <= 60 and ("guardrail-broken", "short") in found.causes


def test_a_guardrail_that_cannot_be_shown_ends_the_run():
    found = run({"right": BIG, "short": SAME}, guardrails={"short": {"margin": "0.01%"}})
    assert read(found) < 600 and found.verdict == "CAUTIOUS"


def test_a_run_that_was_cut_short_has_no_verdict():
    design, outputs = script(passes(wins=100), order=lambda design: seeded_order(design, 0))
    policy = policy_of(design, stopping="sequential")
    reader = OrderedAnalyser(design, policy, 0)
    for graded in outputs[2:]:
        reader.add(graded)
    assert [*reader.interim_analyses()] == []  # the first sample is still out
    analysis = reader.analyse("cancelled")
    assert (analysis.comparisons[0].units, decide(policy, analysis).verdict) == (99, None)
