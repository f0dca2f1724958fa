"""Two runs' figures can be compared only by someone who knows what else differs between the two."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec.structs import asdict

from omk_policy.release.estimates import value_of
from omk_runtime.analysis.metric_values import MetricValues
from omk_runtime.metrics import Measurer
from omk_runtime.plan.samples import Sample
from omk_runtime.plan.targets import Target
from omk_runtime.runs.differences import ABSENT, Difference, differences
from omk_runtime.scoring.prompts import transcript
from omk_runtime.store.runfile import RunFile


class SampleChanges(msgspec.Struct):
    """Ids. A sample whose own data was edited is in no later list, since its prompt and checks follow."""

    added: list[str] = []
    removed: list[str] = []
    edited: list[str] = []
    checked_otherwise: list[str] = []
    prompted_otherwise: dict[str, list[str]] = {}  # by target
    answered_otherwise: dict[str, list[str]] = {}  # by `column` target

    @property
    def dataset_changed(self) -> bool:
        return bool(self.added or self.removed or self.edited)


def sample_changes(old: RunFile, new: RunFile) -> SampleChanges:
    if old.plan.samples == new.plan.samples:
        return SampleChanges()
    before, after = dict.fromkeys(old.samples), dict.fromkeys(new.samples)
    found = SampleChanges([x for x in after if x not in before], [x for x in before if x not in after])
    targets = [name for name in new.plan.design.targets if name in old.plan.targets]
    for name in (each for each in after if each in before):
        one, other = old.samples[name], new.samples[name]
        if _is_edited(one, other):
            found.edited.append(name)
            continue
        if _checks(one) != _checks(other):
            found.checked_otherwise.append(name)
        for target in targets:
            if one.recorded.get(target) != other.recorded.get(target):
                found.answered_otherwise.setdefault(target, []).append(name)
            elif sent(one, target) != sent(other, target) and target not in other.recorded:
                found.prompted_otherwise.setdefault(target, []).append(name)
    return found


def values_on(run: RunFile, samples: Collection[str]) -> dict[str, dict[str, float | None]]:
    """By target, each metric over these samples alone."""
    design, policy = run.plan.design, run.plan.policy
    measurer, values = Measurer(design, policy), MetricValues(design, policy)
    places = {each.id: at for at, each in enumerate(design.samples) if each.id in samples}
    for graded in (each.graded for each in run.graded() if each.graded.sample in places):
        at = places[graded.sample]
        scored = measurer.score(graded, design.samples[at].scheme)
        output = at * design.trials + graded.trial
        values.add(graded.target, output, measurer.values(scored), measurer.predictions(scored))
    found: dict[str, dict[str, float | None]] = {target: {} for target in design.targets}
    for metric in policy.metrics.values():
        for target, own in values.of(metric).items():
            found[target][metric.name] = value_of(metric, own)
    return found


def target_changes(old: RunFile, new: RunFile) -> Iterator[Difference]:
    before, after = (
        {name: _written(run.plan.targets[name]) for name in run.plan.design.targets} for run in (old, new)
    )
    for name in before | after:
        if name in before and name in after:
            yield from differences(before[name], after[name], f"targets.{name}")
        else:
            yield Difference(
                f"targets.{name}", *("there" if name in each else ABSENT for each in (before, after))
            )


def grading_changes(old: RunFile, new: RunFile) -> Iterator[Difference]:
    """What changes every score, and is in no sample."""
    yield from differences(_grading(old), _grading(new))


def rule_changes(old: RunFile, new: RunFile) -> Iterator[Difference]:
    yield from differences(_rules(old), _rules(new))


def sent(sample: Sample, target: str) -> str:
    task = sample.task_for(target)
    return transcript(task.messages) if task.body is None else msgspec.json.encode(task.body).decode()


def _is_edited(one: Sample, other: Sample) -> bool:
    """A column that a target reads is not among `columns`, so only those that both have are compared."""
    shared = one.columns.keys() & other.columns.keys()
    return _data(one) != _data(other) or any(one.columns[name] != other.columns[name] for name in shared)


def _data(sample: Sample) -> tuple[object, ...]:
    task = sample.task
    return task.input, task.context, task.data, sample.expected, sample.beyond_input()


def _checks(sample: Sample) -> tuple[object, ...]:
    return sample.assertions, sample.rubric, sample.side_by_side, sample.answers


def _written(target: Target) -> dict[str, Any]:
    """As a suite would spell it, and not as it is sealed."""
    fields: dict[str, Any] = msgspec.to_builtins(target)
    if isinstance(model := fields.get("model"), dict):
        named = f"{model.pop('provider')}/{model.pop('name')}"
        fields |= {"model": named, "params": model.pop("params"), "provider": model}
    return fields


def _grading(run: RunFile) -> dict[str, Any]:
    judging, design = run.plan.judging, run.plan.design
    metrics = {each.name: each for each in design.metrics}
    user = {"user": run.plan.user} if run.plan.user else {}
    return {"metrics": metrics, **user} | (
        {"judging": judging, "judge_repeats": design.repeats} if design.judges else {}
    )


def _rules(run: RunFile) -> dict[str, Any]:
    policy = run.plan.policy
    rules = {
        name: {key: value for key, value in asdict(rule).items() if value is not None and key in _RULE}
        for name, rule in policy.rules.items()
        if rule.role in ("primary", "guardrail") or rule.ignored
    }
    settings = {key: getattr(policy, key) for key in ("standard", "alpha", "design", "missing", "sequential")}
    return {"trials": run.plan.design.trials, "decision": settings | rules}


_RULE = ("role", "margin", "least_gain", "at_least", "at_most", "max_failures")
