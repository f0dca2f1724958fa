"""A dataset may not fit in memory, so only a little stays of each sample: its id, fingerprint and groups."""

from typing import NamedTuple

from msgspec.structs import replace

from omk_policy.release import Slice
from omk_runtime.errors import InputError
from omk_runtime.plan.design import SampleEntry, Scheme, id_order
from omk_runtime.plan.models import Message
from omk_runtime.plan.samples import Sample, Task
from omk_runtime.suite.slices import SliceFinder
from omk_runtime.suite.spool import samples_digest
from omk_stats.records import fingerprint


class Indexed(NamedTuple):
    """None of it depends on the order of the rows."""

    samples: tuple[SampleEntry, ...]
    schemes: tuple[Scheme, ...]
    slices: tuple[Slice, ...]
    digest: str  # of the samples, whole
    inputs: str  # the fingerprint of their inputs alone


class SampleIndex:
    def __init__(self) -> None:
        self._samples: dict[str, tuple[str, str, Scheme]] = {}  # place, fingerprint and scheme
        self._schemes: dict[Scheme, Scheme] = {}
        self._first: dict[str, str] = {}  # the first sample with each cluster label, and with each content
        self._parent: dict[str, str] = {}  # a forest in which each root is its cluster's smallest id
        self._inputs = 0

    def add(self, sample: Sample, scheme: Scheme, cluster: str, place: str) -> None:
        if sample.id in self._samples:
            cause = f"the id `{sample.id}` is used here and at {self._samples[sample.id][0]}"
            raise InputError(cause, "give each row an id of its own; a row without one has its position")
        self._samples[sample.id] = place, fingerprint(sample), self._schemes.setdefault(scheme, scheme)
        task, messages = sample.task, _unnamed(sample.task)
        own = {name: (_unnamed(one), one.body) for name, one in sample.tasks.items()}
        beyond = sample.beyond_input()
        self._inputs += int(fingerprint([task.input, task.context, *beyond]), 16)
        self._join(sample.id, fingerprint([task.input, task.context, messages, own, *beyond]))
        if cluster:
            self._join(sample.id, "=" + cluster)

    def close(self, finder: SliceFinder) -> Indexed:
        clusters = {name: self._root(name) for name in sorted(self._samples, key=id_order)}
        slices, within = finder.close(clusters), dict[str, tuple[int, ...]]()
        for at, members in enumerate(slices.values()):
            for name in members:
                within[name] = (*within.get(name, ()), at)
        numbers: dict[Scheme, int] = {}
        samples = tuple(
            SampleEntry(
                name, numbers.setdefault(self._samples[name][2], len(numbers)), root, within.get(name, ())
            )
            for name, root in clusters.items()
        )
        digest = samples_digest(self._samples[name][1] for name in clusters)
        return Indexed(samples, tuple(numbers), tuple(slices), digest, fingerprint(f"{self._inputs:x}"))

    def _join(self, sample_id: str, likeness: str) -> None:
        if (first := self._first.setdefault(likeness, sample_id)) != sample_id:
            low, high = sorted([self._root(first), self._root(sample_id)], key=id_order)
            if low != high:
                self._parent[high] = low

    def _root(self, sample_id: str) -> str:
        path = []
        while sample_id in self._parent:
            path.append(sample_id)
            sample_id = self._parent[sample_id]
        self._parent.update(dict.fromkeys(path, sample_id))
        return sample_id


def _unnamed(task: Task) -> list[Message]:
    """One picture under two names is still one input, so attachments count by their digests alone."""
    return [replace(each, attachments=()) if each.attachments else each for each in task.messages]
