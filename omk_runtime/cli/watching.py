"""`omk run --watch`: a quick try after every edit, with no command to type in between."""

import os
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

import click
import watchfiles

from omk_runtime.cli import report_error
from omk_runtime.cli.running import run_and_report, signals_restored
from omk_runtime.errors import InputError
from omk_runtime.plan.targets import CommandTarget, PythonTarget
from omk_runtime.runs.launch import start
from omk_runtime.secrets import texts
from omk_runtime.suite import Suite
from omk_runtime.user_code.sources import argv_files, code_files, is_local

QUIET_MS = 150  # an editor's save is several writes


class _Edits(watchfiles.DefaultFilter):
    ignore_dirs = (*watchfiles.DefaultFilter.ignore_dirs, ".omk", ".ruff_cache", "venv")
    ignore_entity_patterns = (*watchfiles.DefaultFilter.ignore_entity_patterns, r"\.log$", r"^nohup\.out$")


def try_on_each_edit(
    load: Callable[[], Suite], *, reuse: str | None, fresh: bool, label: str | None, as_json: bool
) -> NoReturn:
    """Only a signal ends it. Once it has begun, a mistake in the suite is shown, and ends nothing."""
    suite: Suite | None = load()
    assert suite
    edits = watchfiles.watch(
        *_places(suite), watch_filter=_Edits(), step=QUIET_MS, rust_timeout=QUIET_MS, yield_on_timeout=True
    )
    next(edits)  # from here on, an edit is seen
    while True:
        tried = None
        try:
            with (
                signals_restored(),
                closing(suite or load()) as now,
                start(now, reuse=reuse, cache="fresh" if fresh else "read", label=label) as ready,
            ):
                tried = now.plan.digest()
                result, interrupted = run_and_report(ready, as_json)
                if interrupted:
                    sys.exit(interrupted)
                reuse = None if now.config.cache else result.path  # with no cache, pay only for what changed
        except InputError as error:
            report_error(f"error: {error}")
        suite = None
        # What changed during the try may be the target's own writing, so it counts only if the plan changed.
        if not (next(edits) and _digest(load) != tried):
            click.echo("\nWatching for an edit. Ctrl-C ends it.", err=True)
            next(filter(None, edits))
        click.echo(err=True)


def _digest(load: Callable[[], Suite]) -> str | None:
    with suppress(InputError), closing(load()) as suite:
        return suite.plan.digest()
    return None


def _places(suite: Suite) -> list[Path]:
    """The suite's folder, and the files outside it that it names or that its code imports."""
    root, files = suite.root.resolve(), list(suite.source.files)
    for _, text in texts(suite.source.tree):
        name = text.rpartition(":")[0] or text
        if name.startswith(("../", "/")) and os.path.isfile(root / name):  # noqa: PTH113
            files.append(root / name)
    functions = list(suite.functions)
    for target in (each for name, each in suite.plan.targets.items() if not suite.config.targets[name].ref):
        if isinstance(target, PythonTarget):
            functions.append(target.code)
        elif isinstance(target, CommandTarget):
            files += argv_files(target.argv, root)
    files += (each for code in functions for each in code_files(code.ref, root))
    outside = (path for path in map(Path.resolve, files) if not path.is_relative_to(root) and is_local(path))
    return [root, *dict.fromkeys(each.parent if each.suffix == ".py" else each for each in outside)]
