"""A script that is edited in mid-run would have its new answers stored under its old digest.

So its files are looked at after each call, and an answer that may come from other code is not taken.
"""

import time
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from omk_runtime.core.ports import Failure
from omk_runtime.plan.targets import Workspace
from omk_runtime.user_code.sources import digest_file
from omk_runtime.user_code.workspaces import seal_workspace, walk_workspace

# What a command, or the shell that started omk, writes to: the first in any way, the second by adding lines.
_WRITTEN, _APPENDED = (".log", ".out", ".db", ".sqlite", ".sqlite3"), (".jsonl", ".ndjson", ".csv")

Stamp = tuple[int, int, int]


class WatchedFiles:
    def __init__(self, paths: Iterable[Path] = ()) -> None:
        read = (path for path in paths if path.suffix not in _WRITTEN and path.stat().st_size)
        self._known = {path: (stamp_of(path), digest_file(path)) for path in read}

    def edit(self) -> Failure | None:
        for path, (stamp, digest) in self._known.items():
            try:
                now = stamp_of(path)
                if now != stamp and not (path.suffix in _APPENDED and now[0] > stamp[0]):
                    if digest_file(path) != digest:
                        return edited(path)
                    self._known[path] = now, digest
            except OSError:
                return edited(path)
        return None


class WatchedFolders:
    """The folders that attempts get copies of. One is read again only if a file in it has been touched."""

    def __init__(self, root: Path) -> None:
        self._root, self._began = root, time.time_ns()
        self._stamps: dict[Workspace, dict[Path, Stamp]] = {}

    def edit(self, workspace: Workspace) -> Failure | None:
        """Raises OSError."""
        folder = (self._root / workspace.path).resolve()
        files = (path for path, link in walk_workspace(folder, folder) if not link and path.is_file())
        now = {path: stamp_of(path) for path in files if path.suffix not in _WRITTEN}
        before = self._stamps.get(workspace) or {path: x for path, x in now.items() if x[2] < self._began}
        touched = [path for path in now | before if now.get(path) != before.get(path)]
        if touched and seal_workspace(workspace.path, self._root, self._root).digest != workspace.digest:
            return replace(edited(touched[0]), billed=False)
        self._stamps[workspace] = now
        return None


def stamp_of(path: Path) -> Stamp:
    found = path.stat()
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def edited(path: Path) -> Failure:
    message = f"{path} changed during the run. Undo the change to go on, or start a new run."
    return Failure("fatal", message, billed=True)
