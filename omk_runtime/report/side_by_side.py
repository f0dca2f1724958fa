"""A side-by-side in words: the verdict that it gives, and what each judge picked."""

from collections.abc import Iterator

from omk_policy.release import Policy, Reason
from omk_runtime.report.figures import as_win_rate, confidence, count, percent
from omk_runtime.runs.result import Compared
from omk_stats.design import Design
from omk_stats.method import win_rate
from omk_stats.numbers import round4
from omk_stats.picks import FIRST, ORDERS, TIE, difference, outcome, picks_of, planned
from omk_stats.readings import Observed, Reading, Unit

DECIDED: Reason = "decided-side-by-side"
NAMES = dict(zip(ORDERS, ("side by side, shown second", "side by side, shown first"), strict=True))

_OUTCOMES = {"tied": "tie", "tied_once": "tie", "first_twice": "flip", "second_twice": "flip"}


def bar_of(policy: Policy) -> float:
    """The win rate that the whole interval must clear."""
    return win_rate(-policy.method.margin if policy.method.margin else policy.trivially_small_difference)


def reasons(policy: Policy) -> dict[Reason, str]:
    """The sentences that differ where the side-by-side decided."""
    return {
        "comparison-effect-practically-trivial": (
            f"The win rate may be below {percent(bar_of(policy))}, which is too close to even to matter."
        ),
        "comparison-gain-ruled-out": f"A win rate of {percent(bar_of(policy))} or more is ruled out.",
        "release-comparison-interval-unavailable": "No sample has a preference in both orders.",
    }


def phrases(compared: Compared, policy: Policy) -> tuple[str, str, str, str]:
    """For a gain, for a loss, for neither, and for where the truth may lie."""
    new, old, side = compared.treatment, compared.control, compared.side_by_side
    assert side
    rate, bar = f"with a win rate of {percent(side.win_rate)}", percent(bar_of(policy))
    span = f"between win rates of {percent(side.low)} and {percent(side.high)}"
    if policy.method.margin is None:
        gain, loss = f"{new} beats {old} side by side, {rate}", f"{new} loses to {old} side by side, {rate}"
        return gain, loss, f"no preference between {new} and {old} was shown", span
    subject = f"{new}'s win rate beside {old}"
    gain = f"{subject} is above {bar}, which does not show it to be better"
    return gain, f"{subject} is below {bar}", f"{subject} was not shown to be above {bar}", span


def grounds(compared: Compared) -> str:
    side = compared.side_by_side
    assert side
    return (
        f"Over {count(side.contrast.units, 'unit')}, {compared.treatment} won {side.contrast.wins:,} "
        f"and lost {side.contrast.losses:,}. The {confidence(compared.level)} interval of its win rate "
        f"is {percent(side.low)} to {percent(side.high)}."
    )


def turning_point(compared: Compared, policy: Policy) -> str:
    side, bar, margin = compared.side_by_side, percent(bar_of(policy)), policy.method.margin
    assert side
    low, high = as_win_rate((side.worst or side.contrast).low), as_win_rate((side.best or side.contrast).high)
    if compared.verdict == "PROGRESS":
        return f"The side-by-side would not give PROGRESS if its low end, now {low}, fell below {bar}."
    if compared.verdict == "REGRESSION":
        return f"It would not be a loss if the high end, now {high}, reached {bar if margin else '50%'}."
    return f"PROGRESS needs the low end of the win rate, now {low}, to clear {bar}."


def unit_rate(unit: Unit, design: Design) -> float | None:
    picks = unit.preferences and picks_of(unit.preferences, planned(design))
    found = difference(picks, design) if picks else None
    return None if found is None else round4(win_rate(found))


def picks(unit: Unit) -> Iterator[tuple[Reading, str, str]]:
    """Each preference, what was picked (nothing, if it was not observed), and what both orders come to."""
    half = len(unit.preferences) // 2  # they are stored by order, and then by judge and replicate
    for pair in zip(unit.preferences[:half], unit.preferences[half:], strict=True):
        slots = [each.result.value if isinstance(each.result, Observed) else None for each in pair]
        both = outcome(*slots)
        for ours_first, (reading, slot) in enumerate(zip(pair, slots, strict=True)):
            pick = (
                "neither" if slot == TIE else "this one" if (slot == FIRST) == ours_first else "the control"
            )
            name = "" if slot is None else f"{NAMES[reading.evaluator]}: picked {pick}"
            yield reading, name, _OUTCOMES.get(both, both)
