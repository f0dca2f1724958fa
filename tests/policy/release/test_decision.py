"""Each guard, beside what the reference standard says about the same readings."""

import pytest
from msgspec.structs import replace

from omk_policy.release import decide
from tests.stats.runs import design_of, passes, policy_of, run

SHIP = ("comparison-significant-progress", "release-gates-passed")
GAIN = passes(wins=14, losses=1, both=25)


def verdicts(arms, **options):
    return [run(arms, standard=standard, **options)[1].verdict for standard in ("guarded", "reference")]


@pytest.mark.parametrize("standard", ["guarded", "reference"])
def test_a_plain_gain(standard):
    analysis, decision = run(GAIN, standard=standard)
    (comparison,) = analysis.comparisons
    assert (comparison.wins, comparison.losses, comparison.ties, comparison.p_value) == (
        14,
        1,
        25,
        32 / 2**15,
    )
    assert (decision.status, decision.verdict, decision.reasons, decision.passed) == (
        "decided",
        "PROGRESS",
        SHIP,
        True,
    )


@pytest.mark.parametrize(("design", "enough"), [("paired", 6), ("independent", 4)])
def test_a_few_wins_are_not_enough(design, enough):
    assert verdicts(passes(wins=enough - 1), design=design) == ["UNDERPOWERED", "PROGRESS"]
    assert verdicts(passes(losses=enough - 1), design=design) == ["UNDERPOWERED", "REGRESSION"]
    assert verdicts(passes(wins=enough), design=design) == ["PROGRESS", "PROGRESS"]
    assert verdicts(passes(losses=enough), design=design) == ["REGRESSION", "REGRESSION"]


def test_a_test_that_cannot_reject_never_says_noise():
    decision = run(passes(wins=5), gates={"minimum_comparison_units": 1})[1]
    assert decision.verdict == "UNDERPOWERED"
    assert {"exact-test-not-significant", "exact-test-too-few-units"} < set(decision.reasons)


def test_the_exact_test_settles_an_indeterminate_tail():
    arms = passes(wins=14, losses=4, both=22)
    assert verdicts(arms, resamples=1000, seed=0) == ["PROGRESS", None]
    assert "exact-test-settled-tail" in run(arms, resamples=1000, seed=0)[1].reasons


def test_a_cluster_counts_once():
    arms, clusters = passes(wins=12, both=28), [at - at % 4 for at in range(40)]
    analysis, decision = run(arms, clusters=clusters)
    assert verdicts(arms, clusters=clusters) == ["UNDERPOWERED", "PROGRESS"]
    assert (analysis.targets["new"].units, analysis.comparisons[0].units, analysis.comparisons[0].wins) == (
        10,
        10,
        3,
    )
    assert "clusters-counted-once" in decision.reasons


def test_more_faults_give_a_caution_even_when_others_became_rarer():
    refusals = {("new", at): ("refused",) for at in range(8)}
    truncations = {("old", at): ("truncated",) for at in range(20)}
    assert verdicts(GAIN, faults=refusals) == ["CAUTIOUS", "PROGRESS"]
    assert verdicts(GAIN, faults=truncations | {("new", 30): ("refused",)}) == ["PROGRESS", "PROGRESS"]
    analysis, decision = run(GAIN, faults=refusals | truncations)
    assert (analysis.targets["new"].faults, analysis.targets["old"].faults) == (
        {"refused": 8},
        {"truncated": 20},
    )
    assert "treatment-faults-increased" in decision.reasons


def test_faults_of_several_kinds_add_up():
    faults = {("new", at): ("crashed" if at % 2 else "timed-out",) for at in range(8)}
    assert run(GAIN, faults=faults)[1].verdict == "CAUTIOUS"


def test_a_later_look_has_a_stricter_level():
    arms = passes(wins=7, both=15)  # p = 1/64
    assert verdicts(arms) == ["PROGRESS", "PROGRESS"]
    assert verdicts(arms, look=2) == ["NOISE", "PROGRESS"]
    assert "repeated-look" in run(arms, look=2)[1].reasons


def test_judges_at_the_ceiling_agree_but_distant_ones_do_not():
    old = [(2, 2), (3, 3)] * 10
    close, distant = [(5, 5), (5, 5), (5, 4), (4, 5)] * 5, [(5, 3), (3, 5)] * 10
    assert verdicts({"old": old, "new": close}) == ["PROGRESS", "CAUTIOUS"]
    assert "judges-agree-closely" in run({"old": old, "new": close})[1].reasons
    assert verdicts({"old": old, "new": [(5, 5)] * 20}) == ["PROGRESS", "CAUTIOUS"]
    assert "judge-ensemble-dissent" in run({"old": old, "new": distant})[1].reasons


