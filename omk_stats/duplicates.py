"""Texts that are copies of each other, give or take a few words, found in near linear time.

A text becomes a string with one character for each word. MinHash signatures (Broder 1997), sorted as in an
LSH forest (Bawa, Condie and Ganesan 2005), propose a few partners for each text, and an alignment decides.
"""

import re
import sys
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from hashlib import blake2b
from itertools import compress, count, cycle, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel, Levenshtein

SIMILAR = 0.75  # the share of their words that two copies have in common, in order
CLASH = 0.33  # the share of their own words, those outside boilerplate, in which they may disagree
PASSAGE = 5  # this many words in one place are new content, not an edit
WINDOW, COMMON = 6, 8  # boilerplate is this many words on end, in this many distinct texts (or all of 6)
HASHES, ALL_PAIRS = 48, 100

Array = NDArray[Any]

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
_DENSE = re.compile(f"[{_UNSPACED}]")
_NUMBER = re.compile(r"\d+(?:[.,\u066b\u066c]\d+)*")
_TABLE = re.compile(r"\d+(?:[\W_]+\d+){7}")
_ODD = 0x9E3779B97F4A7C15


class _Text(NamedTuple):
    words: str
    own: str  # the words outside boilerplate
    is_own: bytes  # for each of `words`
    width: int  # how many of `words` make a word of the language


