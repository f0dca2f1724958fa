"""A 403 may mean a bad key, or that a firewall dislikes one input, and it does not say which.

So each such call fails alone, and the run stops only when the calls around it fare no better.
"""

from collections import Counter

from omk_runtime.core.ports import Failure


class Denials:
    def __init__(self) -> None:
        self._in_a_row = Counter[str]()  # by port
        self.answered: set[str] = set()  # the ports that have a reply, from this pass or another
        self._first: dict[str, str] = {}

    def replied(self, port: str) -> None:
        self._in_a_row.pop(port, None)

    def denied(self, port: str, failure: Failure, most: int, *, again: bool) -> str | None:
        """Return why the run must stop, if it must. A call that is denied `again` is no news."""
        self._first.setdefault(port, failure.message)
        self._in_a_row[port] += not again
        if self._in_a_row[port] >= most:
            return f"{most} calls in a row were refused: {failure.message}"
        return None

    def unanswered(self) -> str | None:
        """For a run that is too small to stop early: what a port said that never gave a reply."""
        return next((said for port, said in sorted(self._first.items()) if port not in self.answered), None)
