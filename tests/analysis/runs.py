"""Small runs of scripted readings, through the real analysis and decision."""

import random
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from omk_policy.release import Choices, Decision, Policy, Slice, decide
from omk_policy.release.results import Analysis
from omk_runtime.analysis.analyser import Analyser
from omk_runtime.metrics import seal_policy
from omk_runtime.metrics.readings import Graded, Observed, Reading, Unobserved, Use
from omk_runtime.plan.design import Criterion, Design, Dimension, SampleEntry, Scheme

FAILED = Unobserved("evaluation-failed", "judge-provider-failure")
CHECK = Scheme(criteria=(Criterion("check", "fact", 1.0, "check"),))
RUBRIC = Scheme(dimensions=(Dimension("quality", 1.0),))
OF_CALLS = ("cost", "latency", "faults")


class Run(NamedTuple):
    analysis: Analysis
    decision: Decision
    policy: Policy

    @property
    def verdict(self):
        return self.decision.verdict

    @property
    def reasons(self):
        return self.decision.reasons

    @property
    def causes(self):
        return [(each.reason, each.metric) for each in self.decision.causes]

    @property
    def comparison(self):
        (only,) = self.analysis.comparisons
        return only


def criterion(name, weight=1.0):
    """Its name says what it is: `no_*` prohibits, `short*` is behavior, and `right*` checks the answer."""
    layer = "behavior" if name.startswith("short") else "fact"
    return Criterion(name, layer, weight, name, name.startswith("no_"), name.startswith("right"))


def design_of(samples, scheme=CHECK, targets=("old", "new"), clusters=None, **rest):
    ids = [f"s{at:05}" for at in range(samples)]
    entries = (SampleEntry(name, 0, ids[clusters[at]] if clusters else name) for at, name in enumerate(ids))
    return Design(tuple(targets), tuple(entries), (scheme,), **rest)


def sliced(design, labels, *, named):
    """The design with one column, which has these values."""
    values = sorted(set(labels))
    pairs = zip(design.samples, labels, strict=True)
    return replace(
        design,
        samples=tuple(replace(each, slices=(values.index(label),)) for each, label in pairs),
        slices=tuple(Slice("language", value, named) for value in values),
    )


def policy_of(design, /, **choices):
    return seal_policy(design, msgspec.convert(choices, Choices))


def result(value):
    return FAILED if value is None else value if isinstance(value, Unobserved) else Observed(value)


def analyse(design, policy, outputs, ending="completed"):
    analyser = Analyser(design, policy)
    for graded in outputs:
        analyser.add(graded)
    return analyser.analyse(ending)


def conclude(design, policy, outputs, ending="completed"):
    analysis = analyse(design, policy, outputs, ending)
    return Run(analysis, decide(policy, analysis), policy)


def script(table, clusters=None, order=lambda design: design.samples):
    """A design and its outputs, from each arm's values or from {metric: each arm's values}.

    A value is a pass, or a tuple of the judges' scores, and None is a failed call. The metrics `cost`,
    `latency` and `faults` are of the target's calls. Values are dealt to the samples in `order`.
    """
    if not isinstance(next(iter(table.values())), dict):
        table = {"quality" if isinstance(next(iter(table.values()))[0], tuple) else "check": table}
    firsts = {name: next(iter(arms.values()))[0] for name, arms in table.items() if name not in OF_CALLS}
    rated = [name for name, first in firsts.items() if isinstance(first, tuple)]
    checks = [name for name in firsts if name not in rated]
    judges = tuple(f"judge{at}" for at in range(len(firsts[rated[0]]))) if rated else ()
    scheme = Scheme(tuple(map(criterion, checks)), tuple(Dimension(name, 1 / len(rated)) for name in rated))
    arms = next(iter(table.values()))
    kinds = dict.fromkeys(arms, "model") if table.keys() & OF_CALLS else {}
    design = design_of(len(next(iter(arms.values()))), scheme, arms, clusters, judges=judges, kinds=kinds)
    outputs = []
    for at, sample in enumerate(order(design)):
        for target in arms:
            own = {name: values[target][at] for name, values in table.items()}
            readings = [Reading(name, result(own[name])) for name in checks]
            for name in rated:
                readings += [Reading(name, result(x), by) for x, by in zip(own[name], judges, strict=True)]
            use = Use(cost_usd=own.get("cost"), latency_ms=own.get("latency"))
            faults = (own["faults"],) if own.get("faults") else ()
            outputs.append(Graded(target, sample.id, 0, tuple(readings), faults, use=use))
    return design, outputs


def run(table, *, clusters=None, labels=None, named=True, ending="completed", **choices):
    design, outputs = script(table, clusters)
    design = sliced(design, labels, named=named) if labels else design
    return conclude(design, policy_of(design, **choices), outputs, ending)


def pairs(*groups):
    """Two arms, from (the control's value, the treatment's, how many samples)."""
    return {name: [g[at] for g in groups for _ in range(g[2])] for at, name in enumerate(("old", "new"))}


def passes(wins=0, losses=0, both=0, neither=0):
    return pairs((False, True, wins), (True, False, losses), (True, True, both), (False, False, neither))


def coin(rate, n=600, seed=0):
    draw = random.Random(f"{rate} {seed}")
    return [draw.random() < rate for _ in range(n)]