def near_duplicates(a: Sequence[str], b: Sequence[str] | None = None) -> Iterator[tuple[int, int, float]]:
    """Copies, as an index in `a`, an index in `b` (or a later one in `a`) and a similarity of up to 1.

    Where many texts are all alike, not every pair is given: each of them gets a partner in the other
    sequence or, without `b`, the pairs connect them. Blank texts match nothing.
    """
    texts, in_a, in_b = _distinct(a, b or ())
    left, right = (np.array([bool(rows) for rows in side]) for side in (in_a, in_a if b is None else in_b))
    if not (left.any() and right.any()):
        return
    proposed = _propose([text.own or text.words for text in texts], left, right, HASHES)
    if any(text.own != text.words for text in texts):  # a text that is copied often looks like boilerplate
        proposed = np.append(proposed, _propose([text.words for text in texts], left, right, HASHES // 4))
    for one, rows in enumerate(in_a):
        pairs = ((rows[0], j) for j in rows[1:]) if b is None else _partners(rows, in_b[one], a, b)
        yield from ((i, j, 1.0) for i, j in pairs)
    for pair in _unique(proposed):
        one, other = divmod(int(pair), len(texts))
        if (b is not None or one < other) and (similarity := _similarity(texts[one], texts[other])):
            if b is None:
                yield in_a[one][0], in_a[other][0], similarity
            else:
                yield from ((i, j, similarity) for i, j in _partners(in_a[one], in_b[other], a, b))
                for rows in (in_a[one], in_b[other]):
                    if len(rows) ** 2 > ALL_PAIRS:
                        del rows[1:]  # each has a partner now, so the first can stand for them all


def _partners(xs: list[int], ys: list[int], a: Sequence[str], b: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Every pair or, if they are many, a partner for each row: its exact copy, if it has one."""
    if len(xs) * len(ys) <= ALL_PAIRS:
        return product(xs, ys)
    in_a, in_b = {a[i]: i for i in xs}, {b[j]: j for j in ys}
    pairs = {i: in_b.get(a[i], j) for i, j in zip(xs, cycle(ys))}
    rest = set(ys).difference(pairs.values())
    return iter([*pairs.items(), *((in_a.get(b[j], xs[0]), j) for j in ys if j in rest)])


@cache
def _folding() -> dict[int, str | None]:
    """Drops what is optional or unseen, and puts spaces around whatever counts as a word."""
    table: dict[int, str | None] = {}
    for point in (*range(0x20000), *range(0xE0000, 0xE01F0)):
        char = chr(point)
        kind = unicodedata.category(char)
        # Accents and the vowel points of Hebrew and Arabic come and go. The marks of Indic scripts spell.
        if (kind == "Mn" and not 0x900 <= point < 0xFE00) or kind == "Cf" or char in "'’ʼ\u0640":
            table[point] = " " if char == "\u200b" else None
        elif kind[0] in "PZ" or kind in ("Cc", "Sm", "Sc", "Sk"):
            table[point] = " "
        elif kind == "So" or (kind[0] == "L" and _DENSE.match(char)):
            table[point] = f" {char} "
    return table | {point: f" {chr(point)} " for point in range(0x20000, 0x323B0)}


def _words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKD", text.replace("´", "'")).upper().casefold()
    # In a table of numbers, or where there is nothing else, the numbers are the content.
    if not _TABLE.search(text) and any(map(str.isalpha, text)):
        text = _NUMBER.sub(" 0 ", text)
    words = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", text)).translate(_folding()).split()
    return words or text.split()


def _distinct(a: Sequence[str], b: Sequence[str]) -> tuple[list[_Text], list[list[int]], list[list[int]]]:
    """The texts that differ in more than form, and for each its rows in `a` and in `b`."""
    letters = defaultdict[str, str](map(chr, cycle(range(1, sys.maxunicode))).__next__)
    seen = defaultdict[bytes, int](count().__next__)
    coded, widths = list[str](), list[int]()
    rows: tuple[list[list[int]], list[list[int]]] = [], []
    for side, texts in zip(rows, (a, b), strict=True):
        for index, text in enumerate(texts):
            if words := _words(text):
                joined = "".join(words)
                key = " ".join(words) if re.search("[1-9]", joined) else joined  # 1 23 is not 12 3
                at = seen[blake2b(key.encode(errors="surrogatepass"), digest_size=16).digest()]
                if at == len(coded):
                    coded.append("".join(map(letters.__getitem__, words)))
                    widths.append(2 if len(joined) < 2 * len(words) and _DENSE.search(joined) else 1)
                    rows[0].append([])
                    rows[1].append([])
                side[at].append(index)
    marked = zip(coded, _own(coded), widths, strict=True)
    return [_Text(x, "".join(compress(x, own)) if 0 in own else x, own, n) for x, own, n in marked], *rows


def _batches(texts: list[str], width: int) -> Iterator[tuple[Array, Array, Array]]:
    """For some texts at a time: the words, a hash of the `width` words from each on, and where texts start.

    Each text has `width - 1` zeros before it, so that its first and last words are in as many windows as any.
    """
    sizes = np.array([len(text) + width - 1 for text in texts], np.int64)
    gap = "\0" * (width - 1)
    for part in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(sizes.cumsum() >> 16)) + 1):
        data = gap.join(["", *(texts[i] for i in part), ""]).encode("utf-32-le", "surrogatepass")
        words = np.frombuffer(data, "<u4")
        hashes = np.zeros(len(words) - width + 1, np.uint64)
        for shift in range(width):
            hashes = (hashes + words[shift : shift + len(hashes)]) * np.uint64(_ODD)
            hashes ^= hashes >> np.uint64(29)
        yield words, hashes, sizes[part].cumsum() - sizes[part]


def _shares(texts: list[str]) -> Array:
    """The frequency of each word."""
    counts = np.zeros(sys.maxunicode, np.int64)
    for words, _, _ in _batches(texts, 1):
        np.add.at(counts, words, 1)
    return counts / max(1, int(counts.sum()))


def _own(texts: list[str]) -> Iterator[bytes]:
    """For each text, which of its words are in no window that far more texts share than chance explains."""
    if not texts:
        return
    total, filled, common = sum(map(len, texts)), 0, min(COMMON, max(6, len(texts)))
    windows = np.empty(total + WINDOW * len(texts), np.uint64)
    for _, hashes, starts in _batches(texts, WINDOW):
        text = np.repeat(np.arange(len(starts), dtype=np.uint64), np.diff(starts, append=len(hashes)))
        tagged = np.sort(hashes << np.uint64(16) | text)
        once = tagged[np.append(True, tagged[1:] != tagged[:-1])] >> np.uint64(16)
        windows[filled : filled + len(once)] = once
        filled += len(once)
    windows = windows[:filled]
    windows.sort()
    shares = _shares(texts)
    shares[0] = 1
    for words, hashes, starts in _batches(texts, WINDOW):
        chance = np.full(len(hashes), float(total))
        for shift in range(WINDOW):
            chance *= shares[words[shift : shift + len(hashes)]]
        keys, back = np.unique(hashes & np.uint64(2**48 - 1), return_inverse=True)
        found = (windows.searchsorted(keys, "right") - windows.searchsorted(keys))[back]
        own = (np.convolve(found >= common + 3 * chance.round(), np.ones(WINDOW)) == 0).tobytes()
        yield from (own[i + WINDOW - 1 : j] for i, j in pairwise([*starts, len(hashes)]))


def _signatures(texts: list[str]) -> Array:
    width, chance = 2, float(np.square(_shares(texts)).sum())
    while width < 12 and chance**width * sum(map(len, texts)) > 0.1 * len(texts):
        width += 1  # in a small vocabulary, unrelated texts share their short phrases
    factors = [np.uint32(zlib.crc32(b"%d" % seed) | 1) for seed in range(HASHES)]
    parts = []
    for _, hashes, starts in _batches(texts, width):
        short = hashes.astype(np.uint32)
        least = np.stack([np.minimum.reduceat(short * factor, starts) for factor in factors], axis=1)
        parts.append((least ^ least >> 16).astype(np.uint16))
    return np.concatenate(parts)


def _propose(texts: list[str], left: Array, right: Array, sorts: int) -> Array:
    """The likeliest partners on the other side for each text, as `left * len(texts) + right`."""
    n, signatures = len(texts), _signatures(texts)
    keep, reach = min(20, max(3, 300_000 // n)), min(8, max(1, 50_000 // n))
    kept = chain = np.empty(0, np.int64)  # each is a pair, then six bits for how many hashes differ
    for first in range(sorts):
        order = np.lexsort([signatures[:, (first + k) % HASHES] for k in (3, 2, 1, 0)])
        found = [kept]
        for mine, theirs, flip in ((left, right, False), (right, left, True)):
            here, there = np.flatnonzero(mine[order]), np.flatnonzero(theirs[order])
            before, after = there.searchsorted(here) - 1, there.searchsorted(here, "right")
            for at in (at for step in range(reach) for at in (before - step, after + step)):
                x, y = order[here], order[there[at.clip(0, len(there) - 1)]]
                near = (signatures[x, first] == signatures[y, first]) & (x != y)
                x, y = (y[near], x[near]) if flip else (x[near], y[near])
                differ = np.count_nonzero(signatures[x] != signatures[y], axis=1)
                found.append(((x * n + y) << 6 | differ)[differ <= HASHES * 0.85])
        kept = np.concatenate(found)
        if first == 0:
            chain = kept  # the best partners alone could leave a large group in islands
        if len(kept) > 2_000_000 or first == sorts - 1:
            kept = _unique(kept)
            best = np.zeros(len(kept), bool)
            for text in np.divmod(kept >> 6, n):
                order = np.argsort(text << 6 | kept & 63, kind="stable")
                best[order] |= np.arange(len(kept)) - text[order].searchsorted(text[order]) < keep
            kept = kept[best]
    return np.concatenate([kept, chain]) >> 6


def _unique(values: Array) -> Array:
    values = np.sort(values)  # many times faster than np.unique
    return np.compress(np.diff(values, prepend=-1), values)


def _similarity(x: _Text, y: _Text) -> float:
    """The share of words in common, or 0 if these are no copies."""
    passage = PASSAGE * max(x.width, y.width)
    if min(len(x.own), len(y.own)) >= passage and (own := _alike(x.own, y.own, b"", b"", passage)):
        return own  # whatever instruction each comes with
    return _alike(x.words, y.words, x.is_own, y.is_own, passage)


def _alike(x: str, y: str, own_x: bytes, own_y: bytes, passage: int) -> float:
    if not (similarity := Indel.normalized_similarity(x, y, score_cutoff=SIMILAR - 1e-6)):
        return 0.0
    clash = gone = new = i = j = 0
    for p, q, size in Levenshtein.editops(x, y, score_hint=32).as_matching_blocks():
        if size < 3 and p + size < len(x) and p + q and not own_x.count(0, p, p + size):
            continue  # a word or two in common does not end a difference
        distance = Indel.distance(x[i:p], y[j:q])
        if distance >= max(2 * passage - 1, (p - i + q - j) / 2):
            gone, new = gone + p - i, new + q - j
        if min(gone, new) > 1:
            return 0.0  # one frame around two different passages
        # Rows of a template disagree in the same slot. Copies of one text stray from it in different places.
        if own_x.count(1, i, p) and own_y.count(1, j, q):
            clash += distance
        i, j = p + size, q + size
    return similarity if clash <= CLASH * (own_x.count(1) + own_y.count(1)) else 0.0
