"""Checks that promptfoo scores otherwise than omk's assertions of like names do.

`omk import promptfoo` copies this file beside the suite, which calls them as custom assertions.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jsonschema_rs
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

# After the Penn Treebank: punctuation and endings such as n't are tokens, and 1,000 and 3.5 are one each.
_TOKEN = re.compile(
    r"""\.\.\.|--|n't\b|(?<=\w)'(?:s|m|d|ll|re|ve)\b|can(?=not\b)"""
    r"""|(?:(?!n't\b|--|\.\.\.|\.[\])}>"']*\s*$)[^\s;@#$%&?!()[\]{}<>",:']|[,:](?=\d)"""
    r"""|(?<=\w)'(?!(?:s|m|d|ll|re|ve)\b)(?=\w))+|\S"""
)


def rouge_n(output: str, sample: Any, assertion: dict[str, Any]) -> dict[str, Any]:
    """The F1 of the words that the output shares with the reference."""
    ours, theirs = (Counter(_TOKEN.findall(text.lower())) for text in (output, assertion["reference"]))
    shared = (ours & theirs).total()
    score = 2 * shared / (ours.total() + theirs.total()) if shared else 0.0
    return {"pass": score >= assertion["threshold"], "message": f"ROUGE-1 F1: {score:.3f}"}


def bleu(output: str, sample: Any, assertion: dict[str, Any]) -> dict[str, Any]:
    """BLEU-4 on the words between spaces, over as many orders as the output is long enough for."""
    words = output.lower().split()
    references = [text.lower().split() for text in assertion["values"] if text.strip()]
    score = 0.0
    if words and references:
        logs = []
        for n in range(1, min(4, len(words)) + 1):
            grams = _grams(words, n)
            shared = max((grams & _grams(one, n)).total() for one in references)
            logs.append(math.log(shared / grams.total() or 1e-7))
        nearest = min(map(len, references), key=lambda size: (abs(size - len(words)), size))
        score = math.exp(min(0, 1 - nearest / len(words)) + sum(logs) / len(logs))
    return {"pass": score >= assertion["threshold"], "message": f"BLEU: {score:.3f}"}


def contains_json(output: str, sample: Any, assertion: dict[str, Any]) -> bool:
    """Whether some object in the output fits the schema in `value`, if there is one."""
    schema = jsonschema_rs.validator_for(assertion.get("value") or {}, offline=True, validate_formats=True)
    return any(map(schema.is_valid, _objects(output)))


def _grams(words: list[str], n: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def _objects(text: str) -> Iterator[Any]:
    """Each outermost object. As in promptfoo, it may lack its quotes, or its closing braces at the end."""
    start = text.find("{")
    while start >= 0:
        found, end = None, start + 1
        with suppress(ValueError, TypeError, YAMLError, RecursionError):
            found, end = _object_at(text, start)
        if isinstance(found, dict):
            yield found
        start = text.find("{", end)


def _object_at(text: str, start: int) -> tuple[Any, int]:
    with suppress(ValueError):
        return json.JSONDecoder().raw_decode(text, start)
    depth, end = 0, len(text)
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            end = brace.end()
            break
    loose = YAML(typ="safe", pure=True).load(text[start:end] + "}" * depth)
    return json.loads(json.dumps(loose, default=str)), end
