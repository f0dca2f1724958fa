"""A rule that is chosen after the results proves nothing. So all of it is sealed before the first call."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from omk_policy.release import rules as roles
from omk_policy.release.amounts import read_change
from omk_policy.release.choices import Choices, Conflict, Missing, Pairing, Standard
from omk_policy.release.codes import Reason
from omk_policy.release.metrics import Metric, Slice
from omk_policy.release.rules import FEWEST_TESTED, Rule
from omk_stats.power import required_pairs
from omk_stats.records import Record

COMPOSITE, LAYERS, RUBRIC, SIDE_BY_SIDE = "composite", ("fact", "behavior", "judge"), "rubric", "side_by_side"
RATED_UNITS = 100  # by default
FEWEST_UNITS = 20  # by default


class Experiment(NamedTuple):
    """All that the rules need to know of a suite."""

    metrics: Sequence[Metric]
    slices: Sequence[Slice]
    treatments: int
    samples: int
    units: int  # samples, or clusters
    judges: int


class Registration(Record, frozen=True):
    """The epoch that a run belongs to. A `reanalysis` only took answers from one of its runs."""

    id: str
    digest: str
    role: Literal["confirmatory", "exploratory", "bridge", "reanalysis"]
    deviations: tuple[Reason, ...] = ()
    look: int = 0  # its number, of `looks`
    looks: int = 0
    earlier_looks: int = 0  # that other epochs took on any of its rows
    earlier_runs: int = 0  # that were no looks, and had any of its rows
    open_runs: int = 0  # on the dataset's open rows
    on_trust: bool = False  # its rows are held out, and no vault holds them


class Ratings(Record, frozen=True):
    """The random units that people rate."""

    units: int
    sealed: bool  # whether their number was fixed before the run
    scores: dict[str, dict[str, float]] = {}  # by target and sample; empty until they come in


class JudgeCheck(Record, frozen=True):
    """When judges count as agreeing."""

    pearson: float
    closeness: float | None  # judges at most this far apart agree, whatever their correlation
    needs_second: bool  # whether one judge alone holds a gain back


class HoldoutCheck(Record, frozen=True):
    share: float
    gap: float
    fewest: int  # scored samples on each side


class Power(Record, frozen=True):
    effect: float
    sd: float
    power: float


class Policy(Record, frozen=True):
    """Every parameter of a decision. The rules read these, and never the name of the standard."""

    standard: Standard
    alpha: float  # before the levels that follow from it, since a changed plan names its first difference
    metrics: dict[str, Metric]
    rules: dict[str, Rule]  # one for each metric, the primary first
    slices: tuple[Rule, ...]
    gates: tuple[Rule, ...]  # which can only hold a gain back
    treatments: int
    samples: int
    units: int
    judges: int
    design: Pairing
    missing: Missing
    clusters: bool  # whether a cluster is one unit
    sequential: bool
    futility: bool
    fewest_units: int  # with fewer, finding nothing is UNDERPOWERED, and a sequential run does not stop
    judge_check: JudgeCheck
    resamples: int
    seed: int
    rfc_tables: bool  # whether the RFC's tables are stored, with their lineage
    rfc_decision: bool  # whether the RFC's bootstrap and release decision give the verdict
    lenient_readings: bool  # a judge's reply may be wrapped in prose, and an absent field is a failure
    holdout: HoldoutCheck | None = None
    power: Power | None = None
    ratings: Ratings | None = None
    epoch: Registration | None = None
    quick_try: bool = False  # it has figures and no verdict

    @property
    def primary(self) -> Metric:
        return self.metrics[self.primary_rule.metric]

    def metric_of(self, rule: Rule) -> Metric:
        """What the rule reads. For a classifier's class, that is its recall."""
        metric = self.metrics[rule.metric]
        if rule.slice and rule.slice.is_class:
            return replace(metric, figure="recall", label=rule.slice.value)
        return metric

    @property
    def primary_rule(self) -> Rule:
        return next(rule for rule in self.rules.values() if rule.role == "primary")


def seal(choices: Choices, experiment: Experiment) -> Policy:
    """Make every parameter explicit. Raises Conflict."""
    _check(choices, experiment)
    guarded, written = choices.standard == "guarded", choices.gates
    metrics = {each.name: each for each in experiment.metrics}
    rules = _rules(choices, metrics, experiment) if guarded else _reference_rules(choices, metrics)
    slices = roles.of_slices(rules, metrics, experiment.slices) if guarded and experiment.treatments else []
    rules, sliced = roles.with_levels(rules, slices, choices.alpha / 2, experiment.treatments)
    primary, power = next(iter(rules.values())), None
    fewest = written.minimum_comparison_units or FEWEST_UNITS
    if plan := choices.power:
        effect = read_change(plan.effect, metrics[primary.metric], ("power", "effect"))
        power = Power(effect, read_change(plan.sd, metrics[primary.metric], ("power", "sd")), plan.power)
        fewest = required_pairs(power.effect, power.sd, power.power, 2 * primary.level)
    single_judge = written.single_judge or ("accept" if guarded else "caution")
    sequential = choices.stopping == "sequential"
    policy = Policy(
        standard=choices.standard,
        metrics=metrics,
        rules=rules,
        slices=sliced,
        gates=_gates(choices, metrics, primary),
        treatments=experiment.treatments,
        samples=experiment.samples,
        units=experiment.units,
        judges=experiment.judges,
        design=choices.design,
        alpha=choices.alpha,
        missing=choices.missing or ("worst-case" if guarded else "complete"),
        clusters=guarded,
        sequential=sequential,
        futility=sequential and choices.futility,
        fewest_units=fewest,
        judge_check=JudgeCheck(
            written.judge_dissent_pearson, 0.5 if guarded else None, single_judge != "accept"
        ),
        resamples=choices.resamples or (10_000 if guarded else 1_000),
        seed=choices.seed,
        rfc_tables=not guarded,
        rfc_decision=not guarded and primary.metric == COMPOSITE and primary.margin is None,
        lenient_readings=guarded,
        holdout=HoldoutCheck(choices.holdout, written.holdout_gap, written.minimum_scorable_per_partition)
        if choices.holdout
        else None,
        power=power,
    )
    if not choices.human_ratings:
        return policy
    if obstacle := unratable(policy):
        raise Conflict(("human_ratings",), *obstacle)
    units = RATED_UNITS if choices.human_ratings is True else choices.human_ratings
    return replace(policy, ratings=Ratings(units, sealed=True))


