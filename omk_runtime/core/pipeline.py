"""One pass over a plan: the scheduler, and the store, analysis and decision actors that it feeds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import msgspec
import trio

from omk_policy.release import Decision, decide
from omk_policy.release.results import Analysis, Ending
from omk_runtime.analysis.analyser import Analyser
from omk_runtime.analysis.digest import result_digest
from omk_runtime.analysis.in_order import OrderedAnalyser
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.core.budget import Budget
from omk_runtime.core.channels import BACKLOG, put, take
from omk_runtime.core.halt import Halt
from omk_runtime.core.journal import Journal, Sink, encode
from omk_runtime.core.misses import Misses
from omk_runtime.core.ports import Port
from omk_runtime.core.records import Conclusion
from omk_runtime.core.scheduler import Scheduler, Work
from omk_runtime.core.sequential import EarlyStop
from omk_runtime.core.settings import Limits, Settings
from omk_runtime.core.supervisor import Supervisor
from omk_runtime.core.tally import Tally
from omk_runtime.metrics.readings import Graded

MIN_WINDOW = 16
LONG_ANALYSIS = 50_000_000  # outputs times resamples: some tenths of a second

_decode_graded = msgspec.json.Decoder(Graded).decode


@dataclass
class Pipeline:
    """`halt` stops it from outside. `tally`, `outputs` and `paused_s` show its progress, and no score."""

    work: Work
    sink: Sink
    stored_answers: StoredAnswers
    ports: Mapping[str, Port] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    limits: Limits = field(default_factory=Limits)
    tally: Tally = field(default_factory=Tally)
    halt: Halt = field(default_factory=Halt)
    misses: Misses = field(default_factory=Misses)
    outputs: int = 0
    waiting_for: str = ""  # between two passes of a batch run

    def __post_init__(self) -> None:
        self.prepare()

    def prepare(self) -> None:
        """Get ready for a pass, with the fields as they are now."""
        self.outputs, self._journal = 0, Journal()
        self.budget = Budget(self.limits, self.tally.charged, self.tally.elapsed_s)
        self._supervisor = Supervisor(
            self.ports,
            self.settings,
            self.stored_answers,
            self.budget,
            self._journal,
            self.halt,
            self.tally,
            self.misses,
        )
        plan = self.work.plan  # that of a bridge has one target, and so nothing to stop on
        sequential = plan.policy.sequential and len(plan.design.targets) > 1
        self._early_stop = EarlyStop(plan) if sequential else None

    def paused_s(self) -> float:
        """How long the most rate-limited provider still has to wait."""
        now = trio.current_time()
        return max(
            [0.0, *(limiter.pace.paused_until - now for limiter in self._supervisor.limiters.values())]
        )

    async def run(self, like: Conclusion | None = None) -> Conclusion:
        """Run to a conclusion, and close the ports. `like` is an earlier pass to end as that one did.

        Stop it with `halt`. A caller that may be cancelled runs it inside `halt.on_cancel()`.
        """
        outputs, output_feed = trio.open_memory_channel[bytes](BACKLOG)
        analyses, analysis_feed = trio.open_memory_channel[bytes](1)

        async def report(graded: Graded) -> None:
            await put(outputs, encode(graded))

        window = max(2 * self.settings.concurrency, MIN_WINDOW)
        may_start = None
        if self._early_stop and not like:
            may_start = partial(
                self._early_stop.wait_until_block_may_start, self.halt, self.stored_answers, window
            )
        scheduler = Scheduler(self.work, self._supervisor, window, report, may_start)

        async def schedule() -> None:
            with outputs:
                try:
                    await scheduler.run(like.blocks if like else None)
                finally:
                    with trio.CancelScope(shield=True):
                        for port in self.ports.values():
                            await port.aclose()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._store)
            try:
                async with trio.open_nursery() as workers:
                    workers.start_soon(schedule)
                    workers.start_soon(self._analyse, output_feed, analyses, like)
                    analysis, decision = await self._decide(analysis_feed, like)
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
        self,
        feed: trio.MemoryReceiveChannel[bytes],
        analyses: trio.MemorySendChannel[bytes],
        like: Conclusion | None,
    ) -> None:
        plan, early_stop = self.work.plan, self._early_stop
        analyser = early_stop.analyser if early_stop else Analyser(plan.design, plan.policy)
        with analyses:
            while batch := await take(feed, linger=True):
                for graded in map(_decode_graded, batch):
                    await self._journal.write("graded", graded.sample, analyser.add(graded))
                self.outputs += len(batch)
                if early_stop:
                    await early_stop.read_on()
            if early_stop:
                early_stop.close()
            self._ending = (like.ending, like.message) if like else self._how_it_ended()
            await analyses.send(encode(await self._finish(analyser)))

    async def _finish(self, analyser: Analyser | OrderedAnalyser) -> Analysis:
        """A long bootstrap runs in a thread, so that a halt can abandon it."""
        ending, policy = self._ending[0], self.work.plan.policy
        draws = self.outputs * policy.resamples if policy.rfc_decision else 0
        if ending == "cancelled" or draws < LONG_ANALYSIS:
            return analyser.analyse(ending)
        with trio.CancelScope() as scope:
            self.halt.waiting.add(scope)
            return await trio.to_thread.run_sync(analyser.analyse, ending, abandon_on_cancel=True)
        self._ending = "cancelled", self.halt.message
        return analyser.analyse("cancelled")

    async def _decide(
        self, feed: trio.MemoryReceiveChannel[bytes], like: Conclusion | None
    ) -> tuple[Analysis, Decision]:
        plan = self.work.plan
        if self._early_stop:  # a pass that is like another goes as far past the stop as that one did
            await self._early_stop.serve(None if like else self.halt)
        analysis = msgspec.json.decode(await feed.receive(), type=Analysis)
        return analysis, decide(plan.policy, analysis)

    def _how_it_ended(self) -> tuple[Ending, str]:
        if self._early_stop and self._early_stop.ruling == "answered":  # whatever went wrong past the stop
            return "completed", ""
        if self.halt.ending:
            return self.halt.ending, self.halt.message
        if self.budget.exhausted:
            limit = self.budget.exhausted
            return "budget-exhausted", f"budget.{limit} ({getattr(self.limits, limit):g}) is spent"
        if missed := self._supervisor.unfinished:
            return "failed", f"no stored answer matches {len(missed):,} of its calls, such as {missed[0].at}"
        if refusal := self._supervisor.denials.unanswered():
            return "failed", refusal
        return "completed", ""
