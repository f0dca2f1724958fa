"""Simulated readings, with a row for each arm, the control first, and a column for each sample."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.stats import binom

from omk_stats.estimators import Clusters
from omk_stats.score_test import Floats

Scores = Callable[..., Floats]  # `ordinal` or `skewed`
CLASSES = 5


def passes(rng: Generator, n: int, *gains: float) -> Floats:
    """Half the samples are a toss-up, so that a treatment and the control differ on a quarter."""
    chances = 0.5 + 2 * np.array([0, *gains])[:, None]
    tossed = rng.random((len(chances), n)) < chances
    return np.where(rng.random(n) < 0.5, tossed, rng.random(n) < 0.8).astype(float)


def counted_passes(n: int, wins: int, losses: int) -> Floats:
    data = np.ones((2, n))
    data[0, :wins] = data[1, wins : wins + losses] = 0
    return data


def chances_of_counts(n: int, win: float, loss: float) -> Floats:
    """The chance of each number of wins (rows) and of losses (columns), given those of one sample."""
    counts = np.arange(n + 1)
    wins = counts[:, None]
    return binom.pmf(wins, n, win) * binom.pmf(counts, n - wins, loss / (1 - win))


def ordinal(rng: Generator, n: int, shift: float = 0, clusters: Clusters | None = None) -> Floats:
    """A judge's whole score: the sample's level, plus each arm's noise."""
    level, noise = _normals(rng, n, clusters)
    return np.round(np.clip(3.7 + 0.4 * level + 0.5 * noise + [[-shift / 2], [shift / 2]], 1, 5))


def skewed(rng: Generator, n: int, shift: float = 0, clusters: Clusters | None = None) -> Floats:
    """Mostly 5, with a few 4s and a few outright failures."""
    level, noise = _normals(rng, n, clusters)
    latent = 0.6 * level + 0.8 * noise + [[-shift / 2], [shift / 2]]
    return np.where(latent > -0.85, 5.0, np.where(latent > -1.2, 4.0, 1.0))


def hidden_failures(rng: Generator, n: int) -> Floats:
    """Equal means: the treatment wins a point on 20% of the samples, and loses four on 5%."""
    luck = rng.random(n)
    return np.array([np.where(luck < 0.2, 4.0, 5.0), np.where(luck > 0.95, 1.0, 5.0)])


@cache
def true_gain(model: Scores, shift: float) -> float:
    old, new = model(np.random.default_rng(0), 1_000_000, shift).mean(axis=1)
    return float(new - old) if shift else 0.0


def amounts(
    rng: Generator, n: int, sigmas: Sequence[float] = (1, 1), clusters: Clusters | None = None
) -> Floats:
    """Lognormal costs or times with a median of 1, whose logarithms share half their variance."""
    level, noise = _normals(rng, n, clusters)
    return np.exp(np.array(sigmas)[:, None] * (level + noise) / np.sqrt(2))


def labels(rng: Generator, n: int, gain: float, clusters: Clusters | None = None) -> NDArray[np.intp]:
    """The true class, then each arm's answer. The classes are uneven."""
    truth = rng.choice(CLASSES, n, p=[0.4, 0.25, 0.15, 0.12, 0.08])
    level, noise = _normals(rng, n, clusters)
    right = level + noise + [[0], [gain]] > -0.75
    return np.vstack([truth, np.where(right, truth, (truth + rng.integers(1, CLASSES, (2, n))) % CLASSES)])


def clustered(units: int, *, even: bool) -> Clusters:
    """The cluster of each sample: all of size 5, or of sizes from 1 to 20."""
    return np.repeat(np.arange(units), 5 if even else np.resize([1, 1, 1, 2, 2, 3, 4, 6, 10, 20], units))


def _normals(rng: Generator, n: int, clusters: Clusters | None) -> tuple[Floats, Floats]:
    """A cluster's samples share their level, and 64% of the variance of each arm's noise."""
    level, noise = rng.normal(size=n), rng.normal(size=(2, n))
    if clusters is None:
        return level, noise
    return level[clusters], 0.8 * noise[:, clusters] + 0.6 * rng.normal(size=(2, n))
