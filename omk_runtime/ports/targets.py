"""Commands and functions must share one scratch folder and one list of keys to hide.

So their ports are opened together here, whether they serve a target, a custom assertion or a model. The
ports of deployed apps are opened with them.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from omk_runtime.core.ports import Port, Spend
from omk_runtime.plan.models import Model
from omk_runtime.plan.targets import AppTarget, Code, CommandTarget, PythonTarget, Target
from omk_runtime.ports.redaction import environment_secrets
from omk_runtime.providers import Price, port_name
from omk_runtime.suite.targets import TargetConfig
from omk_runtime.targets.nested import within
from omk_runtime.targets.scripts import function_port, target_port
from omk_runtime.user_code.sources import seal_code


def open_target_ports(
    targets: Mapping[str, Target],
    configs: Mapping[str, TargetConfig],
    functions: Iterable[Code],
    root: Path,
    *,
    objects: Iterable[Callable[..., Any]] = (),
    keys: Iterable[str] = (),
    models: Iterable[tuple[Model, Any, Price | None]] = (),
) -> dict[str, Port]:
    """The ports, by `Call.port`. Nothing starts until a port is first acquired.

    `objects` are the function objects that any of `functions` were sealed from. `keys` are secrets
    to hide besides the values of variables that are named like keys. `models` are those whose
    provider is a function, each with that function and its price.
    """
    from omk_runtime.ports.command import CommandPort
    from omk_runtime.ports.function import FunctionPort
    from omk_runtime.ports.function_model import FunctionModelPort
    from omk_runtime.ports.processes import ProcessHost

    host = ProcessHost(root.absolute(), environment_secrets(os.environ, keys))
    ports: dict[str, Port] = {}
    for name, target in targets.items():
        port, config = target_port(name), configs[name]
        worst = Spend(calls=1, usd=config.max_usd or 0.0)
        if isinstance(target, CommandTarget):
            with within("targets", name, "command"):
                ports[port] = CommandPort(host, target, worst)
        elif isinstance(target, PythonTarget):
            with within("targets", name, "python"):
                ports[port] = FunctionPort(host, target.code, config.python, worst, role="target")
        elif isinstance(target, AppTarget):
            from omk_runtime.ports.app import AppPort

            ports[port] = AppPort(name, config, root, worst)
    given = {seal_code(function, root): function for function in objects}
    for code in set(functions):
        ports[function_port(code)] = FunctionPort(host, code, given.get(code), Spend(), role="function")
    for model, function, price in models:
        ports[port_name(model)] = FunctionModelPort(host, model, function, price, root)
    return ports
