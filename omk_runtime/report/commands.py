"""A summary's advice is only useful if it can be pasted, so this rebuilds the command that made a run."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

from omk_runtime.runs.result import Result
from omk_runtime.store.folder import RUNS, beside
from omk_runtime.store.runfile import Origin


def run_name(result: Result) -> str:
    """What a command takes for this run."""
    return shlex.quote(run_word(result))


def run_word(result: Result) -> str:
    """The same, not quoted for a shell."""
    return result.run_id if Path(result.path) == RUNS / f"{result.run_id}.omk" else result.path


def suite_command(verb: str, result: Result, origin: Origin, *more: str, replay: bool = False) -> str | None:
    """`omk VERB` on the suite as this run was given it. None for a suite that was built in Python."""
    if origin.root is None:
        return None
    root = beside(Path(result.path), origin.root)
    overrides, words = list(origin.overrides), []
    if origin.suite is None:
        try:
            words = _take_flags(overrides)
        except (LookupError, TypeError, ValueError):  # overrides alone, from Python
            return None
    elif root / origin.suite != Path("omk.yaml"):
        words.append(str(root / origin.suite))
    words += [word for override in overrides for word in ("--set", override)]
    moved = origin.suite is None and root != Path()
    if replay:
        words += [
            "--reuse" if result.stop else "--replay",
            os.path.relpath(result.path, root) if moved else run_word(result),
        ]
    command = shlex.join(["omk", verb, *words, *more])
    return f"cd {shlex.quote(str(root))} && {command}" if moved else command


def _take_flags(overrides: list[str]) -> list[str]:
    """The flags that stood in for a suite. They are stored as the first overrides."""
    given: dict[str, Any] = {}
    while "targets" not in given:
        key, _, value = overrides.pop(0).partition("=")
        given[key] = json.loads(value)
    targets = list(given["targets"].values())
    words = ["--samples", given["dataset"], "--model", targets[0]["model"]]
    for place, target in enumerate(targets):
        words += ["--treatment" if place else "--control", target["skill"]]
    return words + [word for judge in given.get("judges", ()) for word in ("--judge", judge)]
