import subprocess
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple, replace

from omk_policy.release import decide
from omk_policy.release.results import Analysis, Coverage
from omk_runtime.analysis.analyser import Analyser
from omk_runtime.analysis.digest import result_digest
from omk_runtime.metrics.readings import NOT_APPLICABLE, Graded, Observed, Reading, Unobserved
from omk_runtime.metrics.tables import Rows
from omk_runtime.plan.design import Criterion, Design, Dimension, SampleEntry, Scheme
from omk_stats.records import fingerprint
from tests.analysis.runs import (
    analyse,
    conclude,
    criterion,
    design_of,
    passes,
    policy_of,
    result,
    run,
    script,
)

FULL = Scheme(
    criteria=(
        Criterion("short", "behavior", 1, "short"),
        Criterion("right", "fact", 4, "right"),
        Criterion("cited", "fact", 3, "cited"),
        Criterion("mixed", "excluded-mixed-layer", 9, "mixed"),
    ),
    dimensions=(Dimension("tone", 0.25), Dimension("depth", 0.75)),
)
DESIGN = design_of(4, FULL, judges=("b", "a"), repeats=2, trials=2)
POLICY = policy_of(DESIGN, resamples=100, standard="reference")
RATINGS = [(each.id, member, at) for each in FULL.dimensions for member in "ab" for at in range(2)]
GAPS = st.builds(
    Unobserved,
    st.sampled_from(["missing", "invalid", "evaluation-failed", "source-unavailable", "not-started"]),
    st.sampled_from(["one-reason", "another"]),
    st.booleans(),
)
quick = settings(max_examples=20)


def output(
    checks=(True, True, False, False), scores=(4, 5, 2, 4, 5, 5, 4, 4), at=("old", "s00000", 0), source="x"
):
    readings = [
        Reading(each.id, result(x), source=source) for each, x in zip(FULL.criteria, checks, strict=True)
    ]
    readings += [
        Reading(name, result(x), by, n, source) for (name, by, n), x in zip(RATINGS, scores, strict=True)
    ]
    return Graded(*at, tuple(readings))


def rows_of(one):
    return Analyser(DESIGN, POLICY).add(one).rows


@st.composite
def runs(draw):
    """Every output of the design, with a few readings unobserved. The second arm is much the better."""
    rng, outputs = draw(st.randoms(use_true_random=True)), []
    for target, low, chance in (("old", 1, 0.3), ("new", 4, 0.9)):
        for sample in DESIGN.samples:
            for trial in range(2):
                checks, scores = (
                    [rng.random() < chance for _ in range(4)],
                    [rng.randint(low, low + 1) for _ in range(8)],
                )
                outputs.append(output(checks, scores, (target, sample.id, trial)))
    return outputs


def losing(outputs, losses):
    outputs = list(outputs)
    for at, which, gap in losses:
        readings = list(outputs[at].readings)
        readings[which] = replace(readings[which], result=gap)
        outputs[at] = replace(outputs[at], readings=tuple(readings))
    return outputs


LOSSES = st.lists(st.tuples(st.integers(0, 15), st.integers(0, 11), GAPS), min_size=1, max_size=20)


def test_one_output_through_the_five_tables():
    rows = rows_of(output())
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
    rows = rows_of(output((None, None, None, True), (None, None, None, None, 5, None, None, None)))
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
    rows = rows_of(output())
    assert rows.composite.sources == (fingerprint(rows.assertion), fingerprint(rows.dimension))
    assert rows.dimension.sources == tuple(map(fingerprint, rows.ensemble))
    assert rows.ensemble[1].sources == tuple(map(fingerprint, rows.replicate[2:]))
    assert rows.replicate[0].sources == ("x", "x")


def test_sources_change_every_node_but_not_the_result():
    first, second = (analyse(DESIGN, POLICY, [output(source=source)]) for source in "xy")
    assert all(a.digest != b.digest for a, b in zip(first.nodes, second.nodes, strict=True))
    decision = decide(POLICY, first)
    assert result_digest(first, decision) == result_digest(second, decision)


def test_the_result_names_each_outputs_score():
    """Both have the same means, tallies and verdict."""
    first, second = (run({"only": values}) for values in ([True, False], [False, True]))
    assert first.analysis.targets == second.analysis.targets
    assert result_digest(*first[:2]) != result_digest(*second[:2])


