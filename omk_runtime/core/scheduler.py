"""Opens the plan's blocks in their seeded order, a bounded window of them at a time."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import trio

from omk_runtime.core.answers import Keys
from omk_runtime.core.budget import Hold
from omk_runtime.core.records import Coordinate
from omk_runtime.core.supervisor import Block, Supervisor
from omk_runtime.core.units import Job, together
from omk_runtime.core.work import Grader, Producer
from omk_runtime.plan import Plan
from omk_runtime.plan.samples import Sample
from omk_stats.design import Case, seeded_order
from omk_stats.readings import Unit

# Under a cap in dollars, blocks start one by one until each provider has billed a call, so that a wrong
# price shows before a burst. A slow block holds up the next for this long at most.
PRICE_CHECK_S = 5.0


class Work(NamedTuple):
    """A plan, with the code that carries it out."""

    plan: Plan
    samples: Mapping[str, Sample]
    producers: Mapping[str, Producer]
    grader: Grader

    def blocks(self) -> Iterator[tuple[Case, list[Job]]]:
        """One block per sample and trial. Adding samples leaves the order of the others as it was."""
        design, keys = self.plan.design, Keys()
        for case in seeded_order(design, self.plan.seed):
            sample = self.samples[case.id]
            for trial in range(design.trials):
                jobs = [
                    Job(Coordinate(name, case.id, trial), sample, self.producers[name], self.grader, keys)
                    for name in design.targets
                ]
                if design.side_by_side:
                    jobs[0].stand_beside(jobs[1:])
                yield case, jobs


class Scheduler:
    """`rein` is asked before each block, with its number and jobs. It may wait, and False ends the pass."""

    def __init__(
        self,
        work: Work,
        supervisor: Supervisor,
        window: int,
        report: Callable[[Unit], Awaitable[None]],
        rein: Callable[[int, list[Job]], Awaitable[bool]] | None = None,
    ) -> None:
        self.opened = 0
        self.errors: list[Exception] = []
        self._work, self._supervisor, self._report, self._rein = work, supervisor, report, rein
        self._window = trio.Semaphore(window)

    async def run(self, limit: int | None) -> None:
        """Run blocks until the plan ends, `limit` are open, the budget refuses one or the run halts."""
        async with trio.open_nursery() as nursery:
            try:
                for case, jobs in self._work.blocks():
                    await self._window.acquire()
                    if self.opened == limit or (self._rein and not await self._rein(self.opened, jobs)):
                        break
                    if (hold := await self._admit(jobs)) is None:
                        break
                    nursery.start_soon(self._block, case, jobs, Block(self.opened, hold))
                    self.opened += 1
            except Exception as error:
                self._fail(error)

    async def _admit(self, jobs: list[Job]) -> Hold | None:
        supervisor, hold = self._supervisor, Hold()
        budget, quotes, recall = supervisor.budget, supervisor.quotes, supervisor.recall
        if budget.limited and recall.live:
            foreseen = (each for job in jobs for each in job.foresee(recall, quotes.longest_output))
            calls = [each.call for each in foreseen if not each.stored]
            if budget.ledger.limits.usd is not None and any(call.port in quotes.untried for call in calls):
                with trio.move_on_after(PRICE_CHECK_S):
                    await budget.idle()
            hold.left = quotes.total(calls)
        await budget.hold(hold)
        # What an earlier pass paid for is still shown, though this one can add nothing to it.
        if supervisor.halt.ending or (hold.refused and not any(job.was_opened(recall) for job in jobs)):
            return None
        return hold

    async def _block(self, case: Case, jobs: list[Job], block: Block) -> None:
        design = self._work.plan.design

        async def unit(job: Job) -> None:
            await self._report(await job.run(self._supervisor, block, design, design.schemes[case.scheme]))

        try:
            await together([partial(unit, job) for job in jobs])
        except Exception as error:
            self._fail(error)
        finally:
            self._supervisor.budget.drop(block.hold)
            self._window.release()

    def _fail(self, error: Exception) -> None:
        """A bug halts the run instead of tearing it down, so replies in flight are still stored."""
        self.errors.append(error)
        self._supervisor.halt.stop("failed", "an internal failure")
