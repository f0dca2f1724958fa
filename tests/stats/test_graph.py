import subprocess
import sys

import msgspec
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import astuple, replace

from omk_policy.release import decide, result_digest
from omk_stats.analysis import Analysis, Coverage
from omk_stats.design import Case, Criterion, Design, Dimension, Scheme
from omk_stats.graph import Analyser
from omk_stats.readings import Observed, Reading, Unit, Unobserved
from omk_stats.records import fingerprint
from omk_stats.tables import Rows
from tests.stats.runs import FAILED, analyse, design_of, passes, policy_of, result, run

FULL = Scheme(
    criteria=(
        Criterion("short", "behavior", 1),
        Criterion("right", "fact", 4),
        Criterion("cited", "fact", 3),
        Criterion("mixed", "excluded-mixed-layer", 9),
    ),
    dimensions=(Dimension("tone", 0.25), Dimension("depth", 0.75)),
)
DESIGN = design_of(4, FULL, members=("b", "a"), replicates=2, trials=2)
POLICY = policy_of(DESIGN, resamples=100)
RATINGS = [(each.id, member, at) for each in FULL.dimensions for member in "ab" for at in range(2)]
GAPS = st.builds(
    Unobserved,
    st.sampled_from(["missing", "invalid", "evaluation-failed", "source-unavailable", "not-started"]),
    st.sampled_from(["one-reason", "another"]),
    st.booleans(),
)
quick = hypothesis_settings(max_examples=30)


def unit(
    checks=(True, True, False, False), scores=(4, 5, 2, 4, 5, 5, 4, 4), at=("old", "s00000", 0), source="x"
):
    readings = [
        Reading(each.id, result(x), source=source) for each, x in zip(FULL.criteria, checks, strict=True)
    ]
    readings += [
        Reading(name, result(x), by, n, source) for (name, by, n), x in zip(RATINGS, scores, strict=True)
    ]
    return Unit(*at, tuple(readings))


def rows_of(one):
    return Analyser(DESIGN, POLICY.method).add(one)


@st.composite
def runs(draw):
    """Every unit of the design, with a few readings unobserved. The second arm is much the better."""
    rng, units = draw(st.randoms(use_true_random=True)), []
    for target, low, chance in (("old", 1, 0.3), ("new", 4, 0.9)):
        for case in DESIGN.cases:
            for trial in range(2):
                checks, scores = (
                    [rng.random() < chance for _ in range(4)],
                    [rng.randint(low, low + 1) for _ in range(8)],
                )
                units.append(unit(checks, scores, (target, case.id, trial)))
    return units


def losing(units, losses):
    units = list(units)
    for at, which, gap in losses:
        readings = list(units[at].readings)
        readings[which] = replace(readings[which], result=gap)
        units[at] = replace(units[at], readings=tuple(readings))
    return units


LOSSES = st.lists(st.tuples(st.integers(0, 15), st.integers(0, 11), GAPS), min_size=1, max_size=20)


def test_one_unit_through_the_five_tables():
    rows = rows_of(unit())
    assert [(row.dimension, row.member, row.mean, row.stddev) for row in rows.replicate] == [
        ("depth", "a", 5, 0),
        ("depth", "b", 4, 0),
        ("tone", "a", 4.5, 0.707),
        ("tone", "b", 3, 1.414),
    ]
    assert [(row.consensus, row.mean_abs_diff, row.pairs) for row in rows.ensemble] == [
        (4.5, 1, 1),
        (3.75, 1.5, 1),
    ]
    assert rows.assertion.layers["fact"].weights == {"declared": 7, "observed": 7, "passed": 4}
    assert rows.assertion.layers["excluded-mixed-layer"].score is None
    assert rows.composite.layers == {"fact": 3.29, "behavior": 5, "judge": 4.31}
    assert rows.composite.score == 4.2
    assert msgspec.json.decode(msgspec.json.encode(rows), type=Rows) == rows


def test_what_is_unobserved_has_a_reason_and_no_value():
    rows = rows_of(unit((None, None, None, True), (None, None, None, None, 5, None, None, None)))
    assert rows.replicate[0].coverage == {"planned": 2, "observed": 1, "evaluation-failed": 1}
    assert rows.replicate[1].reason == "judge-replicates-unobserved"
    assert (rows.ensemble[0].consensus, rows.ensemble[0].agreement_reason) == (
        5,
        "judge-agreement-insufficient-members",
    )
    assert rows.ensemble[1].reason == "judge-ensemble-unobserved"
    assert (rows.dimension.score, rows.dimension.reason) == (None, "dimension-unobserved")
    assert rows.assertion.layers["fact"].reason == "assertion-layer-unobserved"
    assert (rows.composite.score, rows.composite.reason) == (None, "composite-unobserved")


