"""What `stopping: sequential` adds to a pass: looks between the two actors, and a rein on the scheduler."""

import math

import msgspec
import trio

from omk_policy.release.stopping import Ruling, reader, rule
from omk_runtime.core.answers import Recall
from omk_runtime.core.halt import Halt
from omk_runtime.core.journal import encode
from omk_runtime.core.supervisor import DRAIN_S
from omk_runtime.core.units import Job
from omk_runtime.plan import Plan
from omk_stats.looks import Look

_decode_look = msgspec.json.Decoder(Look).decode


class Looks:
    """The analysis actor sends each look to the decision actor, and reads no further until it has ruled."""

    def __init__(self, plan: Plan) -> None:
        self._policy, self.reader = plan.policy, reader(plan.policy, plan.design, plan.seed)
        self.ruling: Ruling = "go-on"
        self._passed = 0  # blocks that are read, and ruled on
        self._calling = False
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

    async def rein(self, halt: Halt, recall: Recall, lead: int, block: int, jobs: list[Job]) -> bool:
        """The scheduler's part: whether to open `block`, once it is within `lead` of the first unread one.

        So a slow call cannot let the run overshoot its stop. The first call waits for every earlier block,
        since stored answers may reach the stop by themselves.
        """
        if not self._calling and not all(each.stored for job in jobs for each in job.foresee(recall)):
            lead, self._calling = 1, recall.live
        with halt.watch(math.inf) as scope:
            while self._passed + lead <= block and not self.reader.closed:
                await self._moved.park()
        halt.forget(scope)
        return not (halt.ending or self.reader.closed)
