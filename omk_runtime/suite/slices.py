"""A gain on most samples can hide a collapse on a few, such as those in one language.

So the primary is also watched in each slice of the dataset: the samples that share a value in one column.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from omk_policy.release import Slice
from omk_policy.release.rules import FEWEST_TESTED
from omk_runtime.errors import InputError
from omk_runtime.suite.values import as_text, column_name

MOST_FOUND, MOST_NAMED = 20, 200  # values in one column
LONGEST = 100  # characters in a value of a column that was not named. A longer one is a text, and no label


class SliceFinder:
    """Collects the values of the `named` columns or, with None, of every column that could hold labels."""

    def __init__(self, named: Sequence[str] | None) -> None:
        self.named = None if named is None else list(dict.fromkeys(map(column_name, named)))
        self._samples: dict[str, dict[str, list[str]]] = {name: {} for name in self.named or ()}
        self._dropped: set[str] = set()

    def add(self, sample: str, fields: Mapping[str, Any], candidates: Sequence[str]) -> None:
        """`candidates` are the row's columns that are neither a target's output nor what it is given."""
        for column in candidates if self.named is None else self.named:
            if column in self._dropped or fields.get(column) is None:
                continue
            if not (value := unicodedata.normalize("NFC", as_text(fields[column]).strip())):
                continue
            values = self._samples.setdefault(column, {})
            values.setdefault(value, []).append(sample)
            if self.named is None and (len(values) > MOST_FOUND or len(value) > LONGEST):
                self._dropped.add(column)
                del self._samples[column]
            elif len(values) > MOST_NAMED:
                cause = f"`decision.slices` names `{column}`, which has over {MOST_NAMED} values"
                raise InputError(cause, "name a column that puts the samples in a few groups", key=(column,))

    def close(self, clusters: Mapping[str, str]) -> dict[Slice, list[str]]:
        """Each slice with its samples, given every sample's cluster. Empty cells make a slice too."""
        found: dict[Slice, list[str]] = {}
        partitions: set[frozenset[frozenset[str]]] = set()
        for column in self.named or sorted(self._samples):
            values = dict(sorted(self._samples[column].items()))
            filled = sum(map(len, values.values()))
            if self.named is None and filled < FEWEST_TESTED:
                continue
            if filled < len(clusters):
                values[""] = sorted(clusters.keys() - {each for own in values.values() for each in own})
            tested = sum(len({clusters[each] for each in own}) >= FEWEST_TESTED for own in values.values())
            partition = frozenset(map(frozenset, values.values()))
            if self.named or (tested >= 2 and len(values) <= MOST_FOUND and partition not in partitions):
                partitions.add(partition)  # a second column that groups the samples alike adds nothing
                found |= {Slice(column, value, bool(self.named)): own for value, own in values.items()}
        return found
