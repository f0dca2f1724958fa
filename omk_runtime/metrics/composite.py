"""The scoring RFC's composite from 1 to 5, and the three layers whose mean it is.

It mixes what is true with how it is said, so a gain in one can hide a loss in the other. It decides only
under `standard: reference`, or where the suite names it.
"""

from collections.abc import Collection, Iterator, Mapping

from omk_policy.release import Metric
from omk_policy.release.policy import COMPOSITE, LAYERS
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, count_units
from omk_runtime.metrics.scores import HIGHEST, LOWEST
from omk_runtime.plan.design import Design, Scheme

RESERVED = (COMPOSITE, *LAYERS)


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    dimensions = [each.name for each in taken.values() if each and each.kind == "rubric" and not each.parts]
    parts: dict[str, dict[str, None]] = {"fact": {}, "behavior": {}, "judge": dict.fromkeys(dimensions)}
    for criterion in (each for scheme in design.schemes for each in scheme.criteria if each.layer in parts):
        parts[criterion.layer][criterion.metric] = None
    parts = {COMPOSITE: parts["fact"] | parts["behavior"] | parts["judge"]} | parts
    sizes = {
        COMPOSITE: [len(each.criteria) + 2 * len(each.dimensions) for each in design.schemes],
        "judge": [2],
    }
    for layer in ("fact", "behavior"):
        sizes[layer] = [sum(each.layer == layer for each in scheme.criteria) for scheme in design.schemes]
    units = count_units(design, _names)
    for name in (each for each in parts if each in units):
        yield Metric(
            name,
            kind="composite",
            unit="points",
            better="higher",
            range=(LOWEST, HIGHEST),
            units=units[name],
            purpose="information",
            parts=tuple(parts[name]),
            graded=max(sizes[name]) > 1,  # one pass or fail alone gives a 1 or a 5
        )


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    layers = [_names(scheme)[1:] for scheme in design.schemes]

    def measure(output: ScoredOutput) -> Iterator[Value]:
        seen, worst, best, _ = output.scores
        if worst.composite and best.composite:
            yield COMPOSITE, seen.composite or UNSEEN, worst.composite, best.composite
        for name in layers[output.scheme]:
            yield (
                name,
                seen.layers[name] or UNSEEN,
                worst.layers[name] or LOWEST,
                best.layers[name] or HIGHEST,
            )

    return measure


def _names(scheme: Scheme) -> list[str]:
    used = {each.layer for each in scheme.criteria} | ({"judge"} if scheme.dimensions else set())
    return [COMPOSITE, *(name for name in LAYERS if name in used)] if scheme.has_composite else []
