"""A busy cluster or a lost node is not the fault of the target that was running on it.

So `RayPort` waits for a slot and loads the code in `acquire`, outside the attempt's timeout, and blames
the code for a crash or a timeout only if its slot is still there afterwards.
"""

import itertools
import math
import os
import socket
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing import Pipe
from subprocess import DEVNULL, Popen
from typing import Any

import trio

from omk_runtime.core.ports import Failure, Lease, Reply, Server, Spend
from omk_runtime.core.supervisor import ACQUIRE_S
from omk_runtime.errors import InputError
from omk_runtime.ports.ray.driver import LOST
from omk_runtime.ports.ray.slot import WorkerSetup
from omk_runtime.ports.redaction import scrub
from omk_runtime.secrets import Secrets

JOIN_S, CONFIRM_S = 20.0, 5.0
LOAD_S = 60.0  # of Core's limit on `acquire`, what queueing must leave
_DRIVER = [sys.executable, "-P", "-c", "from omk_runtime.ports.ray.driver import main; main()"]
# Under `uv run`, Ray would send the working directory by itself, with every file in it.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
_GONE = Failure("fatal", "the Ray cluster is gone; resume there, or with --set run.ray=null", billed=True)


class RayCluster:
    """The slots of one run. Each is opened when none is spare, and kept for the attempts that follow."""

    def __init__(self, address: str, setup: WorkerSetup, timeout_s: float) -> None:
        self.queue_s = max(ACQUIRE_S, timeout_s) - LOAD_S
        self._numbers, self._spare = itertools.count(), 0
        self._freed, self._free = trio.open_memory_channel[tuple[int, Failure | None]](math.inf)
        self._waiting: dict[int, Callable[[Any], None]] = {}
        self._listener: threading.Thread | None = None
        self._pipe, theirs = Pipe()
        with theirs:
            quiet: Any = {"stdout": DEVNULL, "stderr": DEVNULL, "env": os.environ | _QUIET}
            driver = Popen(_DRIVER, stdin=theirs.fileno(), cwd="/", start_new_session=True, **quiet)
        self._stop = weakref.finalize(self, _kill, driver)
        try:
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), 3).close()  # Ray would try for minutes
            self._pipe.send(address)
            if problem := self._pipe.recv() if self._pipe.poll(JOIN_S) else f"no answer in {JOIN_S:g} s":
                raise OSError(problem)
            self._pipe.send(setup)
        except (OSError, EOFError, ValueError) as error:
            self._stop()
            fix = "give the address that `ray start --head` printed, and run omk on a node of that cluster"
            raise InputError(f"cannot join a Ray cluster at {address}: {error}", fix) from error

    def _listen(self, token: trio.lowlevel.TrioToken) -> None:
        with suppress(trio.RunFinishedError, EOFError, OSError):
            while True:
                token.run_sync_soon(self._deliver, *self._pipe.recv())
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(self._on_driver_exit)

    def _deliver(self, message_id: int, result: Any) -> None:
        self._waiting.pop(message_id)(result)

    def _on_driver_exit(self) -> None:
        self._pipe.close()
        for message_id in list(self._waiting):
            self._deliver(message_id, _GONE)

    def _send_step(self, slot: int, step: tuple[Any, ...], done: Callable[[Any], None]) -> None:
        if self._listener is None:
            token = trio.lowlevel.current_trio_token()
            self._listener = threading.Thread(target=self._listen, args=[token], daemon=True)
            self._listener.start()
        self._waiting[message_id := next(self._numbers)] = done
        try:
            self._pipe.send((message_id, slot, step))
        except OSError:
            self._deliver(message_id, _GONE)

    async def ask(self, slot: int, *step: Any) -> Any:
        send, receive = trio.open_memory_channel[Any](1)
        self._send_step(slot, step, send.send_nowait)
        return await receive.receive()

    async def take(self) -> tuple[int, Failure | None]:
        """The first slot to come free or to open, and why it is of no use, if it is not."""
        if self._spare:
            self._spare -= 1
        else:
            slot = next(self._numbers)
            self._send_step(slot, ("open",), lambda failure: self._freed.send_nowait((slot, failure)))
        try:
            return await self._free.receive()
        except trio.Cancelled:
            self._spare += 1
            raise

    async def release_slot(self, slot: int, *, keep: bool) -> bool:
        """End the slot's attempt, even under cancellation. Return whether the slot was there to say so."""
        alive = False
        with trio.move_on_after(CONFIRM_S, shield=True):
            alive = await self.ask(slot, "release" if keep else "close") is None
        if alive and keep:
            self._spare += 1
            self._freed.send_nowait((slot, None))
        else:
            self._send_step(slot, (), lambda _: None)
        return alive

    async def aclose(self) -> None:
        async with trio.open_nursery() as nursery:
            for _ in range(self._free.statistics().current_buffer_used):
                nursery.start_soon(partial(self.release_slot, self._free.receive_nowait()[0], keep=False))
        self._stop()


def _kill(driver: Popen[bytes]) -> None:
    driver.kill()
    driver.wait()


@dataclass
class RayPort:
    cluster: RayCluster
    name: str
    worst: Spend
    secrets: Secrets
    server = Server("Ray")
    runs_code = True

    def worst_case(self, request: bytes) -> Spend:
        return self.worst

    async def acquire(self, request: bytes) -> Lease | Failure:
        cluster, failure = self.cluster, LOST
        deadline = trio.current_time() + cluster.queue_s
        while failure == LOST:  # nothing has run yet, so a slot that is gone costs no retry
            with trio.move_on_at(deadline) as queue:
                slot, refusal = await cluster.take()
            if queue.cancelled_caught:  # Core's own limit would count against the target
                return Failure("rate-limited", "no CPU of the Ray cluster came free", wait_s=0)
            try:
                failure = refusal or await cluster.ask(slot, "acquire", self.name, request)
            finally:
                if failure:
                    await cluster.release_slot(slot, keep=False)
        return (
            Failure(failure.cause, self.secrets.scrub(failure.message)) if failure else _RayLease(self, slot)
        )

    async def aclose(self) -> None:
        await self.cluster.aclose()


@dataclass
class _RayLease:
    port: RayPort
    slot: int
    held: bool = True

    async def call(self) -> Reply | Failure:
        """A crash or a timeout is the code's own only if its slot outlives it."""
        try:
            outcome = await self.port.cluster.ask(self.slot, "call")
            if isinstance(outcome, Failure) and outcome.cause == "crashed":
                await trio.sleep(0.25)  # a node that is shut down may end the code before the slot
                outcome = outcome if await self._end(keep=True) else LOST
        except trio.Cancelled:
            if await self._end(keep=False):
                raise
            return LOST  # a halt is not lost by this: trio raises it again at the next wait
        return scrub(outcome, self.port.secrets)

    async def _end(self, *, keep: bool) -> bool:
        self.held = False
        return await self.port.cluster.release_slot(self.slot, keep=keep)

    async def release(self) -> None:
        if self.held:
            await self._end(keep=True)