def test_one_judge_needs_accepting():
    arms = {"old": [(3,)] * 20, "new": [(4,)] * 20}
    assert "judge-uncertainty-unmeasured" in run(arms)[1].reasons
    assert run(arms, gates={"single_judge": "accept"})[1].reasons == (*SHIP, "single-judge-accepted")
    two = {"old": [(3, 1)] * 20, "new": [(5, 3)] * 20}
    assert run(two, gates={"single_judge": "accept"})[1].verdict == "CAUTIOUS"


def test_a_treatment_that_fails_on_the_holdout():
    arms = {"old": [False] * 40, "new": [at % 4 > 0 for at in range(40)]}
    assert run(arms)[1].verdict == "PROGRESS"
    assert "holdout-generalization-gap" in run(arms, holdout=0.25)[1].reasons


def test_the_worst_treatment_decides_and_each_keeps_its_own_verdict():
    decision = run(GAIN | {"same": GAIN["old"], "bad": [False] * 40})[1]
    assert {name: each.verdict for name, each in decision.treatments.items()} == {
        "bad": "REGRESSION",
        "new": "PROGRESS",
        "same": "NOISE",
    }
    assert (decision.verdict, decision.passed) == ("REGRESSION", False)


def test_failures_on_the_hard_samples_are_no_win():
    arms = {"old": [True] * 18 + [False] * 12, "new": [True] * 18 + [None] * 12}
    assert run(arms)[1].reasons == ("decision-evidence-gate-failed",)
    assert run(arms, missing="worst-case")[1].reasons == ("worst-case-inconclusive",)


def test_a_direction_that_survives_the_worst_case():
    old, new = [*GAIN["old"], True, None], [*GAIN["new"], None, True]
    assert run({"old": old, "new": new}, missing="worst-case")[1].reasons == (*SHIP, "worst-case-applied")
    assert run({"old": new, "new": old}, missing="worst-case")[1].verdict == "REGRESSION"
    assert run({"old": old, "new": new}, missing="worst-case", ending="budget-exhausted")[1].verdict is None
    assert run(passes(both=30), missing="worst-case")[1].verdict == "NOISE"


def test_the_gates_take_the_worst_case_too():
    arms = {"old": [False] * 40, "new": [True] * 18 + [False] * 16 + [None] * 6}
    analysis, decision = run(arms, missing="worst-case")
    assert analysis.targets["new"].layers["fact"] > 3
    assert "treatment-layer-gate-failed" in decision.reasons


@pytest.mark.parametrize(
    ("values", "verdict", "passed"),
    [
        ([True, True, None], "SOLO", True),
        ([False, False, None], "SOLO", False),
        ([True, False, None], None, False),
    ],
)
def test_one_target_under_the_worst_case(values, verdict, passed):
    decision = run({"only": values}, missing="worst-case")[1]
    assert (decision.verdict, decision.passed) == (verdict, passed)


@pytest.mark.parametrize(
    ("arms", "verdict", "reason"),
    [
        (passes(both=20), "UNDERPOWERED", "margin-out-of-reach"),
        (passes(both=100), "PROGRESS", "comparison-non-inferior"),
        (passes(wins=8, losses=10, both=100), "NOISE", "comparison-non-inferiority-not-shown"),
        (passes(losses=15, both=2000), "PROGRESS", "comparison-non-inferior"),
        (passes(losses=20, both=40), "REGRESSION", "comparison-inferior"),
        (passes(neither=100), "CAUTIOUS", "treatment-layer-gate-failed"),
    ],
)
def test_non_inferiority(arms, verdict, reason):
    decision = run(arms, non_inferiority=0.2)[1]
    assert decision.verdict == verdict
    assert reason in decision.reasons


def test_an_analysis_of_something_else_is_refused():
    analysis, design = run(GAIN)[0], design_of(40)
    policy = policy_of(design)
    assert decide(policy, design, analysis).passed
    for reason, arguments in {
        "release-analysis-source-lineage-mismatch": (policy_of(design, alpha=0.2), design, analysis),
        "release-analysis-result-binding-mismatch": (
            policy,
            design,
            replace(analysis, nodes=analysis.nodes[1:]),
        ),
        "release-comparison-family-mismatch": (
            policy,
            design,
            replace(analysis, comparisons=analysis.comparisons * 2),
        ),
    }.items():
        assert decide(*arguments).reasons == (reason,)
