"""The little that stays in memory of each sample: its id, fingerprint, scheme and cluster."""

from omk_runtime.errors import InputError
from omk_runtime.evaluators import scheme_of
from omk_runtime.plan.samples import Sample
from omk_runtime.suite.spool import samples_digest
from omk_stats.design import Case, Scheme, id_order
from omk_stats.records import fingerprint


class Census:
    def __init__(self) -> None:
        self._samples: dict[str, tuple[str, str, Scheme]] = {}  # place, fingerprint and scheme
        self._schemes: dict[Scheme, Scheme] = {}
        self._first: dict[str, str] = {}  # the first sample with each cluster label, and with each content
        self._parent: dict[str, str] = {}  # a forest in which each root is its cluster's smallest id

    def add(self, sample: Sample, cluster: str, place: str) -> None:
        if sample.id in self._samples:
            cause = f"the id `{sample.id}` is used here and at {self._samples[sample.id][0]}"
            raise InputError(cause, "give each row an id of its own; a row without one has its position")
        scheme = scheme_of(sample)
        if not (scheme.scored or sample.side_by_side):
            why = ", since a set that mixes fact and behavior assertions counts in no score" * bool(
                scheme.criteria
            )
            raise InputError(
                f"nothing scores this sample{why}", "give it, or the suite, `assertions` or a `rubric`"
            )
        self._samples[sample.id] = place, fingerprint(sample), self._schemes.setdefault(scheme, scheme)
        task, own = sample.task, {name: (one.messages, one.body) for name, one in sample.tasks.items()}
        self._join(sample.id, fingerprint([task.input, task.context, task.messages, own]))
        if cluster:
            self._join(sample.id, "=" + cluster)

    def close(self) -> tuple[tuple[Case, ...], tuple[Scheme, ...], str]:
        """The design's cases and schemes, and the digest of the samples. None depends on the rows' order."""
        ids = sorted(self._samples, key=id_order)
        numbers: dict[Scheme, int] = {}
        cases = tuple(
            Case(one, numbers.setdefault(self._samples[one][2], len(numbers)), self._root(one)) for one in ids
        )
        return cases, tuple(numbers), samples_digest(self._samples[one][1] for one in ids)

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
