"""Cooperative cancellation.

No task of a run is ever cancelled whole. A halt cancels only the waits and the calls inside it, so every
coordinate still ends in an outcome, and every record reaches the store.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from omk_policy.release.results import Ending

ARRIVING_S = 0.2  # enough to read a reply that is already on the wire


class Halt:
    def __init__(self) -> None:
        self.ending: Ending | None = None
        self.message = ""
        self.waiting: set[trio.CancelScope] = set()
        self.calling: set[trio.CancelScope] = set()

    def stop(self, ending: Ending, message: str, grace_s: float = ARRIVING_S) -> None:
        """Start no more calls, and give those in flight `grace_s` to finish. The first reason stands."""
        if self.ending is None:
            self.ending, self.message = ending, message
        for scope in self.waiting - self.calling:
            scope.cancel()
        for scope in self.calling:
            scope.deadline = min(scope.deadline, trio.current_time() + grace_s)

    @asynccontextmanager
    async def on_cancel(self) -> AsyncIterator[None]:
        """Turn cancellation from outside into a halt. It is raised only once the body has finished."""

        async def listen() -> None:
            try:
                await trio.sleep_forever()
            finally:
                self.stop("cancelled", "its caller cancelled it")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(listen)
            with trio.CancelScope(shield=True):
                yield
            nursery.cancel_scope.cancel()

    def watch(self, deadline: float) -> trio.CancelScope:
        """A scope that a halt cancels, until `forget`. Add it to `calling` once money is at stake."""
        scope = trio.CancelScope(deadline=deadline)
        if self.ending is not None:
            scope.cancel()
        self.waiting.add(scope)
        return scope

    def forget(self, scope: trio.CancelScope) -> None:
        self.waiting.remove(scope)
        self.calling.discard(scope)
