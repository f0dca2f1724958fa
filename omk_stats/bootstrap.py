"""The percentile bootstrap, on a fixed stream of random numbers.

numpy works across draws and never within one: each draw is summed in the order of its picks, so its bits
depend on neither the processor nor the version of numpy.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omk_stats.numbers import round4

Floats = NDArray[np.float64]
Words = NDArray[np.uint32]

STEP = 1831565813
PIECE = 1 << 14  # numbers in one array operation: small enough to stay in the cache


def stream(seed: int, positions: NDArray[np.integer]) -> Words:
    """The outputs of Mulberry32 at those positions, which count from 1."""
    a = positions.astype(np.uint32)
    a *= STEP
    a += seed % 2**32
    b: Words = a >> np.uint32(15)
    b ^= a
    a |= 1
    b *= a
    c: Words = b >> np.uint32(7)
    c ^= b
    c *= b | 61
    c += b
    c ^= b
    c ^= c >> 14
    return c


def indices(words: Words, n: int) -> NDArray[np.intp]:
    """An index into n items for each word."""
    wide = words.astype(np.uint64)
    wide *= n
    wide >>= 32
    return wide.view(np.int64)


def pieces(resamples: int) -> Iterator[range]:
    """All draws, in even runs that suit the cache."""
    size = math.ceil(resamples / math.ceil(resamples / PIECE))
    return (range(start, min(start + size, resamples)) for start in range(0, resamples, size))


def steps(seed: int, draws: range, n: int, stride: int, offset: int = 0) -> Iterator[Words]:
    """n words for each draw, a few at a time: a row for each step and a column for each draw.

    A draw owns `stride` consecutive words of the stream, and skips the first `offset`.
    """
    firsts = (np.arange(draws.start, draws.stop) * stride + offset + 1).astype(np.uint32)
    rows = max(PIECE // len(draws), 1)
    for start in range(0, n, rows):
        yield stream(seed, firsts + np.arange(start, min(start + rows, n), dtype=np.uint32)[:, None])


class Series(NamedTuple):
    """Values to resample, and their place in each draw: see `steps`."""

    values: Sequence[float]
    stride: int
    offset: int = 0


def resample(series: Sequence[Series], resamples: int, seed: int) -> list[Floats]:
    """The mean of each draw, for each series. Series of one shape share their picks, and so their cost."""
    shapes: dict[tuple[int, int, int], list[int]] = {}
    for at, each in enumerate(series):
        shapes.setdefault((len(each.values), each.stride, each.offset), []).append(at)
    means: dict[int, Floats] = {}
    for (n, stride, offset), members in shapes.items():
        # numpy gathers rows of 8, 16 or 32 bytes much faster than rows of 24.
        table = np.zeros((n, 4 if len(members) == 3 else len(members)))
        for column, at in enumerate(members):
            table[:, column] = series[at].values
        sums = np.zeros((resamples, table.shape[1]))
        for draws in pieces(resamples):
            running = sums[draws.start : draws.stop]
            for words in steps(seed, draws, n, stride, offset):
                for picked in table.take(indices(words, n), axis=0, mode="clip"):
                    running += picked
        means |= {at: sums[:, column] / n for column, at in enumerate(members)}
    return [means[at] for at in range(len(series))]


def interval(draws: Floats, level: float) -> tuple[float, float]:
    """The two-sided percentile interval, to four decimals."""
    ordered = np.sort(draws)

    def quantile(q: float) -> float:
        part, whole = math.modf(q * (len(ordered) - 1))
        below = float(ordered[int(whole)])
        return below * (1 - part) + float(ordered[int(whole) + 1]) * part if part else below

    return round4(quantile(level / 2)), round4(quantile(1 - level / 2))
