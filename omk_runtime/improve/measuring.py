"""What a prompt does on some of the open rows, measured as a plain run would measure it."""

from collections.abc import Collection
from typing import NamedTuple

from omk_policy.release import Choices, Policy
from omk_policy.release.decision import release
from omk_policy.release.results import Analysis
from omk_runtime.improve.proposer import case_of
from omk_runtime.improve.steps import Steps
from omk_runtime.report.samples import Samples
from omk_runtime.runs.failures import sample_means
from omk_runtime.runs.quick_try import Selection, quick_try
from omk_runtime.studies.registry.freezing import with_candidate
from omk_runtime.suite import Suite
from omk_runtime.suite.derive import derive

_BROKEN = ("guardrail-broken", "limit-broken", "prohibition-broken", "watched-metric-fell", "slice-fell")


class Scored(NamedTuple):
    score: float | None  # the sample's value of the primary, turned so that higher is better
    case: dict[str, str]


class Tried(NamedTuple):
    samples: dict[str, Scored]
    value: float | None  # of the primary
    change: float | None = None  # against the control
    broken: str | None = None  # the metric whose rule it breaks


def control_alone(suite: Suite) -> Suite:
    policy, control = suite.plan.policy, suite.plan.design.targets[0]
    # One target cannot be decided on a preference or on a metric with no range, but it is measured on both.
    primary = policy.primary.name if policy.primary.range and policy.primary.even is None else None
    choices = Choices(primary=primary, standard=policy.standard)
    return derive(suite, choices=choices, targets={control: suite.plan.targets[control]}, quick_try=True)


def try_prompt(steps: Steps, suite: Suite, prompt: str | None, ids: Collection[str]) -> Tried:
    """With no prompt, the control's own. Beside any other, the control's answers are the stored ones."""
    primary = suite.plan.policy.primary
    part = control_alone(suite) if prompt is None else with_candidate(suite, prompt)
    with steps.run(quick_try(part, Selection(ids=ids))) as (run, end):
        target, means, views = run.plan.design.targets[-1], sample_means(run), Samples(run)
        samples = {}
        for name in ids:
            value = means.get(name, {}).get(target, {}).get(primary.name, None if prompt else primary.even)
            samples[name] = Scored(
                None if value is None else primary.sign * value, case_of(views[name], target)
            )
        measured = end.analysis.targets[target].metrics.get(primary.name)
        if prompt is None or not measured:
            return Tried(samples, measured.value if measured else primary.even)
        change = end.analysis.comparisons[0].metrics[primary.name].estimate
        return Tried(samples, measured.value, change, _broken(run.plan.policy, end.analysis))


def _broken(policy: Policy, analysis: Analysis) -> str | None:
    """A fall past a margin is enough. It need not be shown, since the confirmation must show the opposite."""
    for cause in release(policy, analysis).causes:
        if cause.reason in _BROKEN:
            return cause.metric or policy.primary.name
    for name, change in analysis.comparisons[0].metrics.items():
        rule, gain = policy.rules[name], policy.metrics[name].sign * (change.estimate or 0)
        if rule.role == "guardrail" and rule.margin is not None and gain < -rule.margin:
            return name
    return None
