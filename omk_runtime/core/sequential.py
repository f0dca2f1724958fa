"""What `stopping: sequential` adds to a pass: looks between the two actors, and a rein on the scheduler."""

import math
from collections.abc import Awaitable, Callable

import msgspec
import trio

from omk_policy.release.stopping import Ruling, rule
from omk_runtime.core.budget import Hold
from omk_runtime.core.halt import Halt
from omk_runtime.core.journal import encode
from omk_runtime.core.scheduler import Scheduler, Work
from omk_runtime.core.supervisor import DRAIN_S, Supervisor
from omk_runtime.core.units import Job
from omk_runtime.plan import Plan
from omk_stats.looks import Look, Reader
from omk_stats.readings import Unit

_decode_look = msgspec.json.Decoder(Look).decode


class Looks:
    """The analysis actor sends each look to the decision actor, and reads no further until it has ruled."""

    def __init__(self, plan: Plan) -> None:
        self._policy = policy = plan.policy
        self.reader = Reader(plan.design, policy.method, plan.seed, policy.trivially_small_difference)
        self.ruling: Ruling = "go-on"
        self._passed = 0  # blocks that are read, and ruled on
        self._moved = trio.lowlevel.ParkingLot()
        self._looks, self._look_feed = trio.open_memory_channel[bytes](1)
        self._rulings, self._ruling_feed = trio.open_memory_channel[Ruling](1)

    async def read_on(self) -> None:
        """The analysis actor's part, after each unit."""
        for look in self.reader.looks():
            self._looks.send_nowait(encode(look))
            self.ruling = await self._ruling_feed.receive()
            self.reader.closed = self.ruling != "go-on"
        self._passed = self.reader.blocks
        self._moved.unpark_all()

    def close(self) -> None:
        self._looks.close()

    async def serve(self, halt: Halt | None) -> None:
        """The decision actor's part, until `close`. Calls in flight at the stop get time to be stored."""
        async for body in self._look_feed:
            ruling = rule(self._policy, _decode_look(body))
            if ruling != "go-on" and halt:
                halt.stop("completed", "", DRAIN_S)
            self._rulings.send_nowait(ruling)

    async def passed(self, blocks: int) -> None:
        """Wait until that many blocks are ruled on, or no more will be."""
        while self._passed < blocks and not self.reader.closed:
            await self._moved.park()


class Reined(Scheduler):
    """Counts its window from the first unread block, so a slow call cannot let the run overshoot its stop.

    Until the first call, that window is one block: stored answers may reach the stop by themselves.
    """

    def __init__(
        self,
        work: Work,
        supervisor: Supervisor,
        window: int,
        report: Callable[[Unit], Awaitable[None]],
        looks: Looks,
    ) -> None:
        super().__init__(work, supervisor, window, report)
        self._looks, self._lead, self._calling = looks, window, False

    async def _admit(self, jobs: list[Job]) -> Hold | None:
        halt, recall, lead = self._supervisor.halt, self._supervisor.recall, self._lead
        if not self._calling and not all(each.stored for job in jobs for each in job.foresee(recall)):
            lead, self._calling = 1, recall.live
        with halt.watch(math.inf) as scope:
            await self._looks.passed(self.opened + 1 - lead)
        halt.forget(scope)
        return None if halt.ending or self._looks.reader.closed else await super()._admit(jobs)
