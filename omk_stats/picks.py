"""Side by side, for one unit: from the slot that each judge picked, in both orders, to a difference.

A unit counts as a difference of +4 if the treatment wins, 0 for a tie and -4 if it loses, as a pass against
a fail does. So the family's intervals and tests, and every threshold of the policy, apply as they are.
"""

from collections.abc import Sequence
from itertools import product

from omk_stats.betting import REACH
from omk_stats.design import Design, id_order
from omk_stats.numbers import fixed, mean
from omk_stats.readings import Observed, Reading

# A preference is a reading of the treatment's unit. Its evaluator is one of these, and its value a slot.
ORDERS = ("control-first", "treatment-first")
TIE, FIRST, SECOND = 0, 1, 2

Picks = Sequence[int | None]  # a unit's slots, in the order of `planned`; None was not observed


def planned(design: Design) -> list[tuple[str, str, int]]:
    """The order, judge and replicate of each preference that a treatment's unit has."""
    asked = product(sorted(design.members, key=id_order), range(design.replicates), ORDERS)
    return [(order, member, replicate) for member, replicate, order in asked if design.side_by_side]


def picks_of(
    readings: Sequence[Reading], keys: Sequence[tuple[str, str, int]]
) -> tuple[int | None, ...] | None:
    """None unless the readings are exactly those of `keys`, and each names a slot or is unobserved."""
    found = {
        (each.evaluator, each.member, each.replicate): getattr(each.result, "value", None)
        for each in readings
        if not isinstance(each.result, Observed) or each.result.value in (TIE, FIRST, SECOND)
    }
    picks = tuple([found[key] for key in keys if key in found])
    return picks if len(picks) == len(keys) == len(readings) else None


def outcome(control_first: int | None, treatment_first: int | None) -> str:
    """What one judge's two picks come to: "won", "lost", or else a field of `Orders`."""
    if control_first is None or treatment_first is None:
        return "unobserved"
    if control_first == treatment_first:
        return ("tied", "first_twice", "second_twice")[control_first]
    if TIE in (control_first, treatment_first):
        return "tied_once"
    return "won" if treatment_first == FIRST else "lost"


def difference(picks: Picks, design: Design, fill: int = 0) -> float | None:
    """The mean over judges. A `fill` of 1 gives each unobserved pick to the treatment; -1, the control."""
    cast = [vote for vote in votes(picks, design, fill) if vote is not None]
    return fixed(REACH * mean(cast), 2) if cast else None


def votes(picks: Picks, design: Design, fill: int = 0) -> list[float | None]:
    """Each judge's mean over its replicates: 1 is a win in both orders, and -1 a loss in both."""
    if fill:
        ours = (SECOND, FIRST) if fill > 0 else (FIRST, SECOND)
        picks = [ours[at % 2] if pick is None else pick for at, pick in enumerate(picks)]
    names, size = list(map(outcome, picks[::2], picks[1::2])), design.replicates
    cast = [
        [(name == "won") - (name == "lost") for name in names[at : at + size] if name != "unobserved"]
        for at in range(0, len(names), size)
    ]
    return [mean(each) if each else None for each in cast]
