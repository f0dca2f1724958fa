"""The numbers of the reference standard, to the last digit."""

import numpy as np
import pytest
from msgspec.structs import replace

from omk_stats import family, tables, tails
from omk_stats.analysis import Tail
from omk_stats.bootstrap import indices, resample, stream
from omk_stats.design import Criterion, Dimension
from omk_stats.numbers import fixed, round4
from omk_stats.power import required_pairs
from omk_stats.readings import Observed, Reading
from omk_stats.scores import held_out
from omk_stats.tables import EnsembleRow
from tests.stats.runs import design_of, policy_of, reference, result


def method_of(case, **changes):
    method = policy_of(design_of(1), standard="reference").method
    return replace(method, alpha=case["alpha"], resamples=case["resamples"], seed=case["seed"], **changes)


def blocks(values, method):
    return family.blocks(values, design_of(len(values)), method)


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
        Criterion("a", "fact", case["passed"]),
        Criterion("b", "fact", case["observed"] - case["passed"]),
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
    method = method_of(case)
    assert list(family.infer([blocks(case["values"], method)], [], method, 0)[0][0]) == case["gives"]


@reference("differences")
def test_difference(case):
    method = method_of(case, design=case["design"])
    sides = family.Sides(blocks(case["control"], method), blocks(case["treatment"], method), method)
    (found,) = family.infer([], [sides], method, case["comparisons"])[1]
    assert [found.estimate, found.low, found.high] == case["gives"]
    if sides.units:
        assert_tail(found.tail, case["tail"])
        first, *others = resample(sides.series, method.resamples, method.seed)
        draws = (first - others[0] if others else first).tolist()
        assert [sides.estimate(), *draws[:3], draws[-1]] == case["unrounded"]


@reference("families")
def test_family(case):
    """Trials, gaps, and pairing blocks of several samples, which are what clusters are here."""
    method, names = method_of(case, design=case["design"]), list(case["scores"])
    design = design_of(len(case["blocks"]), targets=names, clusters=case["blocks"], trials=case["trials"])
    arms = [family.blocks(values, design, method) for values in case["scores"].values()]
    control, *others = (
        family.blocks(values, design, replace(method, clusters=True))
        for values in case.get("blocked", case["scores"]).values()
    )
    pairs = [family.Sides(control, other, method) for other in others]
    estimates, contrasts = family.infer(arms, pairs, method, len(pairs))
    assert [[len(arm), *each] for arm, each in zip(arms, estimates, strict=True)] == case["targets"]
    assert [[each.units, each.estimate, each.low, each.high] for each in contrasts] == case["comparisons"]
    for contrast, tail in zip(contrasts, case["tails"], strict=True):
        if tail:
            assert_tail(contrast.tail, tail)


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
