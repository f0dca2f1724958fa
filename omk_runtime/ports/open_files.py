"""Each call in flight holds open files, and past the system's limit a healthy server seems to be down."""

import os
import resource
from collections.abc import Iterable
from contextlib import suppress

from omk_runtime.core.ports import Port

_SPARE = 16  # for the run file, imports and name lookups
_FOR_A_PROCESS = 5  # three pipes, the handle that waits for it, and a share of those that start one


def fitting_concurrency(ports: Iterable[Port], wanted: int) -> int:
    """Raise this process's limit towards what `wanted` calls need, and say how many fit."""
    every = list(ports)
    servers = {port.server.name for port in every if not port.server.runs_processes}
    each = len(servers) + _FOR_A_PROCESS * sum(port.server.runs_processes for port in every)
    in_use = len(os.listdir("/dev/fd")) + _SPARE  # noqa: PTH208
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = in_use + each * wanted
    if not each or soft == resource.RLIM_INFINITY or needed <= soft:
        return wanted
    with suppress(ValueError, OSError):  # macOS has a further limit, which it does not report
        raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return min(wanted, max((soft - in_use) // each, 1))
