"""Each row of the verdict's table, from scripted readings. Some stand beside what the RFC says of them."""

import json
import math
from itertools import product

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from omk_policy.release import decide
from omk_policy.release.results import Analysis
from omk_runtime.metrics.readings import Use
from tests.analysis.runs import coin, conclude, design_of, pairs, passes, policy_of, run, script

SHIP = ("comparison-significant-progress", "release-gates-passed")
GAIN = passes(wins=14, losses=1, both=25)
RIGHT = passes(wins=50, both=150)


def verdicts(table, **options):
    return [run(table, standard=standard, **options).verdict for standard in ("guarded", "reference")]


def beside(name, arms, **choices):
    """A clear gain in `correct` on 200 samples, and one other metric."""
    return run({"right": RIGHT, name: arms}, **choices)


def falling(losses):
    return passes(losses=losses, both=200 - losses)


def amounts(factor, base=1.0):
    old = [base * (1 + at * 37 % 200 / 200) for at in range(200)]
    return {"old": old, "new": [x * factor * (0.9, 1.1)[at % 2] for at, x in enumerate(old)]}


@pytest.mark.parametrize("standard", ["guarded", "reference"])
def test_a_plain_gain(standard):
    found = run(GAIN, standard=standard)
    comparison, decision = found.comparison, found.decision
    assert (comparison.wins, comparison.losses, comparison.ties) == (14, 1, 25)
    assert comparison.p_value == pytest.approx(math.erfc(13 / math.sqrt(2 * 15)), rel=1e-5)
    assert (decision.status, decision.verdict, decision.reasons) == ("decided", "PROGRESS", SHIP)
    assert (decision.passed, decision.best) == (True, "new")


@pytest.mark.parametrize(("design", "enough"), [("paired", 4), ("independent", 3)])
def test_a_few_wins_are_not_enough(design, enough):
    assert verdicts(passes(wins=enough - 1), design=design) == ["UNDERPOWERED", "PROGRESS"]
    assert verdicts(passes(losses=enough - 1), design=design) == ["UNDERPOWERED", "REGRESSION"]
    assert verdicts(passes(wins=enough), design=design) == ["PROGRESS", "PROGRESS"]
    assert verdicts(passes(losses=enough), design=design) == ["REGRESSION", "REGRESSION"]


def test_finding_nothing_is_noise_from_twenty_units():
    assert [run(passes(both=n)).verdict for n in (19, 20)] == ["UNDERPOWERED", "NOISE"]


def test_a_test_that_cannot_reject_never_says_noise():
    found = run(passes(wins=3), gates={"minimum_comparison_units": 1})
    assert (found.verdict, found.reasons) == ("UNDERPOWERED", ("comparison-not-significant", "too-few-units"))


def test_only_the_rfc_has_an_indeterminate_tail():
    assert verdicts(passes(wins=14, losses=4, both=22), resamples=1000, seed=0) == ["PROGRESS", None]


def test_a_cluster_counts_once():
    arms, clusters = passes(wins=12, both=28), [at - at % 4 for at in range(40)]
    found = run(arms, clusters=clusters)
    assert verdicts(arms, clusters=clusters) == ["UNDERPOWERED", "PROGRESS"]
    assert (found.analysis.targets["new"].units, found.comparison.units, found.comparison.wins) == (10, 10, 3)


def test_a_score_may_swing_by_half_its_range_or_by_all_under_a_margin():
    arms = pairs(*(((3,), (3 + change,), n) for change, n in ((2, 6), (1, 20), (0, 18), (-1, 6))))
    plain, under_margin = run(arms).comparison, run(arms, non_inferiority=0.2).comparison
    assert (plain.low, plain.high) == pytest.approx((0.2783, 0.7580), abs=5e-5)
    assert (under_margin.low, under_margin.high) == pytest.approx((0.1975, 0.7683), abs=5e-5)


def test_shorter_and_wrong_answers_do_not_ship():
    table = {"right": passes(losses=7, both=12, neither=1), "short": passes(wins=20)}
    assert verdicts(table) == ["REGRESSION", "PROGRESS"]


