"""Each estimator against a reference that shares no code with it."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from omk_stats import estimators, power
from omk_stats.estimate import critical_value, estimate_of, p_value

Z = float(stats.norm.isf(0.025))
quick = settings(max_examples=50)


def mean(values, limits, clusters=None):
    clusters = range(len(values)) if clusters is None else clusters
    return estimators.mean(np.array(values, float), np.array(clusters), limits)


def ends(test, z=Z):
    return test.end(z, -1), test.end(z, 1)


def paired(wins, losses, n):
    return mean([1] * wins + [-1] * losses + [0] * (n - wins - losses), (-1, 1))


def rate(passed, n):
    return mean([1] * passed + [0] * (n - passed), (0, 1))


def tango(wins, losses, n, claim):
    """Tango (1998), equations 24 to 26: the likeliest share of losses is the root of a quadratic."""
    b, c = -wins - losses + (2 * n - wins + losses) * claim, -losses * claim * (1 - claim)
    share = (math.sqrt(b * b - 8 * n * c) - b) / (4 * n)
    return (wins - losses - n * claim) / math.sqrt(n * (2 * share + claim * (1 - claim)))


def pearson_against_likeliest(x, unseen):
    """|Z| by brute force: search for the likeliest distribution with mean 0, on `x` and one more point."""
    support, seen = np.unique(x, return_counts=True)
    if unseen not in support:
        support, seen = np.append(support, unseen), np.append(seen, 0)
    fit = optimize.minimize(
        lambda p: -(seen * np.log(p)).sum() / len(x),
        np.full(len(support), 1 / len(support)),
        jac=lambda p: -seen / p / len(x),
        method="SLSQP",
        bounds=[(1e-12, 1)] * len(support),
        constraints=optimize.LinearConstraint([np.ones(len(support)), support], [1, 0], [1, 0]),
        options={"ftol": 1e-14, "maxiter": 500},
    )
    expected = len(x) * fit.x
    return math.sqrt(((seen - expected) ** 2 / expected).sum())


@pytest.mark.parametrize("n", [1, 2, 7, 30, 1319])
@pytest.mark.parametrize("level", [0.025, 0.0005])
def test_one_rate_has_wilsons_interval(n, level):
    for passed in {0, 1, n // 3, n - 1, n}:
        wilson = stats.binomtest(passed, n).proportion_ci(1 - 2 * level, "wilson")
        assert ends(rate(passed, n), critical_value(level)) == pytest.approx(tuple(wilson), abs=1e-9)


@pytest.mark.parametrize("n", [1, 5, 12, 200])
def test_paired_passes_have_tangos_interval(n):
    def upper(wins, losses):
        if wins == n:
            return 1
        start = (wins - losses) / n + 1e-9
        return optimize.brentq(lambda claim: tango(wins, losses, n, claim) + Z, start, 1 - 1e-12, xtol=1e-13)

    counts = range(0, n + 1, 1 + n // 15)
    for wins, losses in ((a, b) for a in counts for b in counts if a + b <= n):
        wanted = -upper(losses, wins), upper(wins, losses)
        assert ends(paired(wins, losses, n)) == pytest.approx(wanted, abs=1e-8)


@pytest.mark.parametrize(("wins", "losses"), [(209, 152), (30, 20), (360, 76), (5, 0)])
def test_the_p_value_on_passes_is_mcnemars(wins, losses):
    wanted = stats.chi2.sf((wins - losses) ** 2 / (wins + losses), 1)
    assert p_value(paired(wins, losses, 1319).z(0)) == pytest.approx(wanted, rel=1e-5, abs=0)


def test_a_p_value_is_never_zero_and_all_ties_prove_nothing():
    assert (p_value(paired(5000, 0, 5000).z(0)), p_value(paired(0, 0, 30).z(0))) == (1e-300, 1)


SCORES = [2] * 6 + [1] * 20 + [0] * 18 + [-1] * 6


@pytest.mark.parametrize(
    ("test", "low", "high"),
    [
        (paired(0, 0, 30), -0.1135, 0.1135),
        (paired(5, 0, 20), 0.0486, 0.4687),
        (paired(209, 152, 1319), 0.0151, 0.0715),
        (mean(SCORES, (-2, 2)), 0.2783, 0.7580),
        (mean(SCORES, (-4, 4)), 0.1975, 0.7683),
    ],
)
def test_worked_examples(test, low, high):
    assert ends(test) == pytest.approx((low, high), abs=5e-5)


@pytest.mark.parametrize(
    ("new", "old", "low", "high"),
    # Newcombe, Statistics in Medicine 17 (1998), table II, method 10.
    [
        ((56, 70), (48, 80), 0.0524, 0.3339),
        ((9, 10), (3, 10), 0.1705, 0.8090),
        ((5, 56), (0, 29), -0.0381, 0.1926),
        ((0, 10), (0, 20), -0.1611, 0.2775),
        ((10, 10), (0, 20), 0.6791, 1),
    ],
)
def test_unpaired_rates_have_newcombes_interval(new, old, low, high):
    test = estimators.Unpaired(rate(*old), rate(*new))
    assert ends(test) == pytest.approx((low, high), abs=5e-5)
    assert test.z(test.end(Z, -1)) == pytest.approx(Z)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("clustered", [False, True])
def test_at_each_end_pearsons_statistic_against_the_likeliest_distribution_is_critical(seed, clustered):
    rng = np.random.default_rng(seed)
    values, swing = rng.integers(-1, 3, 40), (2, 4)[seed % 2]
    clusters = rng.integers(0, 12, 40) if clustered else np.arange(40)
    groups = [values[clusters == each] for each in set(clusters)]
    k = sum(len(each) ** 2 for each in groups) / 40
    for side, claim in zip((1, -1), ends(mean(values, (-swing, swing), clusters)), strict=True):
        x = side * np.array([(each - claim).sum() for each in groups])
        unseen = min(-k * (swing + side * claim), x.min())
        assert pearson_against_likeliest(x, unseen) == pytest.approx(Z, abs=1e-3)


def test_copies_in_a_cluster_add_nothing():
    copies = mean(np.repeat(SCORES, 5), (-2, 2), np.repeat(range(50), 5))
    assert ends(copies) == pytest.approx(ends(mean(SCORES, (-2, 2))))


def test_plenty_of_scores_cost_little_more_than_a_t_interval():
    values = [-2, -1, 0, 0, 1, 2] * 50
    assert (
        0.99 < ends(mean(values, (-2, 2)))[1] / stats.ttest_1samp(values, 0).confidence_interval()[1] < 1.06
    )


@pytest.mark.parametrize("n", [20, 100])
def test_ties_do_not_hide_rare_failures(n):
    """The exact chance that the low end is too high, for any share of outright failures among ties."""
    lows = [paired(0, k, n).end(Z, -1) for k in range(n + 1)]
    for share in (at / 200 for at in range(1, 60)):
        assert stats.binom.pmf([k for k, low in enumerate(lows) if low > -share], n, share).sum() < 0.04


def amounts(n, seed=0):
    rng = np.random.default_rng(seed)
    old = rng.lognormal(0, 0.5, n)
    return old, 1.2 * old * rng.lognormal(0, 0.3, n), np.arange(n)


def test_a_ratio_of_means_tests_the_treatment_less_that_multiple_of_the_control():
    old, new, units = amounts(25)
    test = estimators.ratio_of_means(old, new, units)
    assert test.estimate == pytest.approx(new.sum() / old.sum() - 1)
    for side, claim in zip((1, -1), ends(test), strict=True):
        x = side * (new - (1 + claim) * old)
        assert pearson_against_likeliest(x, -abs(x).max()) == pytest.approx(Z, abs=1e-3)
    assert ends(estimators.ratio_of_means(old * 1e-6, new * 1e-6, units)) == pytest.approx(ends(test))


def test_a_ratio_of_many_means_nears_fiellers_interval():
    old, new, units = amounts(3000)

    def excess(claim):
        return abs(stats.ttest_1samp(new - (1 + claim) * old, 0).statistic) - Z

    test = estimators.ratio_of_means(old, new, units)
    fieller = [optimize.brentq(excess, test.estimate, far) for far in (0, 1)]
    assert ends(test) == pytest.approx(fieller, abs=1e-3)


@pytest.mark.parametrize("q", [0.5, 0.95])
def test_a_ratio_of_quantiles_is_mcnemars_test_of_the_two_tails(q):
    old, new, units = amounts(400)

    def mcnemar(claim):
        undone = new / (1 + claim)
        tail = np.quantile([*old, *undone], q, method="inverted_cdf")
        wins, losses = ((undone > tail) & (old <= tail)).sum(), ((undone <= tail) & (old > tail)).sum()
        return (wins - losses) / math.sqrt(wins + losses)

    test = estimators.ratio_of_quantiles(old, new, units, q)
    claims = np.linspace(-0.5, 1.5, 21)
    assert [*map(test.z, claims)] == pytest.approx([*map(mcnemar, claims)])
    low, high = ends(test)
    assert mcnemar(low - 1e-6) > Z >= mcnemar(low + 1e-6)
    assert mcnemar(high - 1e-6) >= -Z > mcnemar(high + 1e-6)


def test_a_quantile_lies_between_the_order_statistics_that_wilsons_test_allows():
    values = np.sort(amounts(200)[0])
    allowed = [below for below in range(200) if abs(below - 190) <= Z * math.sqrt(200 * 0.95 * 0.05)]
    test = estimators.quantile(values, np.arange(200), 0.95)
    assert (test.estimate, *ends(test)) == pytest.approx(values[[189, allowed[0] - 1, allowed[-1]]])


def test_unpaired_quantiles_take_no_more_passes_than_there_are_values(monkeypatch):
    passes, statistic = [], estimators.statistic
    monkeypatch.setattr(estimators, "statistic", lambda *each: passes.append(1) or statistic(*each))
    old, new, units = amounts(100)
    test = estimators.Unpaired(
        *(estimators.quantile(each, units, 0.95) for each in (old, new)), relative=True
    )
    assert test.z(0) > 0 and len(passes) <= 202


def test_too_few_values_leave_a_high_quantile_unbounded():
    assert estimate_of(estimators.ratio_of_quantiles(*amounts(20), 0.95), Z).high is None


def test_the_jackknife_of_a_mean_is_the_test_of_that_mean():
    changes = np.array([1] * 12 + [-1] * 3 + [0] * 25)
    without = np.array([np.delete(changes, at).mean() for at in range(40)])
    assert ends(estimators.corpus_change(changes.mean(), without)) == pytest.approx(ends(paired(12, 3, 40)))


def test_a_corpus_figure_has_about_the_jackknifes_standard_error():
    rng = np.random.default_rng(0)
    truth = rng.random(600) < 0.4
    old, new = (truth ^ (rng.random(600) < wrong) for wrong in (0.3, 0.2))

    def change(kept):
        before, after = (
            2 * (x & truth)[kept].sum() / (x[kept].sum() + truth[kept].sum()) for x in (old, new)
        )
        return after - before

    whole, without = change(slice(None)), np.array([change(np.arange(600) != at) for at in range(600)])
    reach = Z * math.sqrt(599 * without.var())
    assert ends(estimators.corpus_change(whole, without)) == pytest.approx(
        (whole - reach, whole + reach), abs=0.03 * reach
    )


CHANGES = st.lists(
    st.tuples(st.integers(-8, 8).map(lambda n: n / 2), st.integers(0, 9)), min_size=1, max_size=25
)
CLAIMS = st.floats(-3.99, 3.99)


@given(CHANGES, CLAIMS, CLAIMS, st.booleans())
def test_z_falls_with_the_claim_and_rises_with_each_value(rows, one, other, clustered):
    values, clusters = zip(*rows, strict=True)
    test, raised = (
        mean(each, (-4, 4), clusters if clustered else None)
        for each in (values, [min(values[0] + 1, 4), *values[1:]])
    )
    assert test.z(min(one, other)) >= test.z(max(one, other)) - 1e-7
    assert raised.z(one) >= test.z(one) - 1e-7


@quick
@given(CHANGES, st.sampled_from([0.5, Z, 4]))
def test_an_interval_holds_its_estimate_stays_in_range_and_mirrors(rows, z):
    values, clusters = map(np.array, zip(*rows, strict=True))
    low, high = ends(mean(values, (-4, 4), clusters), z)
    assert -4 - 1e-12 <= low <= values.mean() <= high <= 4 + 1e-12 and low < high
    assert ends(mean(-values, (-4, 4), clusters), z) == pytest.approx((-high, -low), abs=1e-8)


AMOUNT = st.sampled_from([0.0, 0.0, 1e-7, 1.0, 1.0, 3.0, 1e5])


@quick
@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(AMOUNT, AMOUNT, st.integers(0, 9)), min_size=1, max_size=12))
def test_no_amounts_give_a_nan_or_an_interval_without_its_estimate(rows):
    old, new, clusters = map(np.array, zip(*rows, strict=True))
    means = [estimators.mean(each, clusters, None)._replace(least=0.0) for each in (old, new)]
    tails = [estimators.quantile(each, clusters, 0.95) for each in (old, new)]
    for test in (
        estimators.ratio_of_means(old, new, clusters),
        estimators.ratio_of_quantiles(old, new, clusters, 0.95),
        estimators.Unpaired(*means, relative=True),
        estimators.Unpaired(*tails, relative=True),
        *means,
        *tails,
    ):
        low, high = ends(test)
        assert low <= test.estimate <= high and not math.isnan(test.z(0))


@pytest.mark.parametrize("n", [60, 400])
def test_the_detectable_effect_is_found_about_as_often_as_promised(n):
    """Summed over every data set in which a quarter of the passes differ. At 0, Z is McNemar's."""
    gain = power.detectable(n, 0.5, 1, Z, 0.8)
    differ = np.arange(1, n + 1)
    found = stats.binom.sf((differ + Z * np.sqrt(differ)) / 2, differ, (0.25 + gain) / 0.5)
    assert 0.79 < (stats.binom.pmf(differ, n, 0.25) * found).sum() < 0.92


def test_the_nearest_end_is_that_of_all_ties():
    assert power.nearest_end(30, 1, Z) == pytest.approx(paired(0, 0, 30).end(Z, 1))


def test_two_unpaired_units_show_nothing():
    arms = (estimators.mean(np.full(2, value), np.arange(2), (0, 1)) for value in (0.0, 1.0))
    assert estimators.Unpaired(*arms).end(1.96, -1) < 0
