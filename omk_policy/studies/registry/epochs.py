"""A question or a threshold that is chosen after the results proves nothing, so an epoch fixes them first.

Here are what its author writes, what is frozen from its suite, and what a departure from either means.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta

from omk_policy.release import Blocker, Metric, Reason
from omk_policy.release.choices import Amount
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.registry.tasks import Ceiling, Text, Texts
from omk_stats.records import Record

FORMAT = 2  # of a manifest


class Bridge(Record, frozen=True):
    epoch: Text  # the earlier one
    target: Text  # that both have, and that is measured with the old and the new model or scorer


class HoldoutLook(Record, frozen=True):
    """One of a holdout's looks. Each has its own epoch, since each may test another treatment."""

    name: Text
    split: Text
    look: Annotated[int, Meta(ge=1)]
    looks: Annotated[int, Meta(ge=1)]


class Protocol(Record, frozen=True):
    """epoch.yaml: all that the author of an epoch writes."""

    hypotheses: Texts
    suite: str | None = None  # relative to the registry
    task: str | None = None  # in place of `suite`
    claim: str | None = None  # SURFACE/CLAIM, whose coverage must pass
    exploratory: tuple[Text, ...] = ()  # questions that will be asked, and decide nothing
    practical_effect: Amount | None = None  # the least gain in the primary
    margins: dict[str, Amount] = {}  # by metric: how much worse than the control it may be
    exclude: dict[str, Text] = {}  # why, by sample id
    independence: Text | None = None  # why related samples may count apart
    recorded_outputs: Text | None = None  # why outputs that predate the seal may count
    repeat: Text | None = None  # why what an earlier epoch has run may be run again
    looks: Annotated[int, Meta(ge=1, le=100)] = 1
    disclosures: Annotated[int, Meta(ge=1, le=10_000)] | None = None  # of a hidden epoch; by default, `looks`
    ceiling: Ceiling | None = None
    bridge: Bridge | None = None
    hidden_split: str | None = None
    replaces: str | None = None
    # Only `omk confirm` and `omk improve` write these.
    holdout: HoldoutLook | None = None
    overrides: tuple[str, ...] = ()  # of the suite's keys
    candidate: str | None = None  # the treatment's system prompt

    @property
    def sharing_looks(self) -> int:
        """How many looks share the error rate."""
        return self.holdout.looks if self.holdout else self.looks


class Population(Record, frozen=True, omit_defaults=False):
    splits: tuple[str, ...]
    excluded: dict[str, str]  # why, by sample id
    merged: dict[str, str]  # the unit of each sample that the graph of groups joins to another
    unsplit: dict[str, str]  # the name of the rows that are in no registered split, and their fingerprints

    def marks(self) -> set[str]:
        """Two populations that have a row in common have one of these in common."""
        return {*self.splits, *" ".join(self.unsplit.values()).split()}


class Components(Record, frozen=True, omit_defaults=False):
    """Whatever can cause a result. Texts stand as digests."""

    samples: int
    dataset: str
    targets: dict[str, Any]  # models, settings, prompts, tools and code
    scorers: dict[str, Any]  # assertions, rubrics, judges and the versions of their algorithms
    comparisons: tuple[str, ...]
    units: int
    replications: dict[str, int]
    seed: int
    policy: dict[str, Any]  # as plain data, so that it still opens when `Policy` has changed
    harness: dict[str, Any]
    prices: dict[str, Any]
    task: str | None
    plan: str


class Sensitivity(Record, frozen=True):
    """What one look can show of the primary and of each guardrail that has a margin, in their own units."""

    power: float
    sd: dict[str, float]  # of one unit's change
    detectable: dict[str, float | None]  # the least gain, or the least margin; None if there is none
    blockers: tuple[Blocker, ...]  # why no result could be PROGRESS


class Manifest(Record, frozen=True):
    """manifest.json: all that an epoch freezes."""

    format: int
    id: str
    protocol: Protocol
    primary: Metric
    analysis: dict[str, str]  # the estimand, the units and the multiplicity method, in words
    population: Population
    components: Components
    experiment: str  # the digest of the targets and scorers, whatever the rows and thresholds
    sensitivity: Sensitivity
    calls: int  # of one look, without retries
    ceiling: Ceiling  # of all its runs together
    digest: str = ""  # of the JSON that it was read from, and so never part of that JSON


class History(Record, frozen=True, omit_defaults=False):
    """A report from before the registry, as a closed epoch."""

    date: str
    report: str
    inputs: str | None
    files: dict[str, str]  # the digest of each
    fields: dict[str, str]  # as the report states them
    missing: tuple[str, ...]


Role = Literal["confirmatory", "exploratory", "bridge"]


def deviations(sealed: Components, now: Components) -> tuple[Reason, ...]:
    """Why a run of `now` cannot confirm what `sealed` preregistered."""

    def differs(*keys: str) -> bool:
        return any(now.policy.get(key) != sealed.policy.get(key) for key in keys)

    found: dict[Reason, bool] = {
        "epoch-drift": now != sealed,
        "epoch-optional-stopping": now.samples > sealed.samples
        or now.replications != sealed.replications
        or differs("sequential", "futility"),
        "epoch-post-result-exclusion": now.samples < sealed.samples or differs("missing"),
        "epoch-unregistered-comparison": not set(now.comparisons) <= set(sealed.comparisons),
        "epoch-pseudoreplication": now.samples <= sealed.samples and now.units > sealed.units,
    }
    return tuple(reason for reason, applies in found.items() if applies)


def check_bridge(bridge: Bridge, earlier: Manifest, later: Manifest) -> None:
    """A bridge may span a change of model or scorer, and nothing else."""
    old, new = earlier.components, later.components
    before, after = old.targets.get(bridge.target), new.targets.get(bridge.target)
    if before is None or after is None:
        raise Refused(f"`{bridge.target}` is not a target of both epochs", "bridge over one that both have")
    if old.dataset != new.dataset:
        raise Refused(f"`{bridge.epoch}` has other samples", "keep the dataset and the exclusions")
    if before | {"model": None} != after | {"model": None}:
        cause = f"`{bridge.target}` changed in more than its model, and the bridge would absorb the effect"
        raise Refused(cause, "bridge over a target whose prompt, tools and code are the same in both epochs")
    primary = earlier.primary
    if not same_metric(primary, later.primary):
        cause = f"`{bridge.epoch}` decided on `{primary.name}`, and this epoch on `{later.primary.name}`"
        raise Refused(
            cause, f"a bridge joins two readings of one metric: set `decision.primary: {primary.name}`"
        )
    if primary.even is not None:
        cause = "a preference between two targets gives one target no score to bridge"
        raise Refused(cause, "remove `bridge`, or give both epochs a pass rate or a rubric as their primary")
    if primary.range is None:
        cause = (
            f"`{primary.name}` is in {primary.unit} whatever the model or judge, so it has no scale to bridge"
        )
        raise Refused(cause, "remove `bridge`")


def same_metric(one: Metric, other: Metric) -> bool:
    """Whether an amount of one is an amount of the other."""
    return (one.name, one.unit, one.range) == (other.name, other.unit, other.range)
