"""Pass rates: one for each assertion, `correct` for those that check the answer, and `assertions` for all.

An average over all assertions lets an easy one, such as a limit on words, hide a fall in the one that
matters. So `correct` leads wherever the suite has it, and each assertion is watched by itself.

An assertion that only a few samples have is too rare to test. Such assertions are watched together, with the
prohibitions apart, or a suite that names each sample's check could fail any number of them unnoticed.
"""

from collections.abc import Collection, Iterator, Mapping, Set

from omk_policy.release import Metric
from omk_policy.release.rules import FEWEST_TESTED
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, all_units, count_units
from omk_runtime.metrics.readings import Observed
from omk_runtime.plan.design import Criterion, Design, Scheme

CORRECT, ALL = "correct", "assertions"
RARE_ASSERTIONS, RARE_PROHIBITIONS = "rare_assertions", "rare_prohibitions"
RESERVED = (ALL, RARE_ASSERTIONS, RARE_PROHIBITIONS)


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    criteria: dict[str, list[Criterion]] = {}
    for criterion in (each for scheme in design.schemes for each in scheme.criteria):
        criteria.setdefault(criterion.metric, []).append(criterion)
    counted = {name for name in criteria if name not in ignored}
    prohibitions = {name for name, own in criteria.items() if all(each.prohibits for each in own)}
    combined: dict[str, Set[str]] = {}
    answers = {name for name in counted if all(each.checks_answer for each in criteria[name])}
    is_taken = CORRECT in criteria or any(each.name == CORRECT for each in design.metrics)
    if not is_taken and _most_have(design, answers):
        combined[CORRECT] = answers
    combined[ALL] = counted

    fewest = min(FEWEST_TESTED, all_units(design))
    units = count_units(design, lambda scheme: _groups(scheme, {}))
    rare = {name for name in counted if units.get(name, 0) < fewest}
    for name, parts in (RARE_ASSERTIONS, rare - prohibitions), (RARE_PROHIBITIONS, rare & prohibitions):
        if len(parts) > 1:
            combined[name] = parts
    prohibitions.add(RARE_PROHIBITIONS)

    units = count_units(design, lambda scheme: _groups(scheme, combined))
    graded = {name for scheme in design.schemes for name, own in _groups(scheme, combined).items() if own[1:]}
    ranks = {ALL: 5} | ({CORRECT: 2} if _most_have(design, combined.get(CORRECT, {CORRECT})) else {})
    for name in (each for each in (*criteria, *combined) if each in units):
        yield Metric(
            name,
            kind="assertions",
            unit="%",
            better="higher",
            range=(0.0, 1.0),
            units=units[name],
            parts=tuple(each for each in criteria if each in combined[name]) if name in combined else (),
            rank=ranks.get(name),
            graded=name in graded,
            prohibition=name in prohibitions,
            pooled=name in combined or any(each.of_sample for each in criteria[name]),
        )


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    combined = {name: metric.leaves for name, metric in metrics.items() if metric.parts}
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


def _most_have(design: Design, names: Set[str]) -> bool:
    has = [any(each.metric in names for each in scheme.criteria) for scheme in design.schemes]
    return 2 * sum(has[sample.scheme] for sample in design.samples) > len(design.samples)


def _groups(scheme: Scheme, combined: Mapping[str, Set[str]]) -> dict[str, list[Criterion]]:
    """The criteria behind each metric that applies to the scheme."""
    groups: dict[str, list[Criterion]] = {}
    for criterion in scheme.criteria:
        for name in (
            criterion.metric,
            *(name for name, parts in combined.items() if criterion.metric in parts),
        ):
            groups.setdefault(name, []).append(criterion)
    return groups
