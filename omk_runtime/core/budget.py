"""A budget is a reservation: an attempt commits its worst case first, and settles once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import trio

from omk_runtime.core.ports import Failure, Reply, Spend
from omk_runtime.core.records import Overrun
from omk_runtime.core.settings import Limits

NOTHING = Spend()
ROUNDING_USD = 1e-12  # so that three calls at 0.1 fit a cap of 0.3

Admission = Literal["granted", "wait", "refused"]


@dataclass(eq=False, slots=True)
class Hold:
    """What is set aside for a block, so that a block which starts can also finish."""

    left: Spend = NOTHING
    refused: bool = False  # none of the block's calls may be made
    waits: bool = False  # for a batch, so what is left stays set aside when this pass is done with it


class Ledger:
    """The accounts. An attempt never waits for a hold, only for other attempts, so none can deadlock."""

    def __init__(self, limits: Limits, spent: Spend = NOTHING) -> None:
        self.limits = limits
        self.spent = spent
        self.reserved = NOTHING
        self.held = NOTHING
        self._attempts = 0
        self._understated = False  # an attempt cost more than it reserved, so those still open may too
        self._holds: set[Hold] = set()

    @property
    def busy(self) -> bool:
        return bool(self._attempts or self._holds)

    def passed(self, need: Spend, committed: Spend) -> str | None:
        """The limit that `need` would pass on top of `committed`."""
        limits = self.limits
        if need.calls and limits.calls is not None and committed.calls + need.calls > limits.calls:
            return "calls"
        if need.tokens and limits.tokens is not None and committed.tokens + need.tokens > limits.tokens:
            return "tokens"
        if (
            (need.usd or need.calls)
            and limits.usd is not None
            and committed.usd + need.usd > limits.usd + ROUNDING_USD
        ):
            return "usd"
        return None

    def overrun(self, need: Spend, charge: Spend) -> Overrun | None:
        limits = self.limits
        if limits.usd is not None and charge.usd > need.usd + ROUNDING_USD:
            return Overrun("usd", limits.usd, need.usd, charge.usd, round(self.spent.usd, 12))
        if limits.tokens is not None and charge.tokens > need.tokens:
            return Overrun("tokens", limits.tokens, need.tokens, charge.tokens, self.spent.tokens)
        return None

    def hold(self, hold: Hold) -> Admission:
        if self.passed(hold.left, self.spent + self.reserved + self.held):
            return "wait" if self.busy else "refused"
        self._holds.add(hold)
        self.held += hold.left
        return "granted"

    def drop(self, hold: Hold) -> None:
        self._holds.remove(hold)
        if hold.waits:
            self.spent += hold.left
        self.held = _less(self.held, hold.left) if self._holds else NOTHING

    def reserve(self, need: Spend, hold: Hold) -> Admission:
        if self._understated:
            return "wait"
        if self.passed(need, self.spent + self.reserved):
            return "refused" if self.passed(need, self.spent) else "wait"
        self._attempts += 1
        self.reserved += need
        if hold in self._holds:
            left = _less(hold.left, need)
            self.held, hold.left = _less(self.held, hold.left) + left, left
        return "granted"

    def settle(self, need: Spend, charge: Spend) -> None:
        self._attempts -= 1
        self.reserved = _less(self.reserved, need) if self._attempts else NOTHING
        self.spent += charge
        self._understated = bool(self._attempts and (self._understated or self.overrun(need, charge)))


class Budget:
    """The ledger, with a clock and the waiting."""

    def __init__(self, limits: Limits, spent: Spend, elapsed_s: float) -> None:
        self.ledger = Ledger(limits, spent)
        self.limited = limits != Limits()
        self.exhausted: str | None = None  # the first limit that refused something
        self._began = trio.current_time() - elapsed_s
        self.deadline = self._began + (limits.seconds or math.inf)
        self._waiting = trio.lowlevel.ParkingLot()

    def elapsed_s(self) -> float:
        return round(trio.current_time() - self._began, 3)

    async def hold(self, hold: Hold) -> None:
        """Wait until it is granted or refused. Drop it either way."""
        if hold.left.calls and trio.current_time() >= self.deadline:
            self.exhausted, hold.refused = self.exhausted or "seconds", True
            return
        while (admission := self.ledger.hold(hold)) == "wait":
            await self._waiting.park()
        if admission == "refused":
            hold.refused = True
            self._refuse(hold.left)

    def drop(self, hold: Hold) -> None:
        if not hold.refused:
            self.ledger.drop(hold)
            self._waiting.unpark_all()

    async def idle(self) -> None:
        while self.ledger.busy:
            await self._waiting.park()

    async def reserve(self, worst_case: Callable[[], Spend], hold: Hold) -> Spend | None:
        """What was reserved, if anything. The worst case is asked for anew, since a bill may raise it."""
        need = worst_case()
        while (admission := self.ledger.reserve(need, hold)) == "wait":
            await self._waiting.park()
            need = worst_case()
        if admission == "refused":
            self._refuse(need)
            return None
        return need

    def settle(self, need: Spend, charge: Spend) -> None:
        self.ledger.settle(need, charge)
        if self._waiting:
            self._waiting.unpark_all()

    def _refuse(self, need: Spend) -> None:
        self.exhausted = self.exhausted or self.ledger.passed(need, self.ledger.spent)


def charge_for(outcome: Reply | Failure, need: Spend) -> Spend:
    """What an attempt that reserved `need` is charged. What is unknown is charged at its worst case."""
    if isinstance(outcome, Failure):
        if outcome.cause == "rate-limited" and not outcome.billed:
            return NOTHING
        return need if outcome.billed or outcome.cause == "crashed" else Spend(need.calls)
    tokens, usd = outcome.usage.tokens, outcome.usage.paid_usd
    return Spend(need.calls, need.tokens if tokens is None else tokens, need.usd if usd is None else usd)


def _less(a: Spend, b: Spend) -> Spend:
    return Spend(max(a.calls - b.calls, 0), max(a.tokens - b.tokens, 0), max(a.usd - b.usd, 0.0))
