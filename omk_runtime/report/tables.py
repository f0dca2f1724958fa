"""Every format shows the same tables, so they are laid out once, as text with an optional drawing."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal

import msgspec

Tone = Literal["good", "bad", "plain"]


class Depth(IntEnum):
    SUMMARY = 0  # the end of a run
    COMMENT = 1  # a pull request
    FULL = 2


class Plot(msgspec.Struct, frozen=True):
    """A drawing beside some of a table's columns, with one mark for each row.

    Its values are, by kind: `effect` and `score`, (estimate, low, high); `split`, (losses, ties, wins).
    """

    title: str
    kind: Literal["effect", "score", "split"]
    columns: Sequence[int]
    values: Sequence[Sequence[float | None]]
    note: str = ""
    scale: tuple[float, float] | None = None  # by default, what the values need
    tones: Sequence[Tone] = ()  # which colour the marks


class Table(msgspec.Struct, frozen=True):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    plots: Sequence[Plot] = ()  # a page shows these in the table's place
    prose: bool = False  # its cells are text, not figures
