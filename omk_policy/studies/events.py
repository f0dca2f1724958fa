"""A registry's log and a vault's ledger are append-only lists of events. A state is what they add up to."""

from collections.abc import Iterable
from typing import TypeVar

from omk_stats.records import Record


class Entry(Record, frozen=True, tag_field="event"):
    """One event, stored as a line of JSON that names its kind."""


E = TypeVar("E", bound=Entry)


def each(log: Iterable[Entry], kind: type[E], **fields: object) -> list[E]:
    """The events of one kind that have these values, oldest first."""
    return [e for e in log if isinstance(e, kind) and all(getattr(e, k) == v for k, v in fields.items())]
