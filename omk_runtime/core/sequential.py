"""What `stopping: sequential` adds to a pass: interim analyses, and a limit on running ahead."""

import math

import msgspec
import trio

from omk_policy.release.results import Analysis
from omk_policy.release.stopping import Ruling, rule
from omk_runtime.analysis.in_order import OrderedAnalyser
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.core.halt import Halt
from omk_runtime.core.jobs import Job
from omk_runtime.core.journal import encode
from omk_runtime.core.supervisor import DRAIN_S
from omk_runtime.plan import Plan


class EarlyStop:
    """The analysis actor sends each interim analysis to the decision actor, and waits for its ruling."""

    def __init__(self, plan: Plan) -> None:
        self._policy, self.analyser = plan.policy, OrderedAnalyser(plan.design, plan.policy, plan.seed)
        self.ruling: Ruling = "go-on"
        self._passed = 0  # blocks that are read, and ruled on
        self._calling = False
        self._moved = trio.lowlevel.ParkingLot()
        self._analyses, self._analysis_feed = trio.open_memory_channel[bytes](1)
        self._rulings, self._ruling_feed = trio.open_memory_channel[Ruling](1)

    async def read_on(self) -> None:
        """The analysis actor's part, after each batch of outputs."""
        for analysis in self.analyser.interim_analyses():
            self._analyses.send_nowait(encode(analysis))
            self.ruling = await self._ruling_feed.receive()
            self.analyser.closed = self.ruling != "go-on"
        self._passed = self.analyser.blocks
        self._moved.unpark_all()

    def close(self) -> None:
        self._analyses.close()

    async def serve(self, halt: Halt | None) -> None:
        """The decision actor's part, until `close`. Calls in flight at the stop get time to be stored."""
        async for body in self._analysis_feed:
            ruling = rule(self._policy, msgspec.json.decode(body, type=Analysis))
            if ruling != "go-on" and halt:
                halt.stop("completed", "", DRAIN_S)
            self._rulings.send_nowait(ruling)

    async def wait_until_block_may_start(
        self, halt: Halt, stored_answers: StoredAnswers, lead: int, block: int, jobs: list[Job]
    ) -> bool:
        """Results are read in order, so one slow call could let the scheduler run far past the stop.

        At most `lead` blocks start beyond the last one that was read. The first call waits for every earlier
        block, since stored answers may reach the stop by themselves. False means that no more should start.
        """
        if not self._calling and not all(
            each.stored for job in jobs for each in job.planned_calls(stored_answers)
        ):
            lead, self._calling = 1, stored_answers.live
        with halt.watch(math.inf) as scope:
            while self._passed + lead <= block and not self.analyser.closed:
                await self._moved.park()
        halt.forget(scope)
        return not (halt.ending or self.analyser.closed)
