"""Two retrievers over handbook.txt. Each answers with the passage that it ranks first."""

import re
from collections import Counter
from pathlib import Path

PASSAGES = Path(__file__).with_name("handbook.txt").read_text(encoding="utf-8").splitlines()


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:5] for word in words(text)}


PASSAGES_WITH = Counter(stem for passage in PASSAGES for stem in stems(passage))


def shared_words(question: str) -> str:
    return max(PASSAGES, key=lambda passage: len(words(question) & words(passage)))


def rare_stems(question: str) -> str:
    def score(passage: str) -> float:
        return sum(1 / PASSAGES_WITH[stem] for stem in stems(question) & stems(passage))

    return max(PASSAGES, key=score)
