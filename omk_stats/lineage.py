"""A figure can be trusted only as far as what it was computed from, so each table names its parents."""

from typing import Literal

from omk_stats.records import Record

NodeStatus = Literal["completed", "inconclusive", "failed", "blocked", "cancelled"]


class Node(Record, frozen=True):
    """One table of the scoring RFC. Its digest covers its contents and its parents' digests."""

    name: str
    version: int
    parents: tuple[str, ...]
    status: NodeStatus
    digest: str | None
    error: str = ""  # why it failed
