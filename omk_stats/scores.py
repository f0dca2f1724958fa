"""What is kept of each unit once its rows are stored, and the summaries that need no resampling."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

from omk_stats.analysis import Agreement, Extreme, Holdout
from omk_stats.design import Design, id_order
from omk_stats.numbers import fixed, mean, pearson, round4
from omk_stats.readings import Fault
from omk_stats.records import Record

LAYERS = ("fact", "behavior", "judge")


class Judged(Record, frozen=True, gc=False):
    dimension: str
    consensus: float | None
    mean_abs_diff: float | None
    members: tuple[float | None, ...]


class Score(Record, frozen=True, gc=False):
    composite: float | None = None
    layers: tuple[float | None, ...] = (None,) * len(LAYERS)
    judged: tuple[Judged, ...] = ()
    faults: tuple[Fault, ...] = ()
    floor: "Score | None" = None  # with each unobserved reading at its worst, under `missing: worst-case`
    ceiling: "Score | None" = None
    picks: tuple[int | None, ...] = ()  # side by side: see `picks.Picks`


# One target's units, by sample and then trial.
Scores = Sequence[Score]
Values = Sequence[float | None]


def composites(scores: Scores) -> Values:
    return [score.composite for score in scores]


def part(scores: Scores, name: str) -> Values:
    """Each unit's score in one layer, or else in one rubric dimension."""
    if name in LAYERS:
        return [score.layers[LAYERS.index(name)] for score in scores]
    return [next((e.consensus for e in score.judged if e.dimension == name), None) for score in scores]


def by_sample(values: Values, trials: int) -> Iterator[list[float]]:
    """Each sample's observed values."""
    for start in range(0, len(values), trials):
        yield [value for value in values[start : start + trials] if value is not None]


def layer_means(scores: Scores) -> dict[str, float]:
    columns = {
        name: [x for score in scores if (x := score.layers[at]) is not None] for at, name in enumerate(LAYERS)
    }
    return {name: fixed(mean(values), 2) for name, values in columns.items() if values}


def held_out(samples: int, share: float) -> frozenset[int]:
    """The positions of the held-out samples, evenly spread. Empty if a side would have under three."""
    held = math.floor(samples * share + 0.5)
    if min(held, samples - held) < 3:
        return frozenset()
    return frozenset(math.floor(i * (samples / held)) for i in range(held))


def holdout(scores: Scores, trials: int, positions: frozenset[int]) -> Holdout | None:
    if not positions:
        return None
    sides: tuple[list[float], list[float]] = ([], [])
    for at, values in enumerate(by_sample(composites(scores), trials)):
        if values:
            sides[at in positions].append(fixed(mean(values), 2))
    train, held = (fixed(mean(side), 2) if side else None for side in sides)
    return Holdout(train, held, *map(len, sides))


def extreme(scores: Scores, units: Sequence[float], trials: int, positions: frozenset[int]) -> Extreme:
    return Extreme(
        round4(mean(units)) if units else None, layer_means(scores), holdout(scores, trials, positions)
    )


def judgements(scores: Scores, design: Design) -> dict[str, dict[int, list[Judged]]]:
    """Every planned dimension's results, by the position of the sample."""
    planned = {
        dimension.id
        for at in {case.scheme for case in design.cases}
        for dimension in design.schemes[at].dimensions
    }
    found: dict[str, dict[int, list[Judged]]] = {name: {} for name in sorted(planned, key=id_order)}
    for at, score in enumerate(scores):
        for judged in score.judged:
            found[judged.dimension].setdefault(at // design.trials, []).append(judged)
    return found


def dimension_mean(samples: dict[int, list[Judged]]) -> float | None:
    values = [each.consensus for trials in samples.values() for each in trials if each.consensus is not None]
    return fixed(mean(values), 2) if values else None


def agreement(samples: dict[int, list[Judged]]) -> Agreement:
    """Pearson's r reads the samples that every judge scored; the difference reads every unit that two did."""
    gaps = [
        each.mean_abs_diff for trials in samples.values() for each in trials if each.mean_abs_diff is not None
    ]
    if not gaps:
        return Agreement(None, None)
    kept = []
    for trials in samples.values():
        members = [
            [x for x in member if x is not None]
            for member in zip(*(each.members for each in trials), strict=True)
        ]
        if all(members):
            kept.append([mean(member) for member in members])
    rs = [r for a, b in combinations(zip(*kept, strict=True), 2) if (r := pearson(a, b)) is not None]
    return Agreement(fixed(mean(rs), 3) if rs else None, fixed(mean(gaps), 3))
