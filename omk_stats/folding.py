"""One unit's way through the five tables."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from omk_stats import tables
from omk_stats.design import Criterion, Design, Dimension, id_order
from omk_stats.readings import Fault, Observed, Reading, Unit, Unobserved
from omk_stats.scores import LAYERS, Judged, Score
from omk_stats.tables import NOT_APPLICABLE, Rows

Key = tuple[str, str | None, int]  # evaluator, member, replicate


class Layout(NamedTuple):
    """A scheme, in the order in which its sums run."""

    criteria: Sequence[Criterion]
    dimensions: Sequence[Dimension]
    checks: Sequence[Key]
    ratings: Sequence[Key]

    @property
    def readings(self) -> int:
        return len(self.checks) + len(self.ratings)


class Folder:
    def __init__(self, design: Design) -> None:
        self.members, self.replicates = sorted(design.members, key=id_order), range(design.replicates)
        self.layouts = []
        for scheme in design.schemes:
            criteria = sorted(scheme.criteria, key=lambda each: id_order(each.id))
            dimensions = sorted(scheme.dimensions, key=lambda each: id_order(each.id))
            ratings = list(product([each.id for each in dimensions], self.members, self.replicates))
            self.layouts.append(
                Layout(criteria, dimensions, [(each.id, None, 0) for each in criteria], ratings)
            )
        used = {criterion.layer for scheme in design.schemes for criterion in scheme.criteria}
        self.bound = [name for name in LAYERS if name in used]

    def fold(self, unit: Unit, layout: Layout) -> tuple[Rows, dict[str, str]]:
        """The unit's rows, and an error for each table whose readings are not exactly the planned ones."""
        checks = [each for each in unit.readings if each.member is None]
        ratings = [each for each in unit.readings if each.member is not None]
        errors: dict[str, str] = {}
        assertion = dimension = composite = None
        replicate: list[tables.ReplicateRow] = []
        ensemble: list[tables.EnsembleRow] = []

        planned = _arrange(checks, layout.checks, (0, 1))
        if planned is None:
            errors["assertion-layer-table"] = _mismatch(unit, "pass or fail for each assertion")
        elif planned:
            assertion = tables.assertion_row(layout.criteria, planned)

        planned = _arrange(ratings, layout.ratings, (1, 2, 3, 4, 5))
        if planned is None:
            errors["judge-replicate-table"] = _mismatch(unit, "score from 1 to 5 for each judge call")
        elif planned:
            left = iter(planned)
            for each in layout.dimensions:
                rows = [
                    tables.replicate_row(each.id, member, [next(left) for _ in self.replicates])
                    for member in self.members
                ]
                replicate += rows
                ensemble.append(tables.ensemble_row(each.id, rows))
            dimension = tables.dimension_row(layout.dimensions, ensemble)

        if not errors:
            composite = tables.composite_row(self.bound, assertion, dimension)
        return Rows(
            unit.target,
            unit.sample,
            unit.trial,
            tuple(replicate),
            tuple(ensemble),
            dimension,
            assertion,
            composite,
        ), errors

    def score(self, rows: Rows, faults: Iterable[Fault] = ()) -> Score:
        judged, size = [], len(self.members)
        for at, row in enumerate(rows.ensemble):
            members = tuple([each.mean for each in rows.replicate[at * size : (at + 1) * size]])
            judged.append(Judged(row.dimension, row.consensus, row.mean_abs_diff, members))
        composite, layers = (rows.composite.score, rows.composite.layers) if rows.composite else (None, {})
        return Score(composite, tuple(map(layers.get, LAYERS)), tuple(judged), tuple(sorted(set(faults))))

    def filled(self, unit: Unit, layout: Layout, *, best: bool) -> Score:
        """The unit's score if every unobserved reading had been the best possible, or the worst."""
        check, rating = Observed(best), Observed(5 if best else 1)
        readings = [
            replace(each, result=check if each.member is None else rating) if lacking(each) else each
            for each in unit.readings
        ]
        return self.score(self.fold(replace(unit, readings=tuple(readings)), layout)[0])


def lacking(reading: Reading) -> Unobserved | None:
    """Why a reading that applies was not observed, if it was not."""
    result = reading.result
    if isinstance(result, Observed) or (reading.member is None and result.reason == NOT_APPLICABLE):
        return None
    return result


def _arrange(readings: list[Reading], keys: Sequence[Key], scale: tuple[int, ...]) -> list[Reading] | None:
    """One reading for each key, in that order; None if any is absent, extra or off the scale."""
    found = {
        (each.evaluator, each.member, each.replicate): each
        for each in readings
        if isinstance(each.result, Unobserved) or each.result.value in scale
    }
    ordered = [found[key] for key in keys if key in found]
    return ordered if len(ordered) == len(keys) == len(readings) else None


def _mismatch(unit: Unit, wanted: str) -> str:
    return f"{unit.target}, sample {unit.sample}, trial {unit.trial}: expected exactly one {wanted}"
