"""The side-by-side study of `calibration.py`: judges who favour a slot, and LLMBar's recorded winners."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from calibration import GUARDED, row, seeded, share, table, too_often
from numpy.random import Generator

from omk_policy.release import Verdict, decide, seal
from omk_stats.analysis import Preference
from omk_stats.design import Case, Criterion, Design, Scheme
from omk_stats.graph import Analyser
from omk_stats.picks import FIRST, ORDERS, SECOND, TIE
from omk_stats.readings import Observed, Reading, Unit, Unobserved

Pair = Sequence[int | None]  # the slots picked with the control first, and with the treatment first

PAIRS = (10, 20, 50, 200)
# A judge picks the first slot if its lead, the judge's liking for that slot and noise add up to over 0.3.
JUDGES = {"fair": 0.0, "likes the first slot": 1.0, "always the first slot": 1e9}
# LLMBar's pairs that get the same winner in both orders, as published, less those with two empty replies.
CONSISTENT = {
    "natural": {"GPT-4": 97, "ChatGPT": 68, "LLaMA2": 74, "PaLM2": 84 - 3},
    "mt_bench": {"GPT-4": 174, "ChatGPT": 115, "LLaMA2": 134, "PaLM2": 147 - 7},
}
EMPTY = Unobserved("invalid", "judge-response-non-json")


def judge(pairs: Sequence[Pair], passes: Sequence[Sequence[bool]] = ()) -> tuple[Preference, Verdict | None]:
    """Through the real analysis and policy. `passes` gives each sample an assertion, in both arms."""
    cases = tuple(Case(f"{at:03}", 0, f"{at:03}") for at in range(len(pairs)))
    scheme = Scheme((Criterion("check", "fact", 1),) if passes else ())
    design = Design(("old", "new"), cases, (scheme,), members=("judge",), side_by_side=True)
    policy = seal(GUARDED, design)
    analyser = Analyser(design, policy.method)
    for at, (case, pair) in enumerate(zip(cases, pairs, strict=True)):
        old, new = [(Reading("check", Observed(each)),) for each in passes[at]] if passes else [(), ()]
        picks = (EMPTY if slot is None else Observed(slot) for slot in pair)
        beside = tuple(Reading(order, pick, "judge") for order, pick in zip(ORDERS, picks, strict=True))
        analyser.add(Unit("old", case.id, 0, old))
        analyser.add(Unit("new", case.id, 0, new, preferences=beside))
    analysis = analyser.finish("completed")
    found = analysis.comparisons[0].side_by_side
    assert found
    return found, decide(policy, design, analysis).verdict


def simulated(rng: Generator, n: int, liking: float, gain: float, composite: bool) -> Verdict | None:
    lead = gain + rng.normal(size=(n, 1))  # the treatment's
    seen = lead * [-1, 1] + liking + 0.5 * rng.normal(size=(n, 2))
    pairs = np.where(seen > 0.3, FIRST, np.where(seen < -0.3, SECOND, TIE)).tolist()
    return judge(pairs, (rng.random((n, 2)) < 0.7).tolist() if composite else ())[1]


def recorded(path: Path) -> Iterator[tuple[str, str, Preference]]:
    """Output 1 is the control. LLMBar names the winning output, so a swapped order swaps the slot."""
    groups: dict[tuple[str, str], list[Pair]] = defaultdict(list)
    with path.open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            original = {"1": FIRST, "2": SECOND}.get(line["winner_original"])
            swapped = {"1": SECOND, "2": FIRST}.get(line["winner_swapped"])
            groups[line["subset"], line["judge"]].append((original, swapped))
    for (subset, name), pairs in groups.items():
        yield subset, name, judge(pairs)[0]


def study(runs: int, llmbar: Path | None) -> bool:
    table("Side by side: % PROGRESS by pairs", "Judge", "Arms", "Composite", *PAIRS)
    held = True
    for name, liking in JUDGES.items():
        blind = name.startswith("always")  # so its picks are the same in every run
        for gain, composite in product((0.0, 0.5), (False,) if blind else (False, True)):
            cells = []
            for n in PAIRS:
                rng, count = (
                    seeded(name, gain, composite, n),
                    max(share(runs, n, 1) // (8 if blind else 1), 1),
                )
                verdicts = [simulated(rng, n, liking, gain, composite) for _ in range(count)]
                found = verdicts.count("PROGRESS")
                held &= not found if blind else bool(gain) or not too_often(found, count)
                cells.append(f"{100 * found / count:.1f}")
            row(name, "a gain" if gain else "identical", "equal" if composite else "none", *cells)
    if llmbar:
        heads = ("Subset", "Judge", "Consistent", "First twice", "Second twice", "Unobserved")
        table("LLMBar's recorded winners, in both orders", *heads)
        for subset, name, side in recorded(llmbar):
            n_of = side.orders["judge"]
            held &= n_of.won + n_of.lost == CONSISTENT[subset][name]
            row(subset, name, n_of.won + n_of.lost, n_of.first_twice, n_of.second_twice, n_of.unobserved)
    return held
