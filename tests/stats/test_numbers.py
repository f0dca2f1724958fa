"""Rounding, the bootstrap and its tails, against scipy or exact arithmetic."""

from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from omk_stats import bootstrap
from omk_stats.bootstrap import Series
from omk_stats.numbers import fixed, mean, pearson
from omk_stats.tails import clopper_pearson


def whole_numbers(n, low, high, seed=0):
    return np.random.default_rng(seed).integers(low, high + 1, n).tolist()


@given(st.floats(-5, 5) | st.integers(-80, 80).map(lambda n: n / 16), st.sampled_from([2, 3, 12]))
def test_fixed_rounds_the_exact_value_half_up(x, decimals):
    assert fixed(x, decimals) == float(Decimal(x).quantize(Decimal(10) ** -decimals, ROUND_HALF_UP))


def test_pearson():
    xs, ys = whole_numbers(30, 1, 5), whole_numbers(30, 1, 5, seed=1)
    assert pearson(xs, ys) == pytest.approx(stats.pearsonr(xs, ys).statistic)
    assert pearson(xs, [3] * 30) is None


def test_bootstrap_interval_is_near_scipys():
    values = np.random.default_rng(0).exponential(size=60)
    (draws,) = bootstrap.resample([Series(values.tolist(), 60)], 20_000, 1)
    expected = stats.bootstrap((values,), np.mean, n_resamples=20_000, method="percentile", rng=0)
    assert bootstrap.interval(draws, 0.05) == pytest.approx(tuple(expected.confidence_interval), abs=0.015)


@pytest.mark.parametrize("piece", [7, 64, 1 << 14])
def test_draws_are_plain_sums_however_the_work_is_cut_or_shared(piece, monkeypatch):
    monkeypatch.setattr(bootstrap, "PIECE", piece)
    columns = np.random.default_rng(0).random((3, 23)).tolist()
    picks = bootstrap.indices(bootstrap.stream(5, np.arange(1, 23 * 30 + 1)), 23).reshape(30, 23)
    found = bootstrap.resample([Series(values, 23) for values in columns], 30, 5)
    assert [draws.tolist() for draws in found] == [
        [mean([values[i] for i in draw]) for draw in picks] for values in columns
    ]


@pytest.mark.parametrize(
    ("x", "n"), [(0, 50), (1, 10**6), (7, 100), (250, 10_000), (5000, 10_000), (99, 100)]
)
def test_clopper_pearson(x, n):
    expected = stats.binomtest(x, n).proportion_ci(0.999)
    assert clopper_pearson(x, n, 0.999) == pytest.approx(tuple(expected), abs=1e-11)
