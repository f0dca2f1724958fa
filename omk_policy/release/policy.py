"""What a suite may choose about its decision, and the policy that those choices seal."""

import math
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from omk_policy.release.codes import Reason
from omk_stats.design import Design
from omk_stats.method import Method, Missing, Pairing, Stopping, Subset
from omk_stats.power import required_pairs
from omk_stats.records import Record

Standard = Literal["guarded", "reference"]
SingleJudge = Literal["caution", "accept"]

MOST_RESAMPLES = 1_000_000
TAIL_DRAWS = 25  # beyond each end of a guarded interval: as many as 1,000 draws give at alpha 0.05


class Conflict(ValueError):
    """A choice, named by its `key` in the `decision:` block, that the others or the design rule out."""

    def __init__(self, key: str, cause: str, fix: str = "") -> None:
        self.key, self.cause, self.fix = key, cause, f"{fix}, or " * bool(fix) + f"remove `{key}`"
        super().__init__(f"decision.{key}: {cause}; {self.fix}")


class Gates(Record, frozen=True):
    """Thresholds that a significant gain must also meet."""

    layer_score: Annotated[float, Meta(ge=1, le=5, description="The least mean of each layer.")] = 3.0
    trivially_small_difference: Annotated[
        float, Meta(ge=0, le=4, description="The least lower bound of a gain that is worth shipping.")
    ] = 0.1
    judge_dissent_pearson: Annotated[
        float, Meta(ge=-1, le=1, description="Judges who correlate less than this dissent.")
    ] = 0.4
    holdout_gap: Annotated[
        float, Meta(ge=0, le=4, description="How far the held-out samples may score below the rest.")
    ] = 0.5
    minimum_scorable_per_partition: Annotated[
        int, Meta(ge=1, description="The scored samples that the holdout check needs on each side.")
    ] = 3
    minimum_comparison_units: (
        Annotated[int, Meta(ge=1, description="With fewer units, no finding is UNDERPOWERED. Default 20.")]
        | None
    ) = None
    single_judge: Annotated[SingleJudge, Meta(description="Whether one judge alone can give PROGRESS.")] = (
        "caution"
    )


class PowerPlan(Record, frozen=True, omit_defaults=False):
    """Derives `gates.minimum_comparison_units` from the effect that the suite is meant to detect."""

    effect: Annotated[float, Meta(ge=1e-4, le=4, description="The smallest difference to detect.")]
    sd: Annotated[float, Meta(gt=0, le=4, description="The assumed standard deviation of differences.")]
    power: Annotated[float, Meta(gt=0.5, lt=1, description="The chance of detecting it.")] = 0.8


class Choices(Record, frozen=True):
    """The `decision:` block of a suite."""

    standard: Annotated[Standard, Meta(description="`reference` turns every guard off.")] = "guarded"
    missing: Annotated[
        Missing, Meta(description="Unobserved readings block a verdict, or count as the worst for it.")
    ] = "complete"
    design: Annotated[Pairing, Meta(description="Whether arms are compared sample by sample.")] = "paired"
    alpha: Annotated[
        float, Meta(ge=1e-6, lt=1, description="The two-sided error rate of all comparisons.")
    ] = 0.05
    resamples: (
        Annotated[
            int,
            Meta(
                ge=100, le=MOST_RESAMPLES, description="Bootstrap draws: 10,000, or 1,000 under `reference`."
            ),
        ]
        | None
    ) = None
    seed: Annotated[int, Meta(ge=0, lt=2**32, description="The seed of every random draw.")] = 20260616
    stopping: Annotated[
        Stopping, Meta(description="`fixed` runs every sample; `sequential` stops when the answer is known.")
    ] = "fixed"
    non_inferiority: (
        Annotated[
            float, Meta(gt=0, lt=4, description="Asks 'no worse by more than this?' instead of 'better?'.")
        ]
        | None
    ) = None
    holdout: Annotated[float, Meta(gt=0, lt=1, description="The share of samples to hold out.")] | None = None
    human_ratings: (
        Annotated[int, Meta(ge=10, description="The verdict waits until people rate this many random units.")]
        | None
    ) = None
    power: PowerPlan | None = None
    gates: Gates = Gates()


class Registration(Record, frozen=True):
    """The epoch that a run belongs to. A `reanalysis` only took answers from one of its runs."""

    id: str
    digest: str
    role: Literal["confirmatory", "exploratory", "bridge", "reanalysis"]
    deviations: tuple[Reason, ...] = ()


