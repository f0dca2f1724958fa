"""A classifier is asked for one label or letter, and answers `**B)** Paris` or `I'd call this Billing.`

An output picks the label that it is; or else the one that it announces as its answer; or else the only one
that it names. One that names none, or several, picks nothing.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from string import ascii_uppercase

from omk_runtime.scoring.folding import UNSPACED, folded

_EDGES = " \t\r\n*_`\"'.,:;!?()[]{}<>$。"
_GAPS = re.compile(r"[\s_-]+")
_ANNOUNCEMENT = re.compile(
    r"(?i)\b(?:answer|label|category|class|classification|intent|choice|option|verdict)\b[\s*\"']*+(?:is\b:?|:|=)"
    r"(?:\s*+(?:option|choice)\b)?[\s*_`\"'(\[$]*+|\\boxed\{(?:\\text\{)?\(?"
)
_DENIAL = re.compile(
    r"(?i)(?:\bnot?|\bnever|\bneither|\bnor|n't)(?: (?:an?|the|very|quite|so|that|at all|be|seem|\w+ly)){0,3}"
    r"[ *\"'(]+$"
)
# These labels are everyday words too, as in "I have no way to tell". They count only where a clause ends.
_EVERYDAY = ("no", "none", "other")
_CLAUSE_END = re.compile(r"\s*(?:[^\w\s]|$|\n|(?:it|they|he|she|this|that|because|since|as|or|and)\b)")
_ALTERNATIVE = re.compile(r"[)*\"']*\s*(?:or\b|and\b|/|,)\s*[(*\"']*")
_SPACED = rf"[^\W{UNSPACED}]"
# A capital that stands alone. `A` and `I` before a word are English, as in "A cat" and "I think".
_LETTER = re.compile(
    rf"(?<!{_SPACED})(?<![-'’.])(?![AI] (?!(?:is|or|and|because|seems|since)\b)[a-z]|I['’])[A-Z]"
    rf"(?!{_SPACED}|-\w|\.\w)"
)
_FIRST_LETTER = re.compile(r"[\s*(\[]*([A-Za-z])\**[).:\]](?!\w)")


def key_of(label: str) -> str:
    """Equal for two spellings of a label, such as `card_arrival` and `Card arrival.`"""
    text = folded(label).strip(_EDGES) or label.strip()
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", text)  # a table of numbers may hold the label 1 as 1.0
    return text[:1] + _GAPS.sub(" ", text[1:-1]) + text[1:][-1:]  # the ends stay, for -1 and B-


def is_letter(label: str) -> bool:
    return len(key := key_of(label)) == 1 and "a" <= key <= "z"


class Labels:
    """The labels that an output may pick from."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._by_key = {key_of(label): label for label in labels}
        self.every = tuple(self._by_key.values())
        self.are_letters = all(map(is_letter, self._by_key))

    def find(self, text: str) -> str | None:
        """The label that the whole text spells."""
        return self._by_key.get(key_of(text))

    def named_in(self, text: str) -> list[str]:
        """The labels that an output gives as its answer. It has picked one if there is exactly one."""
        plain = text if self.are_letters else folded(text)
        mentions = (each for each in self._mention.finditer(plain) if _is_meant(each))
        return self.declared_in(text) or list(
            dict.fromkeys(filter(None, (self.find(x[0]) for x in mentions)))
        )

    def declared_in(self, text: str) -> list[str]:
        """Those that it is, announces or opens with, as against those that it only mentions."""
        if label := self.find(text):
            return [label]
        plain = text if self.are_letters else folded(text)
        for announcement in reversed(list(_ANNOUNCEMENT.finditer(plain))):
            if announced := self._starting_at(plain, announcement.end()):
                return announced
        first = _FIRST_LETTER.match(text) if self.are_letters else None
        label = self.find(first[1] if first else text.strip().partition("\n")[0])
        return [label] if label else []

    def _starting_at(self, text: str, start: int) -> list[str]:
        """The label there, and the next one if it is offered beside it, as in `A or B`."""
        if label := self.find(text[start : start + 200].partition("\n")[0]):
            return [label]
        first = self._mention.match(text, start)
        link = _ALTERNATIVE.match(text, first.end()) if first else None
        second = self._mention.match(text, link.end()) if link else None
        return list(dict.fromkeys(filter(None, (self.find(each[0]) for each in (first, second) if each))))

    @cached_property
    def _mention(self) -> re.Pattern[str]:
        """The longest label comes first, so that `not spam` is not taken for `spam`."""
        if self.are_letters:
            return _LETTER
        keys = sorted(self._by_key, key=len, reverse=True)
        spelled = "|".join(r"[\s_-]+".join(map(re.escape, key.split(" "))) for key in keys)
        start = rf"(?:(?=[{UNSPACED}])|(?<!{_SPACED})(?<![-+])(?<!\d[.,]))"
        return re.compile(rf"{start}(?:{spelled})(?:(?<=[{UNSPACED}])|(?!{_SPACED}|-\w|[.,]\d|[+#]))")


def _is_meant(mention: re.Match[str]) -> bool:
    text, start = mention.string, mention.start()
    if mention[0] in _EVERYDAY and not _CLAUSE_END.match(text, mention.end()):
        return False
    return _DENIAL.search(text[max(start - 40, 0) : start]) is None


@lru_cache(maxsize=256)
def labels_of(choices: tuple[str, ...]) -> Labels:
    return Labels(choices)


def letters_for(choices: Sequence[str]) -> tuple[str, ...]:
    return tuple(ascii_uppercase[: len(choices)])


def chosen(text: str, choices: tuple[str, ...]) -> list[str]:
    """The choices that an output names, by their text or else by their letter."""
    by_text = labels_of(choices)
    if whole := by_text.find(text):
        return [whole]
    letters = labels_of(letters_for(choices)).named_in(text)
    if len(letters) == 1 and not all(map(is_letter, choices)):
        # In `Vitamin C` the letter is part of a choice's text, and in `100 °C` it is no choice at all.
        named = by_text.named_in(text)
        stray = len(named) == 1 and not labels_of(letters_for(choices)).declared_in(text)
        if not (stray or any(letters[0].lower() in key_of(each).split() for each in named)):
            return [choices[ascii_uppercase.index(letters[0])]]
    return by_text.named_in(text)


def choice_for(value: str, choices: tuple[str, ...]) -> str | None:
    """The choice that an expected value stands for: the one with that text, or else with that letter."""
    letter = labels_of(letters_for(choices)).find(value)
    return labels_of(choices).find(value) or (letter and choices[ascii_uppercase.index(letter)])


def what_was_picked(named: Sequence[str]) -> str:
    if len(named) == 1:
        return f"picked {named[0]}"
    return f"names several: {', '.join(named[:5])}" if named else "names no label"
