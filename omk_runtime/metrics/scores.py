"""One output's way through the RFC's tables, to its judges' consensus, its layers and its composite.

Those tables take longer than all the other metrics together, and most outputs have the same few readings. So
each distinct set of readings goes through them once.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from omk_policy.release.policy import LAYERS
from omk_runtime.metrics import tables
from omk_runtime.metrics.readings import NOT_APPLICABLE, Observed, Reading, Unobserved
from omk_runtime.metrics.tables import Rows
from omk_runtime.plan.design import Criterion, Design, id_order

LOWEST, HIGHEST = 1.0, 5.0  # of a judge's score, a layer and the composite

Key = tuple[str, str | None, int]  # evaluator, judge, repeat
Pattern = tuple[tuple[str, str | None, int, int | None], ...]  # each reading's key and value

_LOST = Unobserved("missing", "unobserved")


class Judged(NamedTuple):
    """One dimension of one output."""

    consensus: float | None
    mean_abs_diff: float | None
    by_judge: tuple[float | None, ...]


class Score(NamedTuple):
    composite: float | None
    layers: dict[str, float | None]
    dimensions: dict[str, Judged]


class Scores(NamedTuple):
    """Over what was observed, and then with each unobserved reading at its worst and at its best."""

    seen: Score
    worst: Score
    best: Score
    errors: dict[str, str]  # by table, if the readings are not exactly the planned ones


class CompositeScorer:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._judges, self._repeats = sorted(design.judges, key=id_order), range(design.repeats)
        used = {criterion.layer for scheme in design.schemes for criterion in scheme.criteria}
        self._layers = [name for name in LAYERS if name in used]
        self._declared: dict[str, Criterion] = {}  # the first criterion of each metric
        for criterion in (each for scheme in design.schemes for each in scheme.criteria):
            self._declared.setdefault(criterion.metric, criterion)
        self._measured = {each.name for each in design.metrics}
        self._scores = lru_cache(maxsize=1 << 14)(self._work_out)

    def scores(self, scheme: int, readings: Sequence[Reading]) -> Scores:
        pattern = [
            (each.evaluator, each.judge, each.repeat, getattr(each.result, "value", None))
            for each in readings
            if not self.is_measurement(each)
        ]
        return self._scores(scheme, tuple(pattern))

    def is_measurement(self, reading: Reading) -> bool:
        """Whether it is of an entry under `metrics`, which has no part in the RFC's tables."""
        return reading.judge is None and reading.evaluator in self._measured

    def count_not_applicable(self, scheme: int) -> int:
        return len(self._declared) - len({each.metric for each in self._design.schemes[scheme].criteria})

    def not_applicable(self, scheme: int) -> list[Criterion]:
        """The assertions that only other samples have, each under its metric's name."""
        own = {each.metric for each in self._design.schemes[scheme].criteria}
        others = (each for name, each in self._declared.items() if name not in own)
        return [Criterion(each.metric, each.layer, each.weight, each.metric) for each in others]

    def rows(
        self, scheme: int, readings: Sequence[Reading], not_applicable: Sequence[Criterion] = ()
    ) -> tuple[Rows, dict[str, str]]:
        """The output's rows, and an error for each table whose readings are not exactly the planned ones."""
        readings = [each for each in readings if not self.is_measurement(each)]
        planned, errors = self._design.schemes[scheme], dict[str, str]()
        criteria = sorted(planned.criteria, key=lambda each: id_order(each.id))
        dimensions = sorted(planned.dimensions, key=lambda each: id_order(each.id))
        assertion = dimension = composite = None
        replicate: list[tables.ReplicateRow] = []
        ensemble: list[tables.EnsembleRow] = []

        keys: list[Key] = [(each.id, None, 0) for each in criteria]
        checks = _arranged([each for each in readings if each.judge is None], keys, (0, 1))
        if checks is None:
            errors["assertion-layer-table"] = "expected exactly one pass or fail for each assertion"
        elif checks or not_applicable:
            checks += [Reading(each.id, NOT_APPLICABLE) for each in not_applicable]
            assertion = tables.assertion_row([*criteria, *not_applicable], checks)

        keys = list(product([each.id for each in dimensions], self._judges, self._repeats))
        ratings = _arranged([each for each in readings if each.judge is not None], keys, (1, 2, 3, 4, 5))
        if ratings is None:
            errors["judge-replicate-table"] = "expected exactly one score from 1 to 5 for each judge call"
        elif ratings:
            left = iter(ratings)
            for each in dimensions:
                rows = [
                    tables.replicate_row(each.id, judge, [next(left) for _ in self._repeats])
                    for judge in self._judges
                ]
                replicate += rows
                ensemble.append(tables.ensemble_row(each.id, rows))
            dimension = tables.dimension_row(dimensions, ensemble)

        if not errors:
            composite = tables.composite_row(self._layers, assertion, dimension)
        return Rows(tuple(replicate), tuple(ensemble), dimension, assertion, composite), errors

    def _work_out(self, scheme: int, pattern: Pattern) -> Scores:
        def with_gaps_as(check: Observed | Unobserved, rating: Observed | Unobserved) -> list[Reading]:
            return [
                Reading(name, Observed(value) if value is not None else rating if judge else check, judge, n)
                for name, judge, n, value in pattern
            ]

        rows, errors = self.rows(scheme, with_gaps_as(_LOST, _LOST))
        seen = worst = best = self._score(rows)
        if any(value is None for *_, value in pattern):
            worst = self._score(self.rows(scheme, with_gaps_as(Observed(False), Observed(1)))[0])
            best = self._score(self.rows(scheme, with_gaps_as(Observed(True), Observed(5)))[0])
        return Scores(seen, worst, best, errors)

    def _score(self, rows: Rows) -> Score:
        dimensions, size = {}, len(self._judges)
        for at, row in enumerate(rows.ensemble):
            by_judge = tuple(each.mean for each in rows.replicate[at * size : (at + 1) * size])
            dimensions[row.dimension] = Judged(row.consensus, row.mean_abs_diff, by_judge)
        if rows.composite is None:
            return Score(None, {}, dimensions)
        return Score(rows.composite.score, rows.composite.layers, dimensions)


def _arranged(readings: list[Reading], keys: Sequence[Key], scale: tuple[int, ...]) -> list[Reading] | None:
    """One reading for each key, in that order; None if any is absent, extra or off the scale."""
    found = {
        (each.evaluator, each.judge, each.repeat): each
        for each in readings
        if isinstance(each.result, Unobserved) or each.result.value in scale
    }
    ordered = [found[key] for key in keys if key in found]
    return ordered if len(ordered) == len(keys) == len(readings) else None
