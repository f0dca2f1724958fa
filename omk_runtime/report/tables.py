"""Every format shows the same tables, so they are laid out once, as text."""

from collections.abc import Sequence
from enum import IntEnum

import msgspec


class Depth(IntEnum):
    SUMMARY = 0  # the end of a run
    COMMENT = 1  # a pull request
    FULL = 2


class Table(msgspec.Struct, frozen=True):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    prose: bool = False  # its cells are text, not figures
