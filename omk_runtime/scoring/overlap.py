"""ROUGE-N recall (Lin 2004) and unsmoothed BLEU-4 (Papineni et al. 2002), against one reference."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex


@cache
def _token() -> "regex.Pattern[str]":
    import regex

    unspaced = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    letter = r"[\p{L}\p{N}]"
    spaced = f"[{letter}--{unspaced}]"
    return regex.compile(rf"{spaced}[{spaced}\p{{M}}]*+|{letter}\p{{M}}*+", regex.VERSION1)


def tokens(text: str) -> list[str]:
    """Lower-case runs of letters and digits; in a script written without spaces, single letters."""
    return _token().findall(text.lower())


def _grams(words: list[str], n: int) -> Iterator[tuple[str, ...]]:
    return (tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def _overlap(output: list[str], reference: list[str], n: int) -> int:
    wanted = Counter(_grams(reference, n))
    return (wanted & Counter(gram for gram in _grams(output, n) if gram in wanted)).total()


def rouge(output: list[str], reference: list[str], n: int) -> float:
    grams = len(reference) - n + 1
    return _overlap(output, reference, n) / grams if grams > 0 else 0.0


def bleu(output: list[str], reference: list[str], order: int = 4) -> float:
    logs = 0.0
    for n in range(1, order + 1):
        shared = _overlap(output, reference, n)
        if not shared:
            return 0.0
        logs += math.log(shared / (len(output) - n + 1))
    brevity = 1.0 if len(output) >= len(reference) else math.exp(1 - len(reference) / len(output))
    return brevity * math.exp(logs / order)
