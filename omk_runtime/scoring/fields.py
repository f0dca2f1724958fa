"""An extractor that gets nine fields of ten right fails an exact match, and nobody learns which was wrong.

So each field is compared by itself, as slot accuracy does for a dialogue's state (Wu et al., ACL 2019).
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from omk_runtime.metrics.readings import Observed
from omk_runtime.scoring import answers, strict_json
from omk_runtime.scoring.folding import composed
from omk_runtime.scoring.scheme import clip

Path = tuple[str, ...]


def leaves(expected: dict[str, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each field, by its keys. A nested object gives its own fields, and a list is one field."""
    for key in sorted(expected):
        if isinstance(expected[key], dict) and expected[key]:
            yield from leaves(expected[key], (*path, key))
        else:
            yield (*path, key), expected[key]


def names(expected: dict[str, Any]) -> tuple[str, ...]:
    return tuple(".".join(path) for path, _ in leaves(expected))


def compare(found: Any, expected: dict[str, Any], *, normalize: bool) -> Observed:
    """The share of the expected fields that are right. A field that is absent counts as null."""
    if not isinstance(found, dict):
        return all_wrong(expected, f"not a JSON object: {_shown(found)}")
    wrong = {}
    for path, wanted in leaves(expected):
        value: Any = found
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if not is_same(value, wanted, normalize=normalize):
            wrong[".".join(path)] = f"is {'absent' if value is None else _shown(value)}, not {_shown(wanted)}"
    note = clip("; ".join(f"{name} {fault}" for name, fault in wrong.items()), 400)
    return Observed(1 - len(wrong) / len(names(expected)), note=note, wrong_fields=tuple(wrong))


def all_wrong(expected: dict[str, Any], note: str) -> Observed:
    return Observed(0.0, note=note, wrong_fields=names(expected))


def is_same(found: Any, wanted: Any, *, normalize: bool = False) -> bool:
    """A spreadsheet's cell has no type, so a text equals the number, list or null that it spells."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        keys = found.keys() | wanted.keys()
        return all(is_same(found.get(key), wanted.get(key), normalize=normalize) for key in keys)
    if isinstance(found, list | tuple) and isinstance(wanted, list | tuple):
        pairs = zip(found, wanted, strict=False)
        return len(found) == len(wanted) and all(is_same(*pair, normalize=normalize) for pair in pairs)
    if isinstance(found, str) and isinstance(wanted, str):
        if normalize:
            return answers.matches(found, [wanted])
        return composed(found.strip()) == composed(wanted.strip())
    if isinstance(found, str) or isinstance(wanted, str):
        with suppress(ValueError, strict_json.TooDeep):
            return strict_json.same(_spelled_by(found), _spelled_by(wanted))
        return False
    return strict_json.same(found, wanted)


def _spelled_by(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip()
    return strict_json.parse(text.lower() if text.lower() in ("true", "false") else text or "null")


def _shown(value: Any) -> str:
    return clip(strict_json.compact(value), 60)
