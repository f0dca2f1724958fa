"""The seam between Core and the world. A port makes one cancellable call and has no policy of its own."""

from typing import Any, Literal, Protocol, Self

from msgspec.structs import replace

from omk_runtime.plan.models import ToolCall
from omk_runtime.plan.samples import Passage
from omk_stats.records import Record

Stop = Literal["finished", "truncated", "refused", "empty", "bad-tool-call", "tool-calls"]


class Spend(Record, frozen=True, gc=False):
    calls: int = 0
    tokens: int = 0
    usd: float = 0.0

    def __add__(self, other: Self) -> "Spend":
        return Spend(self.calls + other.calls, self.tokens + other.tokens, self.usd + other.usd)


class Usage(Record, frozen=True, gc=False):
    """What one reply used. None is unknown, never 0."""

    input_tokens: int | None = None  # with both cache counts
    output_tokens: int | None = None  # with reasoning
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None  # as reported
    estimated_usd: float | None = None  # from a price list
    surcharge: float = 1.0  # times that list's price, for the tier or the region that served it
    batch_rate: float | None = None  # if it was made in a batch: the share of that price which was paid

    @property
    def usd(self) -> float | None:
        """A reported cost wins over an estimate. Metrics read this, so a batch makes no target look cheap."""
        return self.estimated_usd if self.cost_usd is None else self.cost_usd

    @property
    def paid_usd(self) -> float | None:
        if self.batch_rate is None or self.cost_usd is not None or self.estimated_usd is None:
            return self.usd
        return self.estimated_usd * self.batch_rate

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


class ToolUse(Record, frozen=True):
    tool: str
    input: Any = None
    output: Any = None
    success: bool = True


class Turn(Record, frozen=True):
    role: str
    content: str


class Trace(Record, frozen=True):
    """What a target did on the way to its output, whatever its source."""

    num_turns: int | None = None  # round trips to the model
    turns: tuple[Turn, ...] = ()
    tool_calls: tuple[ToolUse, ...] = ()
    mock_hits: dict[str, int] | None = None  # by `Tool:N`; None where no mock was configured


class Reply(Record, frozen=True, tag="reply", tag_field="kind"):
    """An answer, however poor: stored, graded as delivered and never asked for again."""

    text: str  # well-formed Unicode, with thinking split off
    stop: Stop = "finished"
    reasoning: str = ""
    raw: str | None = None  # the text as delivered, where thinking was split off it
    tool_calls: tuple[ToolCall, ...] = ()
    native: Any = None  # see `Message.native`; kept only beside tool calls
    trace: Trace | None = None  # as a code target reports it
    usage: Usage = Usage()
    latency_ms: float | None = None  # set by Core
    retrieved: tuple[Passage, ...] | None = None  # as a code target or an app reports it
    reason: str | None = None  # why it ended, in the server's words, where those are not the usual ones
    conversation_id: str | None = None  # that the port made up for a conversation which this call opened
    first_token_ms: float | None = None  # of a streamed call: until its first text that is not thinking


def noting_empty(reply: Reply) -> Reply:
    """A target that stops normally and says nothing has still gone wrong, and that is counted."""
    return replace(reply, stop="empty") if reply.stop == "finished" and not reply.text.strip() else reply


Cause = Literal[
    # From a port:
    "rate-limited",  # every call to that server waits; no retry is used up
    "key-expired",  # and the port will have a new one: no retry is used up
    "transient",  # retried
    "unreachable",  # retried; stops the run if nothing on the server gets through meanwhile
    "crashed",  # user code failed: retried, and counted against its arm
    "rejected",  # final for this request alone
    "denied",  # final for this request; stops the run if the port's other calls are denied too
    "fatal",  # no request can succeed (key, quota, model, parameter, certificate): stops the run
    # From Core:
    "timed-out",
    "cancelled",
    "censored",  # the budget could not cover it
    "unrecorded",  # a replay holds no answer for it
]


class Failure(Record, frozen=True, tag="failure", tag_field="kind"):
    cause: Cause
    message: str = ""  # for people: what happened and what to do. Never holds a key
    wait_s: float | None = None  # what the server asked for
    billed: bool = False  # it may have been paid for, so its whole reservation stays charged


class Call(Record, frozen=True):
    """One request, built from the plan alone."""

    port: str  # the name of the port that makes it
    identity: str  # the fingerprint of all that decides the answer, besides the request
    request: bytes
    by_user: bool = False  # it is the simulated user's, and so no part of what the target took


class Server(Record, frozen=True):
    """What ports that share their slots and their rate limit call. For code, it is this machine."""

    name: str
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    runs_processes: bool = False  # on this machine, each with several open files


class Lease(Protocol):
    """What one attempt holds: a connection, a worker, a copy of a folder."""

    async def call(self) -> Reply | Failure:
        """Make the request once, with no timeout or retry. Core may cancel it at any point."""

    async def release(self) -> None:
        """Core calls this exactly once, shielded, however `call` ended. It must be quick."""


class Port(Protocol):
    @property
    def server(self) -> Server: ...

    @property
    def runs_code(self) -> bool:
        """Whether a timeout is the user's code's own doing, and so counts against its arm."""

    def worst_case(self, request: bytes) -> Spend:
        """The most that one attempt can use."""

    async def acquire(self, request: bytes) -> Lease | Failure:
        """Get ready for one attempt, outside its timeout and latency. If cancelled, hold nothing."""

    async def aclose(self) -> None:
        """Close what is idle. Every lease has been released by now."""