def rated_metrics(policy: Policy) -> list[str]:
    """The metrics that human ratings correct: `rubric`, under each name that it has."""
    leaves = policy.metrics[RUBRIC].leaves if RUBRIC in policy.metrics else None
    return [name for name, metric in policy.metrics.items() if metric.leaves == leaves]


def unratable(policy: Policy) -> tuple[str, str] | None:
    """Why human ratings cannot correct this run's judge, and the fix."""
    rated, primary = rated_metrics(policy), policy.primary
    if policy.sequential:
        cause = "a sequential run stops on the judge's scores, so the samples that it reaches are not random"
        return cause, "run with `decision.stopping: fixed`"
    if primary.even is not None:
        return "ratings of single outputs cannot check a preference between two", "run without `side_by_side`"
    if not policy.treatments:
        return "one target has no difference to correct", "add a treatment"
    if not rated:
        return "no sample has a rubric to rate by", "give the suite a `rubric`"
    if policy.design != "paired":
        return "ratings correct the change on each sample", "set `decision.design: paired`"
    if primary.name not in rated and primary.leaves & policy.metrics[RUBRIC].leaves:
        cause = f"ratings correct `{RUBRIC}`, and would leave the judge's part in `{primary.name}` unchecked"
        return cause, f"set `decision.primary: {RUBRIC}`, under `decision.standard: guarded`"
    return None


def _rules(choices: Choices, metrics: roles.Metrics, experiment: Experiment) -> dict[str, Rule]:
    fewest = min(FEWEST_TESTED, experiment.units)
    watched = [
        name for name, each in metrics.items() if each.purpose != "information" and each.units >= fewest
    ]
    rules = roles.assign(choices, metrics, roles.primary_of(choices, metrics), watched)
    return rules if experiment.treatments else roles.with_default_limits(rules, metrics)


def _reference_rules(choices: Choices, metrics: roles.Metrics) -> dict[str, Rule]:
    """The RFC decides on the composite. It has no side by side, so a suite that adds one is led by that."""
    return roles.assign(choices, metrics, metrics.get(SIDE_BY_SIDE) or metrics[COMPOSITE], [COMPOSITE])


def _gates(choices: Choices, metrics: roles.Metrics, primary: Rule) -> tuple[Rule, ...]:
    layer_score, least_gain = choices.gates.layer_score, choices.gates.trivially_small_difference
    if choices.standard == "reference":
        layer_score = 3.0 if layer_score is None else layer_score
        least_gain = 0.1 if least_gain is None and primary.metric == COMPOSITE else least_gain
    gates = [Rule(name, "gate", at_least=layer_score) for name in LAYERS if layer_score and name in metrics]
    if least_gain is not None and primary.margin is None:
        gates.append(Rule(COMPOSITE, "gate", least_gain=least_gain))
    return tuple(gates)


def _check(choices: Choices, experiment: Experiment) -> None:
    sequential, unpaired = choices.stopping == "sequential", choices.design != "paired"
    names, gates = {each.name for each in experiment.metrics}, choices.gates
    guarded_only = {
        "missing": choices.missing == "worst-case",
        "stopping": sequential,
        "primary": choices.primary not in (None, COMPOSITE),
        "slices": choices.slices,
        "ignore": choices.ignore,
    }
    for key, chosen in guarded_only.items():
        if chosen and choices.standard == "reference":
            fix = f"set `decision.standard: guarded`, or remove `{key}`"
            raise Conflict((key,), "this is not part of the reference standard", fix)
    for key, pairwise in {"power": choices.power, "stopping": sequential}.items():
        if pairwise and unpaired:
            fix = f"set `decision.design: paired`, or remove `{key}`"
            raise Conflict((key,), "this needs paired differences", fix)
    if SIDE_BY_SIDE in names and unpaired:
        raise Conflict(("design",), "`side_by_side` judges pairs", "set it to `paired`")
    if sequential and not experiment.treatments:
        raise Conflict(("stopping",), "`sequential` needs a comparison to stop on", "add a second target")
    if choices.power and gates.minimum_comparison_units:
        other = "`gates.minimum_comparison_units`"
        raise Conflict(("power",), f"this and {other} both set the least number of units", "keep one of them")
    on_composite = {
        ("gates", "layer_score"): gates.layer_score,
        ("gates", "trivially_small_difference"): gates.trivially_small_difference,
        ("holdout",): choices.holdout,
    }
    for path, value in on_composite.items():
        if value is not None and COMPOSITE not in names:
            fix = "remove it; `decision.least_gain` asks for a least gain in the primary"
            raise Conflict(path, "this checks the composite, and no assertion or rubric gives one", fix)
