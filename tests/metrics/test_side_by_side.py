"""From the positions that judges picked to a win rate and a verdict."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from omk_policy.release import outlook
from omk_policy.release.results import Orders
from omk_runtime.metrics import Measurer
from omk_runtime.metrics.readings import Graded, Reading
from omk_runtime.metrics.side_by_side import FIRST, ORDERS, SECOND, TIE, planned
from omk_runtime.plan.design import Scheme
from tests.analysis.runs import CHECK, conclude, design_of, pairs, passes, policy_of, result

WON, LOST, TIED = (SECOND, FIRST), (FIRST, SECOND), (TIE, TIE)
FLIP, GAP = (FIRST, FIRST), (None, FIRST)
TWO_JUDGES = {"gates": {"single_judge": "caution"}}


def run(*judges, checks=None, clusters=None, faults=(), **choices):
    """Each judge is a list of its two picks for each sample."""
    names = tuple(f"judge{at}" for at in range(len(judges)))
    scheme, kinds = CHECK if checks else Scheme(), {"old": "model", "new": "model"}
    design = design_of(
        len(judges[0]), scheme, clusters=clusters, judges=names, side_by_side=True, kinds=kinds
    )
    outputs = []
    for at, sample in enumerate(design.samples):
        old, new = ((Reading("check", result(checks[arm][at])),) if checks else () for arm in design.targets)
        picks = tuple(
            Reading(order, result(position), name)
            for name, judge in zip(names, judges, strict=True)
            for order, position in zip(ORDERS, judge[at], strict=True)
        )
        outputs += Graded("old", sample.id, 0, old), Graded("new", sample.id, 0, new, faults, picks)
    return conclude(design, policy_of(design, **choices), outputs)


def test_the_win_rate_counts_ties_and_flips_as_half_and_is_tested_on_wins_and_losses():
    picks = [WON] * 30 + [LOST] * 8 + [TIED] * 4 + [FLIP] * 5 + [(SECOND, SECOND)] * 2 + [(TIE, FIRST)]
    found = run(picks)
    side, (old, new) = found.comparison.side_by_side, found.analysis.targets.values()
    assert side.orders == {"judge0": Orders(30, 8, 4, first_twice=5, second_twice=2, tied_once=1)}
    assert side.low < side.win_rate == (30 + 12 / 2) / 50 < side.high
    assert found.comparison.p_value == pytest.approx(stats.chisquare([30, 8]).pvalue, rel=1e-5)
    assert (found.verdict, old.mean, new.mean, new.coverage.observed) == ("PROGRESS", 0.5, 0.72, 100)
    assert "treatment-recovers-broken-control" not in found.reasons


def test_with_no_ties_the_win_rate_has_wilsons_interval():
    side = run([WON] * 21 + [LOST] * 9).comparison.side_by_side
    wilson = stats.binomtest(21, 30).proportion_ci(method="wilson")
    assert (side.low, side.high) == pytest.approx(tuple(wilson), abs=1e-6)


@pytest.mark.parametrize("position", [FIRST, SECOND])
def test_a_judge_who_always_picks_one_position_shows_nothing(position):
    found = run([(position, position)] * 200)
    assert (found.comparison.side_by_side.win_rate, found.verdict) == (0.5, "NOISE")


@pytest.mark.parametrize(
    ("judges", "options", "verdict", "reason"),
    [
        ([[LOST] * 20], {}, "REGRESSION", "comparison-significant-regression"),
        ([[WON] * 3], {}, "UNDERPOWERED", "too-few-units"),
        ([[WON] * 20], {"clusters": [0] * 10 + [10] * 10}, "UNDERPOWERED", "too-few-units"),
        ([[WON] * 20], TWO_JUDGES, "CAUTIOUS", "judge-uncertainty-unmeasured"),
        ([[WON] * 20] * 2, TWO_JUDGES, "PROGRESS", "release-gates-passed"),
        ([[WON, TIED] * 15, [TIED, WON] * 15], {}, "CAUTIOUS", "judge-ensemble-dissent"),
        ([[WON] * 20], {"faults": ("refused",)}, "REGRESSION", "watched-metric-fell"),
        (
            [[WON] * 8 + [TIED] * 400],
            {"least_gain": "1%"},
            "CAUTIOUS",
            "comparison-effect-practically-trivial",
        ),
        ([[TIED] * 100], {"non_inferiority": "2.5%"}, "PROGRESS", "comparison-non-inferior"),
        ([[WON] * 20 + [GAP]], {"missing": "complete"}, None, "decision-evidence-gate-failed"),
        ([[WON] * 20 + [GAP]], {}, "PROGRESS", "worst-case-applied"),
        ([[WON] * 6 + [TIED] * 50 + [(None, None)] * 6], {}, None, "worst-case-inconclusive"),
        ([[WON] * 6 + [(None, None)] * 6], {}, None, "too-many-readings-missing"),
    ],
)
def test_the_same_rules_apply(judges, options, verdict, reason):
    found = run(*judges, **options)
    assert found.verdict == verdict and reason in found.reasons


@pytest.mark.parametrize(
    ("pick", "checks", "options", "verdict"),
    [
        (WON, passes(both=100), {}, "PROGRESS"),
        (TIED, passes(wins=30, both=70), {}, "NOISE"),
        (TIED, passes(wins=30, both=70), {"primary": "check"}, "PROGRESS"),
        (WON, passes(losses=30, both=70), {}, "REGRESSION"),
        (LOST, passes(wins=30, both=70), {}, "REGRESSION"),
        (LOST, passes(wins=30, both=70), {"primary": "check"}, "REGRESSION"),
        (WON, passes(neither=100), {"gates": {"layer_score": 3}}, "CAUTIOUS"),
        (WON, passes(wins=20, losses=20, both=60), {"guardrails": {"check": {"margin": "5%"}}}, "CAUTIOUS"),
        (WON, pairs((True, True, 99), (True, None, 1)), {}, "PROGRESS"),
        (WON, pairs((True, True, 49), (True, None, 51)), {}, None),
    ],
)
def test_assertions_and_a_side_by_side_give_one_verdict(pick, checks, options, verdict):
    found = run([pick] * 100, checks=checks, **options)
    assert (found.verdict, found.comparison.level) == (verdict, 0.05)


def test_a_preference_never_enters_the_composite():
    checks = passes(wins=9, both=21)
    won, lost = (run([pick] * 30, checks=checks, standard="reference") for pick in (WON, LOST))
    assert won.comparison.metrics["composite"] == lost.comparison.metrics["composite"]
    before, after = ({node.name: node.digest for node in each.analysis.nodes} for each in (won, lost))
    assert before["composite-table"] == after["composite-table"]
    assert won.analysis.values != lost.analysis.values


@pytest.mark.parametrize("pick", [(FIRST, 3), (3, 3)])
def test_a_pick_that_was_not_planned_fails_the_analysis(pick):
    found = run([WON] * 20 + [pick])
    assert found.verdict is None and "decision-analysis-result-unavailable" in found.reasons


TWO_BY_TWO = design_of(1, Scheme(), judges=("a", "b"), repeats=2, side_by_side=True)


@given(
    st.lists(st.sampled_from([TIE, FIRST, SECOND, None]), min_size=8, max_size=8).filter(
        lambda x: x.count(None) < 5
    )
)
def test_the_worst_and_the_best_case_are_the_extremes_of_every_completion(picks):
    measurer = Measurer(TWO_BY_TWO, policy_of(TWO_BY_TWO))

    def value(picks):
        asked = zip(planned(TWO_BY_TWO), picks, strict=True)
        readings = tuple(Reading(order, result(x), judge, n) for (order, judge, n), x in asked)
        (only,) = measurer.values(measurer.score(Graded("new", "s00000", 0, (), preferences=readings), 0))
        return only[1:]

    choices = [(TIE, FIRST, SECOND) if pick is None else (pick,) for pick in picks]
    possible = [value(each)[0] for each in product(*choices)]
    assert value(picks)[1:] == (min(possible), max(possible))
    swapped = [picks[at ^ 1] for at in range(8)]  # as if the arms had changed places
    assert value(swapped)[2] == 1 - min(possible)


def test_the_outlook_knows_a_side_by_side_alone():
    design = design_of(100, Scheme(), judges=("judge",), side_by_side=True)
    found = outlook(policy_of(design, **TWO_JUDGES))
    assert (found.metric, found.units, found.blockers) == ("side_by_side", 100, ("single-judge",))
