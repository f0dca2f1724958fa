"""Two texts that read alike can differ in their bytes, and a check that tells them apart measures typography.

One model writes `can't` and the next `can’t`. A name pasted on a Mac has its accents as separate code points.
These functions give such texts one spelling. See Unicode's annex 15, and section 3.13 of its standard.
"""

import math
import re
import unicodedata
from typing import Literal

# For each plain character, those that a typesetter would put in its place.
_TYPESET = {
    "'": "‘’‚‛ʼ′＇",
    '"': "“”„‟″«»＂",
    "-": "‐‑‒–—―−﹣－",
    " ": "\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
}
_INVISIBLE = "\u00ad\u200b\u2060\ufeff"
_PLAIN = str.maketrans(
    {each: plain for plain, typeset in _TYPESET.items() for each in typeset} | dict.fromkeys(_INVISIBLE)
)
_MANY_MARKS = re.compile(r"([^\w\s]{100})")
_NOT_LITERAL = re.compile(r"\\\w|(?<!\\)\[(?:[^\]\\]|\\.)*\]")

# Scripts that put no space between words.
_BY_CHARACTER = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
_BY_SYLLABLE = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
UNSPACED = _BY_CHARACTER + _BY_SYLLABLE
_UNSPACED_RUN = re.compile(f"([{_BY_CHARACTER}]+)|[{_BY_SYLLABLE}]+")
_LETTERS_IN_A_WORD = 4  # roughly, in the scripts of `_BY_SYLLABLE`


def composed(text: str) -> str:
    """The one spelling that all canonically equal texts share."""
    return text if text.isascii() else _normalized("NFC", text)


def caseless(text: str) -> str:
    """`ß` is `ss`, a final sigma is a sigma, and `İ` is `i`."""
    if text.isascii():
        return text.lower()
    return composed(_normalized("NFD", text).casefold().replace("i\u0307", "i"))


def folded(text: str) -> str:
    """With no letter case, and with plain quotes, dashes and spaces."""
    return text.lower() if text.isascii() else caseless(text).translate(_PLAIN)


def as_pattern_writes(text: str, pattern: str) -> str:
    """The text with plain quotes, dashes or spaces, wherever the pattern spells one out.

    A pattern that only lists characters, such as `^[ -~]*$`, is about typography, and sees the text as it is.
    """
    literal = _NOT_LITERAL.sub("", pattern)
    return text.translate({ord(x): plain for plain in _TYPESET if plain in literal for x in _TYPESET[plain]})


def count_words(text: str) -> int:
    """Words between spaces. As in a word processor, each Chinese or Japanese character counts as one."""
    if text.isascii() or not _UNSPACED_RUN.search(text):
        return len(text.split())
    runs = _UNSPACED_RUN.finditer(text)
    unspaced = sum(len(run[0]) if run[1] else math.ceil(len(run[0]) / _LETTERS_IN_A_WORD) for run in runs)
    rest = _UNSPACED_RUN.sub(" ", text).split()
    return unspaced + sum(any(map(str.isalnum, word)) for word in rest)


def _normalized(form: Literal["NFC", "NFD"], text: str) -> str:
    """In pieces, since Python takes quadratic time to order a long pile of accents."""
    return "".join(unicodedata.normalize(form, piece) for piece in _MANY_MARKS.split(text))
