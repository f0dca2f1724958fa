"""How often the 95% interval of a change holds the truth.

This takes many more data sets than a verdict's rate does, so it calls the policy's `estimates.compare` and
skips the rest of the analysis.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import product

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import stats

from benchmarks.calibration import models
from benchmarks.calibration.pipeline import COST, LATENCY, SCORE, Suite
from benchmarks.calibration.rows import Row, draws, exact, rate
from omk_policy.release import Metric, Policy, estimates
from omk_policy.release.values import Values
from omk_stats.classification import jackknife
from omk_stats.estimators import Clusters
from omk_stats.score_test import Floats

COVERAGE, QUANTILE_COVERAGE, WIDTH = 0.925, 0.91, 1.06
NEGLIGIBLE = 1e-6  # counts that are less likely are not analysed, and are taken as not covered
Interval = tuple[float, float]


def study(scale: float) -> Iterator[Row]:
    for part in _passes, _scores, _amounts, _quantiles, _classifiers, _widths:
        yield from part(scale)


def interval(policy: Policy, data: Floats, clusters: Clusters | None = None) -> Interval:
    rows = np.arange(data.shape[1])
    old, new = (Values(rows, rows, rows if clusters is None else clusters, x, x, x) for x in data)
    found = estimates.compare(policy, policy.primary_rule, old, new, None, worst_case=False)
    return -math.inf if found.low is None else found.low, math.inf if found.high is None else found.high


def classifier_interval(policy: Policy, labels: NDArray[np.intp], clusters: Clusters) -> Interval:
    rows, (truth, *answers) = np.arange(labels.shape[1]), labels
    old, new = (Values(rows, rows, clusters, *[1.0 * (each == truth)] * 3, truth, each) for each in answers)
    found = estimates.compare(policy, policy.primary_rule, old, new, None, worst_case=False)
    return found.low, found.high


def _covered(what: str, intervals: Iterable[Interval], truth: float, least: float = COVERAGE) -> Row:
    lows, highs = np.array(list(intervals)).T
    row = rate(what, (lows <= truth) & (truth <= highs), least=least)
    return row._replace(measured=f"{row.measured} (low end too high: {(lows > truth).mean():.1%})")


def _simulated(
    what: str,
    policy: Policy,
    draw: Callable[[Generator], Floats],
    truth: float,
    scale: float,
    clusters: Clusters | None = None,
    least: float = COVERAGE,
) -> Row:
    runs = 1000 if policy.primary.quantile is None else 400
    return _covered(
        what, (interval(policy, draw(rng), clusters) for rng in draws(what, runs, scale)), truth, least
    )


def _passes(scale: float) -> Iterator[Row]:
    policy, shares = Suite(2).policy, (0, 0.005, 0.02, 0.05, 0.08, 0.15, 0.3, 0.45)

    @cache
    def counted(n: int, wins: int, losses: int) -> Interval:
        return interval(policy, models.counted_passes(n, wins, losses))

    def chances(n: int, win: float, loss: float) -> tuple[float, float]:
        every = models.chances_of_counts(n, win, loss)
        likely = every > NEGLIGIBLE
        lows, highs = np.array([counted(n, *each) for each in np.argwhere(likely).tolist()]).T
        too_high, too_low = lows > win - loss, highs < win - loss
        return every[likely][~too_high & ~too_low].sum(), every[likely][too_high].sum()

    for n, own in (10, shares), (20, shares), (50, shares), (100, shares[:6]), (500, shares[:4]):
        covered, too_high = np.array([chances(n, *each) for each in product(own, own)]).T
        row = exact(
            f"{n} paired passes, the worst of {len(covered)} pairs of rates", covered.min(), least=COVERAGE
        )
        yield row._replace(measured=f"{row.measured} (low end too high: {too_high.max():.1%})")
    unpaired = Suite(2, design="independent").policy
    for n, rates in (20, (0.6, 0.8)), (100, (0.95, 0.9)):

        def draw(rng: Generator, n: int = n, rates: tuple[float, float] = rates) -> Floats:
            return (rng.random((2, n)) < np.array(rates)[:, None]).astype(float)

        yield _simulated(f"{n} unpaired passes", unpaired, draw, rates[1] - rates[0], scale)


def _scores(scale: float) -> Iterator[Row]:
    half, whole = Suite(2, [SCORE]).policy, Suite(2, [SCORE], non_inferiority=0.2).policy
    unpaired = Suite(2, [SCORE], design="independent").policy
    for model in models.ordinal, models.skewed:
        name, truth = model.__name__, models.true_gain(model, 0.3)
        for n in 10, 50, 400:
            yield _simulated(
                f"{n} {name} scores, half range", half, partial(model, n=n, shift=0.3), truth, scale
            )
        for n in 10, 1000:

            def trials(rng: Generator, n: int = n, model: models.Scores = model) -> Floats:
                return model(rng, 3 * n, 0.3, np.arange(3 * n) // 3).reshape(2, n, 3).mean(axis=2)

            yield _simulated(f"{n} {name} scores, whole range, 3 trials", whole, trials, truth, scale)
        for units, even in (10, False), (30, True), (200, False):
            clusters = models.clustered(units, even=even)
            what = f"{units} {'even' if even else 'uneven'} clusters of {name} scores, half range"
            yield _simulated(
                what,
                half,
                partial(model, n=len(clusters), shift=0.3, clusters=clusters),
                truth,
                scale,
                clusters,
            )

        def apart(rng: Generator, model: models.Scores = model) -> Floats:
            return np.array([model(rng, 50, 0.3)[arm] for arm in (0, 1)])

        yield _simulated(f"50 unpaired {name} scores", unpaired, apart, truth, scale)


def _amounts(scale: float) -> Iterator[Row]:
    policy, unpaired = (
        Suite(2, [COST], primary=COST, design=each).policy for each in ("paired", "independent")
    )
    for n, sigma in (20, 0.5), (20, 1.5), (200, 1.5), (1000, 1):
        yield _simulated(
            f"{n} lognormal costs, σ = {sigma}",
            policy,
            partial(models.amounts, n=n, sigmas=(sigma, sigma)),
            0,
            scale,
        )
    yield _simulated(
        "50 unpaired costs, σ = 1", unpaired, lambda rng: np.exp(rng.normal(size=(2, 50))), 0, scale
    )
    for n in 50, 200:

        def spiky(rng: Generator, n: int = n) -> Floats:
            return models.amounts(rng, n, (0.5, 0.5)) * np.where(rng.random((2, n)) < [[0], [0.02]], 20, 1)

        what = f"Known limit: 2% of the treatment's {n} calls cost 20 times more"
        yield _simulated(what, policy, spiky, 0.02 * 19, scale, least=0)


def _quantiles(scale: float) -> Iterator[Row]:
    p95 = Suite(2, [LATENCY], primary="latency_p95").policy
    median = replace(p95, metrics={"latency_p95": replace(p95.primary, quantile=0.5)})
    for name, policy in ("Median", median), ("p95", p95):
        for units, spread, grouped in (20, 1, False), (100, 2, False), (1000, 2, False), (30, 2, True):
            clusters = models.clustered(units, even=False) if grouped else np.arange(units)
            draw = partial(models.amounts, n=len(clusters), sigmas=(0.5, 0.5 * spread), clusters=clusters)
            truth = math.exp(0.5 * (spread - 1) * stats.norm.ppf(policy.primary.quantile)) - 1
            what = f"{name} of {units} {'uneven clusters' if grouped else 'times'}, spread × {spread}"
            yield _simulated(what, policy, draw, truth, scale, clusters, QUANTILE_COVERAGE)
    unpaired = replace(p95, design="independent")
    what = "p95 of 200 unpaired times"
    yield _simulated(
        what, unpaired, lambda rng: np.exp(rng.normal(size=(2, 200))), 0, scale / 2, least=QUANTILE_COVERAGE
    )


def _classifiers(scale: float) -> Iterator[Row]:
    plain, classes = Suite(2).policy, tuple(map(str, range(models.CLASSES)))
    name, (truth, *answers) = plain.primary.name, models.labels(np.random.default_rng(0), 400_000, 0.3)
    for figure in "macro_f1", "precision", "f1":
        label = None if figure == "macro_f1" else classes[-1]  # the rarest
        metric = Metric(
            name, "classification", "%", "higher", (0, 1), 0, figure=figure, classes=classes, label=label
        )
        policy = replace(plain, metrics={name: metric})
        old, new = (jackknife(figure, len(classes) - 1, truth, each, truth).value for each in answers)
        for units, grouped in (30, False), (300, False), (30, True):
            clusters = models.clustered(units, even=False) if grouped else np.arange(units)
            what = f"{figure} of {units} {'uneven clusters' if grouped else 'samples'}"
            data = (models.labels(rng, len(clusters), 0.3, clusters) for rng in draws(what, 1000, scale))
            yield _covered(what, (classifier_interval(policy, each, clusters) for each in data), new - old)


def _widths(scale: float) -> Iterator[Row]:
    policy = Suite(2, [SCORE]).policy
    for model, n in product((models.ordinal, models.skewed), (200, 1000)):
        what, ratios = f"Width against a t interval: {n} {model.__name__} scores", []
        t = stats.t.ppf(0.975, n - 1)
        for rng in draws(what, 200, scale):
            data = model(rng, n, 0.3)
            low, high = interval(policy, data)
            ratios.append((high - low) / (2 * t * (data[1] - data[0]).std(ddof=1) / math.sqrt(n)))
        ratio = np.mean(ratios)
        yield Row(what, f"{ratio:.3f}", len(ratios), f"≤ {WIDTH}", "met" if ratio <= WIDTH else "MISSED")
