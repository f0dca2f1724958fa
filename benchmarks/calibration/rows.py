"""A simulated rate is noisy, so it misses its target only if chance could hardly explain the gap."""

import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from omk_stats.estimate import critical_value
from omk_stats.tails import clopper_pearson

CHANCE = 0.001  # that a row which is just on its target is called missed
FALSE_RATE = 0.035  # the target for false ships and for false alarms


class Row(NamedTuple):
    what: str
    measured: str
    runs: int | Literal["exact"]
    target: str = ""  # a row with none is only reported
    status: Literal["met", "within error", "MISSED", ""] = ""


def draws(what: object, runs: int, scale: float) -> Iterator[Generator]:
    """One generator, once for each run. It is seeded by `what`, so no row depends on which others run."""
    rng = np.random.default_rng(zlib.crc32(repr(what).encode()))
    return (rng for _ in range(max(round(runs * scale), 2)))


def rate(what: str, events: Iterable[bool], *, least: float = 0, most: float = 1) -> Row:
    seen = list(map(bool, events))
    bounds = clopper_pearson(sum(seen), len(seen), 1 - 2 * CHANCE)
    return _percent(what, sum(seen) / len(seen), bounds, len(seen), least, most)


def exact(what: str, chance: float, *, least: float = 0, most: float = 1) -> Row:
    return _percent(what, chance, (chance, chance), "exact", least, most)


def mean_share(what: str, shares: Iterable[float], *, most: float = 1) -> Row:
    seen = np.array(list(shares), float)
    error = critical_value(CHANCE) * seen.std(ddof=1) / math.sqrt(len(seen))
    return _percent(what, seen.mean(), (seen.mean() - error, seen.mean() + error), len(seen), -1, most)


def print_table(title: str, rows: Iterable[Row]) -> list[Row]:
    print(f"\n## {title}\n\n| Quantity | Measured | Runs | Target | |\n|---|---|---|---|---|")
    printed = []
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
        printed.append(row)
    return printed


def _percent(
    what: str,
    value: float,
    bounds: tuple[float, float],
    runs: int | Literal["exact"],
    least: float,
    most: float,
) -> Row:
    row = Row(what, f"{value:.1%}", runs)
    limits = [
        f"{sign} {100 * x:g}%" for sign, x, on in (("≥", least, least > 0), ("≤", most, most < 1)) if on
    ]
    if not limits:
        return row
    row = row._replace(target=", ".join(limits))
    if least <= value <= most:
        return row._replace(status="met")
    return row._replace(status="MISSED" if bounds[1] < least or bounds[0] > most else "within error")
