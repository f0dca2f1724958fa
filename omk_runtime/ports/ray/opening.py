"""A cluster's workers do not have the suite's files, and absolute paths mean something else there.

`open_ray_ports` collects the files that each target needs, rewrites its paths to name the copies, and
joins the cluster.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from omk_runtime.core.ports import Port, Spend
from omk_runtime.core.settings import Settings
from omk_runtime.errors import InputError
from omk_runtime.plan.samples import Sample
from omk_runtime.plan.targets import CommandTarget, PythonTarget
from omk_runtime.ports.ray.files import pack, refuse_keys
from omk_runtime.ports.ray.port import RayCluster, RayPort
from omk_runtime.ports.ray.slot import WorkerSetup
from omk_runtime.secrets import Secrets
from omk_runtime.suite.targets import TargetConfig
from omk_runtime.targets.scripts import target_port
from omk_runtime.user_code import sources
from omk_runtime.user_code.function_objects import pickle_object


def open_ray_ports(
    targets: dict[str, CommandTarget | PythonTarget],
    configs: Mapping[str, TargetConfig],
    *,
    samples: Iterable[Sample],
    root: Path,
    settings: Settings,
    secrets: Secrets,
    key_command_words: Iterable[str],
) -> dict[str, Port]:
    """Join the cluster, and start nothing on it yet. A file that `key_command_words` name is never sent."""
    if not find_spec("ray"):
        raise InputError(
            "Ray is not installed",
            "install omk with its `ray` extra, from its wheel or checkout: pip install 'PATH[ray]'",
        )
    root = root.resolve()
    folders = {row.task_for(name).workspace or targets[name].workspace for row in samples for name in targets}
    cwds = [(root / each.path).resolve() for each in folders if each]
    needed, sent, pickles = [], dict(targets), {}
    for name, target in targets.items():
        needed += sources.listed_files(configs[name].files, root)
        if isinstance(target, CommandTarget):
            program, *words = target.argv
            own = "/" in program and not Path(program).is_absolute()  # any other is the worker's
            needed += filter(sources.is_local, sources.argv_files(target.argv if own else words, root))
            sent[name] = replace(target, argv=(program, *(_relative(word, root) for word in words)))
        elif target.code.ref.startswith("<"):
            pickles[name] = refuse_keys(pickle_object(configs[name].python), target.code.ref, secrets)
        else:
            where, _, function = target.code.ref.rpartition(":")
            files = (
                [root / where]
                if where.endswith(".py")
                else sources.module_files(where, [root, *map(Path, sys.path)])
            )
            needed += filter(
                sources.is_local, (each for file in files for each in sources.with_imports(file, root))
            )
            sent[name] = replace(
                target, code=replace(target.code, ref=f"{_relative(where, root)}:{function}")
            )
    key_files = {
        found[1].resolve() for word in key_command_words if (found := sources.named_file(word, root))
    }
    try:
        files_sent = pack(root, needed, cwds, key_files, secrets)
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}", "check its permissions"
        ) from error
    imports = [Path(entry).resolve() for entry in sys.path]
    cluster = RayCluster(
        settings.ray or "",
        WorkerSetup(version("omk"), root, imports, files_sent, sent, pickles),
        settings.timeout_s,
    )
    return {
        target_port(name): RayPort(cluster, name, Spend(1, usd=configs[name].max_usd or 0.0), secrets)
        for name in targets
    }


def _relative(word: str, root: Path) -> str:
    """A file that is named by its absolute path must mean the copy that was sent."""
    found = sources.named_file(word, root)
    if found and word != word.removesuffix(str(found[1])) and sources.is_local(found[1]):
        return found[0] + os.path.relpath(found[1].resolve(), root)
    return word