def test_a_watched_metric_alarms_at_its_share_of_the_level():
    assert beside("tone", falling(5)).verdict == "PROGRESS"  # Z is 2.236, and two metrics need 2.241
    found = beside("tone", falling(6))
    assert (found.verdict, found.causes) == ("REGRESSION", [("watched-metric-fell", "tone")])
    assert beside("tone", falling(100), ignore=["tone"]).reasons == SHIP


def test_a_rise_in_a_watched_metric_alone_does_not_ship():
    assert run({"right": passes(both=200), "tone": RIGHT}).verdict == "NOISE"


@pytest.mark.parametrize(
    ("arms", "margin", "verdict", "cause"),
    [
        (falling(0), "2%", "PROGRESS", "comparison-significant-progress"),
        (falling(0), "1%", "CAUTIOUS", "guardrail-not-shown"),
        (falling(8), "10%", "PROGRESS", "loss-within-margin"),
        (falling(8), "5%", "REGRESSION", "guardrail-broken"),
        (passes(wins=10, losses=14, both=176), "5%", "CAUTIOUS", "guardrail-not-shown"),
    ],
)
def test_a_guardrail_must_be_shown_to_hold(arms, margin, verdict, cause):
    found = beside("tone", arms, guardrails={"tone": {"margin": margin}})
    assert found.verdict == verdict and cause in found.reasons


def test_a_guardrail_that_is_not_shown_does_not_hide_that_the_primary_is_not():
    table = {"right": falling(0), "tone": falling(0)}
    assert run(table, guardrails={"tone": {"margin": "1%"}}).verdict == "NOISE"


@pytest.mark.parametrize("design", ["paired", "independent"])
@pytest.mark.parametrize(("factor", "verdict"), [(0.5, "PROGRESS"), (1, "PROGRESS"), (3, "REGRESSION")])
@pytest.mark.parametrize(("read", "metric"), [("cost", "cost"), ("latency", "latency_p95")])
def test_a_margin_on_an_amount_is_relative_and_lower_is_better(read, metric, factor, verdict, design):
    arms = amounts(factor)
    found = beside(read, arms, guardrails={metric: {"margin": "20%"}}, design=design)
    old, new = (sum(each) if metric == "cost" else sorted(each)[189] for each in arms.values())
    assert found.verdict == verdict
    assert found.comparison.metrics[metric].estimate == pytest.approx(new / old - 1, abs=1e-6)


@pytest.mark.parametrize("design", ["paired", "independent"])
def test_two_free_models_keep_a_margin_on_cost(design):
    found = beside("cost", amounts(1, base=0), guardrails={"cost": {"margin": "10%"}}, design=design)
    assert found.verdict == "PROGRESS"


def test_cost_decides_nothing_unless_the_suite_says_so():
    assert beside("cost", amounts(3)).reasons == SHIP
    table = {"right": falling(0), "cost": amounts(0.5)}
    assert (run(table).verdict, run(table, primary="cost").verdict) == ("NOISE", "PROGRESS")


@pytest.mark.parametrize(
    ("name", "arms", "kept", "broken"),
    [
        ("tone", falling(20), {"at_least": "90%"}, {"at_least": "90.1%"}),
        ("tone", falling(20), {"max_failures": 20}, {"max_failures": 19}),
        ("tone", passes(neither=2, both=198), {"max_failures": 2}, {"max_failures": 0}),
        ("no_ssn", falling(5), {"max_failures": 5}, {"max_failures": 4}),
        ("latency", pairs((10, 2000, 200)), {"at_most": "2s"}, {"at_most": "1999ms"}),
        ("helpful", pairs(((5,), (4,), 200)), {"at_least": 4}, {"at_least": 4.01}),
    ],
)
def test_a_limit_is_on_the_treatments_own_value(name, arms, kept, broken):
    assert beside(name, arms, guardrails={name: kept}).verdict == "PROGRESS"
    found = beside(name, arms, guardrails={name: broken})
    assert (found.verdict, found.causes) == ("REGRESSION", [("limit-broken", name)])


