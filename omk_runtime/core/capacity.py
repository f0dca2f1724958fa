"""A laptop's model server works on two calls at a time, and makes the other fourteen wait.

Waiting calls time out, are charged and are sent again, and their latency is the queue's and not the model's.
A hosted API may be just as slow with no queue at all, and must not be held back for that.

The order of the replies tells the two apart. With no queue, quick calls overtake many slow ones. Behind a
queue, a call can only overtake the few that are being worked on, and every call takes much longer than the
first ones did. Then the limit is halved, and stays so only if calls do get quicker.
"""

import statistics
from dataclasses import dataclass, field

import trio

FEWEST = 2  # calls at once, so that one which hangs does not stop the rest
LEAST_WINDOW = 8  # replies that a change of the limit rests on
SHORT_S = 0.25  # quicker calls are not worth holding back
SLOWED, RELIEVED = 2.5, 0.75  # times `_unqueued`; times the latency before the limit was halved
UNQUEUED = 1.5  # times `_unqueued`, below which the server has room for more
TOGETHER_S = 0.1  # calls that start this close may reach the server in either order


@dataclass(eq=False, slots=True)
class OpenCall:
    timeout: trio.CancelScope
    started: float
    change: int  # how often the limit had changed when it started


@dataclass
class Capacity:
    """How many calls one server should have at once. It is told the time, and never waits."""

    most: int
    timeout_s: float
    limit: int = 0
    _open: dict[OpenCall, None] = field(default_factory=dict)  # in the order in which they started
    _changes: int = 0
    _latencies: list[float] = field(default_factory=list)  # of calls that started under this limit
    _overtaken: int = 0  # the most calls that one of those overtook
    _unqueued: float | None = None  # the latency of the first reply, which waited for no other
    _latest_answered: float = float("-inf")  # the latest start of a call that has its reply
    _before: tuple[int, float] | None = None  # the limit and the latency, while a halving is on trial
    _queues: bool = False

    def __post_init__(self) -> None:
        self.limit = self.most

    def start(self, timeout: trio.CancelScope, now: float) -> OpenCall:
        call = OpenCall(timeout, now, self._changes)
        self._open[call] = None
        return call

    def end(self, call: OpenCall) -> None:
        del self._open[call]

    def replied(self, call: OpenCall, now: float) -> None:
        """Call this before `end`."""
        latency = now - call.started
        if self._unqueued is None:
            self._unqueued = latency
        self._latest_answered = max(self._latest_answered, call.started)
        if latency > self.timeout_s / 20:
            self._restart_timeouts_behind(call, now)
        if call.change == self._changes:
            self._latencies.append(latency)
            if latency > SHORT_S:
                self._overtaken = max(self._overtaken, self._count_ahead_of(call))
            if len(self._latencies) >= max(self.limit, LEAST_WINDOW):
                self._review()

    def timed_out(self, call: OpenCall) -> None:
        """If a later call has its reply, this one hung, which says nothing about the load."""
        if call.change == self._changes and self._latest_answered <= call.started + TOGETHER_S:
            self._before = None
            self._set(self.limit // 2)

    def _restart_timeouts_behind(self, call: OpenCall, now: float) -> None:
        """The server may only now begin on a call that was sent after this one.

        Few queues are fair, so if this one had to wait, it may also have got ahead of an earlier one.
        """
        waited = self._is_slowed(now - call.started)
        for other in self._open:
            if other.started >= call.started - TOGETHER_S or (
                waited and now < other.started + 2 * self.timeout_s
            ):
                other.timeout.deadline = now + self.timeout_s

    def _is_slowed(self, latency: float) -> bool:
        return latency > max(SLOWED * (self._unqueued or 0), SHORT_S)

    def _count_ahead_of(self, call: OpenCall) -> int:
        earlier = 0
        for other in self._open:
            if other.started >= call.started - TOGETHER_S:
                break
            earlier += 1
        return earlier

    def _review(self) -> None:
        latency, quickest = statistics.median(self._latencies), min(self._latencies)
        before, self._before = self._before, None
        if before and latency > RELIEVED * before[1]:  # the server became slower, and has no queue
            self._unqueued = quickest
            self._set(before[0])
            return
        self._queues |= before is not None
        in_order = 2 * self._overtaken < self.limit
        if in_order and self._is_slowed(quickest) and self.limit > FEWEST:
            self._before = self.limit, latency
            self._set(self.limit // 2)
        else:
            waits = self._queues and in_order and latency > UNQUEUED * (self._unqueued or 0)
            self._set(self.limit if waits else 2 * self.limit)

    def _set(self, limit: int) -> None:
        limit = min(max(limit, FEWEST), self.most)
        if limit != self.limit:
            self.limit, self._changes = limit, self._changes + 1
        self._latencies, self._overtaken = [], 0
