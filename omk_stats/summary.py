"""Every statistic of a run, from its units' scores."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import asdict

from omk_stats import family, preference, scores, sequence
from omk_stats.analysis import Arm, Bound, Comparison, Coverage
from omk_stats.design import Design, id_order
from omk_stats.family import Blocks, Sides
from omk_stats.method import Method
from omk_stats.scores import Scores, composites


class Target(NamedTuple):
    """What the tables hold about one target."""

    scores: Scores
    coverage: Coverage
    unobserved: dict[str, int]


def summarise(
    design: Design, method: Method, targets: Mapping[str, Target], *, quick: bool = False
) -> tuple[dict[str, Arm], tuple[Comparison, ...]]:
    """With `quick`, give coverage and means only."""

    def blocks(units: Scores) -> Blocks:
        return family.blocks(composites(units), design, method)

    control, treatments = design.targets[0], sorted(design.targets[1:], key=id_order)
    seen = {name: blocks(targets[name].scores) for name in design.targets}
    ends = {
        name: ([each.floor or each for each in units], [each.ceiling or each for each in units])
        for name, (units, _, _) in targets.items()
        if not quick and any(each.floor for each in units)
    }
    floors = seen | {name: blocks(floor) for name, (floor, _) in ends.items()}
    ceilings = seen | {name: blocks(ceiling) for name, (_, ceiling) in ends.items()}

    pairs = {(name, "seen"): Sides(seen[control], seen[name], method) for name in treatments}
    for name in treatments:
        if control in ends or name in ends:
            pairs[name, "worst"] = Sides(ceilings[control], floors[name], method)
            pairs[name, "best"] = Sides(floors[control], ceilings[name], method)
    estimates, found = sequence.infer([*seen.values()], [*pairs.values()], design, method, quick=quick)
    contrasts = dict(zip(pairs, found, strict=True))

    held = scores.held_out(len(design.cases), method.holdout) if method.holdout and not quick else frozenset()
    arms = {}
    for name, estimate in zip(design.targets, estimates, strict=True):
        units, coverage, unobserved = targets[name]
        judged = scores.judgements(units, design)
        floor = ceiling = None
        if name in ends:
            floor = scores.extreme(ends[name][0], family.means(floors[name]), design.trials, held)
            ceiling = scores.extreme(ends[name][1], family.means(ceilings[name]), design.trials, held)
        arms[name] = Arm(
            *estimate,
            units=len(seen[name]),
            samples=len({at // design.trials for at, each in enumerate(units) if each.composite is not None}),
            coverage=coverage,
            unobserved=unobserved,
            faults=dict(sorted(Counter(fault for each in units for fault in each.faults).items())),
            layers=scores.layer_means(units),
            dimensions={dimension: scores.dimension_mean(each) for dimension, each in judged.items()},
            agreement={}
            if quick
            else {dimension: scores.agreement(each) for dimension, each in judged.items()},
            holdout=scores.holdout(units, design.trials, held),
            floor=floor,
            ceiling=ceiling,
        )
    comparisons = tuple(
        Comparison(
            **asdict(contrasts[name, "seen"]),
            control=control,
            treatment=name,
            level=method.level(len(treatments)),
            excess_faults={}
            if quick
            else _excess_faults(targets[control].scores, targets[name].scores, design, method),
            worst=contrasts.get((name, "worst")),
            best=contrasts.get((name, "best")),
            critical={}
            if quick
            else _critical(targets[control].scores, targets[name].scores, design, method),
            side_by_side=preference.compare(targets[name].scores, design, method, quick=quick)
            if method.side_by_side
            else None,
        )
        for name in treatments
    )
    return arms, comparisons


def _critical(control: Scores, treatment: Scores, design: Design, method: Method) -> dict[str, Bound]:
    """A gain needs every margin to hold, so the margins need not share the level (Berger 1982)."""
    found = {}
    for name, _ in method.margins:
        arms = [each.ceiling or each for each in control], [each.floor or each for each in treatment]
        old, new = (family.blocks(scores.part(arm, name), design, method) for arm in arms)
        found[name] = family.bound(
            old, new, method.level(len(design.targets) - 1), sequence.horizon(design, method)
        )
    return found


def _excess_faults(control: Scores, treatment: Scores, design: Design, method: Method) -> dict[str, float]:
    """Each kind is tested alone too, so that fewer truncations cannot hide more refusals."""

    def shares(units: Scores, kind: str) -> Blocks:
        flags = [float(bool(each.faults) if kind == "any" else kind in each.faults) for each in units]
        return family.blocks(flags, design, method)

    kinds: list[str] = sorted({fault for each in treatment for fault in each.faults})
    excess = {}
    for kind in ["any", *kinds] if kinds else []:
        sides = Sides(shares(control, kind), shares(treatment, kind), method)
        if sides.estimate() > 0:
            excess[kind] = sides.test()[1].value
    return excess
