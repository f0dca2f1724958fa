import json
import random
from pathlib import Path

import krippendorff
import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from omk_stats import agreement
from omk_stats.agreement import Method, Pair, agreement_table, unrounded
from omk_stats.bootstrap import indices, stream
from omk_stats.lineage import Node

CASES = json.loads((Path(__file__).parents[2] / "fixtures/reference/agreement.json").read_text())["cases"]
REFERENCE = Method(0.05, 1000, 20260616, clusters=False, agreement_interval="fixed-expected")
GUARDED = Method(0.05, 1000, 20260616, clusters=True, agreement_interval="recomputed")


def pairs(ratings):
    return [Pair(str(at), *each) for at, each in enumerate(ratings)]


def noisy(n, seed=0):
    rng = random.Random(seed)
    return [(true := rng.uniform(2, 4), true + rng.uniform(-0.6, 1)) for _ in range(n)]


def draw_by_draw(ratings, method):
    """The reference has no bounds where a draw has no alpha. Such a draw counts as −1 below, and 1 above."""
    words = stream(method.seed, np.arange(method.resamples * len(ratings)) + 1)
    draws = np.array(ratings)[indices(words, len(ratings)).reshape(method.resamples, -1)]
    alphas = [
        krippendorff.alpha(draw.T, level_of_measurement="interval") if np.ptp(draw) else np.nan
        for draw in draws
    ]
    ends = (-1, method.alpha / 2), (1, 1 - method.alpha / 2)
    return tuple(np.quantile(np.nan_to_num(alphas, nan=end), level) for end, level in ends)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_figures(case):
    rows, scale = pairs(case["ratings"]), tuple(case["scale"])
    sealed = {key: case[key] for key in ("resamples", "alpha", "seed") if key in case}
    table = agreement_table(rows, scale, replace(REFERENCE, **sealed))
    found, bounds = (table.alpha, table.weighted_kappa, table.pearson), table.interval
    assert [[each.value, each.reason] for each in found] == case["statistics"]
    assert [bounds.low, bounds.high, bounds.observed_draws, bounds.reason] == case["interval"]
    if rows:
        assert list(unrounded(*zip(*case["ratings"], strict=True), scale)[1:]) == case["unrounded"]
    bounds = agreement_table(rows, scale, guarded := replace(GUARDED, **sealed)).interval
    if case["recomputed"]:
        low, high, undefined = case["recomputed"]
        assert bounds.draws - bounds.observed_draws == undefined
        wanted = pytest.approx(draw_by_draw(case["ratings"], guarded), abs=1e-4) if undefined else (low, high)
        assert (bounds.low, bounds.high) == wanted
    else:
        assert [bounds.low, bounds.high, bounds.observed_draws, bounds.reason] == case["interval"]


@pytest.mark.parametrize("most_terms", [0, 1 << 24])
def test_against_other_libraries(most_terms, monkeypatch):
    monkeypatch.setattr(agreement, "MOST_TERMS", most_terms)
    gold, judge = np.array(noisy(60)).T
    kappa = 1 - np.mean((gold - judge) ** 2) / np.mean((gold[:, None] - judge) ** 2)
    alpha = krippendorff.alpha([gold, judge], level_of_measurement="interval")
    wanted = alpha, kappa, stats.pearsonr(gold, judge).statistic
    assert unrounded(gold.tolist(), judge.tolist(), (1, 5))[1:] == pytest.approx(wanted, abs=1e-12)


def test_agreement_that_rests_on_one_pair_is_not_shown():
    table = agreement_table(pairs([(5, 5)] * 29 + [(1, 2)]), (1, 5), GUARDED)
    assert table.alpha.value > 0.95
    assert (table.interval.low, table.interval.high) == (-1, 1)
    assert table.interval.guard == "agreement-interval-recomputed"


def test_copies_in_a_cluster_do_not_narrow_the_interval():
    once = pairs(noisy(30))
    copies = [replace(row, cluster=row.sample) for row in once for _ in range(5)]
    plain, clustered = (agreement_table(rows, (1, 5), GUARDED).interval for rows in (once, copies))
    assert (clustered.low, clustered.high) == pytest.approx((plain.low, plain.high), abs=0.01)
    assert agreement_table(copies[:5], (1, 5), GUARDED).interval.reason == "agreement-insufficient-clusters"


def test_coverage_and_lineage():
    rows = [*pairs(noisy(3)), Pair("lost", 3, None, "dimension-unobserved")]
    parent = Node("dimension-table", 2, (), "completed", "sha256:a")
    table = agreement_table(rows, (1, 5), GUARDED, [parent])
    assert (table.planned, table.pairs, table.dropped) == (4, 3, {"dimension-unobserved": 1})
    others = [
        agreement_table(rows[:3], (1, 5), GUARDED, [parent]),
        agreement_table(rows, (1, 5), REFERENCE, [parent]),
        agreement_table(rows, (1, 5), GUARDED, [replace(parent, digest="sha256:b")]),
    ]
    assert table.node.digest not in [each.node.digest for each in others]
    with pytest.raises(ValueError, match="outside 1 to 5"):
        agreement_table(pairs([(0, 1)]), (1, 5), GUARDED)
