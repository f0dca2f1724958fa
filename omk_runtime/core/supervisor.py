"""The one supervisor, for targets, judges and custom assertions alike.

stored answer → slot → pace → reserve → commit → acquire → call (timeout) → release → settle → record
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import trio
from msgspec.structs import replace

from omk_runtime.core.answers import StoredAnswers, Validity
from omk_runtime.core.budget import NOTHING, Budget, Hold, charge_for
from omk_runtime.core.capacity import Capacity
from omk_runtime.core.cost_ceilings import CostCeilings
from omk_runtime.core.denials import Denials
from omk_runtime.core.halt import Halt
from omk_runtime.core.journal import Journal
from omk_runtime.core.misses import Miss, Misses
from omk_runtime.core.ports import Call, Failure, Lease, Port, Reply, Spend
from omk_runtime.core.records import Answer, Attempt, Coordinate
from omk_runtime.core.server_limiter import LONGEST_WAIT_S, ServerLimiter
from omk_runtime.core.settings import Settings
from omk_runtime.core.tally import Tally, most_of_attempt

DRAIN_S = 3.0  # when one call shows that the run must stop, the others in flight are already paid for
ACQUIRE_S = 120.0  # a worker's imports are not its function's time
RELEASE_S = 30.0
NEVER_REACHED = 3  # attempts on a server that has not replied at all

UNFINISHED = ("cancelled", "censored", "unrecorded")


class Block(NamedTuple):
    position: int  # in the plan's order
    hold: Hold


@dataclass(slots=True)
class _Try:
    """How far an attempt got. It stays true wherever the attempt is cancelled."""

    scope: trio.CancelScope
    outcome: Reply | Failure | None = None
    number: int | None = None
    need: Spend = NOTHING
    charge: Spend = NOTHING
    overran: bool = False
    started: float = 0.0


class Supervisor:
    def __init__(
        self,
        ports: Mapping[str, Port],
        settings: Settings,
        stored_answers: StoredAnswers,
        budget: Budget,
        journal: Journal,
        halt: Halt,
        tally: Tally,
        misses: Misses,
    ) -> None:
        self.stored_answers, self.budget, self.journal, self.halt = stored_answers, budget, journal, halt
        self.limiters = {port.server.name: ServerLimiter(port.server, settings) for port in ports.values()}
        self.ceilings = CostCeilings(ports, tally.floors, misses.worst_cases)
        self.can_call = bool(ports)
        self.unfinished: list[Answer] = []
        self.denials = Denials()
        self.slow_checks = trio.CapacityLimiter(1)
        self._ports, self._settings, self._tally, self._misses = ports, settings, tally, misses

    async def answer(
        self,
        at: Coordinate,
        key: str,
        call: Call,
        block: Block,
        *,
        optional: bool = False,
        valid: Validity | None = None,
    ) -> Answer:
        """The final answer to one call, recorded. A halt ends it with a `cancelled` outcome.

        The run can do without an `optional` call, so a server that refuses all such calls does not stop it.
        """
        stored, own = self.stored_answers.find(key, call, of_target=at.evaluator is None, valid=valid)
        if stored and self.stored_answers.is_final(stored):
            answer = stored
            if not own:
                answer = await self._record(stored.as_borrowed(at, reused=True))
        elif block.hold.refused:
            answer = await self._record(Answer(at, key, self._censored(), stored.faults if stored else ()))
        elif call.port in self._misses.worst_cases:
            answer = await self._list_for_batch(at, key, call, block.hold, optional)
        elif self.stored_answers.live and call.port in self._ports:
            answer = await self._retry(at, key, call, block, stored, optional)
        else:
            answer = await self._record(Answer(at, key, Failure("unrecorded", "no stored answer matches")))
        if isinstance(answer.outcome, Reply):
            self.denials.answered.add(call.port)
        elif answer.outcome.cause in UNFINISHED:
            self.unfinished.append(answer)
        return answer

    async def _record(self, answer: Answer) -> Answer:
        self._tally.add(answer)
        await self.journal.write("answers", answer.at.sample, answer)
        return answer

    async def _list_for_batch(
        self, at: Coordinate, key: str, call: Call, hold: Hold, optional: bool
    ) -> Answer:
        """Its worst case counts as spent for the rest of this pass."""
        need = await self.budget.reserve(partial(self.ceilings.worst_case, call), hold)
        if need is None:
            return await self._record(Answer(at, key, self._censored()))
        self.budget.settle(need, need)
        hold.waits = True
        self._misses.found.append(Miss(at, key, call, need, optional))
        return Answer(at, key, Failure("unrecorded", "it waits for its batch"))

    async def _retry(
        self, at: Coordinate, key: str, call: Call, block: Block, earlier: Answer | None, optional: bool
    ) -> Answer:
        """`earlier` is how this call failed in another pass. If it fails so again, that stops no run."""
        port = self._ports[call.port]
        faults = earlier.faults if earlier else ()
        known = earlier.outcome.cause if earlier and isinstance(earlier.outcome, Failure) else None
        limiter = self.limiters[port.server.name]
        replies_before, failures = limiter.replies, 0
        delay_s: float | None = 0.0
        while delay_s is not None:
            attempt = await self._attempt(at, call, block, limiter, delay_s)
            outcome = attempt.outcome or self._cut_off()
            if optional and isinstance(outcome, Failure) and outcome.cause in ("fatal", "denied"):
                outcome = replace(outcome, cause="rejected")
            if isinstance(outcome, Reply):
                limiter.replied()
                self.denials.replied(call.port)
                self.ceilings.untried.discard(call.port)
                delay_s = None
            else:
                if port.runs_code and (outcome.cause == "crashed" or outcome.cause == "timed-out"):
                    faults = tuple(sorted({*faults, outcome.cause}))
                failures += outcome.cause not in ("rate-limited", "key-expired")
                alone = limiter.replies == replies_before
                delay_s = self._backoff(
                    outcome, call, attempt.started, failures, alone=alone, again=outcome.cause == known
                )
                if delay_s:
                    delay_s *= 1 + int(key[:2], 16) / 1024  # spreads out calls that failed together
            answer = Answer(
                at,
                key,
                outcome,
                faults,
                attempt.number,
                attempt.charge,
                overran=call.port if attempt.overran else None,
                elapsed_s=self.budget.elapsed_s(),
                most=most_of_attempt(outcome, attempt.need, self._settings.timeout_s),
                overrun=self.budget.ledger.overrun(attempt.need, attempt.charge),
            )
            if isinstance(outcome, Reply) and self.stored_answers.keeps(call.port, outcome):
                await self.journal.write("cache", key, answer.as_borrowed(at, reused=False))
            await self._record(answer)
        return answer

    def _backoff(
        self, failure: Failure, call: Call, started: float, failures: int, *, alone: bool, again: bool
    ) -> float | None:
        """Seconds until the next attempt, if there is one. Halts the run where every call would fail.

        `alone` says that the server has given no reply to any call since this one was first tried.
        """
        port, wait_s, stop = self._ports[call.port], failure.wait_s or 0.0, None
        limiter = self.limiters[port.server.name]
        never_reached = failure.cause == "unreachable" and not limiter.replies and failures >= NEVER_REACHED
        last = failures > self._settings.retries or never_reached
        if failure.cause == "fatal":
            stop = failure.message
        elif failure.cause == "denied":
            stop = self.denials.denied(call.port, failure, limiter.most_failures, again=again)
        elif failure.cause == "rejected" or failure.cause in UNFINISHED:
            return None
        elif failure.cause == "key-expired":
            return 0.0
        elif wait_s > LONGEST_WAIT_S:
            stop = f"the provider asks for a wait of {wait_s:,.0f} s: {failure.message}"
        elif failure.cause == "rate-limited":
            if not (stop := limiter.refused(failure, started)):
                return 0.0
        elif failure.cause == "unreachable" and last and alone:
            stop = failure.message
        else:
            silent = failure.cause == "timed-out" and not port.runs_code  # too slow to wait for every retry
            if alone and not again and (last or silent):
                stop = limiter.lost(failure)
            if not (last or stop):
                return max(wait_s, min(0.25 * 2.0 ** min(failures, 16), 8.0))
        if stop is not None:
            self.halt.stop("failed", stop, DRAIN_S)
        return None

    async def _attempt(
        self, at: Coordinate, call: Call, block: Block, limiter: ServerLimiter, delay_s: float
    ) -> _Try:
        attempt = _Try(self.halt.watch(self.budget.deadline))
        try:
            with attempt.scope:
                if delay_s:
                    await trio.sleep(delay_s)
                # Evaluators go first, so that open blocks finish before new ones start.
                await limiter.enter(block.position if at.evaluator is None else -1)
                try:
                    await self._admit(attempt, at, call, block.hold, limiter)
                finally:
                    limiter.leave()
        finally:
            self.halt.forget(attempt.scope)
        return attempt

    async def _admit(
        self, attempt: _Try, at: Coordinate, call: Call, hold: Hold, limiter: ServerLimiter
    ) -> None:
        paced = attempt.need = self.ceilings.worst_case(call)
        attempt.started = await limiter.turn(paced.tokens)
        need = await self.budget.reserve(partial(self.ceilings.raised, call, paced), hold)
        if need is None:
            attempt.outcome = self._censored()
            return
        attempt.need = need
        try:
            attempt.number = self._tally.attempts = self._tally.attempts + 1
            committed = trio.Event()
            record = Attempt(attempt.number, at, need, self.budget.elapsed_s())
            await self.journal.write("attempts", at.sample, record, committed)
            await committed.wait()
            await self._use(attempt, call, limiter)
        finally:
            attempt.overran = attempt.charge.usd > need.usd or attempt.charge.tokens > need.tokens
            if attempt.overran:
                self._tally.raise_floor(call.port, attempt.charge)
            limiter.pace.refund(paced.tokens - attempt.charge.tokens)
            self.budget.settle(need, attempt.charge)

    async def _use(self, attempt: _Try, call: Call, limiter: ServerLimiter) -> None:
        port, need = self._ports[call.port], attempt.need
        lease = await self._acquire(port, call)
        if isinstance(lease, Failure):
            attempt.outcome = lease
            return
        try:
            await trio.lowlevel.checkpoint_if_cancelled()
            self.halt.calling.add(attempt.scope)
            attempt.charge = need
            attempt.outcome = await self._call(lease, limiter.capacity, learns=not port.runs_code)
            attempt.charge = charge_for(attempt.outcome, need)
        finally:
            with trio.move_on_after(RELEASE_S, shield=True) as releasing:  # `fail_after` costs twice as much
                await lease.release()
            if releasing.cancelled_caught:
                raise trio.TooSlowError

    async def _acquire(self, port: Port, call: Call) -> Lease | Failure:
        limit_s = max(ACQUIRE_S, self._settings.timeout_s)
        with trio.move_on_after(limit_s):
            return await port.acquire(call.request)
        return Failure("timed-out", f"not ready to be called within {limit_s:g} s")

    async def _call(self, lease: Lease, capacity: Capacity, *, learns: bool) -> Reply | Failure:
        """How long the user's code takes is its own doing, so `capacity` learns only from servers."""
        limit_s, began = self._settings.timeout_s, trio.current_time()
        call = capacity.start(trio.move_on_at(began + limit_s), began)
        try:
            with call.timeout:
                outcome = await lease.call()
                if isinstance(outcome, Failure):
                    return outcome
                now = trio.current_time()
                if learns:
                    capacity.replied(call, now)
                return replace(outcome, latency_ms=round((now - began) * 1000, 1))
        finally:
            capacity.end(call)
        if learns:
            capacity.timed_out(call)
        return Failure("timed-out", f"no reply within run.timeout_s ({limit_s:g} s)", billed=True)

    def _cut_off(self) -> Failure:
        if self.halt.ending:
            return Failure("cancelled", "the run was stopped")
        self.budget.exhausted = self.budget.exhausted or "seconds"
        return self._censored()

    def _censored(self) -> Failure:
        return Failure("censored", f"budget.{self.budget.exhausted} cannot cover it")
