"""Joins a plan to the code and the connections that carry it out."""

import os
from collections.abc import Mapping

from omk_runtime import evaluators, providers, targets
from omk_runtime.core.ports import Port
from omk_runtime.core.scheduler import Work
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.plan.samples import Sample
from omk_runtime.suite import Suite


def bind(plan: Plan, samples: Mapping[str, Sample]) -> Work:
    producers = {name: targets.producer(name, target) for name, target in plan.targets.items()}
    return Work(plan, samples, producers, evaluators.Grader(plan))


def connect(suite: Suite) -> dict[str, Port]:
    """Check keys, certificates and programs. Nothing is called or started yet."""
    config = suite.config
    functions = {name: each.python for name, each in config.providers.items() if each.python}
    try:
        ports = targets.open_ports(
            suite.plan.targets,
            config.targets,
            suite.functions,
            suite.root,
            objects=suite.objects,
            keys=[os.environ.get(each.api_key_env or "", "") for each in config.providers.values()],
            models=[
                (model, functions[model.provider], providers.price_of(model, config.prices))
                for model in suite.models
                if model.provider in functions
            ],
        )
        if served := [model for model in suite.models if model.provider not in functions]:
            ports |= providers.open_ports(served, config.providers, config.prices, suite.root)
    except InputError as error:
        raise suite.locate(error) from None
    return ports
