"""A suite that checks nothing yet only collects outputs. Its one measure is whether each of them came."""

from collections.abc import Collection, Iterator, Mapping

from omk_policy.release import Metric
from omk_runtime.metrics.kind import Measure, ScoredOutput, Value, all_units
from omk_runtime.plan.design import Design

ANSWERED = "answered"
RESERVED = ()  # it exists only where nothing else could have its name


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    if not design.has_checks:
        yield Metric(ANSWERED, "outputs", "%", "higher", (0.0, 1.0), all_units(design), rank=0)


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    def measure(output: ScoredOutput) -> Iterator[Value]:
        came = output.graded.delivered
        yield ANSWERED, came, came, came

    return measure
