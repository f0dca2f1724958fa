"""An extractor's accuracy on each field of an expected object, and the share of fields that it has right."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from omk_policy.release import Metric
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, count_units
from omk_runtime.metrics.measured import rank_of
from omk_runtime.metrics.readings import Observed
from omk_runtime.plan.design import Design
from omk_runtime.plan.metrics import Fields

RESERVED = ()


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    for entry in (each for each in design.metrics if isinstance(each, Fields)):
        yield from _declare(entry.name, design, ignored)


def _declare(name: str, design: Design, ignored: Collection[str]) -> Iterator[Metric]:
    def units_with(left_out: Collection[str], *, apart: bool) -> dict[str, int]:
        return count_units(
            design,
            lambda scheme: [
                f"{name}.{field}" if apart else name
                for each in scheme.measurements
                for field in each.fields
                if each.metric == name and f"{name}.{field}" not in left_out
            ],
        )

    accuracy = Metric(name, "fields", "%", "higher", (0.0, 1.0), units=0)
    by_field = dict(sorted(units_with((), apart=True).items()))
    if parts := tuple(each for each in by_field if each not in ignored):
        units, rank = units_with(ignored, apart=False)[name], rank_of(name, design, ignored)
        yield replace(accuracy, units=units, parts=parts, rank=rank, graded=len(parts) > 1)
    for field, units in by_field.items():
        yield replace(
            accuracy, name=field, units=units, purpose="information" if name in ignored else "quality"
        )


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    parts = {name: metric.leaves for name, metric in metrics.items() if metric.parts}

    def measure(output: ScoredOutput) -> Iterator[Value]:
        for each in design.schemes[output.scheme].measurements:
            result, counted = output.measured[each.metric], []
            for field in each.fields:
                right = float(field not in result.wrong_fields) if isinstance(result, Observed) else UNSEEN
                yield _value(f"{each.metric}.{field}", right)
                if f"{each.metric}.{field}" in parts.get(each.metric, ()):
                    counted.append(right)
            if counted:
                yield _value(each.metric, sum(counted) / len(counted))

    return measure


def _value(name: str, share: float) -> Value:
    return (name, share, share, share) if share >= 0 else (name, UNSEEN, 0.0, 1.0)
