"""A treatment's win rate against the control, with ties as half.

Judges tend to favour one position, whatever is in it. So each sees the two outputs in both orders, and a
preference counts only if it survives the swap.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

from omk_policy.release import Metric
from omk_policy.release.policy import SIDE_BY_SIDE
from omk_runtime.metrics.kind import UNSEEN, Measure, ScoredOutput, Value, all_units
from omk_runtime.metrics.readings import Reading
from omk_runtime.plan.design import Design, id_order
from omk_stats.numbers import mean

RESERVED = (SIDE_BY_SIDE,)
EVEN = 0.5

# A preference is a reading of the treatment's output. Its evaluator is one of these; its value a position.
ORDERS = ("control-first", "treatment-first")
TIE, FIRST, SECOND = 0, 1, 2

Picks = tuple[int | None, ...]  # an output's positions, in the order of `planned`; None was not observed


def declare(design: Design, taken: Mapping[str, Metric | None], ignored: Collection[str]) -> Iterator[Metric]:
    if design.side_by_side:
        yield Metric(
            SIDE_BY_SIDE, "side_by_side", "%", "higher", (0.0, 1.0), all_units(design), rank=1, even=EVEN
        )


def measurer(design: Design, metrics: Mapping[str, Metric]) -> Measure:
    asked = planned(design)

    def measure(output: ScoredOutput) -> list[Value]:
        if output.graded.target == design.targets[0]:
            return [(SIDE_BY_SIDE, EVEN, EVEN, EVEN)]
        picks = picks_of(output.graded.preferences, asked)
        seen, least, most = (_win_rate(_filled(picks, gaps), design) for gaps in _GAPS)
        return [(SIDE_BY_SIDE, seen, least, most)]

    return measure


def planned(design: Design) -> list[tuple[str, str, int]]:
    """The order, judge and repeat of each preference that a treatment's output has."""
    asked = product(sorted(design.judges, key=id_order), range(design.repeats), ORDERS)
    return [(order, judge, repeat) for judge, repeat, order in asked if design.side_by_side]


def are_planned(readings: Sequence[Reading], asked: Sequence[tuple[str, str, int]]) -> bool:
    keys = {(each.evaluator, each.judge, each.repeat) for each in readings}
    valid = all(getattr(each.result, "value", TIE) in (TIE, FIRST, SECOND) for each in readings)
    return valid and len(readings) == len(asked) and keys == set(asked)


def picks_of(readings: Sequence[Reading], asked: Sequence[tuple[str, str, int]]) -> Picks:
    found = {
        (each.evaluator, each.judge, each.repeat): getattr(each.result, "value", None) for each in readings
    }
    return tuple(found[key] for key in asked)


def outcome(control_first: int | None, treatment_first: int | None) -> str:
    """What one judge's two picks come to, as a field of `Orders`."""
    if control_first is None or treatment_first is None:
        return "unobserved"
    if control_first == treatment_first:
        return ("tied", "first_twice", "second_twice")[control_first]
    if TIE in (control_first, treatment_first):
        return "tied_once"
    return "won" if treatment_first == FIRST else "lost"


def votes(picks: Picks, design: Design) -> list[float | None]:
    """Each judge's mean over its repeats: 1 is a win in both orders, and -1 a loss in both."""
    names, size = list(map(outcome, picks[::2], picks[1::2])), design.repeats
    cast = [
        [(name == "won") - (name == "lost") for name in names[at : at + size] if name != "unobserved"]
        for at in range(0, len(names), size)
    ]
    return [mean(each) if each else None for each in cast]


# What stands for a pick that was not observed, in each order: nothing, the control, and the treatment.
_GAPS = ((None, None), (FIRST, SECOND), (SECOND, FIRST))


def _filled(picks: Picks, gaps: tuple[int | None, int | None]) -> Picks:
    return tuple(gaps[at % 2] if pick is None else pick for at, pick in enumerate(picks))


def _win_rate(picks: Picks, design: Design) -> float:
    cast = [vote for vote in votes(picks, design) if vote is not None]
    return (1 + mean(cast)) / 2 if cast else UNSEEN
