"""Every rating here is scripted."""

import math
import random

import pytest
from msgspec.structs import replace
from scipy.stats import binom, binomtest

from omk_policy.release import decide, outlook
from omk_stats.correction import bound, drawn, powered
from omk_stats.design import Scheme
from omk_stats.method import Subset
from omk_stats.readings import Observed, Reading, Unit
from tests.stats.runs import CHECK, RUBRIC, analyse, design_of, policy_of, result


def scripted(slope):
    judge = [(at * 7 % 11 - 4) / 3 for at in range(90)]
    return [slope * f + (at * 5 % 7 - 3) / 4 for at, f in enumerate(judge[:25])], judge[:25], judge[25:]


# From ppi-python 0.2.3 on `scripted(slope)`: ppi_mean_pointestimate, and ppi_mean_ci at alpha 0.05.
@pytest.mark.parametrize(
    ("slope", "estimate", "low", "high"),
    [
        (0.7, 0.1879359666, -0.0386176066, 0.4144895397),
        (2, 0.5802564103, 0.0982187263, 1.0622940942),
        (-1, -0.2966666667, -0.8020587501, 0.2087254167),
    ],
)
def test_the_estimator_equals_an_independent_one(slope, estimate, low, high):
    found = powered(*scripted(slope))
    half = 1.959963984540054 * math.sqrt(found.variance)
    assert (found.estimate, found.estimate - half, found.estimate + half) == pytest.approx(
        (estimate, low, high), abs=1e-9
    )


@pytest.mark.parametrize("wins", [0, 1, 7, 15, 30])
def test_on_wins_and_losses_the_interval_is_wilsons(wins):
    found = bound(*powered([4.0] * wins + [-4.0] * (30 - wins), [], [])[:3], 30, 0.05)
    wilson = binomtest(wins, 30).proportion_ci(0.95, "wilson")
    assert (found.low, found.high) == pytest.approx([8 * end - 4 for end in wilson], abs=1.01e-4)


@pytest.mark.parametrize("n", [10, 30, 100])
def test_ties_do_not_hide_rare_failures(n):
    """The exact chance that the low end is too high, for any share of outright failures among ties."""
    lows = [bound(*powered([-4.0] * k + [0.0] * (n - k), [], [])[:3], n, 0.05).low for k in range(n + 1)]
    for share in (at / 200 for at in range(1, 60)):
        assert binom.pmf([k for k, low in enumerate(lows) if low > -4 * share], n, share).sum() < 0.04


def test_plenty_of_even_ratings_cost_little_more_than_a_normal_interval():
    found = powered([-2.0, -1, 0, 0, 1, 2] * 50, [], [])
    interval = bound(*found[:3], 300, 0.05)
    assert 1 < interval.high / (1.96 * math.sqrt(found.variance)) < 1.1


