"""The entries under `metrics` that give each output a number of its own, whose mean is the metric.

`omk_runtime.scoring` reads that number: token F1, similarity, the retrieval metrics and the team's scorers.
"""

from collections.abc import Collection, Iterator, Mapping

from omk_policy.release import Metric
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, count_units
from omk_runtime.metrics.readings import Observed
from omk_runtime.plan import metrics as m
from omk_runtime.plan.design import Design

RESERVED = ()

_SHARE = 0.0, 1.0
# For each type: its unit, and its range.
_SCALES: dict[type, tuple[str, tuple[float, float]]] = {
    m.TokenF1: ("%", _SHARE),
    m.RecallAtK: ("%", _SHARE),
    m.PrecisionAtK: ("%", _SHARE),
    m.Mrr: ("points", _SHARE),
    m.Ndcg: ("points", _SHARE),
    m.Similarity: ("points", (-1.0, 1.0)),
}


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    units = count_units(design, lambda scheme: [each.metric for each in scheme.measurements])
    for entry in (each for each in design.metrics if each.name in units):
        if isinstance(entry, m.Scorer):
            unit, better = "points", entry.better
            scale = (entry.range[0], entry.range[1]) if entry.range else None
        elif type(entry) in _SCALES:
            (unit, scale), better = _SCALES[type(entry)], "higher"
        else:
            continue
        yield Metric(
            entry.name,
            kind="measured",
            unit=unit,
            better=better,
            range=scale,
            units=units[entry.name],
            rank=rank_of(entry.name, design, ignored),
            graded=not isinstance(entry, m.RecallAtK),  # with one relevant passage, that is a pass or a fail
        )


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    def measure(output: ScoredOutput) -> Iterator[Value]:
        for name, result in output.measured.items():
            if name in metrics and isinstance(result, Observed):
                yield name, result.value, result.value, result.value
            elif name in metrics:
                yield name, UNSEEN, *(metrics[name].range or (0.0, 0.0))

    return measure


def rank_of(name: str, design: Design, ignored: Collection[str]) -> int:
    """The first entry under `metrics` is the primary, unless the suite has `correct` or a side by side.

    Another entry leads only in a quick try whose rows have nothing else.
    """
    if name == "correct":
        return 2
    first = next((each.name for each in design.metrics if each.name not in ignored), None)
    return 3 if name == first else 99
