"""`The Nile.` and `nile` are one answer to a question.

Exact match and token F1 follow SQuAD (Rajpurkar et al., EMNLP 2016, section 6.1): both ignore letter case,
punctuation and English articles. Here they also read every script, and keep the sign and the decimal point
of a number.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable

from omk_runtime.scoring.folding import UNSPACED, folded

_ARTICLES = {"a", "an", "the"}
_MARK = re.compile(
    r"""(
        (?<=\d)[./](?=\d) | (?<![\w.])\.(?=\d) | (?<=\d),(?=\d\d?\b)     # 1.5, 1/2, .5 and 1,5
      | (?<![\w-])-(?=[$€£¥.]?\d) | [<>](?=[= ]?\d)                     # -$5 and >5
      | (?:(?<=\b[a-z])|(?<=\bab)|(?<=\b[a-z]\+))[-+\#](?![\w-])        # O-, C++ and C#
    ) | [^\w\s] | _""",
    re.VERBOSE,
)
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


def words(text: str) -> list[str]:
    """An answer that is nothing but an article or marks, such as `A` or `+`, keeps them."""
    every = _WORD.findall(_MARK.sub(_without_punctuation, folded(text))) or folded(text).split()
    return [word for word in every if word not in _ARTICLES] or every


def _without_punctuation(found: re.Match[str]) -> str:
    is_punctuation = found[0] in string.punctuation or unicodedata.category(found[0]).startswith("P")
    return "" if is_punctuation and not found[1] else found[0]


def matches(text: str, answers: Iterable[str]) -> bool:
    return words(text) in map(words, answers)


def token_f1(text: str, answers: Iterable[str]) -> float:
    """Against the nearest of the answers."""
    given = Counter(words(text))
    return max(_f1(given, Counter(words(answer))) for answer in answers)


def _f1(given: Counter[str], wanted: Counter[str]) -> float:
    return 2 * (given & wanted).total() / (given.total() + wanted.total())
