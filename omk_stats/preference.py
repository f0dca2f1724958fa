"""Side by side, for a run: from the units' picks to a win rate and its test."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from omk_stats import family, sequence
from omk_stats.analysis import Contrast, Orders, Preference
from omk_stats.design import Design, id_order
from omk_stats.method import Method, win_rate
from omk_stats.numbers import round4
from omk_stats.picks import Picks, difference, outcome, planned, votes
from omk_stats.scores import Judged, Score, Scores, Values, agreement
from omk_stats.tables import ReplicateRow, ensemble_row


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
    return _preference(sequence.infer([], pairs, design, method, quick=quick)[1], picks, design)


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


def _judged(picks: Picks, design: Design) -> Judged:
    """As if each judge had scored a loss 1, a tie 3 and a win 5, which is what the gate on dissent reads."""
    scores = tuple([None if vote is None else 3 + 2 * vote for vote in votes(picks, design)])
    row = ensemble_row("", [ReplicateRow("", "", (), {}, score) for score in scores])
    return Judged("", row.consensus, row.mean_abs_diff, scores)
