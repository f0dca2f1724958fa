"""A judge is checked against human ratings, which oh-my-knowledge keeps in a folder of YAML files.

`read_gold` reads such a folder, and refuses a sample that is rated twice or a score that is off the scale.
"""

from pathlib import Path
from typing import NamedTuple

from omk_runtime.errors import InputError
from omk_runtime.suite.source import Source
from omk_runtime.suite.typed import build
from omk_runtime.suite.values import as_text
from omk_stats.records import Record


class Rating(Record, frozen=True):
    sample_id: str
    score: float
    reason: str = ""


class _Scale(Record, frozen=True):
    min: float = 1.0
    max: float = 5.0


class Gold(NamedTuple):
    ratings: dict[str, Rating]  # by sample id
    annotator: str
    scale: tuple[float, float]


def read_gold(folder: Path) -> Gold:
    """The ratings in a folder of YAML files, or in one such file."""
    files = [folder] if folder.is_file() else sorted(folder.glob("[!.]*.y*ml"))
    found: dict[str, tuple[Rating, str]] = {}
    about, annotator, scale = "", "", _Scale()
    for source in (Source(file) for file in files):
        with source.located("annotations"):
            for index, rating in enumerate(build(source.tree.get("annotations") or [], tuple[Rating, ...])):
                if rating.sample_id in found:
                    cause = f"`{rating.sample_id}` is rated here and at {found[rating.sample_id][1]}"
                    raise InputError(cause, "keep one rating", key=(index,))
                found[rating.sample_id] = rating, source.place(("annotations", index))
        if isinstance(metadata := source.tree.get("metadata"), dict):
            with source.located("metadata"):
                if about:
                    raise InputError(f"there is also `metadata` at {about}", "keep one")
                about, annotator = source.place(("metadata",)), as_text(metadata.get("annotator") or "")
            with source.located("metadata", "scale"):
                scale = build(metadata.get("scale") or {}, _Scale)
    if not found:
        raise InputError(
            f"there are no ratings in {folder}",
            "give it a YAML file with `annotations: [{sample_id, score}]`",
        )
    for rating, place in found.values():
        if not scale.min <= rating.score <= scale.max:
            cause = f"the score {rating.score:g} is outside {scale.min:g} to {scale.max:g}"
            raise InputError(cause, "correct it, or set `scale: {min, max}` in `metadata`", place=place)
    return Gold({name: rating for name, (rating, _) in found.items()}, annotator, (scale.min, scale.max))
