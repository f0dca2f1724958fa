"""Randomisation tests on whole numbers, so that a tie is a tie.

Each p-value is twice the smaller tail, which holds each direction to half the level. It is exact while
that costs at most `method.exact_size` additions, and (b+1)/(B+1) from random draws beyond that (Phipson
and Smyth 2010).
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omk_stats.bootstrap import Floats, indices, pieces, steps
from omk_stats.method import Method
from omk_stats.tails import binomial

MOST_CELLS = 1 << 22  # of a distribution held in memory
LISTED = 20  # up to this many values, every subset is simply listed
SMALLEST = 1e-300  # a p-value is never 0


class PValue(NamedTuple):
    value: float
    exact: bool


def sign_flip(differences: Sequence[int], method: Method) -> PValue:
    """Test that each difference was as likely to have the opposite sign."""
    unit = math.gcd(*differences) or 1
    sizes = sorted(abs(d) // unit for d in differences if d)
    losses = sum(-d for d in differences if d < 0) // unit
    # The smaller tail is the chance that a random subset of the sizes adds up to this, or to less.
    limit = min(losses, sum(sizes) - losses)
    if len(sizes) <= LISTED:
        return _two_sided(np.count_nonzero(_subset_sums(sizes) <= limit) / 2 ** len(sizes), exact=True)
    common, count = Counter(sizes).most_common(1)[0]
    others = [size for size in sizes if size != common]
    if limit >= MOST_CELLS or len(others) * limit > method.exact_size:
        return _drawn(_random_flips(sizes, method) <= limit)
    chances = np.zeros(limit + 1)
    multiples = chances[::common][: count + 1]
    multiples[:] = binomial(count, 0.5, 0, count)[: len(multiples)]
    for size in others:
        chances[size:] += chances[:-size]  # numpy reads an overlapping operand before it writes
        chances *= 0.5
    return _two_sided(_total(chances), exact=True)


def permutation(control: Sequence[int], treatment: Sequence[int], method: Method) -> PValue:
    """Test that each value was as likely to fall in either arm."""
    chosen, rest = sorted((control, treatment), key=len)
    least = min(*chosen, *rest)
    unit = math.gcd(*(value - least for value in (*chosen, *rest))) or 1
    values = [(value - least) // unit for value in (*chosen, *rest)]
    n, k = len(values), len(chosen)
    observed = sum(values[:k])
    values.sort()
    if n <= LISTED:
        sums = _subset_sums(values)[_subset_sums([1] * n) == k]
        tail = min(np.count_nonzero(sums <= observed), np.count_nonzero(sums >= observed))
        return _two_sided(tail / len(sums), exact=True)
    width = sum(values[-k:]) + 1
    # Past 1,000 values the number of subsets no longer fits a float.
    if n > 1000 or k * width > MOST_CELLS or n * k * width > method.exact_size:
        sums = _random_subsets(values, k, method)
        return min(_drawn(sums <= observed), _drawn(sums >= observed))
    subsets = np.zeros((k + 1, width))  # how many there are, by size and sum
    subsets[0, 0], reach = 1, 1
    for value in values:
        reach = min(reach + value, width)
        subsets[1:, value:reach] += subsets[:-1, : reach - value]
    smaller = min(_total(subsets[k, : observed + 1]), _total(subsets[k, observed:]))
    return _two_sided(smaller / math.comb(n, k), exact=True)


def _subset_sums(values: Sequence[int]) -> NDArray[np.int64]:
    sums = np.zeros(1, np.int64)
    for value in values:
        sums = np.concatenate((sums, sums + value))
    return sums


def _random_flips(sizes: Sequence[int], method: Method) -> NDArray[np.int64]:
    """The sum of a random subset, for each draw. The top byte of a word picks among eight sizes."""
    groups = math.ceil(len(sizes) / 8)
    padded = [*sizes, *[0] * 7]
    sums = np.zeros(method.resamples, np.int64)
    for draws in pieces(method.resamples):
        rows = (row for words in steps(method.seed, draws, groups, groups) for row in words)
        for at, row in enumerate(rows):
            sums[draws.start : draws.stop] += _subset_sums(padded[8 * at : 8 * at + 8]).take(row >> 24)
    return sums


def _random_subsets(values: Sequence[int], k: int, method: Method) -> NDArray[np.int64]:
    """The sum of k random values, for each draw. Each is taken with the chance wanted/left."""
    n, sums = len(values), np.zeros(method.resamples, np.int64)
    for draws in pieces(method.resamples):
        wanted = np.full(len(draws), k)
        rows = (row for words in steps(method.seed, draws, n, n) for row in words)
        for at, row in enumerate(rows):
            taken = indices(row, n - at) < wanted
            wanted -= taken
            sums[draws.start : draws.stop] += taken * values[at]
    return sums


def _total(values: Floats) -> float:
    return float(np.cumsum(values)[-1])  # unlike `sum`, always from left to right


def _drawn(extreme: NDArray[np.bool_]) -> PValue:
    return _two_sided((np.count_nonzero(extreme) + 1) / (len(extreme) + 1), exact=False)


def _two_sided(tail: float, *, exact: bool) -> PValue:
    # Ten digits drop the noise of the sums, so a p-value that equals the level is not just above it.
    return PValue(float(f"{min(max(2 * tail, SMALLEST), 1):.10g}"), exact)
