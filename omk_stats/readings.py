"""What a run observed. A reading that was not observed is never a 0, a failure or a pass."""

from typing import Literal

from omk_stats.records import Record

Status = Literal["missing", "invalid", "evaluation-failed", "source-unavailable", "not-started"]
Fault = Literal["refused", "truncated", "crashed", "timed-out"]


class Observed(Record, frozen=True, tag="observed", tag_field="kind"):
    value: bool | int  # a criterion's pass, after `not`; or a dimension's score from 1 to 5
    score: int | None = None  # the judge's score behind an LLM assertion's pass
    raw_passed: bool | None = None  # the pass before `not`, where `not` applies
    note: str = ""  # the judge's reason, or what the assertion saw
    reasoning: str = ""


class Unobserved(Record, frozen=True, tag="unobserved", tag_field="kind"):
    status: Status
    reason: str  # a stable code
    censored: bool = False  # cut off by the budget
    note: str = ""


class Reading(Record, frozen=True):
    """One evaluator's result for one unit. A criterion has no member; a dimension always has one."""

    evaluator: str  # the id of a criterion or a dimension
    result: Observed | Unobserved
    member: str | None = None
    replicate: int = 0
    source: str = ""  # the fingerprint of the output or the judge's reply that it was read from


class Unit(Record, frozen=True):
    """Every planned reading of one target's output for one sample and trial, in any order."""

    target: str
    sample: str
    trial: int
    readings: tuple[Reading, ...]
    faults: tuple[Fault, ...] = ()  # the target's own, never its provider's
    preferences: tuple[Reading, ...] = ()  # a treatment's, side by side. They enter no composite
