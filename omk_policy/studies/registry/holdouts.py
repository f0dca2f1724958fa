"""A prompt that was tuned on some rows can only be proved on others.

A holdout is a split that has no file of its own. It knows its rows by fingerprints of their content, so the
dataset stays as it is, and a copy of a row is still that row.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from omk_policy.studies.registry.lifecycle import Refused
from omk_stats.records import Record, fingerprint

HELD_SHARE = 2 / 3
FEWEST_UNITS = 6

Side = Literal["open", "held"]
Group = Sequence[str]  # the fingerprints of related rows, in the dataset's order


class Holdout(Record, frozen=True, omit_defaults=False):
    """holdouts/NAME.json"""

    split: str  # the id of the held-out rows. A release gives those that remain a new one
    dataset: str  # relative to the registry
    columns: tuple[str, ...]  # that hold a row's content, where it has no `input`
    looks: Annotated[int, Meta(ge=1, le=100)]
    held: tuple[str, ...]
    open: tuple[str, ...]
    seen_by: tuple[str, ...] = ()  # the runs that had the held-out rows before they were set aside
    parts: dict[
        str, str
    ] = {}  # of a row with several texts: its fingerprint, by that of each text of its own


class Dealt(NamedTuple):
    sides: dict[str, Side]  # by fingerprint
    mixed: set[str]  # held-out rows that are related to an open one, and so can confirm nothing


def first_deal(groups: Sequence[Group]) -> dict[str, Side]:
    """The content alone decides, so dealing again gives nobody a luckier split."""
    if len(groups) < FEWEST_UNITS:
        cause = f"the rows form {len(groups)} unrelated units, too few to hold any out"
        raise Refused(cause, "add rows that are in no cluster with these, and are no near copies of them")
    ordered, held = sorted(groups, key=_draw), round(HELD_SHARE * len(groups))
    return {row: "held" if at < held else "open" for at, group in enumerate(ordered) for row in group}


def known_sides(holdout: Holdout) -> dict[str, Side]:
    return {**dict.fromkeys(holdout.open, "open"), **dict.fromkeys(holdout.held, "held")}


def later_deal(holdout: Holdout, groups: Sequence[Group], *, deals_new: bool) -> Dealt:
    """A known row keeps its side, and a new one joins its relatives. Any other is held two times in three."""
    known, dealt = known_sides(holdout), Dealt({}, set())
    for group in groups:
        sides = {known[row] for row in group if row in known}
        is_held = "held" in sides if sides else deals_new and _draw(group) < HELD_SHARE
        dealt.sides.update({row: known.get(row, "held" if is_held else "open") for row in group})
        if len(sides) > 1:
            dealt.mixed.update(row for row in group if dealt.sides[row] == "held")
    return dealt


def with_sides(holdout: Holdout, sides: dict[str, Side]) -> Holdout:
    """A row that has left the dataset stays on record, in case it comes back."""
    ordered = sorted((known_sides(holdout) | sides).items())
    held, open_ = (tuple(row for row, own in ordered if own == side) for side in ("held", "open"))
    return replace(holdout, held=held, open=open_)


def released(holdout: Holdout, name: str) -> Holdout:
    """Every row on record is open, and the rows that come later are a new split."""
    opened = with_sides(holdout, dict.fromkeys(holdout.held, "open"))
    return replace(opened, split=split_id(name, opened), seen_by=())


def split_id(name: str, holdout: Holdout) -> str:
    return f"{name}-{fingerprint([holdout.held, holdout.open])[:6]}"


def _draw(group: Group) -> float:
    """From 0 to 1. It is the first row's, so a relative that is appended later moves no row."""
    return int(group[0], 16) / (1 << 4 * len(group[0]))
