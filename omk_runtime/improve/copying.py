"""A prompt that quotes the rows it was scored on gains on those rows, and on no others."""

from collections import Counter
from collections.abc import Iterable

from omk_runtime.studies.registry.contents import words

PASSAGE = 10  # words on end, which no two texts share by chance
WHOLE_BYTES = 20  # a shorter input may be a common phrase
SHORT_BYTES, FEWEST_SHORT = 6, 3  # but not several of them


class CopyFinder:
    def __init__(self, inputs: Iterable[str], answers: Iterable[str], original: str) -> None:
        """What the `original` prompt says, or what several rows share, may be said again."""
        inputs = set(inputs)
        counts = Counter(each for text in (*inputs, *answers) for each in _passages(text))
        self._passages = {each for each, rows in counts.items() if rows == 1} - _passages(original)
        self._inputs = {each for each in map(_plain, inputs) if each not in _plain(original)}

    def copies(self, prompt: str) -> bool:
        plain = _plain(prompt)
        sizes = [len(each.strip().encode()) for each in self._inputs if each in plain]
        return (
            any(size >= WHOLE_BYTES for size in sizes)
            or sum(size >= SHORT_BYTES for size in sizes) >= FEWEST_SHORT
            or not self._passages.isdisjoint(_passages(prompt))
        )


def _plain(text: str) -> str:
    return f" {' '.join(words(text))} "


def _passages(text: str) -> set[tuple[str, ...]]:
    own = words(text)
    return {tuple(own[at : at + PASSAGE]) for at in range(len(own) - PASSAGE + 1)}
