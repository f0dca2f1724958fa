"""The folder that code works in decides its answers too, so the plan holds a digest of it.

The digest and each attempt's copy list the folder with the same function, so they treat links and
generated files alike.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from omk_runtime.errors import InputError
from omk_runtime.plan.targets import Workspace
from omk_runtime.user_code.sources import GENERATED, digest_file
from omk_stats.records import digest

MAX_ENTRIES = 200_000


def seal_workspace(path: str, base: Path, root: Path) -> Workspace:
    """Seal the folder at `path`, which is relative to `base`. This reads every file in it."""
    if not os.path.isdir(base / path):  # noqa: PTH112  (Path.is_dir raises on an impossible name)
        raise InputError(f"there is no folder {base / path}", f"`cwd` is relative to {base}")
    folder = (base / path).resolve()
    entries: list[tuple[str, ...]] = []
    try:
        for count, (source, link) in enumerate(walk_workspace(folder, folder)):
            if count == MAX_ENTRIES:
                fix = "each attempt copies it, so name a smaller one"
                raise InputError(f"{folder} holds more than {MAX_ENTRIES:,} files", fix)
            name = source.relative_to(folder)
            if ".git" in name.parts:  # copied, but even `git status` rewrites it
                continue
            if link or source.is_dir():
                entries.append((ascii(name.as_posix()), link or "/"))
            else:
                mode = "x" if source.stat().st_mode & 0o100 else "-"
                entries.append((ascii(name.as_posix()), mode, digest_file(source)))
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}", "move it out of `cwd`") from error
    return Workspace(os.path.relpath(folder, root.resolve()), digest(entries))


def walk_workspace(folder: Path, top: Path) -> Iterator[tuple[Path, str | None]]:
    """Each entry, and its text if it stays a link.

    A link that leaves `top` gives way to what it points at, so that no write reaches an original.
    """
    for path in sorted(folder.iterdir()):
        if path.name in GENERATED:
            continue
        if path.is_symlink() and (end := Path(os.path.realpath(path))).is_relative_to(top):
            yield path, os.path.relpath(end, folder)
        elif path.is_dir():
            if top.is_relative_to(path.resolve()):
                raise InputError(f"{path} links to a folder that holds it", "remove the link")
            yield path, None
            yield from walk_workspace(path, top)
        elif path.is_file():
            yield path, None
