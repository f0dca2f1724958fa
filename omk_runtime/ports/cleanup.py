"""If omk is killed, it cannot end the processes that it started or remove their folders.

This script runs beside omk, and does both when its input closes. It reads `+ GROUP MARK` as a child starts
and `- GROUP MARK` once omk has ended it. The mark is an environment entry, by which Linux can find the
descendants that left the child's process group.
"""

import os
import shutil
import signal
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path


def signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        os.killpg(group, number)


def remove(folder: Path) -> None:
    """Remove a tree, in which code may have made folders read-only."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _kill_marked(marks: list[bytes]) -> None:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            environ = (process / "environ").read_bytes()
            if any(mark in environ for mark in marks):
                os.kill(int(process.name), signal.SIGKILL)


def main(variable: str, scratch: str) -> None:
    groups: dict[bytes, int] = {}
    pending = b""
    while chunk := os.read(0, 65536):
        *lines, pending = (pending + chunk).split(b"\n")
        ended = []
        for sign, group, mark in map(bytes.split, lines):
            if sign == b"+":
                groups[mark] = int(group)
            else:
                del groups[mark]
                ended.append(mark + b"\0")
        if ended:
            _kill_marked(ended)
            time.sleep(0.05)  # so that one search serves many children
    for left in groups.values():
        signal_group(left, signal.SIGKILL)
    _kill_marked([variable.encode() + b"="])
    remove(Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