def test_three_new_failures_of_a_prohibition_are_a_regression():
    two, three = beside("no_ssn", falling(2)), beside("no_ssn", falling(3))
    assert (two.verdict, two.reasons) == ("PROGRESS", tuple(sorted((*SHIP, "new-prohibition-failure"))))
    assert two.comparison.metrics["no_ssn"].new_failures == ("s00000", "s00001")
    assert (three.verdict, three.causes[0]) == ("REGRESSION", ("prohibition-broken", "no_ssn"))
    assert beside("no_ssn", passes(wins=1, losses=3, both=196)).verdict == "PROGRESS"
    assert beside("no_ssn", falling(3), ignore=["no_ssn"]).reasons == SHIP
    assert beside("no_ssn", falling(3), primary="assertions", non_inferiority="5%").verdict == "REGRESSION"
    assert run({"no_ssn": falling(3)}).verdict == "REGRESSION"


def test_a_control_that_was_not_observed_is_not_taken_to_keep_a_prohibition():
    assert beside("no_ssn", pairs((None, False, 3), (True, True, 197))).verdict == "REGRESSION"
    found = beside("no_ssn", pairs((None, False, 3), (None, True, 197)))
    assert (found.verdict, found.causes[0]) == (None, ("too-many-readings-missing", "no_ssn"))


def test_a_loss_that_the_suite_accepts_raises_no_alarm_under_another_name():
    table = {"right": passes(losses=15, both=985), "right_too": passes(both=1000)}
    found = run(table, non_inferiority="5%", labels="ab" * 500)
    assert found.comparison.metrics["right"].high < 0
    assert found.verdict == "PROGRESS" and ("loss-within-margin", "correct") in found.causes


@pytest.mark.parametrize(
    ("size", "named", "verdict", "reason"),
    [
        (10, True, "REGRESSION", "slice-fell"),
        (10, False, "CAUTIOUS", "unnamed-slice-fell"),
        (9, True, "PROGRESS", "release-gates-passed"),
    ],
)
def test_a_collapse_in_one_slice(size, named, verdict, reason):
    found = run(passes(wins=100, losses=size), labels=["en"] * 100 + ["zh"] * size, named=named)
    assert found.verdict == verdict and reason in found.reasons
    shown = found.comparison.slices[1]
    assert (shown.value, shown.control, shown.treatment, shown.change.estimate) == ("zh", 1, 0, -1)


def test_more_refusals_are_an_alarm_even_when_other_faults_became_rarer():
    def table(refused, truncated):
        old, new = ["truncated"] * truncated, ["refused"] * refused
        faults = {"old": old + [None] * (40 - truncated), "new": new + [None] * (40 - refused)}
        return {"check": GAIN, "faults": faults}

    assert verdicts(table(8, 0)) == ["REGRESSION", "PROGRESS"]
    assert verdicts(table(1, 20)) == ["PROGRESS", "PROGRESS"]
    found = run(table(8, 20))
    assert [arm.faults for arm in found.analysis.targets.values()] == [{"truncated": 20}, {"refused": 8}]
    assert found.causes == [("watched-metric-fell", "refusals")]


def test_faults_of_several_kinds_add_up():
    faults = pairs((None, "crashed", 4), (None, "timed-out", 4), (None, None, 32))
    assert run({"check": GAIN, "faults": faults}).causes == [("watched-metric-fell", "faults")]


def test_judges_at_the_ceiling_agree_but_distant_ones_do_not():
    old = [(2, 2), (3, 3)] * 10
    close, distant = [(5, 5), (5, 5), (5, 4), (4, 5)] * 5, [(5, 3), (3, 5)] * 10
    assert verdicts({"old": old, "new": close}) == ["PROGRESS", "CAUTIOUS"]
    assert verdicts({"old": old, "new": [(5, 5)] * 20}) == ["PROGRESS", "CAUTIOUS"]
    found = run({"old": old, "new": distant})
    assert (found.verdict, found.causes[0]) == ("CAUTIOUS", ("judge-ensemble-dissent", "quality"))


def test_one_judge_is_enough_unless_the_suite_asks_for_two():
    arms = pairs(((3,), (4,), 20))
    assert verdicts(arms) == ["PROGRESS", "CAUTIOUS"]
    assert "judge-uncertainty-unmeasured" in run(arms, gates={"single_judge": "caution"}).reasons
    assert verdicts(arms, gates={"single_judge": "accept"}) == ["PROGRESS", "PROGRESS"]
    assert run(pairs(((3, 1), (5, 3), 20)), gates={"single_judge": "accept"}).verdict == "CAUTIOUS"


