"""What is measured on each output. Each kind of metric is one module, which `kind.py` describes."""

import math
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from omk_policy.release import Choices, Conflict, Experiment, Metric, Policy, seal
from omk_runtime.metrics import (
    assertions,
    classification,
    composite,
    faults,
    fields,
    measured,
    outputs,
    rubric,
    side_by_side,
    trials,
    usage,
)
from omk_runtime.metrics.kind import Kind, ScoredOutput, Value, all_units
from omk_runtime.metrics.readings import Graded
from omk_runtime.metrics.scores import CompositeScorer
from omk_runtime.plan.design import Design, TargetKind

# By `Metric.kind`, in the order in which their metrics are declared and shown.
KINDS: dict[str, Kind] = {
    "side_by_side": side_by_side,
    "assertions": assertions,
    "classification": classification,
    "fields": fields,
    "measured": measured,
    "trials": trials,
    "rubric": rubric,
    "outputs": outputs,
    "faults": faults,
    "usage": usage,
    "composite": composite,
}
RESERVED = frozenset(name for kind in KINDS.values() for name in kind.RESERVED)


def seal_policy(design: Design, choices: Choices) -> Policy:
    """Declare the design's metrics, and give each its rule. Raises Conflict."""
    if choices.standard == "reference":  # the RFC knows no clusters
        design = replace(design, samples=tuple(replace(each, cluster=each.id) for each in design.samples))
    taken: dict[str, Metric | None] = dict.fromkeys(sorted(RESERVED))
    metrics: list[Metric] = []
    for kind in KINDS.values():
        declared = list(kind.declare(design, taken, choices.ignore))
        taken |= {each.name: each for each in declared}
        metrics += declared
    clusters: list[set[str]] = [set() for _ in design.slices]
    for sample in design.samples:
        for at in sample.slices:
            clusters[at].add(sample.cluster)
    slices = [replace(each, units=len(own)) for each, own in zip(design.slices, clusters, strict=True)]
    sizes = len(design.targets) - 1, len(design.samples), all_units(design), len(design.judges)
    _check_declared(design, choices)
    policy = seal(choices, Experiment(metrics, slices, *sizes))
    _check_measured(design, policy)
    policy = replace(policy, quick_try=not (design.has_checks or choices.primary or choices.guardrails))
    # As a run file will give it back, so that a 1 where a float belongs cannot change its fingerprint.
    return msgspec.convert(msgspec.to_builtins(policy), Policy)


class Measurer:
    """Gives each output's value in each of a policy's metrics."""

    def __init__(self, design: Design, policy: Policy) -> None:
        self.scorer = CompositeScorer(design)
        own = {name: {m.name: m for m in policy.metrics.values() if m.kind == name} for name in KINDS}
        self._measures = [kind.measurer(design, own[name]) for name, kind in KINDS.items() if own[name]]
        self._planned = [{each.metric for each in scheme.measurements} for scheme in design.schemes]
        self._metrics, self._schemes = policy.metrics, design.schemes
        self.predictions = classification.predictor(policy.metrics)

    def score(self, graded: Graded, scheme: int) -> ScoredOutput:
        scores, planned = self.scorer.scores(scheme, graded.readings), self._planned[scheme]
        own = {each.evaluator: each.result for each in graded.readings if self.scorer.is_measurement(each)}
        if own.keys() != planned:
            scores = scores._replace(
                errors=scores.errors | {"metrics": "expected one reading for each metric"}
            )
        return ScoredOutput(graded, scheme, scores, own)

    def values(self, output: ScoredOutput) -> Iterator[Value]:
        """There are none if the output's readings are not exactly the planned ones."""
        for measure in () if output.scores.errors else self._measures:
            yield from measure(output)

    def own_values(self, output: ScoredOutput) -> dict[str, float | None]:
        """To show beside the output: the metrics that it counts in, with None for a missing reading."""
        others = set(classification.unconcerned(self._metrics, self._schemes[output.scheme], output))
        values = (each for each in self.values(output) if each[0] not in others)
        return {name: None if math.isnan(value) else float(value) for name, value, _, _ in values}


def _check_declared(design: Design, choices: Choices) -> None:
    """An amount that no target has is not declared, and a rule on it would be taken for a misspelling."""
    keys: dict[str, tuple[str, ...]] = {name: ("guardrails", name) for name in choices.guardrails}
    if choices.primary is not None:
        keys[choices.primary] = ("primary",)
    for name, key in keys.items():
        if design.kinds and not any(usage.measures(name, design, target) for target in design.kinds):
            raise _unmeasured(name, key, design.targets[0], design.kinds[design.targets[0]])


def _check_measured(design: Design, policy: Policy) -> None:
    for name, rule in policy.rules.items():
        compared = design.targets if rule.must_be_shown else design.targets[1:] or design.targets
        for target in compared if rule.role in ("primary", "guardrail") else ():
            if not usage.measures(name, design, target):
                key = ("primary",) if rule.role == "primary" else ("guardrails", name)
                raise _unmeasured(name, key, target, design.kinds.get(target, "column"))


def _unmeasured(metric: str, key: tuple[str, ...], target: str, kind: TargetKind) -> Conflict:
    is_unstreamed = metric == usage.FIRST_TOKEN and kind in ("model", "app")
    why = "is not streamed" if is_unstreamed else f"is a target of the kind `{kind}`"
    cause = f"`{metric}` cannot be measured for `{target}`, which {why}"
    return Conflict(key, cause, f"remove the rule, or {usage.how_to_measure(metric, kind)}")
