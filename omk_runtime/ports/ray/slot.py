"""A target must behave the same on a cluster as it does on the user's machine.

So a `Slot`, the Ray actor that holds one CPU, runs the same ports as a local run, one attempt at a time.
"""

import asyncio
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import trio
from anyio.from_thread import start_blocking_portal

from omk_runtime.core.ports import Failure, Lease, Port, Reply, Spend
from omk_runtime.plan.targets import CommandTarget, PythonTarget
from omk_runtime.ports.command import CommandPort
from omk_runtime.ports.edits import WatchedFiles
from omk_runtime.ports.function import FunctionPort
from omk_runtime.ports.processes import ProcessHost
from omk_runtime.ports.ray.files import Files, unpack
from omk_runtime.secrets import Secrets
from omk_stats.records import Record


class WorkerSetup(Record, frozen=True):
    version: str
    root: Path
    imports: list[Path]  # omk's sys.path
    files: Files
    targets: dict[str, CommandTarget | PythonTarget]
    pickles: dict[str, bytes]  # of the functions that have no file


class Slot:
    def __init__(self, setup: WorkerSetup) -> None:
        self._setup, self._loop = setup, start_blocking_portal("trio")
        self._portal, self._turn, self._scope = self._loop.__enter__(), trio.Lock(), trio.CancelScope()
        self._host = ProcessHost(Path(), Secrets(os.environ))
        self._ports: dict[str, Port] = {}
        self._lease: Lease | None = None

    async def step(self, name: str, *args: Any) -> Any:
        """Run one of the methods below. It first cancels the one before, if that is still running."""

        async def run() -> Any:
            self._scope.cancel()
            self._scope = trio.CancelScope()
            with self._scope:
                async with self._turn:
                    return await getattr(self, f"_{name}")(*args)

        return await asyncio.wrap_future(self._portal.start_task_soon(run))  # from Ray's loop to trio

    async def _open(self) -> Failure | None:
        setup, base = self._setup, self._host.new_folder()
        if version("omk") != setup.version:
            return Failure("fatal", f"a Ray worker has omk {version('omk')}; install {setup.version} there")
        unpack(setup.files, base)
        setup.files.clear()
        self._host.root = Path(f"{base}{setup.root}")
        self._host.imports = [f"{base}{folder}" for folder in setup.imports]
        return None

    async def _acquire(self, name: str, request: bytes) -> Failure | None:
        target, pickled = self._setup.targets[name], self._setup.pickles.get(name)
        if name not in self._ports and isinstance(target, CommandTarget):
            self._ports[name] = CommandPort(self._host, target, Spend(), WatchedFiles())
        elif name not in self._ports and isinstance(target, PythonTarget):
            self._ports[name] = FunctionPort(
                self._host, target.code, pickled, Spend(), "target", WatchedFiles()
            )
        lease = await self._ports[name].acquire(request)
        self._lease, failure = (None, lease) if isinstance(lease, Failure) else (lease, None)
        return failure

    async def _call(self) -> Reply | Failure:
        assert self._lease
        return await self._lease.call()

    async def _release(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            with trio.CancelScope(shield=True):
                await lease.release()

    async def _close(self) -> None:
        await self._release()
        for port in self._ports.values():
            await port.aclose()
