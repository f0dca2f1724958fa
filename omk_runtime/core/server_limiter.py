"""A server can take only so much. This limits calls at once and their rate, and sees when it is down."""

import heapq
import itertools

import trio

from omk_runtime.core.capacity import Capacity
from omk_runtime.core.pace import Pace
from omk_runtime.core.ports import Failure, Server
from omk_runtime.core.settings import Settings

LONGEST_WAIT_S = 300.0
OUTAGE = 20


class ServerLimiter:
    def __init__(self, server: Server, settings: Settings) -> None:
        self.pace = Pace(server.requests_per_minute, server.tokens_per_minute)
        self.capacity = Capacity(settings.concurrency, settings.timeout_s)
        # Failures come back sooner than replies, so a few rounds of the slots must fail before a run stops.
        self.most_failures = max(OUTAGE, 2 * settings.concurrency)
        self.replies = 0
        self._taken = 0
        self._queue: list[tuple[int, int, trio.Event]] = []
        self._arrivals = itertools.count()
        self._turnstile = trio.Lock()
        self._refused_since: float | None = None
        self._lost = 0

    async def enter(self, priority: int) -> None:
        """Take a slot, lowest `priority` first. If cancelled, hold none."""
        if self._taken < self.capacity.limit and not self._queue:
            self._taken += 1
            return
        turn = trio.Event()
        heapq.heappush(self._queue, (priority, next(self._arrivals), turn))
        try:
            await turn.wait()
        except trio.Cancelled:
            if turn.is_set():
                self.leave()
            turn.set()
            raise

    def leave(self) -> None:
        self._taken -= 1
        while self._queue and self._taken < self.capacity.limit:
            turn = heapq.heappop(self._queue)[2]
            if not turn.is_set():
                turn.set()
                self._taken += 1

    async def turn(self, tokens: int) -> float:
        """Wait until the pace allows a call, and return the time."""
        now = trio.current_time()
        if self.pace.delay(now) > 0 or self._turnstile.locked():
            async with self._turnstile:
                while (delay := self.pace.delay(now := trio.current_time())) > 0:
                    await trio.sleep(min(max(delay, 1e-4), 1.0))  # a refund may shorten the wait
        self.pace.start(now, tokens)
        return now

    def replied(self) -> None:
        self.replies += 1
        self._refused_since, self._lost = None, 0

    def refused(self, failure: Failure, started: float) -> str | None:
        """Pause the server for a rate limit. Return why the run must stop, if it must."""
        now = trio.current_time()
        self.pace.refuse(now, started, failure.wait_s)
        if self._refused_since is None:
            self._refused_since = now
        if now - self._refused_since > LONGEST_WAIT_S:
            return f"every call was rate-limited for {LONGEST_WAIT_S:g} s: {failure.message}"
        return None

    def lost(self, failure: Failure) -> str | None:
        """A call has failed for good, or waited out its timeout. Return why the run must stop, if it must."""
        self._lost += 1
        if self._lost >= self.most_failures:
            return f"{self._lost} calls in a row failed with no reply between them: {failure.message}"
        return None
