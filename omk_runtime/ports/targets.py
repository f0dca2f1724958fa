"""Commands and functions must share one scratch folder and one list of keys to hide.

So their ports are opened together here, whether they serve a target, a custom assertion or a model. The
ports of deployed apps are opened with them.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from omk_runtime.core.ports import Port, Spend
from omk_runtime.core.settings import Settings
from omk_runtime.errors import InputError
from omk_runtime.plan.models import Model
from omk_runtime.plan.targets import AppTarget, Code, CommandTarget, PythonTarget, Target
from omk_runtime.ports.edits import WatchedFiles
from omk_runtime.providers import Price, port_name
from omk_runtime.secrets import Secrets
from omk_runtime.suite.targets import TargetConfig, at_home
from omk_runtime.targets.nested import within
from omk_runtime.targets.scripts import function_port, target_port
from omk_runtime.user_code.sources import Home, argv_files, code_files, digest_files, listed_files, seal_code


def open_target_ports(
    targets: Mapping[str, Target],
    configs: Mapping[str, TargetConfig],
    functions: Iterable[Code],
    root: Path,
    secrets: Secrets,
    *,
    objects: Iterable[Callable[..., Any]] = (),
    models: Iterable[tuple[Model, Any, Price | None]] = (),
    homes: Mapping[str, Home] = {},
    timed: Collection[str] = (),
    idle_timeout_s: float = Settings().longest_silence_s,
) -> dict[str, Port]:
    """The ports, by `Call.port`. Nothing starts until a port is first acquired.

    `objects` are the function objects that any of `functions` were sealed from. `models` are those whose
    provider is a function, each with that function and its price. `timed` names the targets whose first
    token is measured.
    """
    from omk_runtime.ports.command import CommandPort
    from omk_runtime.ports.function import FunctionPort
    from omk_runtime.ports.function_model import FunctionModelPort
    from omk_runtime.ports.processes import ProcessHost

    root = root.absolute()
    host = ProcessHost(root, secrets, watches=True)
    ports: dict[str, Port] = {}
    for name, target in targets.items():
        home = homes.get(name, Home(root))
        port, config = target_port(name), at_home(configs[name], home)
        own = ProcessHost(home.root, secrets, watches=True, home=home) if home.commit else host
        worst = Spend(calls=1, usd=config.max_usd or 0.0)
        if isinstance(target, CommandTarget):
            with within("targets", name, "command"):
                moved = replace(target, argv=tuple(config.command or ()))
                files = listed_files(config.files, home.root) + argv_files(
                    moved.argv, home.root, home.imports
                )
                watched = WatchedFiles(_sealed(files, target.files, home.root))
                ports[port] = CommandPort(own, moved, worst, watched)
        elif isinstance(target, PythonTarget):
            with within("targets", name, "python"):
                files = _sealed(listed_files(config.files, home.root), target.files, home.root)
                watched = WatchedFiles(files + _files_of(target.code, home.root, home.imports))
                ports[port] = FunctionPort(own, target.code, config.python, worst, "target", watched)
        elif isinstance(target, AppTarget):
            from omk_runtime.ports.app import AppPort

            ports[port] = AppPort(
                name, config, root, worst, secrets, streams=name in timed, idle_timeout_s=idle_timeout_s
            )
    given = {seal_code(function, root): function for function in objects}
    for code in set(functions):
        watched = WatchedFiles(_files_of(code, root))
        ports[function_port(code)] = FunctionPort(host, code, given.get(code), Spend(), "function", watched)
    for model, function, price in models:
        watched = WatchedFiles(_files_of(seal_code(function, root), root))
        ports[port_name(model)] = FunctionModelPort(host, model, function, price, watched)
    return ports


def _files_of(code: Code, root: Path, imports: Sequence[Path] = ()) -> list[Path]:
    """A function object is sent to its workers as it was when the run began."""
    return [] if code.ref.startswith("<") else _sealed(code_files(code.ref, root, imports), code.digest, root)


def _sealed(files: list[Path], digest: str | None, root: Path) -> list[Path]:
    if digest is not None and digest_files(files, root) != digest:
        raise InputError("its files have changed since the suite was loaded", "load the suite again")
    return files
