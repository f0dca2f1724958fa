"""What a run writes down."""

from omk_policy.release import Decision
from omk_runtime.core.ports import Failure, Reply, Spend
from omk_runtime.core.work import Output
from omk_stats.analysis import Analysis
from omk_stats.design import Ending
from omk_stats.readings import Fault, Unit
from omk_stats.records import Record
from omk_stats.tables import Rows


class Coordinate(Record, frozen=True, gc=False):
    """One planned call: a target's, or, with `evaluator`, a judge's or a custom assertion's."""

    target: str
    sample: str
    trial: int
    step: int = 0  # of a tool loop
    evaluator: str | None = None
    member: str | None = None
    replicate: int = 0

    def __str__(self) -> str:
        parts = [f"target {self.target}", f"sample {self.sample}", f"trial {self.trial}"]
        if self.step:
            parts.append(f"step {self.step}")
        if self.evaluator is not None:
            parts.append(f"evaluator {self.evaluator}")
        if self.member is not None:
            parts.append(f"judge {self.member}, replicate {self.replicate}")
        return ", ".join(parts)


class Attempt(Record, frozen=True):
    """Committed before a call starts. Unless an answer settles it, all of `reserved` stays charged."""

    number: int
    at: Coordinate
    reserved: Spend
    elapsed_s: float  # over all resumes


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


class Delivery(Record, frozen=True):
    """What a target gave for one unit, or why it gave nothing."""

    at: Coordinate
    output: Output | None = None
    failure: Failure | None = None


class Scored(Record, frozen=True):
    unit: Unit
    rows: Rows


class Conclusion(Record, frozen=True):
    ending: Ending
    message: str  # why the run did not complete
    blocks: int  # how many were opened, from the start of the plan's order
    analysis: Analysis
    decision: Decision
    digest: str
