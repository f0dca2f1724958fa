"""Joins a plan to the code and the connections that carry it out."""

from collections.abc import Mapping

from omk_runtime import scoring, targets
from omk_runtime.core.ports import Port
from omk_runtime.core.scheduler import Work
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.plan.samples import Sample
from omk_runtime.ports import open_ports
from omk_runtime.suite import Suite


def bind(plan: Plan, samples: Mapping[str, Sample]) -> Work:
    producers = {name: targets.producer(name, target, plan.user) for name, target in plan.targets.items()}
    return Work(plan, samples, producers, scoring.Grader(plan))


def connect(suite: Suite, *, only_checks: bool = False) -> dict[str, Port]:
    """Check keys, certificates, programs and the cluster. Nothing is called yet."""
    try:
        return open_ports(suite, only_checks=only_checks)
    except InputError as error:
        raise suite.locate(error) from None
