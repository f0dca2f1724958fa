"""A judge may favour one target for reasons that people do not share, such as length.

People rate the first trial of a few random units. Their ratings then remove that bias from the change in
`rubric`, while the judge's scores on all the other units still lend it what precision they can.
"""

import hashlib
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from omk_policy.release import Policy, Rule
from omk_policy.release.estimates import change_of, critical, swing_of
from omk_policy.release.policy import RUBRIC, rated_metrics
from omk_policy.release.results import Change, Correction
from omk_policy.release.values import Values
from omk_runtime.analysis.metric_values import MetricValues
from omk_runtime.metrics.scores import HIGHEST, LOWEST
from omk_runtime.plan.design import Design, SampleEntry
from omk_stats import estimators, prediction
from omk_stats.estimate import finite
from omk_stats.score_test import Floats


def drawn(design: Design, policy: Policy, units: int) -> list[SampleEntry]:
    """The samples of that many units, chosen by the seed alone. A larger draw holds every smaller one."""

    def unit(sample: SampleEntry) -> str:
        return sample.cluster if policy.clusters else sample.id

    def rank(name: str) -> bytes:
        return hashlib.sha256(f"ratings {policy.seed} {name}".encode()).digest()

    parts = policy.metrics[RUBRIC].parts
    sources = {policy.metrics[name].source for name in parts}
    judged = [any(each.id in sources for each in scheme.dimensions) for scheme in design.schemes]
    samples = [each for each in design.samples if judged[each.scheme]]
    chosen = set(sorted(set(map(unit, samples)), key=rank)[:units])
    return [each for each in samples if unit(each) in chosen]


def correct(
    design: Design, policy: Policy, columns: MetricValues, treatment: str, judged: Mapping[str, Change]
) -> tuple[dict[str, Change], Correction]:
    """The corrected change of each metric that the ratings stand for, and how it came about."""
    assert policy.ratings
    arms = {name: columns.by_output(name, RUBRIC) for name in (design.targets[0], treatment)}
    arms = {name: each.only(each.rows % design.trials == 0) for name, each in arms.items()}
    old, new = arms.values()
    ids = [design.samples[at].id for at in old.samples]
    chosen = {each.id for each in drawn(design, policy, policy.ratings.units)}
    ratings = {
        t: np.array([policy.ratings.scores.get(t, {}).get(name, np.nan) for name in ids]) for t in arms
    }

    # A unit's sum over the mean size of a unit, so that samples weigh equally, as they do without ratings.
    units = np.unique(old.clusters, return_inverse=True)[1]
    sizes = np.bincount(units)
    rated = np.bincount(units, [name in chosen for name in ids]) > 0
    stretch = float((sizes * sizes).sum() / sizes.sum() / sizes.mean())

    def by_unit(changes: Floats) -> Floats:
        return np.bincount(units, changes) / float(sizes.mean())

    def by_people(unrated_control: float, unrated_treatment: float) -> Floats:
        """An output that never came has no rating, and counts as given here."""
        before, after = ratings.values()
        return by_unit(
            np.nan_to_num(after, nan=unrated_treatment) - np.nan_to_num(before, nan=unrated_control)
        )[rated]

    predicted = by_unit(
        (new.least + new.most - old.least - old.most) / 2
    )  # any guess will do for a predictor
    people = by_people(HIGHEST, LOWEST), by_people(LOWEST, HIGHEST)
    found = [prediction.corrected(each, predicted[rated], predicted[~rated]) for each in people]
    names = [name for name in policy.rules if name in rated_metrics(policy)]
    corrected = {
        name: _change(policy, policy.rules[name], found[0].values, found[1].values, stretch) for name in names
    }
    return corrected, Correction(
        corrected=corrected[names[0]],
        alone=_change(policy, policy.rules[names[0]], *people, stretch),
        judged={name: judged[name] for name in names},
        weight=round(found[0].weight, 4),
        correlation=None if found[0].correlation is None else round(found[0].correlation, 4),
        bias={name: _bias(policy, arm, ratings[name]) for name, arm in arms.items()},
    )


def _change(policy: Policy, rule: Rule, lowest: Floats, highest: Floats, stretch: float) -> Change:
    """`lowest` and `highest` differ only where a drawn output is missing."""
    metric, z = policy.metrics[rule.metric], critical(policy, rule.level, None)
    whole_range = bool(rule.margin) or not np.array_equal(lowest, highest)

    def tested(values: Floats) -> Change:
        swing = stretch * (swing_of(metric, values / stretch, whole_range=whole_range) or 0)
        return change_of(estimators.mean(values, np.arange(len(values)), (-swing, swing)), rule, metric, z)

    low, high = tested(lowest), tested(highest)
    middle = finite(float((lowest + highest).mean() / 2))
    return replace(low, estimate=middle, high=high.high, p_value=max(low.p_value or 0, high.p_value or 0))


def _bias(policy: Policy, arm: Values, ratings: Floats) -> Change:
    rule, gaps = Rule(RUBRIC, "shown", policy.alpha / 2), arm.seen - ratings
    known = ~np.isnan(gaps)
    if not known.any():
        return Change("shown", None, None, None, 0, policy.alpha)
    swing = swing_of(policy.metrics[RUBRIC], gaps[known], whole_range=False) or 0
    test = estimators.mean(gaps[known], arm.clusters[known], (-swing, swing))
    return change_of(test, rule, policy.metrics[RUBRIC], critical(policy, rule.level, None))