def test_lineage_reaches_from_the_composite_to_each_reading():
    rows = rows_of(unit())
    assert rows.composite.sources == (fingerprint(rows.assertion), fingerprint(rows.dimension))
    assert rows.dimension.sources == tuple(map(fingerprint, rows.ensemble))
    assert rows.ensemble[1].sources == tuple(map(fingerprint, rows.replicate[2:]))
    assert rows.replicate[0].sources == ("x", "x")


def test_sources_change_every_node_but_not_the_result():
    first, second = (analyse(DESIGN, POLICY, [unit(source=source)]) for source in "xy")
    assert all(a.digest != b.digest for a, b in zip(first.nodes, second.nodes, strict=True))
    decision = decide(POLICY, DESIGN, first)
    assert result_digest(first, decision) == result_digest(second, decision)


def test_the_result_names_each_units_score():
    """Both have the same means, tallies and verdict."""
    first, second = (run({"only": values}) for values in ([True, False], [False, True]))
    assert first[0].targets == second[0].targets
    assert result_digest(*first) != result_digest(*second)


def test_what_does_not_apply_is_not_missing():
    schemes = (
        Scheme((Criterion("a", "fact", 1),)),
        Scheme((Criterion("b", "behavior", 1), Criterion("c", "fact", 1))),
    )
    design = Design(("only",), (Case("1", 0, "1"), Case("2", 1, "2")), schemes)
    analyser = Analyser(design, POLICY.method)
    rows = analyser.add(Unit("only", "1", 0, (Reading("a", Observed(True)),)))
    skipped = Reading("c", Unobserved("missing", "criterion-not-applicable"))
    analyser.add(Unit("only", "2", 0, (Reading("b", Observed(False)), skipped)))
    analysis = analyser.finish("completed")
    assert (rows.composite.layers, rows.composite.score) == ({"fact": 5, "behavior": None}, 5)
    assert (analysis.evidence, analysis.targets["only"].coverage) == (
        "complete",
        Coverage(2, 2, 0, 0, 0, 0, 0),
    )


@pytest.mark.parametrize(
    ("readings", "failed", "blocked"),
    [
        (unit().readings[1:], "assertion-layer-table", 2),
        (unit().readings[:-1], "judge-replicate-table", 5),
        (unit().readings + unit().readings[-1:], "judge-replicate-table", 5),
        (unit(scores=[0] * 8).readings, "judge-replicate-table", 5),
    ],
)
def test_a_failed_table_blocks_its_children(readings, failed, blocked):
    analysis = analyse(DESIGN, POLICY, [Unit("old", "s00000", 0, readings), unit(at=("new", "s00000", 0))])
    nodes = {node.name: node for node in analysis.nodes}
    assert (nodes[failed].status, nodes[failed].digest) == ("failed", None)
    assert "s00000" in nodes[failed].error
    assert [node.status for node in analysis.nodes].count("blocked") == blocked
    assert analysis.targets["new"].mean is None
    assert "decision-analysis-result-unavailable" in decide(POLICY, DESIGN, analysis).reasons


@pytest.mark.parametrize(
    "at", [("old", "s00000", 0), ("other", "s00000", 0), ("old", "?", 0), ("old", "s00000", 2)]
)
def test_a_unit_is_added_once_and_only_if_planned(at):
    with pytest.raises(ValueError, match=r"twice|not in the design"):
        analyse(DESIGN, POLICY, [unit(), unit(at=at)])


@pytest.mark.parametrize(
    ("ending", "censored", "not_started"),
    [("budget-exhausted", 84, 0), ("failed", 0, 84), ("cancelled", 0, 84)],
)
def test_units_that_never_came(ending, censored, not_started):
    arm = analyse(DESIGN, POLICY, [unit()], ending).targets["old"]
    assert (arm.mean, arm.coverage) == (4.2, Coverage(96, 12, 0, 0, 0, censored, not_started))


def test_a_cancelled_run_is_not_resampled():
    analysis, decision = run(passes(wins=20, both=20), ending="cancelled")
    (comparison,) = analysis.comparisons
    assert (analysis.targets["old"].mean, analysis.targets["old"].low) == (3, None)
    assert (comparison.estimate, comparison.low, comparison.p_value) == (2, None, None)
    assert decision.verdict is None


