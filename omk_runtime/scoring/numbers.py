"""`$1,200.00`, `1200` and `1.2e3` are one number, and `17` holds no 7. This reads numbers as people do."""

import re
from collections.abc import Callable, Iterator
from decimal import Context, Decimal
from typing import NamedTuple

_ARITHMETIC = Context(prec=60, traps=[])
_CURRENCY = "$€£¥₹₩₽"
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12, "%": -2, "percent": -2}

_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_LATEX_MARKS = re.compile(r"\\(?=[$%])|\\!|(?<=\d)\\,(?=\d)|\{(?=,\})|(?<=\{,)\}")
_NUMBER = re.compile(
    rf"""
    (?P<minus> (?<![\w)\]%.-]) (?:[-−–]|-(?=[{_CURRENCY}])) | (?<=[^\W\d\x00-\u2e7f])[-−] )?
    [{_CURRENCY}]?
    (?:
        (?P<european> \d{{1,3}} (?: (?:\.\d{{3}}){{1,9}} ,\d+ | (?:\.\d{{3}}){{2,9}} (?!\d) ) )
      | (?P<grouped> (?!0) \d{{1,3}} (?:,\d\d){{0,9}} (?:[,'’_\u00a0\u2009\u202f]\d{{3}})+ (?!\d) (?:\.\d+)? )
      | (?<!\d,) (?P<comma> \d+,\d{{1,2}} | 0,\d+ ) (?![,.]?\d)
      | (?<!/) (?P<above>\d+) / (?P<below>[1-9]\d*+) (?![/.,]\d)
      | (?P<plain> (?: \d+ (?:\.\d+)? | (?<![\w.])\.\d+ ) (?:[eE][-+]?\d{{1,3}}(?!\d))? )
    )
    (?: \s? (?P<scale> % | (?i:percent|thousand|million|billion|trillion)\b ) )?
    """,
    re.VERBOSE,
)
_SUFFIXES = {"k": "thousand", "K": "thousand", "M": "million", "B": "billion", "bn": "billion"}
_POWER = r"\s?\^\s?[{(]?([-−]?\d{1,3})[})]?"
# Ways to write an answer that are spelled out, or dropped, before the last number is looked for.
_RESPELLED: tuple[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]], ...] = (
    (re.compile(r"(?<=[\w.%)]) ?\[\d{1,3}(?:, ?\d{1,3})*+\](?=[\s.,;\[]|$)"), ""),  # a citation
    (re.compile(rf"(?<=[A-Za-z}}]){_POWER}"), ""),  # of a unit, as in m^2
    (
        re.compile(rf"(?<=\d)\s?(?:[×x*·]|\\times|\\cdot)\s?10{_POWER}"),
        lambda x: f"e{x[1]}".replace("−", "-"),
    ),
    (re.compile(rf"(?<![\d.])10{_POWER}"), lambda x: f"1e{x[1]}".replace("−", "-")),
    (re.compile(r"(\d?)\\[dt]?frac\{(-?\d+)\}\{(\d+)\}"), lambda x: f"{x[1]} {x[2]}/{x[3]}".lstrip()),
    (re.compile(r"(?<![\d.,/])(\d{1,9}) (\d{1,4})/([1-9]\d{0,3})(?![\d/])"), lambda x: _mixed(*x.groups())),
    (re.compile(r"(?<![\d.,])(?<!\d )[1-9]\d{0,2}(?: \d{3})++(?!\d)"), lambda x: x[0].replace(" ", ",")),
    (re.compile(r"(?<=\d)(?:[kKMB]|bn)\b"), lambda x: " " + _SUFFIXES[x[0]]),
)
_PART_BEFORE = re.compile(r"(\d[:^]\{?|\\sqrt\{?|√\(?|sqrt\()$")
_PART_AFTER = re.compile(r" ?(\\pi|π|\\sqrt|√)")


class Written(NamedTuple):
    """One number in a text."""

    text: str
    value: Decimal
    scale: int  # the power of ten that follows it, as `%` or `million`
    in_word: bool  # as in `CO2` or `GPT-4`
    in_expression: bool = False  # as in `3:30` or `2π`, whose value it is not

    @property
    def scaled(self) -> Decimal:
        return self.value.scaleb(self.scale, _ARITHMETIC)


def numbers(text: str) -> Iterator[Written]:
    if "\\" in text or "{," in text:
        text = _LATEX_MARKS.sub("", _LATEX_FRACTION.sub(r"\1/\2", text))
    for found in _NUMBER.finditer(text):
        value = _value(found)
        before = text[max(found.start() - 2, 0) : found.start()].removesuffix("-")[-1:]
        yield Written(
            found[0],
            value.copy_negate() if found["minus"] else value,
            _SCALES.get((found["scale"] or "").lower(), 0),
            in_word=before.isascii() and before.isalpha() and found[0][0].isdigit(),
            in_expression=bool(
                _PART_BEFORE.search(text[max(found.start() - 6, 0) : found.start()])
                or _PART_AFTER.match(text, found.end())
            ),
        )


def _value(found: re.Match[str]) -> Decimal:
    if found["below"]:
        return _ARITHMETIC.divide(Decimal(found["above"]), Decimal(found["below"]))
    if found["grouped"]:
        return Decimal(re.sub(r"[^\d.]", "", found["grouped"]))
    return Decimal(found["plain"] or (found["european"] or found["comma"]).replace(".", "").replace(",", "."))


def _mixed(whole: str, above: str, below: str) -> str:
    is_proper = int(above) < int(below)
    return f"{int(whole) * int(below) + int(above)}/{below}" if is_proper else f"{whole} {above}/{below}"


def last_number(text: str) -> Written | None:
    """A number that is part of a word counts only if there is no other, as in `USD5`."""
    for pattern, plain in _RESPELLED:
        text = pattern.sub(plain, text)
    last: dict[bool, Written] = {each.in_word: each for each in numbers(text)}
    return last.get(False) or last.get(True)


def only_number(text: str) -> Written | None:
    """The number, if the text is nothing else."""
    return next((each for each in numbers(text) if each.text == text), None)


def agree(found: Written, wanted: Written, tolerance: float | str = 0.0) -> bool:
    """`tolerance` is an amount, or a share of `wanted` such as `1%`.

    A scale that only one of the two has may be the other's unit, so `25%` agrees with both 25 and 0.25.
    """
    pairs = [(found.scaled, wanted.scaled)] if found.scale != wanted.scale else []
    if found.scale == wanted.scale or not (found.scale and wanted.scale):
        pairs.append((found.value, wanted.value))
    return any(
        _ARITHMETIC.subtract(ours, theirs).copy_abs() <= _allowed(theirs, tolerance) for ours, theirs in pairs
    )


def _allowed(wanted: Decimal, tolerance: float | str) -> Decimal:
    if isinstance(tolerance, str):
        return _ARITHMETIC.multiply(wanted.copy_abs(), Decimal(tolerance.rstrip("% ")) / 100)
    return Decimal(str(tolerance))
