"""The chance that k fresh trials pass, from n that were run. Raising the pass rate to the power k is biased.

These count the ways to draw k of the n, which is not: pass@k is from Chen et al. (arXiv 2107.03374, section
2.1), and pass^k from Yao et al. (arXiv 2406.12045, section 3).
"""

from functools import lru_cache
from math import comb


@lru_cache(maxsize=4096)
def pass_all(passes: int, trials: int, k: int) -> float:
    return comb(passes, k) / comb(trials, k)


def pass_any(passes: int, trials: int, k: int) -> float:
    return 1 - pass_all(trials - passes, trials, k)
