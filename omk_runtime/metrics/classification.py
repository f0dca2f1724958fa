"""A classifier's macro F1, and its precision, recall and F1 for one label.

Accuracy hides a rare class that is never picked. These weigh every class, and the rules watch the recall of
each. An output's own value is whether it is right; `omk_stats.classification` has the figures.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import cast

from omk_policy.release import Metric
from omk_runtime.metrics import measured
from omk_runtime.metrics.kind import ScoredOutput
from omk_runtime.metrics.readings import Observed
from omk_runtime.plan.design import Design, Scheme
from omk_runtime.plan.metrics import Classification, MacroF1
from omk_stats.estimate import NO_CLASS, Figure

RESERVED = ()

measurer = measured.measurer


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    first: list[tuple[object, str]] = []  # of the entries that read the same predictions
    for entry in (each for each in design.metrics if isinstance(each, Classification)):
        classes, label = design.labels[entry.name], None if isinstance(entry, MacroF1) else entry.label
        clusters: list[set[str]] = [set() for _ in classes]
        for sample, truth in zip(design.samples, true_classes(design, entry.name), strict=True):
            clusters[truth].add(sample.cluster)
        if label is not None and not clusters[classes.index(label)]:
            continue  # a quick try met no sample of it
        reads = entry.value, entry.extract, entry.pointer, classes
        first.append((reads, entry.name))
        yield Metric(
            entry.name,
            kind="classification",
            unit="%",
            better="higher",
            range=(0.0, 1.0),
            units=len(set().union(*clusters) if label is None else clusters[classes.index(label)]),
            source=next(name for each, name in first if each == reads),
            rank=measured.rank_of(entry.name, design, ignored),
            figure=cast(Figure, entry.type),
            classes=classes,
            class_units=tuple(map(len, clusters)),
            label=label,
        )


def true_classes(design: Design, metric: str) -> list[int]:
    """Each sample's class, as its place among the metric's."""
    places = {label: at for at, label in enumerate(design.labels[metric])}
    by_scheme = [
        next(places[each.label] for each in scheme.measurements if each.metric == metric)
        for scheme in design.schemes
    ]
    return [by_scheme[sample.scheme] for sample in design.samples]


def unconcerned(metrics: Mapping[str, Metric], scheme: Scheme, output: ScoredOutput) -> Iterator[str]:
    """The metrics of one label that this output plays no part in, right or wrong."""
    for each in scheme.measurements:
        metric, result = metrics.get(each.metric), output.measured.get(each.metric)
        if metric and metric.label is not None:
            picked = result.label if isinstance(result, Observed) else None
            is_truth, is_picked = metric.label == each.label, metric.label == picked
            if not ((is_truth and metric.figure != "precision") or (is_picked and metric.figure != "recall")):
                yield metric.name


def predictor(metrics: Mapping[str, Metric]) -> Callable[[ScoredOutput], dict[str, int]]:
    """Gives the class that an output picks, for each classification metric."""
    places = {name: {x: at for at, x in enumerate(m.classes)} for name, m in metrics.items() if m.figure}

    def predict(output: ScoredOutput) -> dict[str, int]:
        return {
            name: places[name].get(result.label or "", NO_CLASS)
            for name, result in output.measured.items()
            if name in places and isinstance(result, Observed)
        }

    return predict
