"""From the slots that judges picked to a win rate and a verdict."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from omk_policy.release import decide, outlook
from omk_stats.analysis import Orders
from omk_stats.design import Scheme
from omk_stats.picks import FIRST, ORDERS, SECOND, TIE, difference
from omk_stats.readings import Reading, Unit
from tests.stats.runs import CHECK, analyse, design_of, passes, policy_of, result

WON, LOST, TIED = (SECOND, FIRST), (FIRST, SECOND), (TIE, TIE)
FLIP, GAP = (FIRST, FIRST), (None, FIRST)
ACCEPT = {"single_judge": "accept"}


def run(*judges, checks=None, clusters=None, faults=(), gates=ACCEPT, **choices):
    """Each judge is a list of its two picks for each sample."""
    members = tuple(f"judge{at}" for at in range(len(judges)))
    scheme = CHECK if checks else Scheme()
    design = design_of(len(judges[0]), scheme, clusters=clusters, members=members, side_by_side=True)
    units = []
    for at, case in enumerate(design.cases):
        old, new = ((Reading("check", result(checks[arm][at])),) if checks else () for arm in design.targets)
        picks = tuple(
            Reading(order, result(slot), member)
            for member, judge in zip(members, judges, strict=True)
            for order, slot in zip(ORDERS, judge[at], strict=True)
        )
        units += Unit("old", case.id, 0, old), Unit("new", case.id, 0, new, faults, picks)
    policy = policy_of(design, gates=gates, **choices)
    analysis = analyse(design, policy, units)
    return analysis, decide(policy, design, analysis)


def test_the_win_rate_counts_ties_and_flips_as_half_and_is_tested_as_a_sign_test():
    picks = [WON] * 30 + [LOST] * 8 + [TIED] * 4 + [FLIP] * 5 + [(SECOND, SECOND)] * 2 + [(TIE, FIRST)]
    analysis, decision = run(picks)
    side = analysis.comparisons[0].side_by_side
    assert side.orders == {"judge0": Orders(30, 8, 4, first_twice=5, second_twice=2, tied_once=1)}
    assert side.low < side.win_rate == (30 + 12 / 2) / 50 < side.high
    assert side.contrast.p_value == pytest.approx(binomtest(30, 38).pvalue)
    assert (decision.verdict, analysis.targets["new"].mean) == ("PROGRESS", None)
    assert "treatment-recovers-broken-control" not in decision.reasons
    assert analysis.targets["new"].coverage.observed == 100


@pytest.mark.parametrize("slot", [FIRST, SECOND])
def test_a_judge_who_always_picks_one_slot_shows_nothing(slot):
    analysis, decision = run([(slot, slot)] * 200)
    assert (analysis.comparisons[0].side_by_side.win_rate, decision.verdict) == (0.5, "NOISE")


@pytest.mark.parametrize(
    ("judges", "options", "verdict", "reason"),
    [
        ([[LOST] * 20], {}, "REGRESSION", "comparison-significant-regression"),
        ([[WON] * 5], {}, "UNDERPOWERED", "exact-test-too-few-units"),
        ([[WON] * 20], {"clusters": [0] * 10 + [10] * 10}, "UNDERPOWERED", "clusters-counted-once"),
        ([[WON] * 20], {"gates": {}}, "CAUTIOUS", "judge-uncertainty-unmeasured"),
        ([[WON] * 20] * 2, {"gates": {}}, "PROGRESS", "judges-agree-closely"),
        ([[WON, TIED] * 15, [TIED, WON] * 15], {}, "CAUTIOUS", "judge-ensemble-dissent"),
        ([[WON] * 20], {"faults": ("refused",)}, "CAUTIOUS", "treatment-faults-increased"),
        ([[WON] * 8 + [TIED] * 400], {}, "CAUTIOUS", "comparison-effect-practically-trivial"),
        ([[TIED] * 100], {"non_inferiority": 0.2}, "PROGRESS", "comparison-non-inferior"),
        ([[WON] * 20 + [GAP]], {}, None, "decision-evidence-gate-failed"),
        ([[WON] * 20 + [GAP]], {"missing": "worst-case"}, "PROGRESS", "worst-case-applied"),
        ([[WON] * 6 + [(None, None)] * 6], {"missing": "worst-case"}, None, "worst-case-inconclusive"),
    ],
)
def test_the_same_gates_apply(judges, options, verdict, reason):
    _, decision = run(*judges, **options)
    assert (decision.verdict, reason in decision.reasons) == (verdict, True)


@pytest.mark.parametrize(
    ("pick", "checks", "options", "verdict", "side_decides"),
    [
        (WON, passes(both=100), {}, "PROGRESS", True),
        (TIED, passes(wins=30, both=70), {}, "PROGRESS", False),
        (WON, passes(losses=30, both=70), {}, "REGRESSION", False),
        (LOST, passes(wins=30, both=70), {}, "REGRESSION", True),
        (WON, passes(neither=100), {}, "CAUTIOUS", True),
        (TIED, passes(both=100), {}, "NOISE", True),
        (WON, passes(wins=20, losses=20, both=60), {"non_inferiority": 0.2}, "UNDERPOWERED", False),
        (
            WON,
            {"old": [True] * 100, "new": [True] * 99 + [None]},
            {"missing": "worst-case"},
            "PROGRESS",
            True,
        ),
        (WON, {"old": [True] * 100, "new": [True, None] * 50}, {"missing": "worst-case"}, None, False),
    ],
)
def test_a_composite_and_a_side_by_side_give_one_verdict(pick, checks, options, verdict, side_decides):
    analysis, decision = run([pick] * 100, checks=checks, **options)
    assert (decision.verdict, "decided-side-by-side" in decision.reasons) == (verdict, side_decides)
    assert analysis.comparisons[0].level == 0.025


def test_a_preference_never_enters_the_composite():
    won, lost = (run([pick] * 30, checks=passes(wins=9, both=21))[0] for pick in (WON, LOST))
    assert (won.targets, won.comparisons[0].low) == (lost.targets, lost.comparisons[0].low)
    before, after = ({node.name: node.digest for node in each.nodes} for each in (won, lost))
    assert before["composite-table"] == after["composite-table"]
    assert before["preference-table"] != after["preference-table"]


def test_a_pick_that_was_not_planned_fails_the_node():
    _, decision = run([WON] * 20 + [(FIRST, 3)])
    assert (decision.verdict, "decision-analysis-result-unavailable" in decision.reasons) == (None, True)


@given(st.lists(st.sampled_from([TIE, FIRST, SECOND, None]), min_size=8, max_size=8))
def test_the_worst_and_the_best_case_are_the_extremes_of_every_completion(picks):
    design = design_of(1, members=("a", "b"), replicates=2, side_by_side=True)
    slots = [(TIE, FIRST, SECOND) if pick is None else (pick,) for pick in picks]
    possible = [difference(each, design) for each in product(*slots)]
    assert (difference(picks, design, -1), difference(picks, design, 1)) == (min(possible), max(possible))
    swapped = [picks[at ^ 1] for at in range(8)]  # as if the arms had changed places
    assert difference(swapped, design, 1) == -min(possible)


def test_the_outlook_knows_a_side_by_side_alone():
    design = design_of(100, Scheme(), members=("judge",), side_by_side=True)
    found = outlook(policy_of(design), design)
    assert (found.units, found.blockers) == (100, ("single-judge",))