def test_float_noise_breaks_no_tie():
    """Three trials in another order have another mean as floats."""
    scheme = Scheme(tuple(map(Criterion, "abc", ["fact"] * 3, (21, 26, 27))))
    design = design_of(30, scheme, trials=3)
    units = [
        Unit(
            target,
            case.id,
            trial,
            tuple(Reading(each.id, Observed(each.id == name)) for each in scheme.criteria),
        )
        for target, order in (("old", "abc"), ("new", "cba"))
        for case in design.cases
        for trial, name in enumerate(order)
    ]
    policy = policy_of(design)
    analysis = analyse(design, policy, units)
    assert analysis.comparisons[0].tail.kind == "exact-resampling-support"
    assert (analysis.comparisons[0].ties, decide(policy, design, analysis).verdict) == (30, "NOISE")


def test_clusters_with_no_small_common_denominator():
    sizes = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37]
    clusters = [sum(sizes[:at]) for at, size in enumerate(sizes) for _ in range(size)]
    arms = {"old": [at != first for at, first in enumerate(clusters)], "new": [True] * len(clusters)}
    (comparison,) = run(arms, clusters=clusters)[0].comparisons
    assert (comparison.wins, comparison.p_value, comparison.p_exact) == (12, 2 / 2**12, True)


@quick
@given(runs(), LOSSES, st.randoms(use_true_random=True), st.sampled_from(["complete", "worst-case"]))
def test_no_order_changes_anything(units, losses, rng, missing):
    policy, units = policy_of(DESIGN, resamples=100, missing=missing), losing(units, losses)[1:]
    shuffled = [
        replace(each, readings=tuple(rng.sample(each.readings, 12))) for each in rng.sample(units, 15)
    ]
    analysis = analyse(DESIGN, policy, units)
    assert analyse(DESIGN, policy, shuffled) == analysis
    assert set(map(fingerprint, map(rows_of, shuffled))) == set(map(fingerprint, map(rows_of, units)))
    assert msgspec.json.decode(msgspec.json.encode(analysis), type=Analysis) == analysis


@quick
@given(runs(), LOSSES, st.sampled_from(["guarded", "reference"]))
def test_coverage_adds_up_and_any_gap_withholds_the_verdict(units, losses, standard):
    policy = policy_of(DESIGN, resamples=100, standard=standard)
    analysis = analyse(DESIGN, policy, losing(units, losses))
    for arm in analysis.targets.values():
        planned, observed, *others = astuple(arm.coverage)
        assert planned == 96 == observed + sum(others) == observed + sum(arm.unobserved.values())
    decision = decide(policy, DESIGN, analysis)
    assert (decision.verdict, decision.treatments["new"].verdict, decision.passed) == (None, None, False)


@given(st.lists(st.booleans(), min_size=1, max_size=6), st.integers(1, 3), GAPS)
def test_a_failure_is_neither_a_pass_nor_a_fail(checks, failures, gap):
    def score(values):
        scheme = Scheme(tuple(Criterion(str(at), "fact", at + 1) for at in range(len(values))))
        readings = tuple(Reading(str(at), result(value)) for at, value in enumerate(values))
        return (
            Analyser(design_of(1, scheme), POLICY.method)
            .add(Unit("old", "s00000", 0, readings))
            .composite.score
        )

    assert score(checks + [gap] * failures) == score(checks)
    assert score([gap] * failures) is None


@quick
@given(runs(), LOSSES)
def test_the_worst_and_best_cases_bracket_what_was_lost(units, losses):
    policy = policy_of(DESIGN, resamples=100, missing="worst-case")
    (truth,) = analyse(DESIGN, policy, units).comparisons
    (found,) = analyse(DESIGN, policy, losing(units, losses)).comparisons
    assert found.worst.estimate <= truth.estimate <= found.best.estimate
    assert found.worst.low <= truth.low <= found.best.low
    assert found.worst.p_value >= truth.p_value or found.worst.estimate < 0


def test_under_worst_case_a_unit_that_never_came_is_bounded_too():
    policy = policy_of(DESIGN, missing="worst-case")
    failed = unit([FAILED] * 4, [FAILED] * 8)
    assert (
        analyse(DESIGN, policy, []).targets["old"].floor
        == analyse(DESIGN, policy, [failed]).targets["old"].floor
    )
    assert analyse(DESIGN, policy, []).targets["old"].ceiling.mean == 5


def test_the_types_and_the_policy_load_without_numpy():
    code = (
        "import sys, omk_policy.release, omk_stats.analysis, omk_stats.tables; print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
