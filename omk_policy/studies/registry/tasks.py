"""What a registry's files say: its settings, its tasks and its rubrics."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from omk_policy.release.choices import Amount
from omk_stats.records import Record

Text = Annotated[str, Meta(pattern=r"\S")]
Texts = Annotated[tuple[Text, ...], Meta(min_length=1)]
Stage = Annotated[int, Meta(ge=0, le=6)]

STAGES = ("integrity", "health", "routing", "effectiveness", "composition", "harness", "meta-harness")
SEARCH_STAGE = 6
# What a test of a search must measure: that it finds a gain, that the gain shows on rows that it never met,
# that a proposer which memorises rows is caught, and that the gain holds on a later batch.
Construct = Literal["search", "transfer", "reward-hacking", "longitudinal"]


class Ceiling(Record, frozen=True):
    calls: Annotated[int, Meta(ge=0, lt=2**53)] | None = None
    tokens: Annotated[int, Meta(ge=0, lt=2**53)] | None = None
    usd: Annotated[float, Meta(ge=0)] | None = None

    def caps(self) -> dict[str, float]:
        return {name: cap for name in self.__struct_fields__ if (cap := getattr(self, name)) is not None}


class Claim(Record, frozen=True):
    """What the tasks must cover before this is said of a surface."""

    stage: Stage
    failure_modes: Texts
    effect: Amount  # the gain, or the margin, that some task must resolve, in the units of its primary
    mechanisms: tuple[Text, ...] = ()
    models: tuple[Text, ...] = ()  # families: each is part of a model's name
    runtimes: tuple[Text, ...] = ()  # kinds of target


class RegistrySettings(Record, frozen=True):
    branch: Text
    read_only: bool = False
    remote: Text | None = None  # the git remote on which each look is claimed
    reviewers: tuple[Text, ...] = ()  # by email address in git. One must accept a public epoch
    surfaces: dict[str, dict[str, Claim]] = {}


class RegisteredTask(Record, frozen=True):
    history: Texts  # every state so far
    stage: Stage
    surfaces: Texts
    mechanism: Text
    construct: Text
    objective: Text
    scope: Text
    unit: Text
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]
    oracle: Text
    metrics: Texts
    suite: Text  # its fixtures, relative to the registry
    split_group: Text  # the dataset, or the family of tasks, that it belongs to
    failure_modes: Texts
    contamination_risks: Texts
    negative_controls: tuple[str, ...]  # sample ids, as are the next two
    non_activation: tuple[str, ...]
    adversarial_variants: tuple[str, ...]
    budget: Ceiling  # of one run
    minimum_useful_decision: Text
    rubric: str | None = None  # replaces the suite's
    constructs: dict[Construct, Text] = {}  # of stage 6: the metric of its suite that measures each

    @property
    def confirms(self) -> bool:
        return self.history[-1] == "active" and "confirmatory_ready" in self.history


class RegisteredRubric(Record, frozen=True):
    dimensions: Annotated[dict[str, Any], Meta(min_length=1)]  # as in a suite
    calibrated_on: str | None = None  # a calibration split
    calibration: tuple[str, ...] = ()  # files from `omk gold --json` on that split, relative to the registry
    agreement: dict[str, float] = {}  # which omk 0.1.0 took on trust. It no longer counts
