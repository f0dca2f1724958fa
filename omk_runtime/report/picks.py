"""A judge picks a position, and a reader wants to know which output that was."""

from collections.abc import Iterator

from omk_runtime.metrics.readings import Graded, Observed, Reading
from omk_runtime.metrics.side_by_side import FIRST, ORDERS, TIE, outcome

NAMES = dict(zip(ORDERS, ("side by side, shown second", "side by side, shown first"), strict=True))

_OUTCOMES = {"tied": "tie", "tied_once": "tie", "first_twice": "flip", "second_twice": "flip"}


def picks(graded: Graded) -> Iterator[tuple[Reading, str, str]]:
    """Each preference, what was picked (nothing, if it was not observed), and what both orders come to."""
    half = len(graded.preferences) // 2  # they are stored by order, and then by judge and repeat
    for pair in zip(graded.preferences[:half], graded.preferences[half:], strict=True):
        slots = [int(each.result.value) if isinstance(each.result, Observed) else None for each in pair]
        both = outcome(*slots)
        for ours_first, (reading, slot) in enumerate(zip(pair, slots, strict=True)):
            pick = (
                "neither" if slot == TIE else "this one" if (slot == FIRST) == ours_first else "the control"
            )
            name = "" if slot is None else f"{NAMES[reading.evaluator]}: picked {pick}"
            yield reading, name, _OUTCOMES.get(both, both)