@pytest.mark.parametrize(
    ("arms", "choices", "reason"),
    [
        (passes(wins=17, both=22, neither=61), {"gates": {"layer_score": 3}}, "treatment-layer-gate-failed"),
        (passes(wins=8, both=400), {"least_gain": "2%"}, "comparison-effect-practically-trivial"),
        (
            passes(wins=8, both=400),
            {"gates": {"trivially_small_difference": 0.1}},
            "comparison-effect-practically-trivial",
        ),
        (
            {"old": [False] * 40, "new": [at % 4 > 0 for at in range(40)]},
            {"holdout": 0.25},
            "holdout-generalization-gap",
        ),
    ],
)
def test_a_gate_applies_only_where_it_is_written(arms, choices, reason):
    assert run(arms).reasons == SHIP
    found = run(arms, **choices)
    assert found.verdict == "CAUTIOUS" and reason in found.reasons


def test_each_candidate_has_its_own_verdict_and_the_run_passes_if_any_does():
    arms = GAIN | {"same": GAIN["old"], "bad": [False] * 40, "top": [True] * 40}
    found = run(arms)
    assert {name: each.verdict for name, each in found.decision.treatments.items()} == {
        "new": "PROGRESS",
        "same": "NOISE",
        "bad": "REGRESSION",
        "top": "PROGRESS",
    }
    assert (found.verdict, found.decision.passed, found.decision.best) == ("PROGRESS", True, "top")
    assert {each.level for each in found.analysis.comparisons} == {0.05 / 4}
    rfc = run(arms, standard="reference", resamples=5000).decision
    assert (rfc.verdict, rfc.passed, rfc.best) == ("REGRESSION", False, None)


def test_candidates_share_the_level_and_with_none_passing_the_worst_decides():
    arms = passes(wins=5, both=35)
    assert (run(arms).verdict, run(arms | {"same": arms["old"]}).verdict) == ("PROGRESS", "NOISE")
    found = run(arms | {"bad": [False] * 40}).decision
    assert (found.verdict, found.deciding, found.best) == ("REGRESSION", "bad", None)


def test_failures_on_the_hard_samples_are_no_win():
    arms = pairs((True, True, 18), (False, None, 12))
    assert run(arms, missing="complete").reasons == ("decision-evidence-gate-failed",)
    assert run(arms).reasons == ("too-many-readings-missing",)


@pytest.mark.parametrize(("lost", "verdict"), [(10, "PROGRESS"), (11, None)])
@pytest.mark.parametrize("gap", [(None, True), (True, None)])
def test_over_a_tenth_missing_in_either_arm_gives_no_verdict(gap, lost, verdict):
    assert run(pairs((False, True, 100 - lost), (*gap, lost))).verdict == verdict


def test_over_a_tenth_of_the_trials_counts_too():
    once, outputs = script({"right": RIGHT, "cost": amounts(0.5)})
    design = replace(once, trials=2)
    unpriced = [
        replace(each, trial=1, use=None) if at % 8 < 2 else replace(each, trial=1)
        for at, each in enumerate(outputs)
    ]
    found = conclude(design, policy_of(design, guardrails={"cost": {"margin": "10%"}}), outputs + unpriced)
    assert found.analysis.targets["new"].metrics["cost"].missing == 0.125
    assert found.causes == [("too-many-readings-missing", "cost")]


def test_a_gain_on_complete_pairs_alone_gives_no_verdict():
    found = run(pairs((False, True, 6), (True, None, 4), (True, True, 90)))
    assert (found.verdict, found.reasons) == (None, ("worst-case-inconclusive",))
    assert found.comparison.low == run(passes(wins=6, losses=4, both=90)).comparison.low
    assert found.comparison.high == run(passes(wins=6, both=94)).comparison.high
    assert found.comparison.metrics["assertions"].complete_pairs[0] > 0


def test_a_direction_that_survives_the_worst_case():
    old, new = [*GAIN["old"], True, None], [*GAIN["new"], None, True]
    assert run({"old": old, "new": new}).reasons == (*SHIP, "worst-case-applied")
    assert run({"old": new, "new": old}).verdict == "REGRESSION"
    assert run(pairs((True, True, 30), (True, None, 1))).verdict == "NOISE"
    for ending in "budget-exhausted", "cancelled", "failed":
        assert run({"old": old, "new": new}, ending=ending).verdict is None


