"""What the page shows of a search for a better prompt. `improve/page.py` fills it in."""

import msgspec

from omk_runtime.report.page.comparisons import Shift


class Gain(msgspec.Struct, frozen=True):
    name: str
    meaning: str
    shift: Shift


class TriedPrompt(msgspec.Struct, frozen=True):
    number: int
    prompt: str
    value: str
    change: str
    fate: str
    is_best: bool


class SearchFacts(msgspec.Struct, frozen=True):
    metric: str
    original: str
    control: str  # its value with the original prompt
    proposals: list[TriedPrompt]
    gains: list[Gain]  # the apparent one, and then the confirmed one. Empty if nothing was found
    file_note: str
