"""Two retrievers over handbook.txt. Each says what it retrieved, and answers with the first of it."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

PASSAGES = Path(__file__).with_name("handbook.txt").read_text(encoding="utf-8").splitlines()


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:5] for word in words(text)}


PASSAGES_WITH = Counter(stem for passage in PASSAGES for stem in stems(passage))


def answer(score: Callable[[str], float]) -> dict[str, Any]:
    passages = [{"id": f"line-{n}", "text": text} for n, text in enumerate(PASSAGES, 1)]
    retrieved = sorted(passages, key=lambda passage: -score(passage["text"]))[:3]
    return {"output": retrieved[0]["text"], "retrieved": retrieved}


def shared_words(question: str) -> dict[str, Any]:
    return answer(lambda passage: len(words(question) & words(passage)))


def rare_stems(question: str) -> dict[str, Any]:
    return answer(lambda passage: sum(1 / PASSAGES_WITH[x] for x in sorted(stems(question) & stems(passage))))