def test_a_draw_takes_whole_clusters_evenly_and_grows_by_adding():
    design = design_of(60, RUBRIC, clusters=[at // 3 * 3 for at in range(60)])
    counts = dict.fromkeys(design.cases, 0)
    for seed in range(400):
        method = policy_of(design, seed=seed).method
        cases = drawn(design, method, 10)
        assert len(cases) == 30 and len({case.cluster for case in cases}) == 10
        assert set(cases) < set(drawn(design, method, 11))
        for case in cases:
            counts[case] += 1
    assert min(counts.values()) > 160 and max(counts.values()) < 240


def rated(judge, human, *, sealed=True, fact=None, n=60, **choices):
    """`judge`, `human` and `fact` give (control, treatment) for a sample's position."""
    design = design_of(200, Scheme(CHECK.criteria if fact else (), RUBRIC.dimensions), members=("j",))
    policy, units = policy_of(design, resamples=1000, human_ratings=n if sealed else None, **choices), []
    chosen, ratings = drawn(design, policy.method, n), {"old": {}, "new": {}}
    for at, case in enumerate(design.cases):
        for arm, target in enumerate(design.targets):
            checks = (Reading("check", Observed(fact(at)[arm])),) if fact else ()
            units.append(Unit(target, case.id, 0, (*checks, Reading("quality", result(judge(at)[arm]), "j"))))
            if human and case in chosen:
                ratings[target][case.id] = human(at)[arm]
    if human:
        policy = replace(policy, method=replace(policy.method, subset=Subset(n, sealed, ratings)))
    analysis = analyse(design, policy, units)
    return analysis.comparisons[0].ratings, decide(policy, design, analysis)


def always(*pair):
    return lambda _: pair


ACCEPT = {"gates": {"single_judge": "accept"}}


@pytest.mark.parametrize(
    ("judge", "human", "choices", "verdict", "code"),
    [
        ((3, 5), None, {}, None, "pending"),
        ((3, 5), (3, 4), {}, "PROGRESS", "confirm"),
        ((3, 5), (3, 4), {"sealed": False}, "CAUTIOUS", "not-sealed"),  # the single judge's caution stays
        ((3, 5), (3, 4), {"sealed": False, **ACCEPT}, "PROGRESS", "confirm"),
        ((3, 5), (4, 4), ACCEPT, "CAUTIOUS", "do-not-confirm"),
        ((3, 5), (4, 4), {"sealed": False, **ACCEPT}, "CAUTIOUS", "do-not-confirm"),
        ((3, 5), (4, 4.3), {}, "CAUTIOUS", "do-not-confirm"),  # above 0, but not above the threshold
        ((3, 5), (4, 3), {}, "REGRESSION", "show-loss"),
        ((4, 4), (3, 5), {"sealed": False}, "NOISE", "not-sealed"),
        ((5, 3), (3, 5), {"sealed": False}, "REGRESSION", "not-sealed"),
        ((4, 4), (4, 4), {"non_inferiority": 0.3}, "PROGRESS", "confirm"),
        ((4, 4), (4, 4), {"non_inferiority": 0.2}, "CAUTIOUS", "do-not-confirm"),
    ],
)
def test_what_ratings_do_to_a_verdict(judge, human, choices, verdict, code):
    _, decision = rated(always(*judge), human and always(*human), **choices)
    assert decision.verdict == verdict and f"human-ratings-{code}" in decision.reasons
    assert ("release-gates-passed" in decision.reasons) == (verdict == "PROGRESS")


def test_a_judge_that_favours_one_arm_still_narrows_the_interval():
    rng = random.Random(1)
    truth = [(rng.choice((1, 4)), rng.choice((1, 4))) for _ in range(200)]
    found, _ = rated(lambda at: (truth[at][0], truth[at][1] + 1), truth.__getitem__)
    corrected, alone = found.corrected, found.alone
    assert (found.bias["old"].estimate, found.bias["new"].estimate) == (0, 1)
    assert corrected.low < 0 < corrected.high and corrected.high - corrected.low < 0.8 * (
        alone.high - alone.low
    )


def test_a_rating_replaces_the_judge_layer_alone():
    found, decision = rated(always(3, 5), always(4, 4), fact=always(False, True))
    assert (found.corrected.estimate, decision.verdict) == (2, "PROGRESS")


def test_people_rate_what_the_judge_failed_on():
    found, decision = rated(lambda at: (3, 5 if at % 20 else None), always(3, 4), missing="worst-case")
    assert (found.corrected.estimate, found.corrected.units, decision.verdict) == (1, 60, "PROGRESS")


def test_what_cannot_be_sealed_and_what_is_out_of_reach():
    design = design_of(200, RUBRIC, members=("j",))
    for other, choices, said in [
        (design, {"stopping": "sequential"}, "stopping: fixed"),
        (replace(design, side_by_side=True), {}, "side_by_side"),
        (replace(design, targets=("old",)), {}, "add a treatment"),
        (design_of(200), {}, "rubric"),
    ]:
        with pytest.raises(ValueError, match=f"decision.human_ratings: .*{said}"):
            policy_of(other, human_ratings=30, **choices)
    for n, blockers in (73, ()), (72, ("too-few-ratings",)):
        assert (
            outlook(policy_of(design, human_ratings=n + 1, non_inferiority=0.2), design).blockers == blockers
        )
