"""Pass rates: one for each assertion, `correct` for those that check the answer, and `assertions` for all.

An average over all assertions lets an easy one, such as a limit on words, hide a fall in the one that
matters. So `correct` leads wherever the suite has it, and each assertion is watched by itself.
"""

from collections.abc import Collection, Iterator, Mapping

from omk_policy.release import Metric
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, count_units
from omk_runtime.metrics.readings import Observed
from omk_runtime.plan.design import Criterion, Design, Scheme

CORRECT, ALL = "correct", "assertions"
RESERVED = (ALL,)


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    criteria: dict[str, list[Criterion]] = {}
    for criterion in (each for scheme in design.schemes for each in scheme.criteria):
        criteria.setdefault(criterion.metric, []).append(criterion)
    counted = [name for name in criteria if name not in ignored]
    combined = {ALL: counted}
    if CORRECT not in criteria:
        answers = {name for name in counted if all(each.checks_answer for each in criteria[name])}
        checked = [any(each.metric in answers for each in scheme.criteria) for scheme in design.schemes]
        if 2 * sum(checked[sample.scheme] for sample in design.samples) > len(design.samples):
            combined = {CORRECT: [name for name in counted if name in answers]} | combined

    units = count_units(design, lambda scheme: _groups(scheme, combined))
    graded = {name for scheme in design.schemes for name, own in _groups(scheme, combined).items() if own[1:]}
    for name in (each for each in (*criteria, *combined) if each in units):
        yield Metric(
            name,
            kind="assertions",
            unit="%",
            better="higher",
            range=(0.0, 1.0),
            units=units[name],
            parts=tuple(combined.get(name, ())),
            rank={CORRECT: 2, ALL: 5}.get(name),
            graded=name in graded,
            prohibition=name in criteria and all(each.prohibits for each in criteria[name]),
        )


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    combined = {name: metric.parts for name, metric in metrics.items() if metric.parts}
    groups = [_groups(scheme, combined) for scheme in design.schemes]

    def measure(output: ScoredOutput) -> Iterator[Value]:
        results = {each.evaluator: each.result for each in output.graded.readings if each.judge is None}
        for name, criteria in groups[output.scheme].items():
            passed = unknown = total = 0.0
            for criterion in criteria:
                result = results[criterion.id]
                total += criterion.weight
                if not isinstance(result, Observed):
                    unknown += criterion.weight
                elif result.value:
                    passed += criterion.weight
            share = passed / total
            yield (
                name,
                UNSEEN if unknown else share,
                share,
                round((passed + unknown) / total, 12) if unknown else share,
            )

    return measure


def _groups(scheme: Scheme, combined: Mapping[str, Collection[str]]) -> dict[str, list[Criterion]]:
    """The criteria behind each metric that applies to the scheme."""
    groups: dict[str, list[Criterion]] = {}
    for criterion in scheme.criteria:
        for name in (
            criterion.metric,
            *(name for name, parts in combined.items() if criterion.metric in parts),
        ):
            groups.setdefault(name, []).append(criterion)
    return groups
