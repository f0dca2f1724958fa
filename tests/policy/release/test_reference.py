"""The reference standard's verdicts, from layer scores and judges' means onward."""

import math

from msgspec.structs import replace

from omk_policy.release.decision import release
from omk_runtime.metrics import Measurer
from omk_runtime.metrics.kind import ScoredOutput
from omk_runtime.metrics.readings import Graded, Observed, Reading
from omk_runtime.metrics.scores import Judged, Score, Scores
from omk_runtime.metrics.tables import AssertionRow, DimensionRow, LayerScore, composite_row
from omk_runtime.plan.design import Criterion, Dimension, Scheme
from tests.analysis.runs import analyse, design_of, policy_of
from tests.stats.cases import reference

VALUES = Measurer.values


def score_of(case, target, at):
    layers = {name: values[at] for name, values in case["layers"][target].items()}
    checks = AssertionRow((), {name: LayerScore({}, {}, value) for name, value in layers.items()})
    row = composite_row(("fact", "behavior"), checks, DimensionRow((), (), 0, layers.get("judge")))
    judged = {}
    for dimension, arms in case["judges"].items():
        means = tuple(judge[at] for judge in arms[target])
        judged[dimension] = Judged(None, 4.0 if len(means) > 1 else None, means)
    return Score(row.score, row.layers, judged)


def start_from_scores(case, monkeypatch):
    """The cases give each output's scores, with no readings. A gap in them is no part of the evidence."""

    def score(_, graded, scheme):
        own = score_of(case, graded.target, int(graded.sample[1:]))
        return ScoredOutput(graded, scheme, Scores(own, own, own, {}))

    def values(self, output):
        return [each for each in VALUES(self, output) if not math.isnan(each[1])]

    monkeypatch.setattr(Measurer, "score", score)
    monkeypatch.setattr(Measurer, "values", values)
    monkeypatch.setattr("omk_runtime.analysis.reference.held_out", lambda *_: frozenset(case["held"]))


@reference("decisions")
def test_decision(case, monkeypatch):
    judges = max((len(arm) for arms in case["judges"].values() for arm in arms.values()), default=0)
    if not judges and "judge" in case["layers"]["control"]:  # a judge layer whose judges are not looked at
        monkeypatch.setattr("omk_runtime.metrics.rubric._consensus", lambda *_: math.nan)
        monkeypatch.setattr("omk_policy.release.gates._agreements", lambda *_: ())
    start_from_scores(case, monkeypatch)
    layers = {name: values for arm in case["layers"].values() for name, values in arm.items()}
    scheme = Scheme(
        tuple(Criterion(name, name, 1, f"{name} check") for name in layers if name != "judge"),
        tuple(Dimension(name, 1) for name in case["judges"] or ["any"] * ("judge" in layers)),
    )
    samples = len(next(iter(layers.values())))
    design = design_of(samples, scheme, case["layers"], judges=tuple(map(str, range(judges))))
    policy = policy_of(design, standard="reference", holdout=0.5, **case["choices"])
    readings = tuple(Reading(each.id, Observed(True)) for each in scheme.criteria)
    outputs = [Graded(target, each.id, 0, readings) for target in design.targets for each in design.samples]
    analysis = analyse(design, policy, outputs)
    comparisons = analysis.comparisons if case["comparisons"] else ()

    decision = release(policy, replace(analysis, evidence=case["evidence"], comparisons=comparisons))

    assert [decision.status, decision.verdict, list(decision.reasons), decision.passed] == case["gives"]
    found = [
        [each.treatment, each.low, each.estimate, each.tail and each.tail.status] for each in comparisons
    ]
    assert sorted(found) == case["comparisons"]  # the RFC lists them by name, and omk as the suite does
