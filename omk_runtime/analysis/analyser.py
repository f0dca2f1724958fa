"""Outputs finish in no fixed order, and the result must not depend on it.

So each output is measured alone as it comes, and its values are kept under its place in the plan. The figures
are then worked out from those, in that order.
"""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
from msgspec.structs import replace

from omk_policy.release import Metric, Policy, estimates
from omk_policy.release.policy import SIDE_BY_SIDE
from omk_policy.release.results import (
    Analysis,
    Arm,
    Change,
    Comparison,
    Ending,
    Measured,
    SliceChange,
    Stop,
)
from omk_policy.release.rules import FEWEST_TESTED
from omk_policy.release.values import Values
from omk_runtime.analysis import judges, ratings, reference
from omk_runtime.analysis.coverage import ReadingCounts, planned_readings
from omk_runtime.analysis.metric_values import MetricValues, fingerprint_of
from omk_runtime.metrics import Measurer, side_by_side
from omk_runtime.metrics.readings import NOT_APPLICABLE, Graded, Reading, Unobserved
from omk_runtime.metrics.scores import Scores
from omk_runtime.metrics.tables import Rows
from omk_runtime.plan.design import Design
from omk_stats.estimate import Tail
from omk_stats.records import Record, digest, fingerprint

_BROKEN = Unobserved("evaluation-failed", "analysis-node-failed")
_NOTHING = Measured(None, None, None, 0)


class Stored(Record, frozen=True):
    """What a run file keeps of one graded output. The last two are kept only under the RFC's standard."""

    graded: Graded
    not_applicable: tuple[Reading, ...] = ()
    rows: Rows | None = None


