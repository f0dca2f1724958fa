"""Each estimator against scipy, exact arithmetic or its own promise."""

import math
import random
from collections import Counter
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from omk_stats import betting, bootstrap, exact, power
from omk_stats.bootstrap import Series
from omk_stats.numbers import fixed, mean, pearson
from omk_stats.tails import clopper_pearson
from tests.stats.runs import design_of, policy_of

METHOD = policy_of(design_of(1)).method
DRAWN = replace(METHOD, exact_size=0, resamples=40_000)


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


@pytest.mark.parametrize(
    ("wins", "losses", "p"),
    # GSM8K (Cobbe et al. 2021): two verifiers against 175B fine-tuning, on all questions and the first 200.
    [(209, 152, 0.003151), (30, 20, 0.2026), (360, 76, 2.891e-45), (52, 7, 1.359e-9)],
)
def test_sign_flip_on_passes_is_mcnemars_test(wins, losses, p):
    found = exact.sign_flip([400] * wins + [-400] * losses + [0] * 100, METHOD)
    assert found.exact
    assert float(f"{found.value:.4g}") == p
    assert found.value == pytest.approx(stats.binomtest(wins, wins + losses).pvalue, rel=1e-9, abs=0)


def test_sign_flip_stays_exact_and_positive_in_large_runs():
    assert exact.sign_flip([1] * 20_300 + [-1] * 20_000, METHOD) == (
        pytest.approx(stats.binomtest(20_300, 40_300).pvalue),
        True,
    )
    assert exact.sign_flip([1] * 5000, METHOD) == (1e-300, True)


@pytest.mark.parametrize("listed", [0, 20])
@pytest.mark.parametrize("seed", range(6))
def test_exact_tests_match_scipys_enumeration(seed, listed, monkeypatch):
    monkeypatch.setattr(exact, "LISTED", listed)
    control, treatment = whole_numbers(5, 0, 6, seed), whole_numbers(7, 1, 9, seed + 10)
    differences = [3 * d for d in whole_numbers(10, -4, 7, seed)]
    flips = stats.permutation_test((differences,), np.sum, permutation_type="samples")
    splits = stats.permutation_test((control, treatment), lambda a, b: sum(b))
    assert exact.sign_flip(differences, METHOD) == (pytest.approx(flips.pvalue), True)
    assert exact.permutation(control, treatment, METHOD) == (pytest.approx(splits.pvalue), True)
    assert exact.permutation(treatment, control, METHOD) == (pytest.approx(splits.pvalue), True)


def test_permutation_on_passes_is_fishers_test():
    found = exact.permutation([500] * 65 + [100] * 135, [500] * 110 + [100] * 90, METHOD)
    assert found == (pytest.approx(stats.fisher_exact([[65, 135], [110, 90]]).pvalue, rel=1e-9), True)


@pytest.mark.parametrize("seed", range(3))
def test_random_draws_approach_the_exact_p_value(seed):
    differences = whole_numbers(61, -30, 36, seed)
    control, treatment = whole_numbers(30, 0, 20, seed), whole_numbers(41, 1, 22, seed + 10)
    for test, data in ((exact.sign_flip, [differences]), (exact.permutation, [control, treatment])):
        assert test(*data, DRAWN) == (pytest.approx(test(*data, METHOD).value, abs=0.015), False)


def test_a_drawn_p_value_counts_the_data_as_one_draw():
    assert exact.sign_flip([*range(2, 100), -1], DRAWN) == (pytest.approx(2 / 40_001), False)


def test_all_ties_prove_nothing():
    assert exact.sign_flip([0] * 30, METHOD).value == exact.permutation([3] * 30, [3] * 30, METHOD).value == 1


def test_betting_bound_is_where_exact_wealth_crosses_the_goal():
    counts = {-4.0: 3, 0.0: 100, 1.0: 30, 4.0: 7}

    def wealth(claim):
        claim, shares = Fraction(claim), betting.stakes(140, 0.05)
        bets = [
            math.prod((1 + Fraction(f) * (int(d) - claim) / (claim + 4)) ** n for d, n in counts.items())
            for f in shares
        ]
        return sum(bets) / len(bets)

    low, high = betting.bounds(counts, 0.05)
    assert wealth(low) >= 40 > wealth(low + 0.0001)
    assert low < 46 / 140 < high


@pytest.mark.parametrize("n", [20, 100, 300])
@pytest.mark.parametrize(
    ("bad", "good", "chance"), [(-4, 0, 0.05), (-4, 4, 0.525), (-1, 0, 0.2), (-4, 1, 0.24)]
)
def test_betting_bound_keeps_its_error_rate(n, bad, good, chance):
    """Summed over every possible data set, with no simulation. Each of these has the mean -0.2."""
    wrong = [k for k in range(n + 1) if betting.lower_bound({bad: k, good: n - k}, 0.05) > -0.2]
    assert stats.binom.pmf(wrong, n, chance).sum() <= 0.025


def test_betting_bound_adapts_to_the_variance():
    widths = []
    for spread in (0.5, 1, 2):
        low, high = betting.bounds(Counter(random.Random(0).choices([-spread, spread], k=1000)), 0.05)
        widths.append(high - low)
        assert high - low < 1.7 * 2 * 1.96 * spread / math.sqrt(1000)
    assert widths == sorted(widths)


def test_betting_bounds_stay_on_the_scale():
    assert betting.bounds({4.0: 1}, 0.05)[1] == 4
    assert betting.bounds({-4.0: 1}, 0.05)[0] == -4


@pytest.mark.parametrize("n", [12, 40, 300])
def test_detectable_effect_has_the_power_of_a_t_test(n):
    shift = power.detectable(n, 1, 0.8, 0.05) * math.sqrt(n)
    assert stats.nct.sf(stats.t.isf(0.025, n - 1), n - 1, shift) == pytest.approx(0.8, abs=0.01)
