"""One pass over a plan: the scheduler, and the store, analysis and decision actors that it feeds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
import trio

from omk_policy.release import Decision, decide, result_digest
from omk_runtime.core.answers import Recall
from omk_runtime.core.budget import Budget
from omk_runtime.core.halt import Halt
from omk_runtime.core.journal import BACKLOG, Journal, Sink, encode
from omk_runtime.core.ports import Port
from omk_runtime.core.records import Conclusion, Scored
from omk_runtime.core.scheduler import Scheduler, Work
from omk_runtime.core.settings import Limits, Settings
from omk_runtime.core.supervisor import RELEASE_S, Supervisor
from omk_runtime.core.tally import Tally
from omk_stats.analysis import Analysis
from omk_stats.design import Ending
from omk_stats.graph import Analyser
from omk_stats.readings import Unit

MIN_WINDOW = 16
LONG_ANALYSIS = 50_000_000  # units times resamples: some tenths of a second

_decode_unit = msgspec.json.Decoder(Unit).decode


@dataclass
class Pipeline:
    """`halt` stops it from outside. `tally`, `units` and `paused_s` show its progress, but never a score."""

    work: Work
    sink: Sink
    recall: Recall
    ports: Mapping[str, Port] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    limits: Limits = field(default_factory=Limits)
    tally: Tally = field(default_factory=Tally)
    halt: Halt = field(default_factory=Halt)
    units: int = 0

    def __post_init__(self) -> None:
        self._journal = Journal()
        self._budget = Budget(self.limits, self.tally.charged, self.tally.elapsed_s)
        self._supervisor = Supervisor(
            self.ports, self.settings, self.recall, self._budget, self._journal, self.halt, self.tally
        )

    def paused_s(self) -> float:
        """How long the most rate-limited provider still has to wait."""
        now = trio.current_time()
        return max([0.0, *(gate.pace.paused_until - now for gate in self._supervisor.gates.values())])

    async def run(self, like: Conclusion | None = None) -> Conclusion:
        """Run to a conclusion, and close the ports. `like` is an earlier pass to end as that one did.

        Stop it with `halt`. A caller that may be cancelled runs it inside `halt.on_cancel()`.
        """
        units, unit_feed = trio.open_memory_channel[bytes](BACKLOG)
        analyses, analysis_feed = trio.open_memory_channel[bytes](1)

        async def report(unit: Unit) -> None:
            await units.send(encode(unit))

        window = max(2 * self.settings.concurrency, MIN_WINDOW)
        scheduler = Scheduler(self.work, self._supervisor, window, report)

        async def schedule() -> None:
            with units:
                try:
                    await scheduler.run(like.blocks if like else None)
                finally:
                    with trio.fail_after(RELEASE_S, shield=True):
                        for port in self.ports.values():
                            await port.aclose()
                self._ending = (like.ending, like.message) if like else self._how_it_ended()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._store)
            try:
                async with trio.open_nursery() as workers:
                    workers.start_soon(schedule)
                    workers.start_soon(self._analyse, unit_feed, analyses)
                    analysis, decision = await self._decide(analysis_feed)
            finally:
                self._journal.close()
        if scheduler.errors:
            raise scheduler.errors[0]
        ending, message = self._ending
        return Conclusion(
            ending, message, scheduler.opened, analysis, decision, result_digest(analysis, decision)
        )

    async def _store(self) -> None:
        with trio.CancelScope(shield=True):
            await self._journal.serve(self.sink, self.halt)

    async def _analyse(
        self, feed: trio.MemoryReceiveChannel[bytes], analyses: trio.MemorySendChannel[bytes]
    ) -> None:
        plan = self.work.plan
        analyser = Analyser(plan.design, plan.policy.method)
        with analyses:
            async for body in feed:
                unit = _decode_unit(body)
                await self._journal.write("units", unit.sample, Scored(unit, analyser.add(unit)))
                self.units += 1
            await analyses.send(encode(await self._finish(analyser)))

    async def _finish(self, analyser: Analyser) -> Analysis:
        """A long analysis runs in a thread, so that a halt can abandon it."""
        ending = self._ending[0]
        if ending == "cancelled" or self.units * self.work.plan.policy.method.resamples < LONG_ANALYSIS:
            return analyser.finish(ending)
        with trio.CancelScope() as scope:
            self.halt.waiting.add(scope)
            return await trio.to_thread.run_sync(analyser.finish, ending, abandon_on_cancel=True)
        self._ending = "cancelled", self.halt.message
        return analyser.finish("cancelled")

    async def _decide(self, feed: trio.MemoryReceiveChannel[bytes]) -> tuple[Analysis, Decision]:
        plan = self.work.plan
        analysis = msgspec.json.decode(await feed.receive(), type=Analysis)
        return analysis, decide(plan.policy, plan.design, analysis)

    def _how_it_ended(self) -> tuple[Ending, str]:
        if self.halt.ending:
            return self.halt.ending, self.halt.message
        if self._budget.exhausted:
            limit = self._budget.exhausted
            return "budget-exhausted", f"budget.{limit} ({getattr(self.limits, limit):g}) is spent"
        if missed := self._supervisor.unfinished:
            return "failed", f"no stored answer matches {len(missed):,} of its calls, such as {missed[0].at}"
        return "completed", ""
