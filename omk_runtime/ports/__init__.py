"""A call has to reach a server, a process or a cluster, and Core knows none of them.

All of that I/O is here, behind `core.ports.Port`. A port makes one cancellable call, and has no timeout,
retry or budget of its own.
"""

from typing import TYPE_CHECKING

from omk_runtime.core.ports import Port
from omk_runtime.errors import InputError
from omk_runtime.plan.targets import CommandTarget, PythonTarget
from omk_runtime.providers import price_of
from omk_runtime.targets.nested import within
from omk_runtime.targets.scripts import streamed_ports, target_port

if TYPE_CHECKING:
    from omk_runtime.suite import Suite

__all__ = ["open_ports"]


def open_ports(suite: "Suite", *, only_checks: bool = False) -> dict[str, Port]:
    """Every port that the suite's plan calls, by `Call.port`; or only those of its own checks.

    Keys, certificates, programs and the cluster are checked now, so that a mistake costs nothing. It raises
    InputError, with a key within the suite. No call is made.
    """
    # Each kind is imported on use: a run without HTTP does not load httpx, nor a Ray worker the compiler.
    from omk_runtime.ports.attachments import AttachmentPort
    from omk_runtime.ports.conversations import ConversationPort
    from omk_runtime.ports.targets import open_target_ports
    from omk_runtime.suite.keys import known_keys

    config = suite.config
    functions = {name: each.python for name, each in config.providers.items() if each.python}
    secrets = known_keys(suite.source.tree, suite.root)
    if only_checks:
        return open_target_ports({}, {}, suite.functions, suite.root, secrets, objects=suite.objects)
    remote = {
        name: target
        for name, target in suite.plan.targets.items()
        if config.run.ray and isinstance(target, CommandTarget | PythonTarget)
    }
    for name in (each for each in remote if suite.homes[each].commit):
        raise InputError(
            "code with a `ref` does not run on Ray", "remove one of the two", key=("targets", name, "ref")
        )
    for name in remote if suite.samples.attachments else ():
        fix = "run it on this machine, or put the files in each sample's `cwd`"
        raise InputError("code on Ray gets no attachments", fix, key=("targets", name))
    ports = open_target_ports(
        {name: target for name, target in suite.plan.targets.items() if name not in remote},
        config.targets,
        suite.functions,
        suite.root,
        secrets,
        objects=suite.objects,
        homes=suite.homes,
        timed=suite.plan.design.streamed,
        idle_timeout_s=config.run.longest_silence_s,
        models=[
            (model, functions[model.provider], price_of(model, config.prices))
            for model in suite.models
            if model.provider in functions
        ],
    )
    http_models = [model for model in suite.models if model.provider not in functions]
    if http_models:
        from omk_runtime.ports.model import open_model_ports

        ports |= open_model_ports(
            *(http_models, config.providers, config.prices, suite.root, secrets),
            timed=streamed_ports(suite.plan),
            idle_timeout_s=config.run.longest_silence_s,
        )
    if remote:
        from omk_runtime.ports.ray.opening import open_ray_ports

        key_commands = [word for each in config.providers.values() for word in each.api_key_command or ()]
        with within("run", "ray"):
            ports |= open_ray_ports(
                remote,
                config.targets,
                samples=suite.samples.values(),
                root=suite.root,
                settings=config.run,
                secrets=secrets,
                key_command_words=key_commands,
            )
    for name in ports.keys() & set(map(target_port, suite.plan.targets)):
        ports[name] = ConversationPort(ports[name])
    if files := suite.samples.attachments:
        return {name: AttachmentPort(port, files) for name, port in ports.items()}
    return ports
