"""The scoring RFC's figures for a whole run. They must match its reference implementation to the last digit,
so they keep its rounding and its order of sums, and do not go through the metrics' arrays."""

import hashlib
import math
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from omk_policy.release import Policy
from omk_policy.release.decision import RFC_GRAPH
from omk_policy.release.policy import COMPOSITE, LAYERS
from omk_policy.release.results import Arm, Change, Comparison, Ending, HoldoutScores, Measured
from omk_runtime.metrics.scores import Score
from omk_runtime.metrics.tables import Rows
from omk_runtime.plan.design import Design
from omk_stats import family
from omk_stats.estimate import Estimate, Resampling, Tail
from omk_stats.lineage import Node, NodeStatus
from omk_stats.numbers import fixed, mean
from omk_stats.records import digest, fingerprint

Scores = Sequence[Score | None]  # one target's outputs, by sample and then by trial

# The field of `Rows` that holds each table.
TABLES = {
    "judge-replicate-table": "replicate",
    "judge-ensemble-table": "ensemble",
    "dimension-table": "dimension",
    "assertion-layer-table": "assertion",
    "composite-table": "composite",
}
WIDTH = 16  # bytes in a fingerprint


class Lineage:
    """Keeps the fingerprint of each row in its canonical place, so a table's digest ignores their order."""

    def __init__(self, design: Design) -> None:
        size = WIDTH * len(design.samples) * design.trials
        self._prints = {table: {target: bytearray(size) for target in design.targets} for table in TABLES}

    def add(self, target: str, output: int, rows: Rows) -> None:
        for table, field in TABLES.items():
            if row := getattr(rows, field):
                self._prints[table][target][output * WIDTH : (output + 1) * WIDTH] = bytes.fromhex(
                    fingerprint(row)
                )

    def nodes(
        self,
        ending: Ending,
        errors: Mapping[str, str],
        arms: Mapping[str, Arm],
        comparisons: Sequence[Comparison],
    ) -> tuple[Node, ...]:
        """A table that failed blocks its children."""
        contents: dict[str, object] = {
            table: [hashlib.sha256(each).hexdigest() for each in prints.values()]
            for table, prints in self._prints.items()
        }
        contents["judge-agreement"] = [
            {name: (each.pearson, each.mean_abs_diff) for name, each in arm.agreement.items()}
            for arm in arms.values()
        ]
        intervals = [(arm.mean, arm.low, arm.high, arm.units) for arm in arms.values()]
        intervals += [(each.estimate, each.low, each.high, each.units) for each in comparisons]
        contents["bootstrap-family-table"] = intervals, [each.tail for each in comparisons]
        nodes: dict[str, Node] = {}
        for name, (version, parents) in RFC_GRAPH.items():
            status: NodeStatus = "completed"
            if any(nodes[parent].status != "completed" for parent in parents):
                status = "blocked"
            elif name in errors:
                status = "failed"
            elif ending == "cancelled" and name not in TABLES:
                status = "cancelled"
            elif name == "bootstrap-family-table" and any(each[0] is None for each in intervals):
                status = "inconclusive"
            content = [name, version, [nodes[parent].digest for parent in parents], contents[name]]
            named = digest(content) if status in ("completed", "inconclusive") else None
            nodes[name] = Node(name, version, parents, status, named, errors.get(name, ""))
        return tuple(nodes.values())


def bootstrap(
    policy: Policy,
    design: Design,
    scores: Mapping[str, Scores],
    own: dict[str, dict[str, Measured]],
    changes: dict[str, dict[str, Change]],
) -> dict[str, Tail | None]:
    """Put the RFC's intervals for the composite in `own` and `changes`. Give each treatment's tail."""
    units = range(len(design.samples))
    arms = [family.blocks([each and each.composite for each in scores[t]], units, design.trials) for t in own]
    pairs = [family.Sides(arms[0], arm, paired=policy.design == "paired") for arm in arms[1:]]
    estimates, compared = family.infer(arms, pairs, Resampling(policy.alpha, policy.resamples, policy.seed))
    for metrics, found in zip(own.values(), estimates, strict=True):
        if COMPOSITE in metrics:
            metrics[COMPOSITE] = replace(metrics[COMPOSITE], value=found.value, **_interval(found))
    for changed, (found, _) in zip(changes.values(), compared, strict=True):
        changed[COMPOSITE] = replace(changed[COMPOSITE], estimate=found.value, **_interval(found))
    return {name: tail for name, (_, tail) in zip(changes, compared, strict=True)}


def layer_means(scores: Scores) -> dict[str, float]:
    layers = [each.layers for each in scores if each]
    columns = {name: [x for each in layers if (x := each.get(name)) is not None] for name in LAYERS}
    return {name: fixed(mean(values), 2) for name, values in columns.items() if values}


def held_out(samples: int, share: float) -> frozenset[int]:
    """The positions of the held-out samples, evenly spread. Empty if a side would have under three."""
    held = math.floor(samples * share + 0.5)
    if min(held, samples - held) < 3:
        return frozenset()
    return frozenset(math.floor(i * (samples / held)) for i in range(held))


def holdout(train: Scores, held: Scores, trials: int, positions: frozenset[int]) -> HoldoutScores | None:
    """The samples at `positions` are read from `held`, and all others from `train`."""
    if not positions:
        return None
    sides: tuple[list[float], list[float]] = ([], [])
    for at in range(len(train) // trials):
        outputs = (held if at in positions else train)[at * trials : (at + 1) * trials]
        if values := [each.composite for each in outputs if each and each.composite is not None]:
            sides[at in positions].append(fixed(mean(values), 2))
    means = [fixed(mean(side), 2) if side else None for side in sides]
    return HoldoutScores(means[0], means[1], len(sides[0]), len(sides[1]))


def _interval(found: Estimate) -> dict[str, float | None]:
    return {"low": found.low, "high": found.high, "units": found.units}
