"""An agent that solves a task one time in two is of no use to a customer, and of some use with a verifier.

pass^k is the chance that all of k trials pass, and pass@k that any does. An output's own value is whether it
passes; `omk_stats.trials` has the estimators that combine a sample's trials.
"""

from collections.abc import Collection, Iterator, Mapping

from omk_policy.release import Conflict, Metric
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value
from omk_runtime.metrics.measured import rank_of
from omk_runtime.metrics.readings import Observed
from omk_runtime.plan.design import Design
from omk_runtime.plan.metrics import OverTrials, PassAll

RESERVED = ()


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    rates = {name: each for name, each in taken.items() if each and each.kind == "assertions"}
    for entry in (each for each in design.metrics if isinstance(each, OverTrials)):
        if entry.of not in rates:
            fix = f"name one of: {', '.join(list(rates)[:40])}" if rates else "add one under `assertions`"
            raise Conflict(("metrics", entry.name, "of"), f"the suite has no assertion `{entry.of}`", fix)
        k = entry.k or design.trials
        yield Metric(
            entry.name,
            kind="trials",
            unit="%",
            better="higher",
            range=(0.0, 1.0),
            units=rates[entry.of].units,
            parts=tuple(sorted(rates[entry.of].leaves)),
            rank=rank_of(entry.name, design, ignored),
            passes=("all" if isinstance(entry, PassAll) else "any", k),
        )


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    criteria = [
        {
            name: [each.id for each in scheme.criteria if each.metric in m.leaves]
            for name, m in metrics.items()
        }
        for scheme in design.schemes
    ]

    def measure(output: ScoredOutput) -> Iterator[Value]:
        """A trial passes if it passes every assertion behind the metric."""
        results = {each.evaluator: each.result for each in output.graded.readings if each.judge is None}
        for name, ids in criteria[output.scheme].items():
            seen = [result.value for each in ids if isinstance(result := results[each], Observed)]
            if len(seen) < len(ids) and all(seen):
                yield name, UNSEEN, 0.0, 1.0
            elif ids:
                yield name, all(seen), all(seen), all(seen)

    return measure
