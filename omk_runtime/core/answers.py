"""An answer that was paid for once should never be paid for again.

Resume, reuse, replay and verify all run the same pipeline, and differ only in where it looks for answers.
"""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from omk_runtime.core.ports import Call, Reply
from omk_runtime.core.records import Answer

Lookup = Callable[[str], Answer | None]


def nothing(key: str) -> None:
    return None


class StoredAnswers(NamedTuple):
    own: Lookup = nothing  # what this run has stored already
    borrowed: Lookup = nothing  # what another run stored
    live: bool = True  # whether a miss is called for. If not, a stored failure is final too
    unversioned: frozenset[str] = frozenset()  # the ports whose answers may have gone stale since another run

    def is_final(self, answer: Answer) -> bool:
        return isinstance(answer.outcome, Reply) or not self.live

    def holds(self, key: str, call: Call) -> bool:
        return self.find(key, call)[0] is not None

    def find(self, key: str, call: Call) -> tuple[Answer | None, bool]:
        """The best stored answer, which may not be final, and whether it is this run's own."""
        own = self.own(key)
        if own and self.is_final(own):
            return own, True
        borrowed = None if call.port in self.unversioned else self.borrowed(key)
        if borrowed and (own is None or self.is_final(borrowed)):
            return borrowed, False
        return own, True


class CallKeys:
    """Names calls by their content, so that answers match across runs whatever is renamed.

    Equal calls get different keys, in the order in which they are named, so answers match one to one.
    """

    __slots__ = ("_root", "_seen")

    def __init__(self, root: str = "") -> None:
        self._root = root
        self._seen: dict[str, int] = {}

    def name(self, call: Call, index: int = 0) -> str:
        """`index` is the trial or the repeat."""
        key = _hash(f"{self._root} {call.identity} {index} ".encode() + call.request)
        twins = self._seen.get(key, 0)
        self._seen[key] = twins + 1
        return _hash(f"{key} {twins}".encode()) if twins else key


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