class Analyser:
    def __init__(self, design: Design, policy: Policy) -> None:
        self._design, self._policy = design, policy
        self._measurer, self._columns = Measurer(design, policy), MetricValues(design, policy)
        self._positions = {sample.id: at for at, sample in enumerate(design.samples)}
        self._asked = side_by_side.planned(design)
        outputs = len(design.samples) * design.trials
        self._scores: dict[str, list[Scores | None]] = {name: [None] * outputs for name in design.targets}
        self._picks: dict[str, dict[int, side_by_side.Picks]] = {name: {} for name in design.targets}
        self._counts = {name: ReadingCounts() for name in design.targets}
        self._lineage = reference.Lineage(design) if policy.rfc_tables else None
        self._errors: dict[str, str] = {}

    def add(self, graded: Graded) -> Stored:
        """Raises ValueError for an output that the design lacks, or that was added before.

        Readings that are not exactly the planned ones fail the analysis instead, and the run has no verdict.
        """
        target, output = graded.target, self._number(graded)
        scheme = self._design.samples[output // self._design.trials].scheme
        scored, scorer = self._measurer.score(graded, scheme), self._measurer.scorer
        if self._asked and target != self._design.targets[0]:
            if side_by_side.are_planned(graded.preferences, self._asked):
                self._picks[target][output] = side_by_side.picks_of(graded.preferences, self._asked)
            else:
                errors = scored.scores.errors | {
                    SIDE_BY_SIDE: "expected exactly one pick for each judge call"
                }
                scored = scored._replace(scores=scored.scores._replace(errors=errors))
        self._scores[target][output] = scored.scores
        self._columns.add(target, output, self._measurer.values(scored), self._measurer.predictions(scored))
        for table, error in scored.scores.errors.items():
            message = f"{_name(graded)}: {error}"
            self._errors[table] = min(message, self._errors.get(table, message))  # the same in any order
        if scored.scores.errors:
            self._counts[target].lose(
                _BROKEN, planned_readings(self._design, target, [self._design.schemes[scheme]])
            )
        else:
            self._counts[target].add(graded, scorer.count_not_applicable(scheme))
        if self._lineage is None:
            return Stored(graded)
        others = scorer.not_applicable(scheme)
        rows, _ = scorer.rows(scheme, graded.readings, others)
        self._lineage.add(target, output, rows)
        return Stored(graded, tuple(Reading(each.id, NOT_APPLICABLE) for each in others), rows)

    def analyse(self, ending: Ending, stop: Stop | None = None) -> Analysis:
        """Outputs that were never added are not due if there is a `stop`, and otherwise count as missing."""
        design, policy = self._design, self._policy
        own: dict[str, dict[str, Measured]] = {name: {} for name in design.targets}
        changes: dict[str, dict[str, Change]] = {name: {} for name in design.targets[1:]}
        prints = {}
        for name, rule in policy.rules.items():
            metric = policy.metrics[name]
            arms = self._columns.of(metric)
            if metric.relative and rule.role == "shown":
                arms = {target: each for target, each in arms.items() if len(each.observed().rows)}
            else:
                prints[name] = fingerprint_of(arms.values())
            for target, values in arms.items():
                own[target][name] = self._measure(metric, target, values, stop)
                if target in changes and design.targets[0] in arms:
                    changes[target][name] = self._compare(
                        metric, arms[design.targets[0]], values, ending, stop
                    )

        seen = {name: [each and each.seen for each in scores] for name, scores in self._scores.items()}
        tails: Mapping[str, Tail | None] = {}
        if policy.rfc_decision and ending != "cancelled" and not self._errors:
            tails = reference.bootstrap(policy, design, seen, own, changes)
        primary = self._columns.of(policy.primary)
        targets = {name: self._arm(name, own[name], primary[name], seen[name], ending, stop) for name in own}
        comparisons = tuple(
            self._comparison(name, changes[name], primary, tails.get(name), ending, stop) for name in changes
        )
        return Analysis(
            basis=fingerprint(policy),
            ending=ending,
            evidence=self._evidence(ending, targets),
            values=digest(prints),
            targets=targets,
            comparisons=comparisons,
            nodes=self._lineage.nodes(ending, self._errors, targets, comparisons) if self._lineage else (),
            error=min(self._errors.values(), default=""),
            stop=stop,
        )

    def _number(self, graded: Graded) -> int:
        scores, position = self._scores.get(graded.target), self._positions.get(graded.sample)
        if scores is None or position is None or not 0 <= graded.trial < self._design.trials:
            raise ValueError(f"{_name(graded)} is not in the design")
        output = position * self._design.trials + graded.trial
        if scores[output] is not None:
            raise ValueError(f"{_name(graded)} was added twice")
        return output

    def _measure(self, metric: Metric, target: str, values: Values, stop: Stop | None) -> Measured:
        found = estimates.measure(
            metric, values, estimates.critical(self._policy, self._policy.alpha / 2, stop)
        )
        if metric.range is None and found.bounds:  # a sample's mean does not say how many trials it lacks
            unknown = np.isnan(self._columns.by_output(target, metric.name).seen)
            found = replace(found, missing=round(float(unknown.mean()), 6))
        if metric.even is not None and target == self._design.targets[0]:  # it is so by definition
            return replace(found, low=found.value, high=found.value)
        return found

    def _compare(self, metric: Metric, old: Values, new: Values, ending: Ending, stop: Stop | None) -> Change:
        policy, rule = self._policy, self._policy.rules[metric.name]
        decides = rule.must_be_shown or any(gate.metric == metric.name for gate in policy.gates)
        change = estimates.compare(
            policy, rule, old, new, stop, worst_case=decides and self._at_worst(ending)
        )
        if not (metric.prohibition or rule.max_failures is not None):
            return change
        failing = np.setdiff1d(new.failed(metric), old.failed(metric))
        return replace(change, new_failures=tuple(self._design.samples[at].id for at in failing))

    def _at_worst(self, ending: Ending) -> bool:
        return self._policy.missing == "worst-case" and ending == "completed"

    def _arm(
        self,
        target: str,
        metrics: dict[str, Measured],
        primary: Values,
        seen: reference.Scores,
        ending: Ending,
        stop: Stop | None,
    ) -> Arm:
        design, policy, scores = self._design, self._policy, self._scores[target]
        absent = () if stop else (at // design.trials for at, each in enumerate(scores) if each is None)
        unread = planned_readings(
            design, target, (design.schemes[design.samples[at].scheme] for at in absent)
        )
        coverage, unobserved = self._counts[target].close(unread, ending)
        judged, layers, holdout = judges.judgements(seen, design), reference.layer_means(seen), None
        if policy.rfc_tables:  # the RFC's gate reads each layer's mean as the RFC rounds it
            metrics |= {
                name: replace(metrics[name], value=mean) for name, mean in layers.items() if name in metrics
            }
        if policy.holdout:
            train = held = seen
            if self._at_worst(ending):
                train, held = (
                    [each and each.best for each in scores],
                    [each and each.worst for each in scores],
                )
            positions = reference.held_out(len(design.samples), policy.holdout.share)
            holdout = reference.holdout(train, held, design.trials, positions)
        found = metrics.get(policy.primary.name, _NOTHING)
        return Arm(
            *(found.value, found.low, found.high, found.units),
            samples=len(np.unique(primary.observed().samples)),
            metrics=metrics,
            coverage=coverage,
            unobserved=unobserved,
            faults=dict(sorted(self._counts[target].faults.items())),
            layers=layers,
            dimensions={name: judges.dimension_mean(each) for name, each in judged.items()},
            agreement={name: judges.agreement(each) for name, each in judged.items()},
            holdout=holdout,
        )

    def _comparison(
        self,
        treatment: str,
        changes: dict[str, Change],
        primary: Mapping[str, Values],
        tail: Tail | None,
        ending: Ending,
        stop: Stop | None,
    ) -> Comparison:
        design, policy, correction, beside = self._design, self._policy, None, None
        if policy.ratings and policy.ratings.scores and ending == "completed" and not self._errors:
            corrected, correction = ratings.correct(design, policy, self._columns, treatment, changes)
            tail = None if policy.primary.name in corrected else tail
            changes = changes | corrected
        if design.side_by_side:
            beside = judges.preference(self._picks[treatment], changes[SIDE_BY_SIDE], design)
        found = changes[policy.primary.name]
        counts = (correction.judged.get(policy.primary.name) if correction else None) or found
        return Comparison(
            control=design.targets[0],
            treatment=treatment,
            estimate=found.estimate,
            low=found.low,
            high=found.high,
            level=found.level,
            units=counts.units,
            wins=counts.wins,
            losses=counts.losses,
            ties=counts.ties,
            p_value=found.p_value,
            metrics=changes,
            slices=tuple(self._slices(treatment, primary, stop)),
            tail=tail,
            ratings=correction,
            side_by_side=beside,
        )

    def _slices(
        self, treatment: str, primary: Mapping[str, Values], stop: Stop | None
    ) -> Iterator[SliceChange]:
        policy, design = self._policy, self._design
        positions: list[list[int]] = [[] for _ in policy.slices]
        for position, sample in enumerate(design.samples if positions else ()):
            for at in sample.slices:
                positions[at].append(position)
        values = {policy.primary.name: primary}
        for rule, chosen in zip(policy.slices, positions, strict=True):
            assert rule.slice
            metric = policy.metric_of(rule)
            if metric.name not in values:
                values[metric.name] = self._columns.of(metric)
            arms = values[metric.name][design.targets[0]], values[metric.name][treatment]
            if rule.slice.is_class:
                place = metric.classes.index(rule.slice.value)
                old, new = (each.only(np.flatnonzero(each.truth == place)) for each in arms)
            else:
                old, new = (each.only(np.isin(each.samples, chosen)) for each in arms)
            change = estimates.compare(policy, rule, old, new, stop, worst_case=False)
            if change.units < FEWEST_TESTED:
                change = replace(change, role="shown")
            own = estimates.value_of(metric, old), estimates.value_of(metric, new)
            yield SliceChange(rule.slice.column, rule.slice.value, *own, change)

    def _evidence(
        self, ending: Ending, arms: Mapping[str, Arm]
    ) -> Literal["complete", "partial", "unresolvable"]:
        if any(
            status == "source-unavailable" for each in self._counts.values() for status, _, _ in each.gaps
        ):
            return "unresolvable"
        partial = ending != "completed" or self._errors or any(arm.unobserved for arm in arms.values())
        return "partial" if partial else "complete"


def _name(graded: Graded) -> str:
    return f"{graded.target}, sample {graded.sample}, trial {graded.trial}"
