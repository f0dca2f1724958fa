"""An epoch: what its author chose, what was frozen from its suite, and what a departure from either means."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from omk_policy.release import Outlook, Policy, Reason
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.registry.tasks import Ceiling, Text, Texts
from omk_stats.records import Record, digest


class Bridge(Record, frozen=True):
    epoch: Text  # the earlier one
    target: Text  # that both have, and that is measured with the old and the new model or scorer


class Protocol(Record, frozen=True):
    """epoch.yaml: all that the author of an epoch writes."""

    hypotheses: Texts
    suite: str | None = None  # relative to the registry
    task: str | None = None  # in place of `suite`
    claim: str | None = None  # SURFACE/CLAIM, whose coverage must pass
    exploratory: tuple[Text, ...] = ()  # questions that will be asked, and decide nothing
    practical_effect: Annotated[float, Meta(ge=0, le=4)] | None = None
    margins: dict[str, Annotated[float, Meta(gt=0, lt=4)]] = {}  # by critical dimension or layer
    exclude: dict[str, Text] = {}  # why, by sample id
    independence: Text | None = None  # why related samples may count apart
    recorded_outputs: Text | None = None  # why outputs that predate the seal may count
    repeat: Text | None = None  # why what an earlier epoch has run may be run again
    looks: Annotated[int, Meta(ge=1, le=100)] = 1
    ceiling: Ceiling | None = None
    bridge: Bridge | None = None
    hidden_split: str | None = None
    replaces: str | None = None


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
    policy: Policy  # error rate, thresholds, margins, and the rules for stopping and for missing data
    harness: dict[str, Any]
    prices: dict[str, Any]
    task: str | None
    plan: str


class Manifest(Record, frozen=True):
    id: str
    protocol: Protocol
    analysis: dict[str, str]  # the estimand, the units and the multiplicity method, in words
    population: Population
    components: Components
    experiment: str  # the digest of the targets and scorers, whatever the rows and thresholds
    sensitivity: Outlook
    calls: int  # of one look, without retries
    ceiling: Ceiling  # of all its runs together

    def digest(self) -> str:
        return digest(self)


class History(Record, frozen=True, omit_defaults=False):
    """A report from before the registry, as a closed epoch."""

    date: str
    report: str
    inputs: str | None
    files: dict[str, str]  # the digest of each
    fields: dict[str, str]  # as the report states them
    missing: tuple[str, ...]


Role = Literal["confirmatory", "exploratory", "bridge"]


def describe(protocol: Protocol, policy: Policy, comparisons: int) -> dict[str, str]:
    paired = policy.method.design == "paired"
    side = policy.method.side_by_side
    composite = "the mean composite score over units" + ", treatment minus control" * bool(comparisons)
    estimands = [composite] * (side != "alone") + ["the win rate side by side, with ties as half"] * bool(
        side
    )
    both = ", estimands (2)" * (len(estimands) > 1)
    return {
        "estimand": "; and ".join(estimands),
        "experimental_unit": "a sample; its trials, turns and judge calls are measurements within it",
        "analysis_unit": "a cluster of the suite" if protocol.independence else "a group of related samples",
        "blocking": "by unit, which every target answers" if paired else "none",
        "multiplicity": f"Bonferroni, over comparisons ({comparisons}){both} and looks ({protocol.looks})",
    }


def deviations(sealed: Components, now: Components) -> tuple[Reason, ...]:
    """Why a run of `now` cannot confirm what `sealed` preregistered."""
    old, new = sealed.policy.method, now.policy.method
    found: dict[Reason, bool] = {
        "epoch-drift": now != sealed,
        "epoch-optional-stopping": now.samples > sealed.samples
        or (now.replications, new.stopping) != (sealed.replications, old.stopping),
        "epoch-post-result-exclusion": now.samples < sealed.samples or new.missing != old.missing,
        "epoch-unregistered-comparison": not set(now.comparisons) <= set(sealed.comparisons),
        "epoch-pseudoreplication": now.samples <= sealed.samples and now.units > sealed.units,
    }
    return tuple(reason for reason, applies in found.items() if applies)


def check_bridge(bridge: Bridge, old: Components, new: Components) -> None:
    """A bridge may span a change of model or scorer, and nothing else."""
    before, after = old.targets.get(bridge.target), new.targets.get(bridge.target)
    if before is None or after is None:
        raise Refused(f"`{bridge.target}` is not a target of both epochs", "bridge over one that both have")
    if old.dataset != new.dataset:
        raise Refused(f"`{bridge.epoch}` has other samples", "keep the dataset and the exclusions")
    if before | {"model": None} != after | {"model": None}:
        cause = f"`{bridge.target}` changed in more than its model, and the bridge would absorb the effect"
        raise Refused(cause, "bridge over a target whose prompt, tools and code are the same in both epochs")
    if "alone" in (old.policy.method.side_by_side, new.policy.method.side_by_side):
        raise Refused("a side-by-side alone gives a target no score to bridge", "add assertions or a rubric")