@pytest.mark.parametrize(
    ("readings", "failed", "blocked"),
    [
        (output().readings[1:], "assertion-layer-table", 2),
        (output().readings[:-1], "judge-replicate-table", 5),
        (output().readings + output().readings[-1:], "judge-replicate-table", 5),
        (output(scores=[0] * 8).readings, "judge-replicate-table", 5),
    ],
)
def test_a_failed_table_blocks_its_children(readings, failed, blocked):
    analysis = analyse(
        DESIGN, POLICY, [Graded("old", "s00000", 0, readings), output(at=("new", "s00000", 0))]
    )
    nodes = {node.name: node for node in analysis.nodes}
    assert (nodes[failed].status, nodes[failed].digest) == ("failed", None)
    assert "s00000" in nodes[failed].error
    assert [node.status for node in analysis.nodes].count("blocked") == blocked
    assert analysis.targets["old"].mean is None
    assert "decision-analysis-result-unavailable" in decide(POLICY, analysis).reasons


@pytest.mark.parametrize(
    "at", [("old", "s00000", 0), ("other", "s00000", 0), ("old", "?", 0), ("old", "s00000", 2)]
)
def test_an_output_is_added_once_and_only_if_planned(at):
    with pytest.raises(ValueError, match=r"twice|not in the design"):
        analyse(DESIGN, POLICY, [output(), output(at=at)])


@pytest.mark.parametrize(
    ("ending", "censored", "not_started"),
    [("budget-exhausted", 84, 0), ("failed", 0, 84), ("cancelled", 0, 84)],
)
def test_outputs_that_never_came(ending, censored, not_started):
    arm = analyse(DESIGN, POLICY, [output()], ending).targets["old"]
    assert (arm.mean, arm.coverage) == (4.2, Coverage(96, 12, 0, 0, 0, censored, not_started))


def test_float_noise_breaks_no_tie():
    """Three trials in another order have another mean as floats."""
    scheme = Scheme(tuple(map(Criterion, "abc", ["fact"] * 3, (21, 26, 27), "abc")))
    design = design_of(30, scheme, trials=3)
    outputs = [
        Graded(
            target,
            sample.id,
            trial,
            tuple(Reading(each.id, Observed(each.id == name)) for each in scheme.criteria),
        )
        for target, order in (("old", "abc"), ("new", "cba"))
        for sample in design.samples
        for trial, name in enumerate(order)
    ]
    rfc = conclude(design, policy_of(design, standard="reference"), outputs)
    assert rfc.comparison.tail.kind == "exact-resampling-support"
    found = conclude(design, policy_of(design, primary="composite"), outputs)
    assert (found.comparison.ties, found.comparison.estimate, found.verdict) == (30, 0, "NOISE")


@quick
@given(runs(), LOSSES, st.randoms(use_true_random=True), st.sampled_from(["guarded", "reference"]))
def test_no_order_changes_anything(outputs, losses, rng, standard):
    policy, outputs = policy_of(DESIGN, resamples=100, standard=standard), losing(outputs, losses)[1:]
    shuffled = [
        replace(each, readings=tuple(rng.sample(each.readings, 12))) for each in rng.sample(outputs, 15)
    ]
    analysis = analyse(DESIGN, policy, outputs)
    assert analyse(DESIGN, policy, shuffled) == analysis
    assert set(map(fingerprint, map(rows_of, shuffled))) == set(map(fingerprint, map(rows_of, outputs)))
    assert msgspec.json.decode(msgspec.json.encode(analysis), type=Analysis) == analysis


@quick
@given(runs(), LOSSES, st.sampled_from(["guarded", "reference"]))
def test_coverage_adds_up_and_any_gap_withholds_the_verdict(outputs, losses, standard):
    policy = policy_of(DESIGN, resamples=100, standard=standard, missing="complete")
    analysis = analyse(DESIGN, policy, losing(outputs, losses))
    for arm in analysis.targets.values():
        planned, observed, *others = astuple(arm.coverage)
        assert planned == 96 == observed + sum(others) == observed + sum(arm.unobserved.values())
    decision = decide(policy, analysis)
    assert (decision.verdict, decision.treatments["new"].verdict, decision.passed) == (None, None, False)


def test_the_types_and_the_policy_load_without_numpy():
    modules = "omk_policy.release, omk_policy.release.results, omk_runtime.metrics.tables"
    code = f"import sys, {modules}; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


SCHEMES = (
    Scheme((criterion("a", 2),)),
    Scheme((criterion("short"), criterion("c", 3))),
    Scheme(dimensions=(Dimension("tone", 1),)),
)
UNEVEN = Design(
    ("only",), tuple(SampleEntry(str(at), at, str(at)) for at in range(3)), SCHEMES, judges=("j",)
)
UNEVEN_OUTPUTS = [
    Graded("only", "0", 0, (Reading("a", Observed(True)),)),
    Graded("only", "1", 0, (Reading("short", Observed(False)), Reading("c", Observed(True)))),
    Graded("only", "2", 0, (Reading("tone", Observed(4), "j"),)),
]