class Policy(Record, frozen=True):
    """Every parameter of a decision. The rules read these, and never the name of the standard."""

    version: int
    standard: Standard
    method: Method
    layer_score: float
    trivially_small_difference: float
    judge_dissent_pearson: float
    holdout_gap: float
    minimum_scorable_per_partition: int
    minimum_comparison_units: int
    power: PowerPlan | None
    single_judge: SingleJudge
    exact_test: bool
    resamples_raised: bool  # above what was asked, to suit the level
    fault_test: bool
    judge_closeness: float | None  # judges at most this far apart agree
    wrapped_replies: bool
    epoch: Registration | None = None


def seal(choices: Choices, design: Design, look: int = 1) -> Policy:
    """Make every parameter explicit. Raise Conflict if choices rule each other out."""
    _check(choices, design)
    guarded, gates, plan = choices.standard == "guarded", choices.gates, choices.power
    comparisons = len(design.targets) - 1
    asked = choices.resamples or (10_000 if guarded else 1_000)
    method = Method(
        design=choices.design,
        alpha=choices.alpha,
        look=look if guarded else 1,
        resamples=asked,
        seed=choices.seed,
        clusters=guarded,
        exact_size=500_000_000,
        missing=choices.missing,
        margin=choices.non_inferiority,
        holdout=choices.holdout,
        stopping=choices.stopping,
        agreement_interval="recomputed" if guarded else "fixed-expected",
    )
    if design.side_by_side:
        scored = any(scheme.scored for scheme in design.schemes)
        method = replace(method, side_by_side="with-composite" if scored else "alone")
    if choices.human_ratings:
        if obstacle := unratable(design, method, choices.human_ratings):
            raise Conflict("human_ratings", *obstacle)
        method = replace(method, subset=Subset(choices.human_ratings, sealed=True))
    level = method.level(comparisons)
    if guarded:
        needed = min(math.ceil(round(2 * TAIL_DRAWS / level, 6)), MOST_RESAMPLES)
        method = replace(method, resamples=max(asked, needed))
    return Policy(
        version=7,
        standard=choices.standard,
        method=method,
        layer_score=gates.layer_score,
        trivially_small_difference=gates.trivially_small_difference,
        judge_dissent_pearson=gates.judge_dissent_pearson,
        holdout_gap=gates.holdout_gap,
        minimum_scorable_per_partition=gates.minimum_scorable_per_partition,
        minimum_comparison_units=(
            required_pairs(plan.effect, plan.sd, plan.power, level)
            if plan
            else gates.minimum_comparison_units or 20
        ),
        power=plan,
        single_judge=gates.single_judge,
        exact_test=guarded,
        resamples_raised=method.resamples > asked and choices.stopping == "fixed",
        fault_test=guarded,
        judge_closeness=0.5 if guarded else None,
        wrapped_replies=guarded,
    )


def unratable(design: Design, method: Method, units: int) -> tuple[str, str] | None:
    """Why ratings of that many random units cannot correct the judge, and the fix."""
    from omk_stats.correction import drawn

    if method.stopping != "fixed":
        cause = "a sequential run stops on the judge's scores, so the samples that it reaches are not random"
        return cause, "run with `decision.stopping: fixed`"
    if design.side_by_side:
        return "ratings of single outputs cannot check a preference between two", "run without `side_by_side`"
    if len(design.targets) < 2:
        return "one target has no difference to correct", "add a treatment"
    if not any(design.schemes[case.scheme].dimensions for case in drawn(design, method, units)):
        return "no drawn sample has a rubric to rate by", "give the samples a `rubric`"
    return None


def _check(choices: Choices, design: Design) -> None:
    sequential, unpaired = choices.stopping == "sequential", choices.design != "paired"
    if choices.standard == "reference":
        for key, value in ("missing", "worst-case"), ("stopping", "sequential"):
            if getattr(choices, key) == value:
                cause = f"`{value}` is not part of the reference standard"
                raise Conflict(key, cause, "set `decision.standard: guarded`")
    pairwise = {"non_inferiority": choices.non_inferiority, "power": choices.power, "stopping": sequential}
    for key, chosen in pairwise.items():
        if chosen and unpaired:
            raise Conflict(key, "this needs paired differences", "set `decision.design: paired`")
    if design.side_by_side and unpaired:
        raise Conflict("design", "this must be `paired`, since `side_by_side` judges pairs")
    if sequential and len(design.targets) < 2:
        raise Conflict("stopping", "`sequential` needs a comparison to stop on", "add a second target")
    if choices.power and choices.gates.minimum_comparison_units:
        other = "`gates.minimum_comparison_units`"
        raise Conflict("power", f"this and {other} both set the least number of units", f"remove {other}")
