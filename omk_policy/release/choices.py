"""The `decision:` block of a suite, as it is written. The descriptions reach editors as hints."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from omk_stats.records import Record

Standard = Literal["guarded", "reference"]
Pairing = Literal["paired", "independent"]
Missing = Literal["complete", "worst-case"]
Amount = float | str  # in a metric's own units, such as 0.2, 5% or 2s


def _doc(text: str, **limits: Any) -> Meta:
    return Meta(description=text, **limits)


class Conflict(ValueError):
    """A choice that the metrics or the other choices rule out.

    `key` is its path within the block or, if it starts with `metrics`, within the suite.
    """

    def __init__(self, key: tuple[str | int, ...], cause: str, fix: str) -> None:
        super().__init__(f"decision.{'.'.join(map(str, key))}: {cause}; {fix}")
        self.key, self.cause, self.fix = key, cause, fix


class Guardrail(Record, frozen=True):
    """What must be shown of one metric before a treatment ships."""

    margin: Annotated[Amount | None, _doc("How much worse than the control it may be: 2%, 0.2")] = None
    at_least: Annotated[Amount | None, _doc("The least that the treatment's own value may be")] = None
    at_most: Annotated[Amount | None, _doc("The most that it may be: 5%, 2s, $0.01")] = None
    max_failures: Annotated[int, _doc("How many samples may fail it", ge=0)] | None = None


class Gates(Record, frozen=True):
    """The scoring RFC's checks on the composite. Under `guarded`, most apply only where they are written."""

    layer_score: Annotated[float, _doc("The least mean of each layer", ge=1, le=5)] | None = None
    trivially_small_difference: (
        Annotated[float, _doc("The least lower bound of the composite's gain", ge=0, le=4)] | None
    ) = None
    judge_dissent_pearson: Annotated[float, _doc("Judges who correlate less disagree", ge=-1, le=1)] = 0.4
    holdout_gap: Annotated[float, _doc("How far held-out samples may score below the rest", ge=0, le=4)] = 0.5
    minimum_scorable_per_partition: Annotated[
        int, _doc("The scored samples that the holdout check needs on each side", ge=1)
    ] = 3
    minimum_comparison_units: (
        Annotated[int, _doc("With fewer units, finding nothing is UNDERPOWERED. Default 20", ge=1)] | None
    ) = None
    single_judge: Annotated[
        Literal["caution", "accept"] | None, _doc("Whether one judge alone can give PROGRESS")
    ] = None


class PowerPlan(Record, frozen=True):
    """Derives `gates.minimum_comparison_units` from the change that the suite is meant to detect."""

    effect: Annotated[Amount, _doc("The smallest change in the primary to detect")]
    sd: Annotated[Amount, _doc("The assumed standard deviation of a sample's change")]
    power: Annotated[float, _doc("The chance of detecting it", gt=0.5, lt=1)] = 0.8


class Choices(Record, frozen=True):
    """How a run's metrics become a verdict."""

    primary: Annotated[str | None, _doc("The metric that must be shown to gain")] = None
    non_inferiority: Annotated[
        Amount | None, _doc("Asks 'no worse by more than this?' of the primary, in place of 'better?'")
    ] = None
    least_gain: Annotated[Amount | None, _doc("A smaller gain in the primary is not worth shipping")] = None
    guardrails: Annotated[dict[str, Guardrail], _doc("By metric: what must be shown to hold")] = {}
    slices: Annotated[
        tuple[str, ...] | None, _doc("Columns in each of whose values the primary must not fall")
    ] = None
    ignore: Annotated[tuple[str, ...], _doc("Metrics that are shown, and decide nothing")] = ()
    standard: Annotated[Standard, _doc("`reference` is the scoring RFC's rule on the composite")] = "guarded"
    missing: Annotated[
        Missing | None, _doc("Unobserved readings count as the worst case, or withhold the verdict")
    ] = None
    design: Annotated[Pairing, _doc("Whether targets are compared sample by sample")] = "paired"
    alpha: Annotated[float, _doc("The two-sided error rate", ge=1e-6, lt=1)] = 0.05
    stopping: Annotated[
        Literal["fixed", "sequential"], _doc("`sequential` stops as soon as the answer is known")
    ] = "fixed"
    futility: Annotated[bool, _doc("Whether a sequential run also stops once it is unlikely to ship")] = True
    human_ratings: Annotated[
        Annotated[int, Meta(ge=10)] | bool | None,
        _doc("The verdict waits until people rate this many random units. `true` is 100"),
    ] = None
    power: PowerPlan | None = None
    gates: Gates = Gates()
    holdout: Annotated[float, _doc("The share of samples for the holdout check", gt=0, lt=1)] | None = None
    resamples: Annotated[int, _doc("Draws of a bootstrap", ge=100, le=1_000_000)] | None = None
    seed: Annotated[int, _doc("The seed of every random draw", ge=0, lt=2**32)] = 20260616
