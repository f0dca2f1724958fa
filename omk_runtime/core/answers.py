"""An answer that was paid for once should never be paid for again.

Resume, reuse, the cache, replay and verify run one pipeline, and differ in where it looks for answers.
"""

import hashlib
from collections.abc import Callable, Collection
from typing import NamedTuple

from omk_runtime.core.ports import Call, Reply
from omk_runtime.core.records import Answer

Lookup = Callable[[str], Answer | None]
Validity = Callable[[Reply], bool]  # a judge's reply that cannot be read is not taken from the cache


def nothing(key: str) -> None:
    return None


class StoredAnswers(NamedTuple):
    own: Lookup = nothing  # what this run has stored already
    borrowed: Lookup = nothing  # what another run stored
    live: bool = True  # whether a miss is called for. If not, a stored failure is final too
    unversioned: frozenset[str] = frozenset()  # the ports whose answers may have gone stale since another run
    cached: Lookup = nothing
    caches: bool = False  # whether new replies go to the cache
    times_targets: bool = False  # a rule reads the targets' latency, so their answers are never cached ones
    at_todays_price: Callable[[Call, Answer], Answer] = lambda _, answer: answer
    given_up: Collection[str] = ()  # the keys of calls that had all their tries in an earlier batch pass
    timed: frozenset[str] = frozenset()  # the ports whose first token a rule reads, which plain calls lack

    def is_final(self, answer: Answer) -> bool:
        return isinstance(answer.outcome, Reply) or not self.live or answer.key in self.given_up

    def keeps(self, port: str, reply: Reply) -> bool:
        return self.caches and reply.stop != "empty" and port not in self.unversioned

    def holds(self, key: str, call: Call) -> bool:
        return self.find(key, call, of_target=False)[0] is not None

    def find(
        self, key: str, call: Call, *, of_target: bool, valid: Validity | None = None
    ) -> tuple[Answer | None, bool]:
        """The best stored answer, which may not be final, and whether it is this run's own."""
        own = self.own(key)
        if own and self.is_final(own):
            return own, True
        if call.port in self.unversioned:
            return own, True
        borrowed = self.borrowed(key)
        if of_target and call.port in self.timed and borrowed and _was_plain(borrowed):
            borrowed = None
        if not (borrowed and self.is_final(borrowed)) and not (of_target and self.times_targets):
            cached = self.cached(key)
            if cached and isinstance(cached.outcome, Reply) and (valid is None or valid(cached.outcome)):
                borrowed = cached
        if borrowed and (own is None or self.is_final(borrowed)):
            return self.at_todays_price(call, borrowed), False
        return own, True


def _was_plain(answer: Answer) -> bool:
    return isinstance(answer.outcome, Reply) and answer.outcome.first_token_ms is None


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
