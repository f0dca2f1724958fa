"""A score is worth little if a second judge would give another, so a run reports how far its judges agree."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

from omk_policy.release.results import Agreement, Change, Orders, Preference
from omk_runtime.metrics import side_by_side
from omk_runtime.metrics.scores import Judged, Score
from omk_runtime.metrics.side_by_side import Picks
from omk_runtime.metrics.tables import ReplicateRow, ensemble_row
from omk_runtime.plan.design import Design, id_order
from omk_stats.numbers import fixed, mean, pearson

BySample = dict[int, list[Judged]]  # each sample's trials, by its position


def judgements(scores: Sequence[Score | None], design: Design) -> dict[str, BySample]:
    """Every planned dimension's results. `scores` run by sample and then by trial."""
    planned = {dimension.id for scheme in design.schemes for dimension in scheme.dimensions}
    found: dict[str, BySample] = {name: {} for name in sorted(planned, key=id_order)}
    for at, score in enumerate(scores if planned else ()):
        for dimension, judged in score.dimensions.items() if score else ():
            found[dimension].setdefault(at // design.trials, []).append(judged)
    return found


def dimension_mean(samples: BySample) -> float | None:
    values = [each.consensus for trials in samples.values() for each in trials if each.consensus is not None]
    return fixed(mean(values), 2) if values else None


def agreement(samples: BySample) -> Agreement:
    """Pearson's r reads the samples that every judge scored; the gap reads all that two did."""
    outputs = (each for trials in samples.values() for each in trials)
    gaps = [each.mean_abs_diff for each in outputs if each.mean_abs_diff is not None]
    if not gaps:
        return Agreement(None, None)
    kept = []
    for trials in samples.values():
        by_judge = zip(*(each.by_judge for each in trials), strict=True)
        observed = [[score for score in scores if score is not None] for scores in by_judge]
        if all(observed):
            kept.append([mean(scores) for scores in observed])
    rs = [r for a, b in combinations(zip(*kept, strict=True), 2) if (r := pearson(a, b)) is not None]
    return Agreement(fixed(mean(rs), 3) if rs else None, fixed(mean(gaps), 3))


def preference(picks: Mapping[int, Picks], change: Change, design: Design) -> Preference:
    """One treatment's side by side, from the picks of each of its outputs, by the output's number."""
    judges = sorted(design.judges, key=id_order)
    counts: dict[str, Counter[str]] = {judge: Counter() for judge in judges}
    judged = {}
    for each, times in Counter(picks.values()).items():
        for at, name in enumerate(map(side_by_side.outcome, each[::2], each[1::2])):
            counts[judges[at // design.repeats]][name] += times
        judged[each] = _as_scores(each, design)
    samples: BySample = {}
    for output, each in sorted(picks.items()):
        if judged[each].consensus is not None:
            samples.setdefault(output // design.trials, []).append(judged[each])
    ends = change.estimate, change.low, change.high
    rate, low, high = (None if x is None else round(side_by_side.EVEN + x, 6) for x in ends)
    orders = {judge: Orders(**each) for judge, each in counts.items()}
    return Preference(rate, low, high, len(samples), orders, agreement(samples))


def _as_scores(picks: Picks, design: Design) -> Judged:
    """A loss as 1, a tie as 3 and a win as 5, so that one threshold says whether any judges agree."""
    scores = tuple(None if vote is None else 3 + 2 * vote for vote in side_by_side.votes(picks, design))
    row = ensemble_row("", [ReplicateRow("", "", (), {}, score) for score in scores])
    return Judged(row.consensus, row.mean_abs_diff, scores)
