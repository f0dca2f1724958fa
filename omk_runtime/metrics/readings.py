"""What a run observed of each output. A reading that was not observed is never a 0, a failure or a pass."""

from typing import Literal

from msgspec import field

from omk_stats.records import Record

Status = Literal["missing", "invalid", "evaluation-failed", "source-unavailable", "not-started"]
Fault = Literal["refused", "truncated", "empty", "bad-tool-call", "crashed", "timed-out"]


class Observed(Record, frozen=True, gc=False, tag="observed", tag_field="kind"):
    value: bool | int | float  # a criterion's pass, after `not`; a dimension's score; or what was measured
    score: int | None = None  # the judge's score behind an LLM assertion's pass
    raw_passed: bool | None = None  # the pass before `not`, where `not` applies
    note: str = ""  # the judge's reason, or what the assertion saw
    reasoning: str = ""
    label: str | None = None  # the class that a classifier picked, if it picked one
    wrong_fields: tuple[str, ...] = ()  # of an expected object


class Unobserved(Record, frozen=True, gc=False, tag="unobserved", tag_field="kind"):
    status: Status
    reason: str  # a stable code
    censored: bool = False  # cut off by the budget
    note: str = ""


# The RFC's reading for an assertion that only other samples have. It lowers no score and no coverage.
NOT_APPLICABLE = Unobserved("missing", "criterion-not-applicable")


class Reading(Record, frozen=True, gc=False):
    """One evaluator's result for one output. A dimension always has a judge, and nothing else has."""

    evaluator: str  # the id of a criterion or a dimension, or the name of an entry under `metrics`
    result: Observed | Unobserved
    judge: str | None = field(default=None, name="member")
    repeat: int = field(default=0, name="replicate")
    source: str = ""  # the fingerprint of the output or the judge's reply that it was read from


class Use(Record, frozen=True, gc=False):
    """What a target's calls for one output took. A reused answer counts as it did when it was made.

    None is unknown, and a sum is unknown if any part of it is.
    """

    cost_usd: float | None = None
    cost_basis: Literal["reported", "estimated"] | None = None  # "estimated" if any part is
    tokens: int | None = None
    latency_ms: float | None = None  # without queueing or backoff
    first_token_ms: float | None = None  # of a conversation, the mean over its turns


class Graded(Record, frozen=True):
    """Every planned reading of one target's output for one sample and trial, in any order."""

    target: str
    sample: str
    trial: int
    readings: tuple[Reading, ...]
    faults: tuple[Fault, ...] = ()  # the target's own, never its provider's
    preferences: tuple[Reading, ...] = ()  # a treatment's, side by side
    use: Use | None = None  # None if the target makes no call
    most: Use | None = None  # the most that its calls could have taken, where some of `use` is unknown
    delivered: bool = True  # whether there is an output at all
