"""The agreement table, version 3: a judge against gold ratings. It feeds no decision.

Alpha is the interval form in Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011).
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from omk_stats.bootstrap import Series, interval, resample
from omk_stats.estimate import Resampling
from omk_stats.lineage import Node, NodeStatus
from omk_stats.numbers import mean, pearson, round4, total
from omk_stats.records import Record, digest, fingerprint

NAME, VERSION = "agreement-table", 3
MOST_TERMS = 1 << 24  # of a sum over all pairs of distinct values; a longer one takes its closed form

Scale = tuple[float, float]


class Method(Resampling, frozen=True):
    clusters: bool  # whether pairs that share a cluster are resampled together
    agreement_interval: Literal["fixed-expected", "recomputed"]  # the expected disagreement in each draw


class Pair(Record, frozen=True):
    sample: str
    gold: float | None
    judge: float | None
    reason: str | None = None  # why it drops out; if None, it has both ratings
    cluster: str | None = None  # pairs that share one are resampled together
    sources: tuple[str, ...] = ()  # the fingerprints of the dimension rows behind `judge`


class Statistic(Record, frozen=True):
    value: float | None
    reason: str | None = None


class Interval(Record, frozen=True):
    low: float | None
    high: float | None
    draws: int
    observed_draws: int
    reason: str | None = None
    guard: str | None = None  # its code, if one took effect


class AgreementTable(Record, frozen=True):
    node: Node
    planned: int  # `pairs`, and all that dropped out
    pairs: int
    dropped: dict[str, int]  # by reason code
    alpha: Statistic
    interval: Interval
    weighted_kappa: Statistic
    pearson: Statistic
    offset: float | None  # the mean of judge minus gold


class Raw(NamedTuple):
    expected: float  # disagreement
    alpha: float | None
    kappa: float | None
    pearson: float | None


def agreement_table(
    rows: Sequence[Pair], scale: Scale, method: Method, parents: Sequence[Node] = ()
) -> AgreementTable:
    """Take the rows in sample order. Raise ValueError if a complete pair is off the scale."""
    kept = [row for row in rows if row.reason is None]
    gold = [row.gold for row in kept if row.gold is not None]
    judge = [row.judge for row in kept if row.judge is not None]
    if not all(scale[0] <= rating <= scale[1] for rating in gold + judge):
        raise ValueError(f"a rating is outside {scale[0]:g} to {scale[1]:g}")
    enough = len(kept) > 1
    raw = unrounded(gold, judge, scale) if enough else Raw(0, None, None, None)

    def statistic(value: float | None, reason: str = "agreement-statistic-undefined") -> Statistic:
        if value is None:
            return Statistic(None, reason if enough else "agreement-insufficient-pairs")
        return Statistic(round4(value))

    if raw.alpha is None or raw.alpha == 1:
        why = "point-unobserved" if raw.alpha is None else "bootstrap-not-applicable-perfect"
        bounds = Interval(None, None, method.resamples, 0, f"agreement-{why}")
    else:
        units = [row.cluster if method.clusters and row.cluster else at for at, row in enumerate(kept)]
        bounds = _interval(gold, judge, units, raw.expected, method)
    named = digest([NAME, VERSION, scale, method, [each.digest for each in parents], fingerprint(rows)])
    status: NodeStatus = "inconclusive" if raw.alpha is None else "completed"
    return AgreementTable(
        Node(NAME, VERSION, tuple(each.name for each in parents), status, named),
        len(rows),
        len(kept),
        dict(sorted(Counter(row.reason for row in rows if row.reason).items())),
        statistic(raw.alpha, "agreement-zero-expected-disagreement"),
        bounds,
        statistic(raw.kappa),
        statistic(raw.pearson),
        round4(mean(judge) - mean(gold)) if kept else None,
    )


def unrounded(gold: Sequence[float], judge: Sequence[float], scale: Scale) -> Raw:
    n, widest = len(gold), (scale[1] - scale[0]) * (scale[1] - scale[0])
    squares = [(g - j) * (g - j) for g, j in zip(gold, judge, strict=True)]
    pooled = Counter(rating for pair in zip(gold, judge, strict=True) for rating in pair)
    expected = _crossed(pooled, pooled) / (2 * n * (2 * n - 1))
    chance = _crossed(Counter(gold), Counter(judge), widest) / (n * n)
    kappa = None if chance == 1 else (mean([1 - each / widest for each in squares]) - chance) / (1 - chance)
    return Raw(expected, 1 - mean(squares) / expected if expected else None, kappa, pearson(gold, judge))


def _crossed(outer: Counter[float], inner: Counter[float], widest: float = 0) -> float:
    """Over every two ratings, the sum of their squared distance d, or else of 1 − d/widest."""
    if len(outer) * len(inner) > MOST_TERMS:
        sides, count = [[*each.elements()] for each in (outer, inner)], outer.total() * inner.total()
        centres = [mean(side) for side in sides]
        spread = total(
            mean([(x - m) * (x - m) for x in side]) for side, m in zip(sides, centres, strict=True)
        )
        distance = spread + (centres[0] - centres[1]) * (centres[0] - centres[1])
        return count * (1 - distance / widest if widest else distance)
    values, counts, running = np.array([*inner], float), np.array([*inner.values()], float), 0.0
    for value, times in outer.items():
        distances = np.square(value - values)
        terms = times * counts * (1 - distances / widest if widest else distances)
        terms[0] += running
        running = float(terms.cumsum()[-1])  # unlike `sum`, it adds from left to right
    return running


def _interval(
    gold: Sequence[float], judge: Sequence[float], units: Sequence[str | int], expected: float, method: Method
) -> Interval:
    centre, draws = mean([*gold, *judge]), method.resamples
    sums: dict[str | int, list[float]] = {}
    for g, j, unit in zip(gold, judge, units, strict=True):
        a, b = g - centre, j - centre
        terms = 1, (g - j) * (g - j), (a + b) / 2, (a * a + b * b) / 2
        sums[unit] = [x + y for x, y in zip(sums.get(unit, [0.0] * 4), terms, strict=True)]
    if len(sums) < 2:
        return Interval(None, None, draws, 0, "agreement-insufficient-clusters")
    size, *means = resample(
        [Series(each, len(sums)) for each in zip(*sums.values(), strict=True)], draws, method.seed
    )
    observed, first, second = (each / size for each in means)
    if method.agreement_interval == "fixed-expected":
        return Interval(*interval(np.clip(1 - observed / expected, -1, 1), method.alpha), draws, draws)
    ratings = 2 * len(sums) * size
    drawn = 2 * (second - first * first) * ratings / (ratings - 1)
    # A draw of one value alone has no alpha. Dropping it would hide that the result rests on a few pairs,
    # so it counts as −1 for the lower bound and as 1 for the upper.
    flat = drawn <= expected * 1e-12
    alphas = 1 - observed / np.where(flat, 1, drawn)
    low, high = (interval(np.where(flat, end, alphas), method.alpha)[at] for at, end in enumerate((-1, 1)))
    return Interval(low, high, draws, draws - int(flat.sum()), guard="agreement-interval-recomputed")
