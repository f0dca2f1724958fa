"""Arithmetic that gives the same bits on every machine and every version of Python."""

import math
from collections.abc import Iterable, Sequence


def total(values: Iterable[float]) -> float:
    """Add from left to right. The built-in `sum` compensates from Python 3.12 on, and so differs."""
    result = 0.0
    for value in values:
        result += value
    return result


def mean(values: Sequence[float]) -> float:
    return total(values) / len(values)


def fixed(x: float, decimals: int) -> float:
    """Round the exact binary value, with ties away from zero."""
    if x * (2 << decimals) % 2 == 1:  # the only ties that a binary fraction can be
        x = math.nextafter(x, 2 * x)
    return round(x, decimals) + 0.0


def round4(x: float) -> float:
    """Round to four decimals after scaling, with ties toward +∞."""
    scaled = x * 10000
    whole = math.floor(scaled)
    return (whole + (scaled - whole >= 0.5)) / 10000


def pearson(xs: Sequence[float], ys: Sequence[float]) -> float | None:
    """None if there are under two pairs, or if either side is constant."""
    if len(xs) < 2:
        return None
    mx, my = mean(xs), mean(ys)
    dx, dy = [x - mx for x in xs], [y - my for y in ys]
    sxx, syy = total(d * d for d in dx), total(d * d for d in dy)
    if sxx == 0 or syy == 0:
        return None
    return total(a * b for a, b in zip(dx, dy, strict=True)) / math.sqrt(sxx * syy)
