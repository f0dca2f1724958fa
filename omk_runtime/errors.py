"""The error for anything that the user can put right."""

import difflib
from collections.abc import Iterable

Key = tuple[str | int, ...]


class InputError(Exception):
    """Bad usage or input, found before any call: where it is, its cause and its fix.

    Code that knows no file gives `key`, the path to the value within what it was handed.
    The suite loader turns that into `place`, a file and a line.
    """

    def __init__(self, cause: str, fix: str = "", *, place: str = "", key: Key = ()) -> None:
        super().__init__(cause)
        self.cause, self.fix, self.place, self.key = cause, fix, place, key

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        return where + self.cause + (f"\n  fix: {self.fix}" if self.fix else "")


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    near = difflib.get_close_matches(word, names, n=1)
    return f"did you mean `{near[0]}`?" if near else f"use one of: {', '.join(names)}"
