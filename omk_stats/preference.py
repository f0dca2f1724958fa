"""Side by side: from the slot that each judge picked, in both orders, to a win rate and its test.

A unit counts as a difference of +4 if the treatment wins, 0 for a tie and -4 if it loses, as a pass against
a fail does. So the family's intervals and tests, and every threshold of the policy, apply as they are.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import product

from msgspec.structs import replace

from omk_stats import family, sequence
from omk_stats.analysis import Contrast, Orders, Preference
from omk_stats.betting import REACH
from omk_stats.design import Design, id_order
from omk_stats.method import Method, win_rate
from omk_stats.numbers import fixed, mean, round4
from omk_stats.readings import Observed, Reading
from omk_stats.scores import Judged, Score, Scores, Values, agreement
from omk_stats.tables import ReplicateRow, ensemble_row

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
    votes = [vote for vote in _votes(picks, design, fill) if vote is not None]
    return fixed(REACH * mean(votes), 2) if votes else None


def compare(units: Scores, design: Design, method: Method, *, quick: bool = False) -> Preference:
    """One treatment against the control. With `quick`, give counts and the win rate only."""
    sequential = method.stopping == "sequential"
    unseen = () if sequential else (None,) * len(planned(design))  # what lies past a stop is not missing
    picks = [each.picks or unseen for each in units]
    bounded = method.missing == "worst-case" and not quick and any(None in each for each in set(picks))
    values = [_differences(picks, design, fill) for fill in ((0, -1, 1) if bounded else (0,))]
    level = [0.0] * len(picks)
    pairs = [
        family.Sides(family.blocks(level, design, method), family.blocks(each, design, method), method)
        for each in values
    ]
    if quick:
        _, found = family.points([], pairs)
    elif sequential:
        _, found = sequence.infer([], pairs, design, method)
    else:
        _, found = family.infer([], pairs, method, len(design.targets) - 1)
    return _preference(found, picks, design)


def in_place(score: Score, design: Design) -> Score:
    """For a sequential look: the unit with its preference where its composite was. The control's is 0."""
    worst, best = (difference(score.picks, design, fill) or 0.0 for fill in (-1, 1))
    floor, ceiling = score.floor or score, score.ceiling or score
    return replace(score, floor=replace(floor, composite=worst), ceiling=replace(ceiling, composite=best))


def _preference(found: Sequence[Contrast], picks: Sequence[Picks], design: Design) -> Preference:
    """`found` is the contrast of what was observed and then, if they apply, the worst and the best."""
    members, seen = sorted(design.members, key=id_order), found[0]
    counts: dict[str, Counter[str]] = {member: Counter() for member in members}
    judged = {}
    for each, times in Counter(picks).items():
        for at, name in enumerate(map(outcome, each[::2], each[1::2])):
            counts[members[at // design.replicates]][name] += times
        judged[each] = _judged(each, design)
    samples: dict[int, list[Judged]] = {}
    for at, each in enumerate(picks):
        if judged[each].consensus is not None:
            samples.setdefault(at // design.trials, []).append(judged[each])
    rate, low, high = (
        None if x is None else round4(win_rate(x)) for x in (seen.estimate, seen.low, seen.high)
    )
    orders = {member: Orders(**each) for member, each in counts.items()}
    return Preference(rate, low, high, len(samples), orders, agreement(samples), *found)


def _differences(picks: Sequence[Picks], design: Design, fill: int) -> Values:
    distinct = {each: difference(each, design, fill) for each in set(picks)}
    return [distinct[each] for each in picks]


def _votes(picks: Picks, design: Design, fill: int = 0) -> list[float | None]:
    """Each judge's mean over its replicates: 1 is a win in both orders, and -1 a loss in both."""
    if fill:
        ours = (SECOND, FIRST) if fill > 0 else (FIRST, SECOND)
        picks = [ours[at % 2] if pick is None else pick for at, pick in enumerate(picks)]
    names, size = list(map(outcome, picks[::2], picks[1::2])), design.replicates
    votes = [
        [(name == "won") - (name == "lost") for name in names[at : at + size] if name != "unobserved"]
        for at in range(0, len(names), size)
    ]
    return [mean(each) if each else None for each in votes]


def _judged(picks: Picks, design: Design) -> Judged:
    """As if each judge had scored a loss 1, a tie 3 and a win 5, which is what the gate on dissent reads."""
    scores = tuple([None if vote is None else 3 + 2 * vote for vote in _votes(picks, design)])
    row = ensemble_row("", [ReplicateRow("", "", (), {}, score) for score in scores])
    return Judged("", row.consensus, row.mean_abs_diff, scores)
