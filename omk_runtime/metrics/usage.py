"""What an output took: its cost, its tokens and its time. The calls that grade it are not counted."""

from collections.abc import Collection, Iterator, Mapping

from omk_policy.release import Metric
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, all_units
from omk_runtime.plan.design import Design, TargetKind

FIRST_TOKEN = "first_token"

# For each metric: its unit, the field of `Use` that it reads, its quantile, and the targets that have it.
_METRICS: dict[str, tuple[str, str, float | None, set[TargetKind]]] = {
    "cost": ("USD", "cost_usd", None, {"model", "code"}),
    "tokens": ("tokens", "tokens", None, {"model", "code"}),
    "latency": ("ms", "latency_ms", None, {"model", "code", "app"}),
    "latency_p95": ("ms", "latency_ms", 0.95, {"model", "code", "app"}),
    FIRST_TOKEN: ("ms", "first_token_ms", None, {"model", "app"}),
}
RESERVED = tuple(_METRICS)


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    units = all_units(design)
    for name, (unit, source, quantile, _) in _METRICS.items():
        if any(measures(name, design, target) for target in design.kinds):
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


def measures(name: str, design: Design, target: str) -> bool:
    """Whether the target has the metric."""
    if name == FIRST_TOKEN:
        return target in design.streamed
    return name not in _METRICS or design.kinds.get(target) in _METRICS[name][3]


def how_to_measure(name: str, kind: TargetKind) -> str:
    if name == FIRST_TOKEN:
        where = "the target" if kind == "app" else "its provider"
        can_stream = kind in _METRICS[name][3]
        return f"set `stream: true` for {where}" if can_stream else "use a model or an app, which can stream"
    return "use a target that omk calls and can measure"


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    sources = {
        target: [(name, metric.source) for name, metric in metrics.items() if measures(name, design, target)]
        for target in design.kinds
    }

    def measure(output: ScoredOutput) -> Iterator[Value]:
        graded = output.graded
        for name, source in sources[graded.target]:
            amount = getattr(graded.use, source, None)
            if amount is None:
                bound = "latency_ms" if name == FIRST_TOKEN else source
                yield name, UNSEEN, 0.0, getattr(graded.most, bound, None) or 0.0
            else:
                yield name, amount, amount, amount

    return measure
