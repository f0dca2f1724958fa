"""Whoever is improving a prompt wants the samples that it fails, first those that the control passes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from omk_policy.release import Metric, Policy
from omk_runtime.errors import InputError, suggest
from omk_runtime.metrics import Measurer
from omk_runtime.store.runfile import RunFile

NO_OUTPUT = "no output"
JITTER = 0.25  # of the control's time, by which one call may be slower by chance

Means = dict[str, dict[str, float]]  # by target and metric, over the trials that have a value


class Failing(NamedTuple):
    id: str
    worse: bool  # a treatment does worse on it than the control does
    failed: dict[str, list[str]]  # by treatment, or by the only target: the metrics that it fails


def sample_means(run: RunFile) -> dict[str, Means]:
    """By sample. An output that never came has `NO_OUTPUT` at 1."""
    design, measurer = run.plan.design, Measurer(run.plan.design, run.plan.policy)
    schemes = {each.id: each.scheme for each in design.samples}
    seen: dict[tuple[str, str, str], list[float]] = {}
    for graded in (each.graded for each in run.graded()):
        values = measurer.own_values(measurer.score(graded, schemes[graded.sample]))
        for name, value in [*values.items(), (NO_OUTPUT, not graded.delivered)]:
            if value is not None:
                seen.setdefault((graded.sample, graded.target, name), []).append(value)
    means: dict[str, Means] = {}
    for (sample, target, name), own in seen.items():
        means.setdefault(sample, {}).setdefault(target, {})[name] = round(math.fsum(own) / len(own), 9)
    return means


def failing_samples(run: RunFile, metric: str | None = None) -> list[Failing]:
    """Those that fail this metric or, with none, any metric of quality. Raises InputError."""
    policy, targets, means = run.plan.policy, run.plan.design.targets, sample_means(run)
    if metric is not None and metric not in policy.metrics:
        raise InputError(f"the run has no metric `{metric}`", suggest(metric, policy.metrics))
    watched = [policy.metrics[metric]] if metric else [*_own_readings(policy)]
    found = []
    for sample in (each for each in run.samples if each in means):
        control, failed, worse = means[sample].get(targets[0], {}), {}, False
        for target in targets[1:] or targets:
            own = means[sample].get(target, {})
            names = [each.name for each in watched if _fails(policy, each, own, control)]
            if target != targets[0]:
                worse |= any(_does_worse(policy, policy.metrics[name], own[name], control) for name in names)
            if own.get(NO_OUTPUT) and not metric:
                names.append(NO_OUTPUT)
                passes = not any(_fails(policy, each, control, {}) for each in watched)
                worse |= passes and own[NO_OUTPUT] > control.get(NO_OUTPUT, 0)
            if names:
                failed[target] = names
        if failed:
            found.append(Failing(sample, worse, failed))
    return sorted(found, key=lambda each: not each.worse)


def _own_readings(policy: Policy) -> Iterator[Metric]:
    """A metric that combines others fails only where one of those does, so naming it would add nothing."""
    for name, rule in policy.rules.items():
        metric = policy.metrics[name]
        if metric.purpose != "information" and not metric.parts and not rule.ignored:
            yield metric


def _fails(policy: Policy, metric: Metric, own: dict[str, float], control: dict[str, float]) -> bool:
    """A rate fails short of a full pass. A score fails if it is below the control's, or in its worse half.

    A cost or a time fails if it is past its limit, or well above the control's.
    """
    value, other = own.get(metric.name), control.get(metric.name)
    if value is None:
        return False
    if metric.relative:
        limit = policy.rules[metric.name].at_most
        is_past_limit = limit is not None and value > limit
        by_control = limit is None or policy.rules[metric.name].margin is not None
        return is_past_limit or (by_control and _is_well_above(policy, metric, value, other))
    if metric.range and metric.unit == "%" and metric.even is None:
        return value != metric.range[metric.sign > 0]
    in_worse_half = metric.range is not None and metric.sign * (value - sum(metric.range) / 2) < 0
    return in_worse_half or _is_worse(metric, value, other)


def _does_worse(policy: Policy, metric: Metric, value: float, control: dict[str, float]) -> bool:
    if metric.relative:
        return _is_well_above(policy, metric, value, control.get(metric.name))
    # A control that never picked the label has no value in its precision, and made no such mistake.
    unpicked = metric.label is not None and control.get(NO_OUTPUT) == 0
    return _is_worse(metric, value, control.get(metric.name, 1.0 if unpicked else None))


def _is_well_above(policy: Policy, metric: Metric, value: float, control: float | None) -> bool:
    margin = policy.rules[metric.name].margin or 0.0
    allowed = max(margin, JITTER) if metric.unit == "ms" else margin
    return control is not None and value > control * (1 + allowed)


def _is_worse(metric: Metric, value: float, control: float | None) -> bool:
    return control is not None and metric.sign * (value - control) < 0