def test_an_assertion_of_other_samples_is_emitted_as_not_applicable():
    analyser = Analyser(UNEVEN, policy_of(UNEVEN, standard="reference"))
    first, second, third = map(analyser.add, UNEVEN_OUTPUTS)
    assert (NOT_APPLICABLE.status, NOT_APPLICABLE.reason) == ("missing", "criterion-not-applicable")
    assert first.not_applicable == (Reading("short", NOT_APPLICABLE), Reading("c", NOT_APPLICABLE))
    assert [each.evaluator for each in second.not_applicable] == ["a"]
    fact, behavior = first.rows.assertion.layers["fact"], first.rows.assertion.layers["behavior"]
    assert fact.counts == {"declared": 2, "observed": 1, "passed": 1, "not-applicable": 1}
    assert fact.weights == {"declared": 5, "observed": 2, "passed": 2, "not-applicable": 3}
    assert (behavior.counts, behavior.score) == ({"declared": 1, "not-applicable": 1}, None)
    assert [(each.rows.composite.layers, each.rows.composite.score) for each in (first, second, third)] == [
        ({"fact": 5, "behavior": None}, 5),
        ({"fact": 5, "behavior": 1}, 3),
        ({"fact": None, "behavior": None, "judge": 4}, 4),
    ]


@pytest.mark.parametrize("standard", ["guarded", "reference"])
def test_what_does_not_apply_lowers_no_score_coverage_or_evidence(standard):
    found = conclude(UNEVEN, policy_of(UNEVEN, standard=standard), UNEVEN_OUTPUTS)
    arm = found.analysis.targets["only"]
    assert (found.analysis.evidence, found.verdict, arm.unobserved) == ("complete", "SOLO", {})
    assert arm.coverage == Coverage(4, 4, 0, 0, 0, 0, 0, not_applicable=6)
    assert (arm.layers, arm.metrics["composite"].value) == ({"fact": 5, "behavior": 1, "judge": 4}, 4)
    assert (arm.metrics["a"].value, arm.metrics["a"].units) == (1, 1)
    assert {each.missing for each in arm.metrics.values()} == {0}


def test_a_cancelled_run_is_not_resampled():
    found = run(passes(wins=20, both=20), ending="cancelled", standard="reference")
    assert (found.analysis.targets["old"].mean, found.comparison.estimate) == (3, 2)
    assert (found.comparison.tail, found.analysis.nodes[-1].status, found.verdict) == (
        None,
        "cancelled",
        None,
    )


def test_a_cluster_wins_once_whatever_its_size_while_samples_weigh_equally():
    sizes = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37]
    clusters = [sum(sizes[:at]) for at, size in enumerate(sizes) for _ in range(size)]
    arms = {"old": [at != first for at, first in enumerate(clusters)], "new": [True] * len(clusters)}
    found = run(arms, clusters=clusters).comparison
    assert (found.wins, found.units, found.estimate) == (12, 12, pytest.approx(12 / sum(sizes), abs=1e-6))


def test_trials_are_averaged_within_a_sample_and_add_no_units():
    once, outputs = script(passes(wins=9, losses=2, both=19))
    design = replace(once, trials=3)
    repeated = [replace(each, trial=trial) for each in outputs for trial in range(3)]
    found = conclude(design, policy_of(design), repeated)
    assert found.comparison == conclude(once, policy_of(once), outputs).comparison


@given(st.lists(st.booleans(), min_size=1, max_size=6), st.integers(1, 3), GAPS)
def test_a_failure_is_neither_a_pass_nor_a_fail(checks, failures, gap):
    def score(values):
        design = design_of(1, Scheme(tuple(criterion(str(at), at + 1) for at in range(len(values)))))
        readings = tuple(Reading(str(at), result(value)) for at, value in enumerate(values))
        analyser = Analyser(design, policy_of(design, standard="reference"))
        return analyser.add(Graded("old", "s00000", 0, readings)).rows.composite.score

    assert score(checks + [gap] * failures) == score(checks)
    assert score([gap] * failures) is None


@quick
@given(runs(), LOSSES, st.sampled_from(["rubric", "assertions", "composite", "right"]))
def test_the_worst_and_best_cases_bracket_what_was_lost(outputs, losses, primary):
    policy = policy_of(DESIGN, primary=primary)
    truth, found = (conclude(DESIGN, policy, each).comparison for each in (outputs, losing(outputs, losses)))
    assert found.low <= truth.low <= truth.high <= found.high


def test_outputs_that_never_came_are_not_left_out_of_the_worst_case():
    """The treatment's outputs on the samples that it would lose are absent."""
    design, outputs = script(passes(wins=10, losses=10, both=20))
    came = [each for each in outputs if each.target == "old" or each.readings[0].result.value]
    assert conclude(design, policy_of(design), came).verdict is None
