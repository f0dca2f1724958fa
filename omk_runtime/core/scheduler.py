"""Opens the plan's blocks in their seeded order, a bounded window of them at a time."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import trio

from omk_runtime.core.answers import CallKeys
from omk_runtime.core.budget import Hold
from omk_runtime.core.jobs import Job, together
from omk_runtime.core.records import Coordinate
from omk_runtime.core.supervisor import Block, Supervisor
from omk_runtime.core.work import Grading, Producer
from omk_runtime.metrics.readings import Graded
from omk_runtime.plan import Plan
from omk_runtime.plan.design import SampleEntry, seeded_order
from omk_runtime.plan.samples import Sample

# Under a cap in dollars, blocks start one by one until each model or target has billed a call, so that
# a wrong price shows before a burst. A slow block holds up the next for at most this long.
PRICE_CHECK_S = 5.0
BLOCKS_IN_A_TURN = 16  # of those that never wait, so that a signal is still heard soon


class Work(NamedTuple):
    """A plan, with the code that carries it out."""

    plan: Plan
    samples: Mapping[str, Sample]
    producers: Mapping[str, Producer]
    grader: Grading

    def blocks(self) -> Iterator[tuple[SampleEntry, list[Job]]]:
        """One block per sample and trial. Adding samples leaves the order of the others as it was."""
        design, keys = self.plan.design, CallKeys()
        for entry in seeded_order(design, self.plan.seed):
            sample = self.samples[entry.id]
            for trial in range(design.trials):
                jobs = [
                    Job(Coordinate(name, entry.id, trial), sample, self.producers[name], self.grader, keys)
                    for name in design.targets
                ]
                if design.side_by_side:
                    jobs[0].set_as_control_of(jobs[1:])
                yield entry, jobs


class Scheduler:
    """`may_start` is asked before each block, with its number and jobs. It may wait; False ends the pass."""

    def __init__(
        self,
        work: Work,
        supervisor: Supervisor,
        window: int,
        report: Callable[[Graded], Awaitable[None]],
        may_start: Callable[[int, list[Job]], Awaitable[bool]] | None = None,
    ) -> None:
        self.opened = 0
        self.errors: list[Exception] = []
        self._work, self._supervisor, self._report, self._may_start = work, supervisor, report, may_start
        self._window = trio.Semaphore(window)

    async def run(self, limit: int | None) -> None:
        """Run blocks until the plan ends, `limit` are open, the budget refuses one or the run halts."""
        async with trio.open_nursery() as nursery:
            try:
                for entry, jobs in self._work.blocks():
                    if self._supervisor.can_call:
                        await self._window.acquire()
                    if self.opened == limit or (
                        self._may_start and not await self._may_start(self.opened, jobs)
                    ):
                        break
                    if (hold := await self._admit(jobs)) is None:
                        break
                    block = Block(self.opened, hold)
                    self.opened += 1
                    if self._supervisor.can_call:
                        nursery.start_soon(self._in_tasks, entry, jobs, block)
                    else:
                        await self._in_turn(entry, jobs, block)
            except Exception as error:
                self._fail(error)

    async def _admit(self, jobs: list[Job]) -> Hold | None:
        supervisor, hold = self._supervisor, Hold()
        budget, ceilings, stored_answers = supervisor.budget, supervisor.ceilings, supervisor.stored_answers
        if budget.limited and stored_answers.live:
            planned = (
                each for job in jobs for each in job.planned_calls(stored_answers, ceilings.longest_output)
            )
            calls = [each.call for each in planned if not each.stored]
            if budget.ledger.limits.usd is not None and any(call.port in ceilings.untried for call in calls):
                with trio.move_on_after(PRICE_CHECK_S):
                    await budget.idle()
            hold.left = ceilings.total(calls)
        await budget.hold(hold)
        # What an earlier pass paid for is still shown, though this one can add nothing to it.
        if supervisor.halt.ending or (
            hold.refused and not any(job.was_opened(stored_answers) for job in jobs)
        ):
            return None
        return hold

    async def _in_tasks(self, entry: SampleEntry, jobs: list[Job], block: Block) -> None:
        try:
            await together([partial(self._grade, entry, job, block) for job in jobs])
        except Exception as error:
            self._fail(error)
        finally:
            self._supervisor.budget.drop(block.hold)
            self._window.release()

    async def _in_turn(self, entry: SampleEntry, jobs: list[Job], block: Block) -> None:
        """With no call to wait for, as in a replay, starting tasks would cost more than the jobs."""
        for job in jobs:
            await self._grade(entry, job, block)
        self._supervisor.budget.drop(block.hold)
        if block.position % BLOCKS_IN_A_TURN == 0:
            await trio.lowlevel.checkpoint()

    async def _grade(self, entry: SampleEntry, job: Job, block: Block) -> None:
        design = self._work.plan.design
        await self._report(await job.run(self._supervisor, block, design, design.schemes[entry.scheme]))

    def _fail(self, error: Exception) -> None:
        """A bug halts the run instead of tearing it down, so replies in flight are still stored."""
        self.errors.append(error)
        self._supervisor.halt.stop("failed", "an internal failure")
