"""Looking for a text in an output. A plain search finds the answer 7 in a wrong answer of 17."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from omk_runtime.scoring import numbers
from omk_runtime.scoring.folding import caseless, folded

_NUMBER_FIRST = re.compile(r"\d[\d.,]*(?:\s|$|%)")
_NUMBER_LAST = re.compile(r"(?:^|[\s$€£¥#])\d[\d.,]*$")
_NUMBER_BEFORE = re.compile(r"\d[.,]?$")
_NUMBER_AFTER = re.compile(r"[.,]?\d")


class Haystack:
    """A text to search in any letter case, as the scoring RFC does."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _lower(self) -> str:
        return self.text.lower()

    def contains(self, value: str, *, anywhere: bool = False) -> bool:
        return value.lower() in self._lower

    def starts_with(self, value: str, *, anywhere: bool = False) -> bool:
        return self._lower.startswith(value.lower())

    def ends_with(self, value: str, *, anywhere: bool = False) -> bool:
        return self._lower.endswith(value.lower())


class FoldedHaystack(Haystack):
    """A text to search as a reader would.

    A number in a value matches only a whole number, unless it is sought `anywhere`, as a prohibition is. A
    space at the end of a value stands for the end of a word.
    """

    @cached_property
    def _folded(self) -> str:
        return folded(self.text).strip()

    def contains(self, value: str, *, anywhere: bool = False) -> bool:
        wanted = _as_number(value)
        if wanted and any(_is_same(each, wanted) for each in numbers.numbers(self.text)):
            return True
        if wanted and not anywhere:
            return any(part == wanted.text for part in self._parts_of_numbers())
        text, needle = self._pair(value)
        return any(_stands_alone(text, at, needle, value, anywhere) for at in _places(text, needle))

    def starts_with(self, value: str, *, anywhere: bool = False) -> bool:
        text, needle = self._pair(value)
        return text.startswith(needle) and _stands_alone(text, 0, needle, value, anywhere)

    def ends_with(self, value: str, *, anywhere: bool = False) -> bool:
        text, needle = self._pair(value)
        return text.endswith(needle) and _stands_alone(text, len(text) - len(needle), needle, value, anywhere)

    def _pair(self, value: str) -> tuple[str, str]:
        """A value with no letter or digit, such as a dash, is about typography, so that is not folded."""
        if any(map(str.isalnum, value)):
            return self._folded, folded(value).strip()
        return caseless(self.text).strip(), caseless(value).strip()

    def _parts_of_numbers(self) -> Iterator[str]:
        """`3/4` and `3,4` may be two numbers as well as one."""
        for each in numbers.numbers(self.text):
            if re.fullmatch(r"\d+/\d+|[1-9]\d*,\d\d?", each.text):
                yield from re.split("[/,]", each.text)


@lru_cache(maxsize=1024)
def _as_number(value: str) -> numbers.Written | None:
    """A value with a mark, such as `$5`, asks for the mark too. One with a leading zero is a code."""
    text = value.strip()
    return numbers.only_number(text) if re.fullmatch(r"[-−]?(?!0\d)[\d.,]+", text) else None


def _is_same(found: numbers.Written, wanted: numbers.Written) -> bool:
    return found.value == wanted.value or (found.scale > 0 and found.scaled == wanted.value)


def _places(text: str, needle: str) -> Iterator[int]:
    at = text.find(needle)
    while at >= 0:
        yield at
        at = text.find(needle, at + 1)


def _stands_alone(text: str, start: int, needle: str, value: str, anywhere: bool) -> bool:
    before, after = text[max(start - 2, 0) : start], text[start + len(needle) : start + len(needle) + 2]
    if (value[0].isspace() and _is_in_word(before[-1:])) or (value[-1].isspace() and _is_in_word(after[:1])):
        return False
    if anywhere:
        return True
    if _NUMBER_BEFORE.search(before) and _NUMBER_FIRST.match(needle):
        return False
    return not (_NUMBER_AFTER.match(after) and _NUMBER_LAST.search(needle))


def _is_in_word(character: str) -> bool:
    return character.isalnum() and character < "\u0e00"  # later scripts mostly put no space between words