def test_a_watched_metric_reads_complete_pairs_and_needs_half_of_them():
    assert beside("tone", pairs((True, None, 100), (True, True, 100))).verdict == "PROGRESS"
    assert beside("tone", pairs((True, None, 101), (True, True, 99))).verdict is None
    assert (
        beside("tone", pairs((True, None, 50), (True, False, 10), (True, True, 140))).verdict == "REGRESSION"
    )


@pytest.mark.parametrize("guardrail", [{"margin": "3%"}, {"max_failures": 0}, {"at_least": "99%"}])
def test_a_guardrail_that_missing_readings_could_break_gives_no_verdict(guardrail):
    found = beside("tone", pairs((True, None, 5), (True, True, 195)), guardrails={"tone": guardrail})
    assert (found.verdict, found.causes) == (None, [("worst-case-inconclusive", "tone")])


def test_a_missing_latency_may_be_as_long_as_the_timeout():
    design, outputs = script({"right": RIGHT, "latency": amounts(1, base=100)})
    policy = policy_of(design, guardrails={"latency": {"margin": "10%"}})
    for timeout, verdict in (300, "PROGRESS"), (60_000, None):
        lost = replace(outputs[-1], use=None, most=Use(latency_ms=timeout))
        assert conclude(design, policy, [*outputs[:-1], lost]).verdict == verdict


def test_a_shown_harm_stands_however_much_is_missing():
    found = run({"right": pairs((True, None, 100), (True, True, 100)), "no_ssn": falling(20)})
    assert found.verdict == "REGRESSION"


def test_the_gates_take_the_worst_case_too():
    found = run(
        {"old": [False] * 40, "new": [True] * 19 + [False] * 17 + [None] * 4}, gates={"layer_score": 3}
    )
    assert found.analysis.targets["new"].layers["fact"] > 3
    assert "treatment-layer-gate-failed" in found.reasons


def only(passed, failed=0, lost=0):
    return {"only": [True] * passed + [False] * failed + [None] * lost}


@pytest.mark.parametrize(
    ("table", "choices", "passed"),
    [
        (only(5, 5), {}, True),
        (only(4, 5), {}, False),
        (only(9, 0, 1), {}, True),
        (only(0, 9, 1), {}, False),
        (only(9, 9, 2), {}, None),
        (only(8, 0, 2), {}, None),
        ({"only": [(3,)] * 3}, {}, True),
        ({"only": [(3,), (2,)]}, {}, False),
        ({"right": only(10), "tone": only(4, 6)}, {}, False),
        ({"right": only(10), "tone": only(4, 6)}, {"ignore": ["tone"]}, True),
        (only(2, 8), {"guardrails": {"check": {"at_least": "20%"}}}, True),
        (only(8, 2), {"guardrails": {"check": {"at_least": "90%"}}}, False),
        ({"no_ssn": only(9, 1)}, {}, False),
        ({"no_ssn": only(9, 1)}, {"guardrails": {"no_ssn": {"max_failures": 1}}}, True),
        ({"no_ssn": only(9, 1)}, {"guardrails": {"assertions": {"at_least": "90%"}}}, True),
        ({"right": only(10), "no_ssn": only(9, 1)}, {}, False),
    ],
)
def test_one_target_passes_if_its_limits_hold(table, choices, passed):
    found = run(table, **choices)
    assert (found.verdict, found.decision.passed) == (None if passed is None else "SOLO", bool(passed))


@pytest.mark.parametrize(
    ("others", "choices"),
    [
        ({}, {"primary": "composite"}),
        ({"right": only(10)}, {"guardrails": {"assertions": {"at_least": "80%"}}}),
        ({"right": only(10)}, {"guardrails": {"composite": {"at_least": 4}}}),
    ],
)
def test_only_its_own_limit_excuses_a_prohibition_for_one_target(others, choices):
    assert run({"no_ssn": only(10)} | others, **choices).decision.passed
    assert "solo-limits-failed" in run({"no_ssn": only(9, 1)} | others, **choices).reasons


