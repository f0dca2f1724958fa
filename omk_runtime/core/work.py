"""What Core asks of targets and evaluators. They do no I/O: they name calls, and Core makes them."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, Protocol

from omk_runtime.core.ports import Call, Reply, Trace
from omk_runtime.metrics.readings import Observed, Reading, Unobserved
from omk_runtime.plan.samples import Passage, Sample
from omk_stats.records import Record

STAND_IN = (
    "stand-in"  # the `stop` of an output that is made up, to plan the calls that will grade the real one
)


class Exchange(Record, frozen=True):
    """One turn of a conversation: what the user said, and the target's reply."""

    said: str  # empty in the first turn, where it is the task's prompt
    text: str
    stop: str = "finished"
    trace: Trace | None = None
    retrieved: tuple[Passage, ...] | None = None


class Output(Record, frozen=True):
    """What a target delivered for one sample and trial. None is unknown."""

    text: str
    stop: str = "finished"  # or another `Stop`
    trace: Trace | None = None
    cost_usd: float | None = None  # Core fills in both. The cost is there only if every call reported it
    latency_ms: float | None = None
    retrieved: tuple[Passage, ...] | None = None  # in the order of their ranks
    conversation: tuple[Exchange, ...] = ()  # then `text` is the last reply, and `trace` is of them all


class UserFailed(Exception):
    """A script raises this if its simulated user's reply is no message that the target could answer."""


Script = Generator[Call, Reply, Output]
"""A target's work on one sample: it yields each call, is sent the reply, and returns its output.

The same replies must lead to the same calls. Core drops a script whose call gets no reply.
"""

Producer = Callable[[Sample], Script]


class Question(NamedTuple):
    """A reading that takes one call."""

    evaluator: str
    judge: str | None
    repeat: int
    call: Call
    read: Callable[[Reply], Observed | Unobserved]
    failure: str  # the reason code if the call fails
    again: Callable[[], Call] | None = None  # gives the call to make, once, if the reply is invalid
    earlier: Callable[[], Call] | None = None  # gives the call as omk 0.1.0 made it, where that differs


class SlowCheck(Exception):
    """A check on the event loop would hold up every call. Core makes it again, in a thread."""


class Grading(Protocol):
    """Between them, `check` and `ask` give each reading of the sample's scheme exactly once."""

    def check(self, sample: Sample, output: Output) -> Sequence[Reading]:
        """The readings that take no call. Core fills in their `source`. May raise SlowCheck."""

    def ask(self, sample: Sample, output: Output) -> Sequence[Question | Reading]:
        """The rest, in an order that depends on the sample alone. May raise SlowCheck.

        Where the output leaves nothing to ask about, it gives the reading itself.
        """

    def compare(self, sample: Sample, control: Output, treatment: Output) -> Sequence[Question]:
        """The treatment's preferences, where the design is side by side."""
