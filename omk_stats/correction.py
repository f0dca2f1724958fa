"""A judge's difference, corrected by human ratings of a random subset of the units.

The estimate is prediction-powered inference with power tuning (Angelopoulos, Duchi and Zrnic,
arXiv:2311.01453). The judge only predicts the ratings, so a bad judge costs width and not coverage.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from omk_stats import family
from omk_stats.analysis import Bound, Comparison, Correction
from omk_stats.betting import GRID, REACH
from omk_stats.design import Case, Design
from omk_stats.method import Method, Subset
from omk_stats.numbers import mean, round4, total
from omk_stats.power import z
from omk_stats.scores import Score, Scores


class Powered(NamedTuple):
    estimate: float
    variance: float  # of the estimate
    skew: float  # the third central moment of what the judge leaves unexplained, over the second
    weight: float  # of the judge: 0 is the ratings alone


def powered(human: Sequence[float], judge: Sequence[float], unrated: Sequence[float]) -> Powered:
    """The mean of `human` in the population. `judge` is of the same units, and `unrated` of the others."""
    n, rest, both = len(human), len(unrated), [*judge, *unrated]
    spread = _covariance(both, both) * (n + rest) / (n + rest - 1) if rest else 0.0
    if spread < 1e-12:  # a constant judge predicts nothing
        return Powered(mean(human), _covariance(human, human) / n, _skew(human), 0.0)
    weight = min(max(_covariance(human, judge) / ((1 + n / rest) * spread), 0.0), 1.0)
    errors = [y - weight * f for y, f in zip(human, judge, strict=True)]
    variance = _covariance(errors, errors) / n + weight * weight * _covariance(unrated, unrated) / rest
    return Powered(mean(errors) + weight * mean(unrated), variance, _skew(errors), weight)


def bound(estimate: float, variance: float, skew: float, rated: int, level: float) -> Bound:
    """A score interval: each end is tested with the variance that it would imply. Wilson's is a case of it.

    Thirty ratings can all be ties though one output in ten fails outright, so the variance that was seen
    is not enough. At a distance d, a unit's variance s² is taken to be s² + g·d − d². At the worst, units
    move to the end of the scale, r away, and g is r − s²/r; if they move as the ratings lean, g is their
    skew. The mean of the two is used, and no end is nearer than it would be if every rating were a tie.
    """
    estimate, critical = min(max(estimate, -REACH), REACH), z(level / 2)
    seen, k = variance * rated, critical * critical / rated

    def distance(sign: int) -> float:
        if (r := REACH - sign * estimate) < 1e-9:
            return 0.0
        worst = r - seen / r
        half = k * (worst + min(max(sign * skew, 0.0), worst)) / 4
        return max(half + math.sqrt(half * half + (1 + k) * k * seen), k * r) / (1 + k)

    low, high = estimate - distance(-1), estimate + distance(1)
    return Bound(round4(estimate), math.floor(low * GRID) / GRID, math.ceil(high * GRID) / GRID, rated)


def drawn(design: Design, method: Method, units: int) -> list[Case]:
    """The samples of that many units, chosen by the seed alone. A larger draw holds every smaller one."""

    def unit(case: Case) -> str:
        return case.cluster if method.clusters else case.id

    def rank(name: str) -> bytes:
        return hashlib.sha256(f"ratings {method.seed} {name}".encode()).digest()

    chosen = {*sorted({*map(unit, design.cases)}, key=rank)[:units]}
    return [case for case in design.cases if unit(case) in chosen]


def correct(
    each: Comparison, scores: Mapping[str, Scores], design: Design, method: Method, subset: Subset
) -> Comparison:
    """Reads each sample's first trial. What is unobserved and unrated counts as the worst for a gain."""
    chosen = {case.id for case in drawn(design, method, subset.units)}
    once, judged, rated, bias = replace(design, trials=1), [], [], {}
    for name, best in (each.control, True), (each.treatment, False):
        ratings, seen = subset.ratings.get(name, {}), scores[name][:: design.trials]
        bounded = [(score.ceiling if best else score.floor) or score for score in seen]
        humans, gaps = [], []
        for case, own, score in zip(design.cases, seen, bounded, strict=True):
            rating, judge = ratings.get(case.id), own.layers[-1]
            humans.append(_composite(score, rating) if case.id in chosen else None)
            gaps.append(None if rating is None or judge is None else judge - rating)
        judged.append(family.blocks([score.composite for score in bounded], once, method))
        rated.append(family.blocks(humans, once, method))
        bias[name] = _interval(family.means(family.blocks(gaps, once, method)), [], [], method.alpha)[0]
    judge_by_unit, human_by_unit = _differences(*judged), _differences(*rated)
    human = list(human_by_unit.values())
    predicted = [judge_by_unit.pop(key) for key in human_by_unit]
    corrected, weight = _interval(human, predicted, list(judge_by_unit.values()), each.level)
    alone, _ = _interval(human, [], [], each.level)
    return replace(each, ratings=Correction(corrected, alone, round4(weight), bias))


def _interval(
    human: Sequence[float], judge: Sequence[float], unrated: Sequence[float], level: float
) -> tuple[Bound, float]:
    if not human:
        return Bound(None, None, None, 0), 0.0
    estimate, variance, skew, weight = powered(human, judge, unrated)
    return bound(estimate, variance, skew, len(human), level), weight


def _composite(score: Score, rating: float | None) -> float | None:
    """With the rating in the place of the judge layer."""
    if rating is None:
        return score.composite
    return mean([*(layer for layer in score.layers[:-1] if layer is not None), rating])


def _differences(control: family.Blocks, treatment: family.Blocks) -> dict[str, float]:
    return {key: block.mean - control[key].mean for key, block in treatment.items() if key in control}


def _skew(xs: Sequence[float]) -> float:
    centre, spread = mean(xs), _covariance(xs, xs)
    return _covariance(xs, [(x - centre) * (x - centre) for x in xs]) / spread if spread > 1e-12 else 0.0


def _covariance(xs: Sequence[float], ys: Sequence[float]) -> float:
    mx, my = mean(xs), mean(ys)
    return total((x - mx) * (y - my) for x, y in zip(xs, ys, strict=True)) / len(xs)