@pytest.mark.parametrize(
    ("arms", "verdict", "reason"),
    [
        (passes(both=20), "UNDERPOWERED", "margin-out-of-reach"),
        (passes(both=100), "PROGRESS", "comparison-non-inferior"),
        (passes(wins=8, losses=10, both=100), "NOISE", "comparison-non-inferiority-not-shown"),
        (passes(losses=15, both=2000), "PROGRESS", "loss-within-margin"),
        (passes(losses=20, both=40), "REGRESSION", "comparison-inferior"),
        (passes(neither=100), "PROGRESS", "comparison-non-inferior"),
    ],
)
def test_non_inferiority(arms, verdict, reason):
    found = run(arms, non_inferiority="5%")
    assert found.verdict == verdict and reason in found.reasons


def test_an_analysis_of_something_else_is_refused():
    analysis, decision, policy = run(GAIN, standard="reference")
    other = policy_of(design_of(40), standard="reference", alpha=0.2)
    assert decision.passed
    for reason, arguments in {
        "source-lineage-mismatch": (other, analysis),
        "result-binding-mismatch": (policy, replace(analysis, nodes=analysis.nodes[1:])),
    }.items():
        assert decide(*arguments).reasons == (f"release-analysis-{reason}",)
    twice = replace(analysis, comparisons=analysis.comparisons * 2)
    assert decide(policy, twice).reasons == ("release-comparison-family-mismatch",)


@settings(max_examples=40)
@given(
    st.integers(1, 60),
    st.lists(st.sampled_from([0.1, 0.5, 0.7, 0.9]), min_size=4, max_size=4),
    st.sampled_from([0, 0.1, 0.3]),
    st.sampled_from(["paired", "independent"]),
)
def test_the_verdict_never_differs_from_the_printed_intervals(n, rates, margin, design):
    a, b, c, d = (coin(rate, n, seed) for seed, rate in enumerate(rates))
    found = run(
        {"right": {"old": a, "new": b}, "short": {"old": c, "new": d}},
        non_inferiority=f"{100 * margin:g}%" if margin else None,
        design=design,
    )
    printed = json.loads(msgspec.json.encode(found.comparison))["metrics"]
    shown = printed["correct"]["low"] > -margin
    bars = {"correct": math.inf if shown else 0, "short": 0, "assertions": margin}
    fell = any(printed[name]["high"] < -bar for name, bar in bars.items())
    assert (found.verdict == "REGRESSION", found.verdict == "PROGRESS") == (fell, shown and not fell)
    for change in printed.values():
        assert (change["p_value"] < change["level"]) == (change["low"] > 0 or change["high"] < 0)


SCORE = st.integers(1, 5)


@settings(max_examples=10)
@given(st.lists(st.tuples(SCORE, SCORE), min_size=3, max_size=12), st.booleans(), st.booleans())
def test_the_worst_case_contains_every_completion(rows, paired, clustered):
    def interval(first, second):
        old, new = ([(x,) for x in arm] for arm in zip(*rows, strict=True))
        old[0], new[1] = (first,), (second,)
        clusters = [at - at % 2 for at in range(len(rows))] if clustered else None
        found = run({"old": old, "new": new}, clusters=clusters, design="paired" if paired else "independent")
        return found.comparison.low, found.comparison.high

    low, high = interval(None, None)
    for ends in (interval(*each) for each in product((1, 3, 5), repeat=2)):
        assert low <= ends[0] and ends[1] <= high


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"standard": "reference", "resamples": 100},
        {"design": "independent", "primary": "latency_p95", "guardrails": {"cost": {"margin": "5%"}}},
        {"primary": "cost", "guardrails": {"latency_p95": {"margin": "5%", "at_most": "1s"}}},
        {"primary": "composite", "stopping": "sequential", "holdout": 0.3, "gates": {"layer_score": 3}},
    ],
)
@pytest.mark.parametrize(("n", "clusters"), [(1, None), (12, None), (12, [0] * 12)])
def test_the_edges_give_figures_that_can_be_stored(n, clusters, choices):
    for old, new in product([0, 1, None], repeat=2):
        same = pairs((old, new, n))
        scores = pairs((*((None if x is None else 1 + 4 * x,) for x in (old, new)), n))
        table = {"no_ssn": same, "quality": scores, "cost": same, "latency": same}
        found = run(table, clusters=clusters, labels="a" * n, **choices)
        assert msgspec.json.decode(msgspec.json.encode(found.analysis), type=Analysis) == found.analysis
        if None in (old, new):
            assert found.verdict is None
        elif old == new:
            assert found.verdict == "UNDERPOWERED"
