"""Attempts that shared a folder would see each other's edits, so each works in a copy of its own."""

import shutil
from collections.abc import Callable
from pathlib import Path

from omk_runtime.user_code.workspaces import walk_workspace


def copy_workspace(folder: Path, copy: Path, check_cancelled: Callable[[], None]) -> None:
    folder = folder.resolve()
    copy.mkdir()
    for source, link in walk_workspace(folder, folder):
        check_cancelled()
        place = copy / source.relative_to(folder)
        if link:
            place.symlink_to(link)
        elif source.is_dir():
            place.mkdir()
        else:
            shutil.copy2(source, place)
