"""How often does each standard say PROGRESS when it should not, and when it should?

    python benchmarks/calibration.py [--runs 400] [--only identical|margin|power|sequential] [--gsm8k CSV]
    python benchmarks/calibration.py --only side-by-side [--llmbar CSV]
    python benchmarks/calibration.py --only human-ratings [--hanna CSV]

Simulated readings go through the real analysis and the real policy, with default settings and a single
accepted judge. Prints Markdown tables, and exits 1 if `guarded` misses a target by more than simulation
error.
"""

import argparse
import math
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from omk_policy.release import Choices, Gates, decide, seal
from omk_stats.design import Case, Criterion, Design, Dimension, Scheme
from omk_stats.graph import Analyser
from omk_stats.readings import Observed, Reading, Unit
from omk_stats.tails import clopper_pearson

Scores = NDArray[np.float64]  # from 1 to 5: a row for each arm, a column for each sample

RATE, POWER_LOSS, MARGIN = 0.025, 0.07, 0.2
PAIRS = (1, 2, 5, 10, 20, 50, 200)
ACCEPT = Gates(single_judge="accept")
GUARDED, REFERENCE = Choices(gates=ACCEPT), Choices(standard="reference", gates=ACCEPT)
NO_WORSE = Choices(gates=ACCEPT, non_inferiority=MARGIN)


