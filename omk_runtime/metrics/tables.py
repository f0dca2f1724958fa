"""The scoring RFC's five tables, which lead from one output's readings to its composite score.

Their fields keep the RFC's words: a member is a judge, and a replicate is one of its repeats.
A row's `sources` are its lineage: the `source` of each reading, or the
fingerprint of each parent row.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

from omk_runtime.metrics.readings import NOT_APPLICABLE, Observed, Reading, Unobserved
from omk_runtime.plan.design import Criterion, Dimension
from omk_stats.numbers import fixed, mean, total
from omk_stats.records import Record, fingerprint


class ReplicateRow(Record, frozen=True):
    """One judge's repeated scores of one dimension."""

    dimension: str
    member: str
    sources: tuple[str, ...]
    coverage: dict[str, int]  # replicates by status, which add up to "planned"; "censored" overlaps them
    mean: float | None = None
    stddev: float | None = None
    reason: str | None = None  # why there is no value


class EnsembleRow(Record, frozen=True):
    """All the judges of one dimension."""

    dimension: str
    sources: tuple[str, ...]
    planned: int
    observed: int
    consensus: float | None = None
    reason: str | None = None
    mean_abs_diff: float | None = None
    pairs: int = 0
    agreement_reason: str | None = None


class DimensionRow(Record, frozen=True):
    """The weighted mean of all dimensions: the judge layer."""

    sources: tuple[str, ...]
    weights: tuple[float, ...]
    observed: int
    score: float | None = None
    reason: str | None = None


class LayerScore(Record, frozen=True):
    """The criteria of one layer. By status they add up to "declared"; "censored" and "passed" overlap."""

    counts: dict[str, int]
    weights: dict[str, float]
    score: float | None = None  # never for mixed sets
    reason: str | None = None


class AssertionRow(Record, frozen=True):
    sources: tuple[str, ...]
    layers: dict[str, LayerScore]


class CompositeRow(Record, frozen=True):
    sources: tuple[str, ...]
    layers: dict[str, float | None]  # those planned; None is missing, and left out of the mean
    score: float | None = None
    reason: str | None = None


class Rows(Record, frozen=True):
    """One output's part of each table. It is empty where nothing applies, or where the table failed."""

    replicate: tuple[ReplicateRow, ...] = ()
    ensemble: tuple[EnsembleRow, ...] = ()
    dimension: DimensionRow | None = None
    assertion: AssertionRow | None = None
    composite: CompositeRow | None = None


def replicate_row(dimension: str, member: str, readings: Sequence[Reading]) -> ReplicateRow:
    """Take the readings in replicate order."""
    coverage = {"planned": len(readings)}
    for reading in readings:
        for bucket in _buckets(reading.result):
            coverage[bucket] = coverage.get(bucket, 0) + 1
    sources = tuple([reading.source for reading in readings])
    scores = [reading.result.value for reading in readings if isinstance(reading.result, Observed)]
    if not scores:
        return ReplicateRow(dimension, member, sources, coverage, reason="judge-replicates-unobserved")
    centre, stddev = mean(scores), 0.0
    if len(scores) > 1:
        stddev = fixed(math.sqrt(total((x - centre) * (x - centre) for x in scores) / (len(scores) - 1)), 3)
    return ReplicateRow(dimension, member, sources, coverage, fixed(centre, 2), stddev)


def ensemble_row(dimension: str, members: Sequence[ReplicateRow]) -> EnsembleRow:
    """Take the rows in member order."""
    means = [row.mean for row in members if row.mean is not None]
    gaps = [abs(a - b) for a, b in combinations(means, 2)]
    return EnsembleRow(
        dimension,
        tuple(map(fingerprint, members)),
        planned=len(members),
        observed=len(means),
        consensus=fixed(mean(means), 2) if means else None,
        reason=None if means else "judge-ensemble-unobserved",
        mean_abs_diff=fixed(mean(gaps), 3) if gaps else None,
        pairs=len(gaps),
        agreement_reason=None if gaps else "judge-agreement-insufficient-members",
    )


def dimension_row(dimensions: Sequence[Dimension], ensembles: Sequence[EnsembleRow]) -> DimensionRow:
    """Take both in dimension order."""
    sources = tuple(map(fingerprint, ensembles))
    weights = tuple([dimension.weight for dimension in dimensions])
    terms = [
        row.consensus * w for row, w in zip(ensembles, weights, strict=True) if row.consensus is not None
    ]
    if len(terms) < len(weights) or abs(total(weights) - 1) > 1e-9:
        return DimensionRow(sources, weights, len(terms), reason="dimension-unobserved")
    return DimensionRow(sources, weights, len(terms), fixed(total(terms), 2))


def assertion_row(criteria: Sequence[Criterion], readings: Sequence[Reading]) -> AssertionRow:
    """Take both in criterion order."""
    tallies: dict[str, tuple[dict[str, int], dict[str, float]]] = {}
    for criterion, reading in zip(criteria, readings, strict=True):
        counts, weights = tallies.setdefault(criterion.layer, ({}, {}))
        passed = ("passed",) if isinstance(reading.result, Observed) and reading.result.value else ()
        for bucket in ("declared", *_buckets(reading.result), *passed):
            counts[bucket] = counts.get(bucket, 0) + 1
            weights[bucket] = weights.get(bucket, 0.0) + criterion.weight
    layers = {}
    for layer, (counts, weights) in tallies.items():
        if layer == "excluded-mixed-layer":
            layers[layer] = LayerScore(counts, weights)
        elif observed := weights.get("observed"):
            layers[layer] = LayerScore(counts, weights, fixed(1 + weights.get("passed", 0) / observed * 4, 2))
        else:
            layers[layer] = LayerScore(counts, weights, reason="assertion-layer-unobserved")
    return AssertionRow(tuple([reading.source for reading in readings]), layers)


def composite_row(
    bound: Sequence[str], assertion: AssertionRow | None, judge: DimensionRow | None
) -> CompositeRow:
    """`bound` names the assertion layers that any sample of the run has, fact first."""
    scored: Mapping[str, LayerScore] = assertion.layers if assertion else {}
    layers = {name: scored[name].score if name in scored else None for name in bound}
    if judge:
        layers["judge"] = judge.score
    sources = tuple([fingerprint(row) for row in (assertion, judge) if row])
    if scores := [score for score in layers.values() if score is not None]:
        return CompositeRow(sources, layers, fixed(mean(scores), 2))
    return CompositeRow(sources, layers, reason="composite-unobserved")


def _buckets(result: Observed | Unobserved) -> tuple[str, ...]:
    if isinstance(result, Observed):
        return ("observed",)
    if result == NOT_APPLICABLE:
        return ("not-applicable",)
    return (result.status, "censored") if result.censored else (result.status,)
