"""How often a target itself goes wrong: it refuses, is cut off, crashes, garbles a tool call or says nothing.

A treatment that crashes on the hard samples would otherwise be judged on the easy ones alone. A provider's or
a judge's failure says nothing about the target, and is not counted here.
"""

from collections.abc import Collection, Iterator, Mapping

from omk_policy.release import Metric
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, all_units
from omk_runtime.metrics.readings import Graded, Unobserved
from omk_runtime.plan.design import Design

# Refusals are watched by themselves too, so that fewer truncations cannot hide more of them.
FAULTS, REFUSALS, UNOBSERVED = RESERVED = ("faults", "refusals", "unobserved")


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    kinds = set(design.kinds.values())
    possible = {FAULTS: {"model", "code", "app"}, REFUSALS: {"model", "code"}, UNOBSERVED: {"code"}}
    for name in (each for each in RESERVED if possible[each] & kinds):
        yield Metric(name, "faults", "%", "lower", (0.0, 1.0), all_units(design), "faults")


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    def measure(output: ScoredOutput) -> Iterator[Value]:
        graded = output.graded
        if not (graded.delivered or graded.faults):
            yield from ((name, UNSEEN, 0.0, 1.0) for name in metrics)
            return
        for name, happened in (FAULTS, bool(graded.faults)), (REFUSALS, "refused" in graded.faults):
            if name in metrics:
                yield name, happened, happened, happened
        if UNOBSERVED in metrics:
            lost = _lost_by_target(graded)
            yield UNOBSERVED, lost, lost, lost

    return measure


def _lost_by_target(graded: Graded) -> bool:
    """Whether it crashed or timed out for good, or left out what an assertion reads, such as its trace."""
    results = (each.result for each in graded.readings)
    return not graded.delivered or any(isinstance(r, Unobserved) and r.status == "missing" for r in results)
