"""The studies of `stopping: sequential`, which `calibration.py` runs: a look after every unit."""

import csv
from collections import Counter
from pathlib import Path
from statistics import fmean, quantiles

import numpy as np
from calibration import ACCEPT, GUARDED, MODELS, Model, Scores, row, seeded, shipped, table, too_often

from omk_policy.release import Choices, Gates, decide, seal
from omk_policy.release.stopping import reader, rule
from omk_stats.analysis import Comparison
from omk_stats.betting import REACH, stakes
from omk_stats.design import Case, Design, seeded_order
from omk_stats.readings import Unit

SEQUENTIAL = Choices(gates=ACCEPT, stopping="sequential")
OPEN = Gates(layer_score=1, trivially_small_difference=0, minimum_comparison_units=1, single_judge="accept")
UNGATED = Choices(gates=OPEN, stopping="sequential")  # so that no gate hides an error of the bound
MEDIAN_STOP = 130


def stop(model: Model, scores: Scores, choices: Choices, seed: int = 0) -> tuple[str | None, Comparison]:
    """The verdict on two arms, and their comparison at the stop."""
    cases = tuple(Case(f"{at:04}", 0, f"{at - at % model.cluster:04}") for at in range(scores.shape[1]))
    design = Design(("old", "new"), cases, (model.scheme(),), members=("judge",))
    policy, readings = seal(choices, design), {x: model.readings(x) for x in np.unique(scores).tolist()}
    reading = reader(policy, design, seed)
    for case in seeded_order(design, seed):
        for target, score in zip(design.targets, scores[:, int(case.id)].tolist(), strict=True):
            reading.add(Unit(target, case.id, 0, readings[score]))
        for look in reading.looks():
            reading.closed = rule(policy, look) != "go-on"
        if reading.closed:
            break
    analysis = reading.finish("completed")
    return decide(policy, design, analysis).verdict, analysis.comparisons[0]


def ever_crosses(model: Model, name: str, pairs: int, runs: int) -> int:
    """The runs of identical arms whose lower bound is above 0 at any look. Only the bound, in numpy."""
    rng, shares, count = seeded("ever", name), np.array(stakes(pairs // model.cluster, 0.05))[:, None], 0
    for _ in range(runs):
        old, new = model.draw(rng, [0, 0], pairs)
        gains = (new - old).reshape(-1, model.cluster).mean(axis=1) / REACH
        count += np.exp(np.log1p(shares * gains).cumsum(axis=1)).mean(axis=0).max() >= 2 / 0.05
    return int(count)


def identical(runs: int) -> bool:
    heads = "PROGRESS in 200 pairs, with no gate", "Lower bound ever above 0 in 5,000 pairs"
    table("Sequential, identical arms: % of runs", "Scores", *heads)
    held = True
    for name, model in MODELS.items():
        rng, few, many = seeded("sequential", name), runs // 2, 5 * runs
        wrong = sum(stop(model, model.draw(rng, [0, 0], 200), UNGATED)[0] == "PROGRESS" for _ in range(few))
        crossed = ever_crosses(model, name, 5000, many)
        held &= not too_often(wrong, few) and not too_often(crossed, many)
        row(name, f"{100 * wrong / few:.1f}", f"{100 * crossed / many:.1f}")
    return held


def power(runs: int) -> None:
    heads = "Gain", "% PROGRESS, fixed", "% PROGRESS, sequential", "Mean pairs read"
    table("Sequential, a real gain in 400 pairs", "Scores", *heads)
    for name, part in ("binary", 0.3), ("binary", 0.45), ("binary", 1), ("ordinal", 0.5), ("ordinal", 1.5):
        model, rng = MODELS[name], seeded("sequential", name, part)
        shifts = [-part * model.shift / 2, part * model.shift / 2]
        control, treatment = model.draw(rng, shifts, 1_000_000).mean(axis=1)
        data = [model.draw(rng, shifts, 400) for _ in range(runs // 4)]
        found = [stop(model, scores, SEQUENTIAL) for scores in data]
        counts = *shipped(model, data, [GUARDED]), sum(verdict == "PROGRESS" for verdict, _ in found)
        shares = (f"{100 * count / len(data):.0f}" for count in counts)
        row(name, f"{treatment - control:.2f}", *shares, f"{fmean(each.units for _, each in found):.0f}")


def gsm8k(path: Path) -> bool:
    """`path` is a CSV with a column of 0 or 1 for each system, and a row for each question."""
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    heads = "Stop: quartiles", "Verdicts", "Mean estimate (all samples)", "Intervals that hold it"
    table(f"Sequential, GSM8K: 200 orders of {len(rows):,} samples", "Control", "Treatment", *heads)
    medians = []
    for arms in ("175b_finetuning", "175b_verification"), ("175b_verification", "175b_finetuning"):
        scores = np.array([[1 + 4.0 * int(each[arm]) for each in rows] for arm in arms])
        whole = scores[1].mean() - scores[0].mean()
        verdicts, found = zip(
            *(stop(MODELS["binary"], scores, SEQUENTIAL, n) for n in range(200)), strict=True
        )
        stops = quantiles(each.units for each in found)
        medians.append(stops[1])
        row(
            *arms,
            ", ".join(f"{each:.0f}" for each in stops),
            ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common()),
            f"{fmean(each.estimate for each in found):+.2f} ({whole:+.2f})",
            sum(each.low <= whole <= each.high for each in found),
        )
    return medians[0] <= MEDIAN_STOP


def study(runs: int, path: Path | None) -> bool:
    held = identical(runs)
    power(runs)
    return (path is None or gsm8k(path)) and held
