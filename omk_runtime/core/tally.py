"""What calls took, added up: for one output, and for a whole run over all its resumes."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

import msgspec

from omk_runtime.core.ports import Failure, Reply, Spend
from omk_runtime.core.records import Answer, Attempt, Coordinate, Overrun
from omk_runtime.metrics.readings import Use
from omk_runtime.text import REDACTED

Number = TypeVar("Number", int, float)

_MAY_BE_BILLED = ("crashed", "cancelled", "censored")


class Account(msgspec.Struct, forbid_unknown_fields=True):
    """The calls of one party. Reused answers cost nothing. A total is None if any part is unknown."""

    calls: int = 0
    reused: int = 0
    cached: int = 0  # those of `reused` that came from the cache
    batched: int = 0  # those of `calls` that a batch answered
    redacted: int = 0  # replies in which a key was hidden
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost_usd: float | None = 0.0  # of the replies
    cost_basis: Literal["reported", "estimated"] | None = None  # "estimated" if any part of it is
    unanswered: int = 0  # calls with no reply that may have been billed too, at a cost that is unknown
    failures: dict[str, int] = {}  # attempts, by cause

    def add(self, answer: Answer) -> None:
        outcome = answer.outcome
        self.reused += answer.reused and isinstance(outcome, Reply)
        self.cached += answer.cached_at is not None
        self.redacted += isinstance(outcome, Reply) and REDACTED in outcome.text
        self.calls += answer.charge.calls
        if isinstance(outcome, Failure):
            if answer.charge.calls and (outcome.billed or outcome.cause in _MAY_BE_BILLED):
                self.unanswered += 1
            if answer.attempt is not None:
                self.failures[outcome.cause] = self.failures.get(outcome.cause, 0) + 1
        elif answer.charge.calls:
            usage = outcome.usage
            self.batched += usage.batch_rate is not None
            self.input_tokens = plus(self.input_tokens, usage.input_tokens)
            self.output_tokens = plus(self.output_tokens, usage.output_tokens)
            usd = usage.paid_usd
            if usd is None or self.cost_usd is None:
                self.cost_usd = self.cost_basis = None
            else:
                self.cost_usd = round(self.cost_usd + usd, 12)
                self.cost_basis = "estimated" if usage.cost_usd is None else self.cost_basis or "reported"


class Tally(msgspec.Struct, forbid_unknown_fields=True):
    total: Account = msgspec.field(default_factory=Account)
    targets: dict[str, Account] = {}
    evaluators: dict[str, Account] = {}  # by the target whose output they read
    charged: Spend = Spend()  # against the budget: what is unknown counts at its worst case
    floors: dict[str, Spend] = {}  # by port: the dearest call that was charged above its reservation
    attempts: int = 0
    elapsed_s: float = 0.0
    overruns: dict[str, Overrun] = {}  # by limit
    cached_since: int | None = None  # when the oldest answer from the cache was made
    users: dict[str, Account] = {}  # the simulated user's, by the target that it talked to

    def add(self, answer: Answer) -> None:
        self.total.add(answer)
        self._account(answer.at).add(answer)
        self.charged += answer.charge
        if answer.overran:
            self.raise_floor(answer.overran, answer.charge)
        if answer.cached_at is not None:
            self.cached_since = min(self.cached_since or answer.cached_at, answer.cached_at)
        if new := answer.overrun:
            old = self.overruns.get(new.limit, Overrun(new.limit, new.cap, 0, 0, 0, calls=0))
            reserved, billed = round(old.reserved + new.reserved, 12), round(old.billed + new.billed, 12)
            self.overruns[new.limit] = Overrun(new.limit, new.cap, reserved, billed, new.spent, old.calls + 1)
        self.elapsed_s = max(self.elapsed_s, answer.elapsed_s)

    def raise_floor(self, port: str, charge: Spend) -> None:
        floor = self.floors.get(port, Spend())
        self.floors[port] = Spend(0, max(floor.tokens, charge.tokens), max(floor.usd, charge.usd))

    def _account(self, at: Coordinate) -> Account:
        accounts = self.users if at.by_user else self.targets if at.evaluator is None else self.evaluators
        return accounts.get(at.target) or accounts.setdefault(at.target, Account())


def tally_of(attempts: Iterable[Attempt], answers: Iterable[Answer]) -> Tally:
    """Add up stored records. An attempt that a kill left unsettled stays charged in full."""
    tally, settled = Tally(), set()
    for answer in answers:
        tally.add(answer)
        if answer.attempt is not None:
            settled.add(answer.attempt)
    tally.attempts = max(settled, default=0)
    for attempt in attempts:
        if attempt.number not in settled:
            number, at, reserved, elapsed_s = msgspec.structs.astuple(attempt)
            tally.add(Answer(at, "", Failure("cancelled"), (), number, reserved, elapsed_s=elapsed_s))
            tally.attempts = max(tally.attempts, number)
    return tally


def use_of(answers: Sequence[Answer]) -> Use | None:
    """What one output took, from the last answer to each of its calls. None if it had no call."""
    if not answers:
        return None
    usd: float | None = 0.0
    tokens: int | None = 0
    latency_ms: float | None = 0.0
    estimated = False
    replies = [answer.outcome for answer in answers if isinstance(answer.outcome, Reply)]
    if len(replies) < len(answers):
        return Use()
    for reply in replies:
        usd, tokens = plus(usd, reply.usage.usd), plus(tokens, reply.usage.tokens)
        latency_ms = plus(latency_ms, reply.latency_ms)
        estimated |= reply.usage.cost_usd is None
    basis: Literal["reported", "estimated"] = "estimated" if estimated else "reported"
    return Use(usd, None if usd is None else basis, tokens, latency_ms, _first_token_ms(replies))


def _first_token_ms(replies: Sequence[Reply]) -> float | None:
    """How long a user waits for the first word of a turn. Calls that only use tools are part of that wait."""
    waits: list[float] = []
    starts_turn, has_spoken = True, False
    for reply in replies:
        if reply.first_token_ms is None:
            return None
        if starts_turn:
            waits.append(0.0)
            has_spoken = False
        if not has_spoken:
            waits[-1] += reply.first_token_ms  # all of the call, if it has no text
            has_spoken = bool(reply.text.strip())
        starts_turn = reply.stop != "tool-calls"
    return round(sum(waits) / len(waits), 1)


def most_of_attempt(outcome: Reply | Failure, need: Spend, timeout_s: float) -> Use | None:
    """A rule on cost, tokens or latency counts what is unknown at its worst, so that is kept with it."""
    if isinstance(outcome, Failure):
        return Use(need.usd, None, need.tokens, timeout_s * 1000)
    if (need.usd and outcome.usage.usd is None) or (need.tokens and outcome.usage.tokens is None):
        return Use(need.usd, None, need.tokens)
    return None


def most_of(answers: Sequence[Answer]) -> Use | None:
    """The most that those calls could have taken, if some of that is unknown."""
    if not any(answer.most for answer in answers):
        return None
    usd, tokens, latency_ms = 0.0, 0, 0.0
    for answer in answers:
        own, most = use_of([answer]) or Use(), answer.most or Use()
        usd += own.cost_usd or most.cost_usd or 0
        tokens += own.tokens or most.tokens or 0
        latency_ms += own.latency_ms or most.latency_ms or 0
    return Use(usd, None, tokens, latency_ms)


def plus(total: Number | None, part: Number | None) -> Number | None:
    """A sum with an unknown part is unknown."""
    return None if total is None or part is None else total + part
