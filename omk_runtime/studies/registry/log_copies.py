"""A checkout, a stash or another clone could take a line out of an epoch's log, and so give a look back.

So its lines are those of all its copies: in the work tree, in git's own folder, and on the registry's branch.
"""

import re
from collections import Counter
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from omk_runtime.errors import InputError
from omk_runtime.suite.readers.files import read_text

if TYPE_CHECKING:
    from omk_runtime.studies.registry.folder import Registry

_CONFLICT = re.compile(r"<{7}|={7}|>{7}|\|{7}")  # git's markers, where it merged two logs


class LogCopies:
    repair = "restore it from git"

    def __init__(self, registry: "Registry", epoch: str) -> None:
        self._registry, self._path = registry, registry.of(epoch, "log.jsonl")
        self._private, self.place = registry.private() / f"{epoch}.jsonl", str(self._path)

    def read(self, start: int) -> list[str]:
        texts = [read_text(each) for each in (self._path, self._private) if each.exists()]
        texts.append(self._registry.as_of(self._registry.branch(), self._path) or "")
        copies = [lines_of(text) for text in texts]
        lines = _union(copies)
        # Up to "spent", the line of a run's end holds only its time and the run.
        ends = [[line.partition('"spent"')[0] for line in copy] for copy in copies]
        if len(lines) > len(_union(ends)):
            cause = "the log was rewritten: its copies tell of one run's end in two ways"
            raise InputError(cause, self.repair, place=self.place)
        return lines[start:]

    def locked(self) -> AbstractContextManager[None]:
        return self._registry.locked()

    def add(self, line: str) -> None:
        text = "\n".join([*self.read(0), line, ""])
        for path in self._private, self._path:
            self._registry.write(path, text.encode())


def lines_of(text: str) -> list[str]:
    return [line for line in re.findall("[^\r\n]+", text) if not _CONFLICT.match(line)]


def _union(copies: list[list[str]]) -> list[str]:
    """The longest copy, and then what only the others have. A resume within one second repeats a line."""
    lines: list[str] = []
    for copy in sorted(copies, key=len, reverse=True):
        lines += (Counter(copy) - Counter(lines)).elements() if lines else copy
    return lines
