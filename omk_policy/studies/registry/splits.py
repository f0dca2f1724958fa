"""Splits, and the graph of labels and near duplicates that keeps them apart."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.registry.tasks import Text
from omk_stats.duplicates import near_duplicates
from omk_stats.records import Record

MARK = "omk_split"  # the column that names a row's split
LINKS = ("cluster", "group", "source", "template")  # rows that share a value of one are related


class Split(Record, frozen=True):
    id: Text
    file: Text  # relative to the registry
    digest: Text


class Hidden(Record, frozen=True):
    """A name only: a path, a count or a digest would tell something of the rows."""

    id: Text


class SplitDataset(Record, frozen=True):
    field: Text
    development: Split
    calibration: Split
    confirmatory_hidden: Hidden

    def ids(self) -> tuple[str, str, str]:
        return self.development.id, self.calibration.id, self.confirmatory_hidden.id


class Incident(Record, frozen=True):
    at: str
    reason: Text
    splits: tuple[str, ...]  # closed for good
    epochs: dict[str, str]  # each invalidated epoch, and its replacement
    unsplit: dict[str, str] = {}  # as in a manifest, for those of `splits` that have no file


class SplitRow(NamedTuple):
    id: str
    text: str
    labels: tuple[tuple[str, str], ...] = ()
    split: str = ""


def groups(items: Sequence[SplitRow]) -> list[list[SplitRow]]:
    """The connected parts of the graph, in the order of their first items."""
    parent = list(range(len(items)))

    def root(at: int) -> int:
        while parent[at] != at:
            parent[at] = parent[parent[at]]
            at = parent[at]
        return at

    first: dict[object, int] = {}
    for at, item in enumerate(items):
        for link in (item.text, *item.labels):
            parent[root(at)] = root(first.setdefault(link, at))
    texts = [link for link in first if isinstance(link, str)]
    for a, b, _ in near_duplicates(texts):
        parent[root(first[texts[a]])] = root(first[texts[b]])
    found = defaultdict(list)
    for at, item in enumerate(items):
        found[root(at)].append(item)
    return list(found.values())


def crossings(items: Sequence[SplitRow]) -> Iterator[tuple[SplitRow, SplitRow]]:
    """Two items of each group that lies in more than one split."""
    for first, *others in groups(items):
        if other := next((each for each in others if each.split != first.split), None):
            yield first, other


def deal(items: Sequence[SplitRow], shares: Mapping[str, float], seed: int) -> dict[str, list[SplitRow]]:
    """Whole groups, largest first and otherwise at random, each to the split that is least full."""
    parts = groups(items)
    if len(parts) < len(shares):
        cause = f"the rows form {len(parts)} unrelated groups, too few for {len(shares)} splits"
        raise Refused(cause, f"add rows that share no wording, and no {', '.join(LINKS)}")
    random.Random(seed).shuffle(parts)
    dealt: dict[str, list[SplitRow]] = {name: [] for name in shares}
    for part in sorted(parts, key=len, reverse=True):
        dealt[min(shares, key=lambda name: (len(dealt[name]) / shares[name], -shares[name]))] += part
    return dealt
