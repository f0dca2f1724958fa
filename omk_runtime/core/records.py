"""What a run writes down."""

from typing import Literal

from msgspec import field

from omk_policy.release import Decision
from omk_policy.release.results import Analysis, Ending
from omk_runtime.core.ports import Failure, Reply, Spend
from omk_runtime.core.work import Output
from omk_runtime.metrics.readings import Fault, Use
from omk_stats.records import Record


class Coordinate(Record, frozen=True, gc=False):
    """One planned call: a target's, or, with `evaluator`, a judge's or a custom assertion's."""

    target: str
    sample: str
    trial: int
    step: int = 0  # of a tool loop or a conversation
    evaluator: str | None = None
    judge: str | None = field(default=None, name="member")
    repeat: int = field(default=0, name="replicate")
    by_user: bool = False  # the simulated user's call

    def __str__(self) -> str:
        parts = [f"target {self.target}", f"sample {self.sample}", f"trial {self.trial}"]
        if self.step:
            parts.append(f"step {self.step}")
        if self.by_user:
            parts.append("the simulated user")
        if self.evaluator is not None:
            parts.append(f"evaluator {self.evaluator}")
        if self.judge is not None:
            parts.append(f"judge {self.judge}, repeat {self.repeat}")
        return ", ".join(parts)


class Attempt(Record, frozen=True):
    """Committed before a call starts. Unless an answer settles it, all of `reserved` stays charged."""

    number: int
    at: Coordinate
    reserved: Spend
    elapsed_s: float  # over all resumes


class Overrun(Record, frozen=True):
    """Calls that were billed more than the budget had reserved for them."""

    limit: Literal["usd", "tokens"]
    cap: float
    reserved: float
    billed: float
    spent: float  # by the whole run, up to the last of them
    calls: int = 1


class Answer(Record, frozen=True):
    """How one attempt ended, or why none was made. The last answer of a key is the one that counts."""

    at: Coordinate
    key: str
    outcome: Reply | Failure
    faults: tuple[Fault, ...] = ()  # of user code, in this attempt or an earlier one
    attempt: int | None = None
    charge: Spend = Spend()
    reused: bool = False
    overran: str | None = None  # its port, if the charge is above what was reserved
    elapsed_s: float = 0.0
    most: Use | None = None  # the most that the call could have taken, if it failed or did not say
    overrun: Overrun | None = None
    cached_at: int | None = None  # if it came from the cache: when it was made, in Unix time

    def as_borrowed(self, at: Coordinate, *, reused: bool) -> "Answer":
        """What another run, or a recording, keeps of it: nothing of the attempt that was paid for."""
        cached_at = None if self.reused else self.cached_at  # only the run that found it there says so
        return Answer(
            at, self.key, self.outcome, self.faults, reused=reused, most=self.most, cached_at=cached_at
        )


class Delivery(Record, frozen=True):
    """What a target gave for one sample and trial, or why it gave nothing."""

    at: Coordinate
    output: Output | None = None
    failure: Failure | None = None


class Conclusion(Record, frozen=True):
    ending: Ending
    message: str  # why the run did not complete
    blocks: int  # how many were opened, from the start of the plan's order
    analysis: Analysis
    decision: Decision
    digest: str
