"""What human ratings do to a judge's change, and to the verdict. Every rating here is scripted."""

import random

import pytest
from msgspec.structs import replace

from omk_policy.release import Ratings, outlook
from omk_runtime.analysis.ratings import drawn
from tests.analysis.runs import RUBRIC, conclude, design_of, pairs, passes, policy_of, run, script


def rated(judge, human, *, sealed=True, others=None, n=60, clusters=None, **choices):
    """`judge` and `human` give (control, treatment) for each of 200 samples' positions."""
    scores = {name: [(judge(at)[arm],) for at in range(200)] for arm, name in enumerate(("old", "new"))}
    design, outputs = script({"quality": scores} | (others or {}), clusters)
    policy = policy_of(design, human_ratings=n if sealed else None, **choices)
    if human:
        chosen = [each.id for each in drawn(design, policy, n)]
        ratings = {t: {name: human(int(name[1:]))[arm] for name in chosen} for arm, t in enumerate(scores)}
        policy = replace(policy, ratings=Ratings(n, sealed, ratings))
    return conclude(design, policy, outputs)


def always(*pair):
    return lambda _: pair


def test_a_draw_takes_whole_clusters_evenly_and_grows_by_adding():
    design = design_of(60, RUBRIC, clusters=[at // 3 * 3 for at in range(60)])
    counts, sealed = dict.fromkeys(design.samples, 0), policy_of(design)
    for policy in (replace(sealed, seed=seed) for seed in range(400)):
        samples = drawn(design, policy, 10)
        assert len(samples) == 30 and len({each.cluster for each in samples}) == 10
        assert set(samples) < set(drawn(design, policy, 11))
        for each in samples:
            counts[each] += 1
    assert min(counts.values()) > 160 and max(counts.values()) < 240


TWO_JUDGES = {"gates": {"single_judge": "caution"}}


@pytest.mark.parametrize(
    ("judge", "human", "choices", "verdict", "code"),
    [
        ((3, 5), None, {}, None, "pending"),
        ((3, 5), (3, 4), {}, "PROGRESS", "applied"),
        ((3, 5), (3, 4), TWO_JUDGES, "PROGRESS", "applied"),
        ((3, 5), (3, 4), {"sealed": False, **TWO_JUDGES}, "CAUTIOUS", "not-sealed"),
        ((3, 5), (3, 4), {"sealed": False}, "PROGRESS", "not-sealed"),
        ((3, 5), (4, 4), {}, "NOISE", "applied"),
        ((3, 5), (4, 4), {"sealed": False}, "NOISE", "not-sealed"),
        ((3, 5), (4, 4.2), {"least_gain": 0.1}, "CAUTIOUS", "applied"),
        ((3, 5), (4, 3), {}, "REGRESSION", "applied"),
        ((5, 3), (3, 5), {}, "PROGRESS", "applied"),
        ((4, 4), (3, 5), {"sealed": False}, "NOISE", "not-sealed"),
        ((5, 3), (3, 5), {"sealed": False}, "REGRESSION", "not-sealed"),
        ((4, 4), (4, 4), {"non_inferiority": 0.3}, "PROGRESS", "applied"),
    ],
)
def test_what_ratings_do_to_a_verdict(judge, human, choices, verdict, code):
    found = rated(always(*judge), human and always(*human), **choices)
    assert found.verdict == verdict and f"human-ratings-{code}" in found.reasons
    assert ("release-gates-passed" in found.reasons) == (verdict == "PROGRESS")


@pytest.mark.parametrize("choices", [{"non_inferiority": 0.2}, {"n": 19}])
def test_too_few_ratings_are_underpowered_however_many_units_the_judge_scored(choices):
    assert rated(always(4, 4), always(4, 4), **choices).verdict == "UNDERPOWERED"


def test_a_judge_that_favours_one_arm_still_narrows_the_interval():
    rng = random.Random(1)
    truth = [(rng.choice((1, 4)), rng.choice((1, 4))) for _ in range(200)]
    found = rated(lambda at: (truth[at][0], truth[at][1] + 1), truth.__getitem__).comparison.ratings
    corrected, alone = found.corrected, found.alone
    assert (found.bias["old"].estimate, found.bias["new"].estimate, found.correlation) == (0, 1, 1)
    assert corrected.low < 0 < corrected.high
    assert corrected.high - corrected.low < 0.8 * (alone.high - alone.low)


@pytest.mark.parametrize("clusters", [None, [at - at % 2 for at in range(200)]])
def test_with_every_unit_rated_the_interval_is_that_of_the_ratings(clusters):
    found = rated(always(1, 5), lambda at: (3, 2 + at % 3), n=200, clusters=clusters).comparison
    plain = run(
        {"old": [(3,)] * 200, "new": [(2 + at % 3,) for at in range(200)]}, clusters=clusters
    ).comparison
    assert (found.estimate, found.low, found.high) == (plain.estimate, plain.low, plain.high)


def test_a_rating_replaces_the_rubric_alone():
    found = rated(always(5, 3), always(4, 4), others={"right": passes(wins=200)})
    assert (found.comparison.estimate, found.comparison.metrics["rubric"].estimate) == (1, 0)
    assert found.verdict == "PROGRESS"
    assert run({"quality": pairs(((5,), (3,), 200)), "right": passes(wins=200)}).verdict == "REGRESSION"


def test_people_rate_what_the_judge_failed_on():
    found = rated(lambda at: (3, 5 if at % 20 else None), always(3, 4))
    corrected = found.comparison.ratings.corrected
    assert (corrected.estimate, corrected.units, found.verdict) == (1, 60, "PROGRESS")


def test_how_many_ratings_are_drawn_and_needed():
    design = design_of(200, RUBRIC, judges=("j",))
    assert policy_of(design, human_ratings=True).ratings == Ratings(100, sealed=True)
    for n, blockers in (73, ()), (72, ("too-few-ratings",)):
        assert outlook(policy_of(design, human_ratings=n, non_inferiority=0.2)).blockers == blockers


@pytest.mark.parametrize("sealed", [True, False])
@pytest.mark.parametrize(("people", "verdict"), [((1, 3), "REGRESSION"), ((2, 4), "PROGRESS")])
def test_a_limit_must_hold_without_the_judges_bias_too(sealed, people, verdict):
    found = rated(always(3, 5), always(*people), sealed=sealed, guardrails={"quality": {"at_least": 4}})
    assert found.verdict == verdict
    assert (("limit-broken-by-ratings", "quality") in found.causes) == (verdict == "REGRESSION")
