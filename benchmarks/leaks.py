"""How well, and how fast, does the leak check find edited copies?

    python benchmarks/leaks.py questions.jsonl question [--seed 2] [--only accuracy|speed]

Prints Markdown tables. The file's texts should be distinct, with spaces between their words.
"""

import argparse
import json
import random
import re
import resource
import sys
import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from omk_stats.duplicates import near_duplicates

INSTRUCTION = (
    "You are a careful tutor. Read the problem below, think it through step by step, and show each "
    "calculation on a line of its own. Do not round until the end, do not use outside tools, and state any "
    "assumption that you make. Finish with a line that holds the final answer and nothing else. Problem: "
)
SHAPES = ("prose", "one template", "20 words in all", "50 texts, repeated", "edits of one text")


def edits(texts: list[str], rng: random.Random) -> dict[str, Callable[[str], str]]:
    vocabulary = " ".join(texts).split()

    def reword(text: str, *steps: str) -> str:
        words = text.split()
        for step in steps:
            at = rng.randrange(len(words))
            words[at : at + (step != "add")] = [] if step == "drop" else [rng.choice(vocabulary)]
        return " ".join(words)

    def renumber(text: str) -> str:
        return re.sub(r"\d+", lambda _: str(rng.randrange(1000)), text)

    def widen(text: str) -> str:
        return "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text)

    return {
        "case": str.upper,
        "spacing": lambda text: re.sub(" ", lambda _: rng.choice(["  ", "\n", "\u00a0", " ", ""]), text),
        "punctuation": lambda text: re.sub(r"[^\w\s]", "", text),
        "Unicode form": lambda text: widen(unicodedata.normalize("NFD", text)),
        "numbers": renumber,
        "3 words changed": lambda text: reword(text, *["change"] * 3),
        "3 words added": lambda text: reword(text, *["add"] * 3),
        "3 words dropped": lambda text: reword(text, *["drop"] * 3),
        "case, numbers and 3 words": lambda text: renumber(reword(text, "change", "add", "drop")).lower(),
        "6 words changed": lambda text: reword(text, *["change"] * 6),
    }


def prose(texts: list[str], rows: int, rng: random.Random) -> list[str]:
    """Unrelated texts with the file's lengths and pairs of words."""
    words, follows = " ".join(texts).split(), defaultdict(list)
    for word, following in zip(words, words[1:] + words[:1], strict=True):
        follows[word].append(following)
    made = []
    for _ in range(rows):
        word, length = rng.choice(words), len(rng.choice(texts).split())
        made.append(" ".join(word := rng.choice(follows[word]) for _ in range(length)))
    return made


def accuracy(texts: list[str], seed: int) -> None:
    """Half of the second file is edited copies of the first. The other half is texts that the first lacks."""
    settings = {"Plain": ("", ""), "Instruction in both": (INSTRUCTION,) * 2, "In one": ("", INSTRUCTION)}
    print("Precision / recall\n\n| Edit |", " | ".join(settings), "|\n|---|---|---|---|")
    rng, half = random.Random(seed), len(texts) // 2
    for kind, edit in edits(texts, rng).items():
        cells = []
        for before_a, before_b in settings.values():
            true = found = 0
            for _ in range(5):
                mixed = rng.sample(texts, len(texts))
                a = [before_a + text for text in mixed[:half]]
                b = [before_b + text for text in [*map(edit, mixed[:half]), *mixed[half:]]]
                right = [i == j for i, j, _ in near_duplicates(a, b)]
                true, found = true + sum(right), found + len(right)
            cells.append(f"{true / max(1, found):.3f} / {true / (5 * half):.3f}")
        print(f"| {kind} |", " | ".join(cells), "|")


def speed(texts: list[str], seed: int, shape: str, rows: int) -> str:
    rng = random.Random(seed)
    kinds = edits(texts, rng)
    if shape == "20 words in all":
        words = rng.sample(sorted({word.lower() for word in " ".join(texts).split() if word.isalpha()}), 20)
        made = [" ".join(rng.choices(words, k=40)) for _ in range(2 * rows)]
    elif shape == "50 texts, repeated":
        made = rng.choices(texts[:50], k=2 * rows)
    elif shape == "edits of one text":
        made = [kinds["3 words changed"](texts[0]) for _ in range(2 * rows)]
    else:
        made = prose(texts, 2 * rows, rng)
    made[rows : rows + 1000] = map(kinds["case, numbers and 3 words"], made[:1000])
    made = [INSTRUCTION + text for text in made] if shape == "one template" else made
    start, pairs, true, matched = time.process_time(), 0, 0, set()
    for i, j, _ in near_duplicates(made[:rows], made[rows:]):
        pairs, true = pairs + 1, true + (i == j < 1000)
        matched.add(j)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    recall = true / 1000 if shape in SHAPES[:3] else len(matched) / rows  # there, every row is a copy
    return f"| {shape} | {rows:,} | {seconds:.1f} | {peak} | {pairs:,} | {recall:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("field")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--only", choices=("accuracy", "speed"))
    args = parser.parse_args()
    with args.path.open(encoding="utf-8") as file:
        texts = [json.loads(line)[args.field] for line in file if line.strip()]
    if args.only != "speed":
        accuracy(texts, args.seed)
    if args.only != "accuracy":
        print("\n| Rows | A side | CPU seconds | Peak MB | Pairs | Recall |\n|---|---|---|---|---|---|")
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # so that each peak is its own
            for shape in SHAPES:
                for rows in (10_000, 100_000):
                    print(pool.submit(speed, texts, args.seed, shape, rows).result(), flush=True)


if __name__ == "__main__":
    main()
