"""Judges favour one position, whatever is in it. Does asking in both orders keep that out of the verdict?"""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.pipeline import Outcome, analyse, samples
from benchmarks.calibration.rows import FALSE_RATE, Row, draws, rate
from omk_policy.release import Choices
from omk_runtime.analysis.analyser import Analyser
from omk_runtime.metrics import seal_policy
from omk_runtime.metrics.readings import Graded, Observed, Reading, Unobserved
from omk_runtime.metrics.side_by_side import FIRST, ORDERS, SECOND, TIE
from omk_runtime.plan.design import Design, SampleEntry, Scheme

Pair = Sequence[int | None]  # the positions picked with the control first, and with the treatment first

# LLMBar's pairs that get the same winner in both orders, as published, less those with two empty replies.
CONSISTENT = {
    "natural": {"GPT-4": 97, "ChatGPT": 68, "LLaMA2": 74, "PaLM2": 84 - 3},
    "mt_bench": {"GPT-4": 174, "ChatGPT": 115, "LLaMA2": 134, "PaLM2": 147 - 7},
}
EMPTY = Unobserved("invalid", "judge-response-non-json")


def study(scale: float) -> Iterator[Row]:
    judges = {"a fair judge": 0, "a judge that likes the first position": 1}
    for (name, liking), gain, n in product(judges.items(), (0, 0.5), (20, 50)):
        what = f"{'Ships a gain' if gain else 'False ship'}: {name}, {n} pairs"
        found = (_simulated(rng, n, liking, gain).ships for rng in draws(what, 500, scale))
        yield rate(what, found, most=1 if gain else FALSE_RATE)
    what = "Ships a gain: a judge that always picks the first, 50 pairs"
    yield rate(what, (_simulated(rng, 50, 1e9, 0.5).ships for rng in draws(what, 20, scale)), most=0)


def llmbar(path: Path, scale: float) -> Iterator[Row]:
    """Output 1 is the control. LLMBar names the winning output, so a swapped order swaps the position."""
    groups: dict[tuple[str, str], list[Pair]] = defaultdict(list)
    with path.open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            original = {"1": FIRST, "2": SECOND}.get(line["winner_original"])
            swapped = {"1": SECOND, "2": FIRST}.get(line["winner_swapped"])
            groups[line["subset"], line["judge"]].append((original, swapped))
    for (subset, name), pairs in groups.items():
        design = _design(len(pairs))
        analyser = Analyser(design, seal_policy(design, Choices()))
        for sample in design.samples:
            for graded in _outputs(sample, pairs):
                analyser.add(graded)
        orders = analyser.analyse("completed").comparisons[0].side_by_side.orders["judge"]
        count, published = orders.won + orders.lost, CONSISTENT[subset][name]
        others = f"first twice {orders.first_twice}, second twice {orders.second_twice}"
        measured = f"{count} ({others}, unobserved {orders.unobserved})"
        status = "met" if count == published else "MISSED"
        yield Row(f"Consistent pairs: {subset}, {name}", measured, "exact", str(published), status)


def _design(n: int) -> Design:
    targets = {"old": "column", "new": "column"}
    return Design(
        tuple(targets),
        samples(np.arange(n)),
        (Scheme(),),
        judges=("judge",),
        side_by_side=True,
        kinds=targets,
    )


def _outputs(sample: SampleEntry, pairs: Sequence[Pair]) -> Iterator[Graded]:
    picks = (EMPTY if each is None else Observed(each) for each in pairs[int(sample.id)])
    preferences = tuple(Reading(order, pick, "judge") for order, pick in zip(ORDERS, picks, strict=True))
    yield Graded("old", sample.id, 0, ())
    yield Graded("new", sample.id, 0, (), preferences=preferences)


def _simulated(rng: Generator, n: int, liking: float, gain: float) -> Outcome:
    """The judge picks the first output if its lead, the liking for that position and noise pass 0.3."""
    lead = gain + rng.normal(size=(n, 1))  # the treatment's
    seen = lead * [-1, 1] + liking + 0.5 * rng.normal(size=(n, 2))
    pairs, design = np.where(seen > 0.3, FIRST, np.where(seen < -0.3, SECOND, TIE)).tolist(), _design(n)
    return analyse(design, seal_policy(design, Choices()), lambda sample: _outputs(sample, pairs))
