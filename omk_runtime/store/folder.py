"""The folder of runs, and the names that a user may give for one."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from omk_runtime.errors import InputError

RUNS, CACHE = Path(".omk/runs"), Path(".omk/cache/answers.db")
SEARCHES = Path(".omk/searches")  # a folder for each search, and in it one for each step
SEARCH_PAGE = "report.html"  # in a search's folder


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if folder.parent == RUNS.parent and not (ignore := folder.parent / ".gitignore").exists():
            ignore.write_text("*\n")
    except OSError as error:
        fix = "work in a folder that you can write to"
        raise InputError(f"cannot hold a run: {error.strerror}", fix, place=str(folder)) from error


def new_path(folder: Path, now: datetime) -> Path:
    """Ids sort by the time at which their runs began."""
    make_folder(folder)
    return folder / f"{now.astimezone(UTC):%Y%m%d-%H%M%S-%f}.omk"


def beside(run: Path, stored: str) -> Path:
    """A path that a run stored relative to itself, as seen from the working directory."""
    return Path(os.path.relpath(run.resolve().parent / stored))


def list_runs(folder: Path = RUNS) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob("[0-9]*.omk"))


def find_run(name: str | Path, folder: Path = RUNS) -> Path:
    """`name` is a path, an id, the start or the end of one, a label, or `latest`."""
    if name == "":
        raise InputError("the name of a run is empty", "give a path, an id or `latest`")
    if name != "latest" and Path(name).is_file():
        return Path(name)
    runs = list_runs(folder)
    if name != "latest":
        if labelled := _newest_with_label(str(name), runs):
            return labelled
        runs = [path for path in runs if path.stem.startswith(str(name)) or path.stem.endswith(str(name))]
        if not runs:
            raise InputError(f"`{name}` is no file, and no run in {folder}", "see `omk list`")
        if len(runs) > 1:
            raise InputError(f"`{name}` fits {len(runs)} runs", "give more of the id; see `omk list`")
    if not runs:
        raise InputError(f"there is no run in {folder}", "start one with `omk run`, or give a run's path")
    return runs[-1]


def _newest_with_label(name: str, runs: list[Path]) -> Path | None:
    from omk_runtime.store.runfile import RunFile  # which `omk --help` must not load

    for path in () if re.fullmatch(r"\d{8}-\d{6}-\d{6}", name) else reversed(runs):
        with suppress(InputError), RunFile.open(path, wait_s=0) as run:
            if run.origin.label == name:
                return path
    return None
