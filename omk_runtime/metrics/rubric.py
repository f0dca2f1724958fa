"""Judges' scores from 1 to 5: one metric for each dimension, and `rubric` for their weighted mean."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from omk_policy.release import Metric
from omk_policy.release.policy import RUBRIC
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, count_units
from omk_runtime.metrics.scores import HIGHEST, LOWEST, Score
from omk_runtime.plan.design import Design, Scheme

RESERVED = (RUBRIC,)

_SCORE = Metric(RUBRIC, "rubric", "points", "higher", (LOWEST, HIGHEST), units=0, graded=True)


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    def name_of(dimension: str) -> str:
        return (
            f"{RUBRIC}.{dimension}" if dimension in taken or dimension.startswith(f"{RUBRIC}.") else dimension
        )

    def names_of(scheme: Scheme) -> list[str]:
        names = [name_of(each.id) for each in scheme.dimensions]
        return [*names, RUBRIC] if any(name not in ignored for name in names) else names

    units = count_units(design, names_of)
    sources = {name_of(each.id): each.id for scheme in design.schemes for each in scheme.dimensions}
    for name, source in sources.items():
        yield replace(_SCORE, name=name, units=units[name], source=source)
    if parts := tuple(name for name in sources if name not in ignored):
        yield replace(_SCORE, units=units[RUBRIC], parts=parts, rank=4)


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    names = {metric.source: name for name, metric in metrics.items() if not metric.parts}
    parts = metrics[RUBRIC].leaves if RUBRIC in metrics else frozenset()

    def measure(output: ScoredOutput) -> Iterator[Value]:
        seen, worst, best, _ = output.scores
        total = value = least = most = 0.0
        for dimension in design.schemes[output.scheme].dimensions:
            name, source, weight = names[dimension.id], dimension.id, dimension.weight
            own = name, _consensus(seen, source), _consensus(worst, source), _consensus(best, source)
            yield own
            if name in parts:
                total, value = total + weight, value + weight * own[1]
                least, most = least + weight * own[2], most + weight * own[3]
        if total:
            yield RUBRIC, round(value / total, 9), round(least / total, 9), round(most / total, 9)

    return measure


def _consensus(score: Score, dimension: str) -> float:
    return score.dimensions[dimension].consensus or UNSEEN
