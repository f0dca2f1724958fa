"""Joins a plan to the code and the connections that carry it out."""

import os
from collections.abc import Mapping

from omk_runtime import evaluators, providers, targets
from omk_runtime.core.ports import Port
from omk_runtime.core.scheduler import Work
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.plan.samples import Sample
from omk_runtime.plan.targets import CommandTarget, PythonTarget
from omk_runtime.suite import Suite
from omk_runtime.targets.nested import within
from omk_runtime.targets.ports import open_ports


def bind(plan: Plan, samples: Mapping[str, Sample]) -> Work:
    producers = {name: targets.producer(name, target) for name, target in plan.targets.items()}
    return Work(plan, samples, producers, evaluators.Grader(plan))


def connect(suite: Suite) -> dict[str, Port]:
    """Check keys, certificates, programs and the cluster. Nothing is called yet."""
    config = suite.config
    functions = {name: each.python for name, each in config.providers.items() if each.python}
    keys = [os.environ.get(each.api_key_env or "", "") for each in config.providers.values()]
    remote = {
        name: target
        for name, target in suite.plan.targets.items()
        if config.run.ray and isinstance(target, CommandTarget | PythonTarget)
    }
    try:
        ports = open_ports(
            {name: target for name, target in suite.plan.targets.items() if name not in remote},
            config.targets,
            suite.functions,
            suite.root,
            objects=suite.objects,
            keys=keys,
            models=[
                (model, functions[model.provider], providers.price_of(model, config.prices))
                for model in suite.models
                if model.provider in functions
            ],
        )
        if served := [model for model in suite.models if model.provider not in functions]:
            ports |= providers.open_ports(served, config.providers, config.prices, suite.root)
        if remote:
            from omk_runtime.targets.cluster.opening import open_cluster

            words = [word for each in config.providers.values() for word in each.api_key_command or ()]
            with within("run", "ray"):
                samples = suite.samples.values()
                ports |= open_cluster(remote, config.targets, samples, suite.root, config.run, keys, words)
    except InputError as error:
        raise suite.locate(error) from None
    return ports
