"""Waiting for other processes."""

import os
import time
from pathlib import Path


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def ended(pids):
    return not any(map(_running, pids))


def _running(pid):
    try:
        os.kill(int(pid), 0)
        # In a container, nothing may be there to collect an orphan that has ended.
        return not Path("/proc/self").exists() or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False