@dataclass(frozen=True)
class Model:
    """A score is a function of the sample's level, the arm's noise and the arm's shift, all normal."""

    score: Callable[[Scores, Scores, Scores], Scores]
    checks: int  # weighted 1, 2, 4, ..., so that their passes spell the score in binary; 0 for a judge
    shift: float  # a gain that 50 pairs find about half the time
    cluster: int = 1

    def draw(self, rng: Generator, shifts: Sequence[float], n: int) -> Scores:
        arms = len(shifts)
        noise = self.shared(rng.normal(size=(arms, n)))
        if self.cluster > 1:
            noise = 0.8 * noise + 0.6 * rng.normal(size=(arms, n))
        return self.score(self.shared(rng.normal(size=(1, n))), noise, np.array(shifts)[:, None])

    def shared(self, values: Scores) -> Scores:
        """Give every sample the value of the first in its cluster."""
        return values[:, np.arange(values.shape[1]) // self.cluster * self.cluster]

    def scheme(self) -> Scheme:
        if not self.checks:
            return Scheme(dimensions=(Dimension("quality", 1),))
        return Scheme(tuple(Criterion(str(bit), "fact", 2.0**bit) for bit in range(self.checks)))

    def readings(self, score: float) -> tuple[Reading, ...]:
        if not self.checks:
            return (Reading("quality", Observed(int(score)), "judge"),)
        passed = round((score - 1) / 4 * (2**self.checks - 1))
        return tuple(Reading(str(bit), Observed(bool(passed >> bit & 1))) for bit in range(self.checks))


def quality(level: Scores, noise: Scores, shift: Scores) -> Scores:
    return np.clip(3.7 + 0.4 * level + 0.5 * noise + shift, 1, 5)


def skewed(level: Scores, noise: Scores, shift: Scores) -> Scores:
    """Mostly 5, with a few 4s and a few outright failures."""
    latent = 0.6 * level + 0.8 * noise + shift
    return np.where(latent > -0.85, 5.0, np.where(latent > -1.2, 4.0, 1.0))


MODELS = {
    "binary": Model(lambda level, noise, shift: 1 + 4.0 * (level + noise + shift > -0.75), 1, 0.9),
    "ordinal": Model(lambda *parts: np.round(quality(*parts)), 0, 0.35),
    "skewed": Model(skewed, 0, 1.0),
    "fine": Model(lambda *parts: 1 + np.round((quality(*parts) - 1) / 4 * 31) / 31 * 4, 5, 0.3),
    "clustered": Model(lambda *parts: np.round(quality(*parts)), 0, 0.35, cluster=5),
}


def shipped(model: Model, data: Iterable[Scores], standards: Sequence[Choices]) -> list[int]:
    """For each standard, the runs in which any treatment gets PROGRESS: stricter than the roll-up."""
    counts = [0] * len(standards)
    for scores in data:
        arms, n = scores.shape
        cases = tuple(Case(f"{at:03}", 0, f"{at - at % model.cluster:03}") for at in range(n))
        design = Design(tuple(f"arm{at}" for at in range(arms)), cases, (model.scheme(),), members=("judge",))
        readings = {score: model.readings(score) for score in np.unique(scores).tolist()}
        for at, choices in enumerate(standards):
            policy = seal(choices, design)
            analyser = Analyser(design, policy.method)
            for target, row in zip(design.targets, scores.tolist(), strict=True):
                for case, score in zip(cases, row, strict=True):
                    analyser.add(Unit(target, case.id, 0, readings[score]))
            decision = decide(policy, design, analyser.finish("completed"))
            counts[at] += any(each.verdict == "PROGRESS" for each in decision.treatments.values())
    return counts


def seeded(*cell: object) -> Generator:
    return np.random.default_rng(zlib.crc32(repr(cell).encode()))


def share(runs: int, n: int, treatments: int) -> int:
    """Large cells cost the most and are the least in doubt, so they get fewer runs."""
    return max(runs // (1 if n < 50 else 2 if n == 50 else 4) // (1 if treatments == 1 else 2), 1)


def too_often(count: int, runs: int) -> bool:
    return clopper_pearson(count, runs, 0.998)[0] > RATE


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, *heads: object) -> None:
    print(f"\n{title}\n")
    row(*heads)
    print("|---" * len(heads) + "|")


def identical(runs: int) -> bool:
    table("Identical arms: % PROGRESS by pairs, guarded (reference)", "Scores", "Treatments", *PAIRS)
    held = True
    for name, model in MODELS.items():
        for treatments in (1, 4):
            cells = []
            for n in PAIRS:
                rng, count = seeded(name, treatments, n), share(runs, n, treatments)
                data = (model.draw(rng, [0] * (treatments + 1), n) for _ in range(count))
                guarded, reference = shipped(model, data, (GUARDED, REFERENCE))
                held &= not too_often(guarded, count)
                cells.append(f"{100 * guarded / count:.1f} ({100 * reference / count:.1f})")
            row(name, treatments, *cells)
    return held


def margin(runs: int) -> bool:
    """The loss comes from rare outright failures, which a small sample is the most likely to miss."""

    def worse(model: Model, rng: Generator, n: int, mean: float, tied: bool) -> Scores:
        scores = model.draw(rng, [0, 0], n)
        fails = model.shared(rng.random((1, n)))[0] < MARGIN / (mean - 1)
        return np.array([scores[0], np.where(fails, 1, scores[0 if tied else 1])])

    table(
        f"A treatment worse by exactly the margin of {MARGIN}: % PROGRESS by pairs",
        "Scores",
        "Otherwise",
        *PAIRS,
    )
    held = True
    for name, model in MODELS.items():
        mean = float(model.draw(seeded(name), [0], 1_000_000).mean())
        for tied in (False, True):
            cells = []
            for n in PAIRS:
                # The bound cannot be met at all in the small cells.
                rng, count = seeded(name, tied, n), max(runs // (2 if n >= 50 else 8), 1)
                (found,) = shipped(
                    model, (worse(model, rng, n, mean, tied) for _ in range(count)), [NO_WORSE]
                )
                held &= not too_often(found, count)
                cells.append(f"{100 * found / count:.1f}")
            row(name, "tied" if tied else "noisy", *cells)
    return held


def power(runs: int) -> bool:
    """Clusters are left out: `reference` finds more there only because it miscounts the units."""
    table("A real gain at 50 pairs: % PROGRESS", "Scores", "Gain", "guarded", "reference")
    held = True
    for name, model in MODELS.items():
        for shift in (model.shift, 1.5 * model.shift) if model.cluster == 1 else ():
            rng, shifts = seeded(name, shift), [-shift / 2, shift / 2]
            control, treatment = model.draw(rng, shifts, 1_000_000).mean(axis=1)
            data = (model.draw(rng, shifts, 50) for _ in range(runs))
            guarded, reference = (count / runs for count in shipped(model, data, (GUARDED, REFERENCE)))
            held &= reference - guarded <= POWER_LOSS + 2 * math.sqrt(POWER_LOSS / runs)
            row(name, f"{treatment - control:.2f}", f"{100 * guarded:.1f}", f"{100 * reference:.1f}")
    return held


def main() -> int:
    import human_ratings
    import sequential  # these build on this module
    import side_by_side

    studies = {study.__name__: study for study in (identical, margin, power)}
    studies["sequential"] = lambda runs: sequential.study(runs, options.gsm8k)
    studies["side-by-side"] = lambda runs: side_by_side.study(runs, options.llmbar)
    studies["human-ratings"] = lambda runs: human_ratings.study(runs, options.hanna)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=400, help="data sets in a small cell")
    parser.add_argument("--only", choices=studies)
    parser.add_argument("--gsm8k", type=Path, help="a CSV of which GSM8K answers each system got right")
    parser.add_argument("--llmbar", type=Path, help="a CSV of LLMBar's recorded winners, in both orders")
    parser.add_argument("--hanna", type=Path, help="a CSV of HANNA's human and LLM ratings")
    options = parser.parse_args()
    missed = [
        name for name, study in studies.items() if options.only in (None, name) and not study(options.runs)
    ]
    outcome = f"Missed: {', '.join(missed)}" if missed else "Every target met"
    print(f"\n{outcome}; {time.process_time():.0f} s of CPU")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
