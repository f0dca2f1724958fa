"""What an output took: its cost, its tokens and its latency. The calls that grade it are not counted."""

from collections.abc import Collection, Iterator, Mapping

from omk_policy.release import Metric
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, all_units
from omk_runtime.plan.design import Design, TargetKind

# For each metric: its unit, the field of `Use` that it reads, its quantile, and the targets that have it.
_METRICS: dict[str, tuple[str, str, float | None, set[TargetKind]]] = {
    "cost": ("USD", "cost_usd", None, {"model", "code"}),
    "tokens": ("tokens", "tokens", None, {"model", "code"}),
    "latency": ("ms", "latency_ms", None, {"model", "code", "app"}),
    "latency_p95": ("ms", "latency_ms", 0.95, {"model", "code", "app"}),
}
RESERVED = (*_METRICS, "first_token")


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    units = all_units(design)
    for name, (unit, source, quantile, _) in _METRICS.items():
        if any(measures(name, kind) for kind in design.kinds.values()):
            yield Metric(
                name,
                "usage",
                unit,
                "lower",
                None,
                units,
                "information",
                source,
                quantile=quantile,
                relative=True,
            )


def measures(name: str, kind: TargetKind) -> bool:
    """Whether a target of that kind has the metric."""
    return name not in _METRICS or kind in _METRICS[name][3]


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    sources = {
        target: [(name, metric.source) for name, metric in metrics.items() if measures(name, kind)]
        for target, kind in design.kinds.items()
    }

    def measure(output: ScoredOutput) -> Iterator[Value]:
        graded = output.graded
        for name, source in sources[graded.target]:
            amount = getattr(graded.use, source, None)
            if amount is None:
                yield name, UNSEEN, 0.0, getattr(graded.most, source, None) or 0.0
            else:
                yield name, amount, amount, amount

    return measure
