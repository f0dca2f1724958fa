"""The reference standard's verdicts, from layer scores and judges' means onward."""

from omk_policy.release.decision import release
from omk_stats.analysis import GRAPH, Analysis, Coverage, Node
from omk_stats.design import Dimension, Scheme
from omk_stats.records import fingerprint
from omk_stats.scores import LAYERS, Judged, Score
from omk_stats.summary import Target, summarise
from omk_stats.tables import AssertionRow, DimensionRow, LayerScore, composite_row
from tests.stats.runs import design_of, policy_of, reference


def score_of(case, target, at):
    layers = {name: values[at] for name, values in case["layers"][target].items()}
    checks = AssertionRow((), {name: LayerScore({}, {}, value) for name, value in layers.items()})
    row = composite_row(LAYERS[:2], checks, DimensionRow((), (), 0, layers.get("judge")))
    judged = []
    for dimension, arms in case["judges"].items():
        means = tuple(member[at] for member in arms[target])
        judged.append(Judged(dimension, None, 4.0 if len(means) > 1 else None, means))
    return Score(row.score, tuple(row.layers.values()), tuple(judged))


@reference("decisions")
def test_decision(case, monkeypatch):
    samples = len(next(iter(case["layers"]["control"].values())))
    scheme = Scheme(dimensions=tuple(Dimension(name, 1) for name in case["judges"]))
    design = design_of(samples, scheme, case["layers"])
    policy = policy_of(design, standard="reference", holdout=0.5, **case["choices"])
    monkeypatch.setattr(
        "omk_stats.scores.held_out", lambda *_: frozenset(case["held"])
    )  # any split, not a share
    targets = {
        name: Target([score_of(case, name, at) for at in range(samples)], Coverage(0, 0, 0, 0, 0, 0, 0), {})
        for name in design.targets
    }
    arms, comparisons = summarise(design, policy.method, targets)
    comparisons = comparisons if case["comparisons"] else ()
    nodes = tuple(Node(name, *node, "completed", "") for name, node in GRAPH.items())
    analysis = Analysis(
        fingerprint((design, policy.method)), "completed", case["evidence"], nodes, "", arms, comparisons
    )

    decision = release(policy, design, analysis)

    assert [decision.status, decision.verdict, list(decision.reasons), decision.passed] == case["gives"]
    assert [[c.treatment, c.low, c.estimate, c.tail and c.tail.status] for c in comparisons] == case[
        "comparisons"
    ]
