"""The numbers of the reference standard, to the last digit."""

import numpy as np
import pytest
from msgspec.structs import replace

from omk_runtime.analysis.reference import held_out
from omk_runtime.metrics import tables
from omk_runtime.metrics.readings import Observed, Reading
from omk_runtime.metrics.tables import EnsembleRow
from omk_runtime.plan.design import Criterion, Dimension
from omk_stats import family, tails
from omk_stats.bootstrap import indices, resample, stream
from omk_stats.estimate import Resampling, Tail
from omk_stats.numbers import fixed, round4
from omk_stats.power import required_pairs
from tests.analysis.runs import result
from tests.stats.cases import reference


def resampling_of(case):
    return Resampling(case["alpha"], case["resamples"], case["seed"])


def blocks(values, trials=1):
    return family.blocks(values, range(len(values) // trials), trials)


def assert_tail(found, expected):
    expected = Tail(*expected)
    assert replace(found, low=None, high=None) == replace(expected, low=None, high=None)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=2e-12)


@reference("stream")
def test_stream(case):
    words = stream(case["seed"], np.array(case["positions"]))
    assert (indices(words, case["n"]) if "n" in case else words).tolist() == case["gives"]


@reference("rounding")
def test_rounding(case):
    x = case["x"]
    assert [fixed(x, 2), fixed(x, 3), round4(x)] == case["gives"]


@reference("layers")
def test_layer_score(case):
    criteria = [
        Criterion("a", "fact", case["passed"], "a"),
        Criterion("b", "fact", case["observed"] - case["passed"], "b"),
    ]
    row = tables.assertion_row(criteria, [Reading("a", Observed(True)), Reading("b", Observed(False))])
    assert row.layers["fact"].score == case["gives"]


@reference("judges")
def test_judges(case):
    rows = [
        tables.replicate_row("d", "m", [Reading("d", result(x)) for x in scores]) for scores in case["scores"]
    ]
    ensemble = tables.ensemble_row("d", rows)
    assert [
        [row.mean for row in rows],
        [row.stddev for row in rows],
        ensemble.consensus,
        ensemble.mean_abs_diff,
    ] == case["gives"]


@reference("dimensions")
def test_dimensions(case):
    rows = [EnsembleRow("d", (), 1, 1, value) for value in case["consensus"]]
    assert (
        tables.dimension_row([Dimension("d", weight) for weight in case["weights"]], rows).score
        == case["gives"]
    )


@reference("means")
def test_mean_interval(case):
    (found,), _ = family.infer([blocks(case["values"])], [], resampling_of(case))
    assert [found.value, found.low, found.high] == case["gives"]


@reference("differences")
def test_difference(case):
    sides = family.Sides(
        blocks(case["control"]), blocks(case["treatment"]), paired=case["design"] == "paired"
    )
    found, tail = family.infer([], [sides] * case["comparisons"], resampling_of(case))[1][0]
    assert [found.value, found.low, found.high] == case["gives"]
    if sides.units:
        assert_tail(tail, case["tail"])
        first, *others = resample(sides.series, case["resamples"], case["seed"])
        draws = (first - others[0] if others else first).tolist()
        assert [sides.estimate(), *draws[:3], draws[-1]] == case["unrounded"]


@reference("families")
def test_family(case):
    """Trials, gaps, and pairing blocks of several samples."""
    arms = [blocks(values, case["trials"]) for values in case["scores"].values()]
    control, *others = (
        family.blocks(values, case["blocks"], case["trials"])
        for values in case.get("blocked", case["scores"]).values()
    )
    pairs = [family.Sides(control, other, paired=case["design"] == "paired") for other in others]
    estimates, compared = family.infer(arms, pairs, resampling_of(case))
    assert [[each.units, each.value, each.low, each.high] for each in estimates] == case["targets"]
    assert [[each.units, each.value, each.low, each.high] for each, _ in compared] == case["comparisons"]
    for (_, found), tail in zip(compared, case["tails"], strict=True):
        if tail:
            assert_tail(found, tail)


@reference("clopper_pearson")
def test_clopper_pearson(case):
    found = tails.clopper_pearson(case["x"], case["n"], case["confidence"])
    assert found == pytest.approx(case["gives"], abs=1e-10)


def tail_of(case, count, sign=1, support="none"):
    draws = np.where(np.arange(case["resamples"]) < count, 0.0, float(sign))
    return tails.evidence(sign, support, draws, case["alpha"] / case["comparisons"], case["comparisons"])


@reference("tails")
def test_tail_evidence(case):
    assert_tail(tail_of(case, case["count"], case["sign"], case["support"]), case["gives"])


@reference("bands")
def test_indeterminate_band(case):
    significant, not_significant = case["gives"]
    if significant is not None:
        assert tail_of(case, significant).status == "significant"
    assert tail_of(case, 0 if significant is None else significant + 1).status == "indeterminate"
    assert tail_of(case, not_significant - 1).status == "indeterminate"
    assert tail_of(case, not_significant).status == "not-significant"


@reference("power")
def test_power_plan(case):
    assert (
        required_pairs(case["effect"], case["sd"], case["power"], case["alpha"] / case["comparisons"])
        == case["gives"]
    )


@reference("holdout")
def test_holdout_split(case):
    assert sorted(held_out(case["n"], case["share"])) == case["gives"]
