"""A row can look sound and still not reach a model as its author meant.

It may name a file that omk would send by name, or keep part of the question in a column that no prompt
uses. The run would be paid for and scored all the same, so such a row is refused or noted.
"""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.suite.paths import opened
from omk_runtime.suite.readers.chats import looks_like_chat, looks_like_parts, read_parts
from omk_runtime.suite.readers.upstream import Note
from omk_runtime.suite.values import as_text
from omk_runtime.targets.nested import within

_FILE_URL = re.compile(r"\s*file://[^\n]+\s*")
_DATA_URL = re.compile(r"\s*data:(image|audio|video|application/pdf)[\w/+.*-]*;base64,")
_MEDIA_FILE = re.compile(r"\.(png|jpe?g|gif|webp|pdf|wav|mp3|mp4)\b", re.IGNORECASE)
_IMAGES = ("image", "images", "image_url", "image_path", "image_file", "attachment")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_QUESTION = (
    "choices",
    "options",
    "endings",
    "option_a",
    "choice_a",
    "instruction",
    "passage",
    "system_prompt",
)


def refuse_file_url(column: str, value: Any) -> None:
    """omk reads no file that a cell names: a dataset from elsewhere could name one that holds keys."""
    if isinstance(value, str) and _FILE_URL.fullmatch(value):
        cause = f"`{value.strip()[:200]}` would be sent as it is, not read as a file"
        fix = "put the file's text in the cell; for promptfoo's tests, `omk import promptfoo` does so"
        raise InputError(cause, fix, key=(column,))


def check_sent(column: str, value: Any, folder: Path) -> None:
    """Refuse a value that a model would get as the name or the code of a file."""
    refuse_file_url(column, value)
    with within(column):
        if isinstance(value, str):
            if found := _DATA_URL.match(value):
                raise _not_attached(f"a `data:` URL of the type `{found[1]}` would be sent as text", column)
            if _MEDIA_FILE.search(value[-5:]) and os.path.isfile(folder / value):  # noqa: PTH113
                raise _not_attached(f"only the name of the file {value} would be sent", column)
        parts = opened(value)
        if column != "input" and looks_like_parts(parts) and read_parts(parts).get("attachments"):
            raise InputError(
                "the files in these parts would be sent as text", f"add `columns: {{input: {column}}}`"
            )


def check_unsent(fields: Mapping[str, Any], used: Collection[str], folder: Path) -> None:
    """Refuse a row whose question is about an image that no target would get."""
    for column, value in fields.items():
        if not value or column in used:
            continue
        if column in _IMAGES:
            text = as_text(value)
            is_image = bool(_MEDIA_FILE.search(text)) or ";base64," in text or "://" in text
        else:  # a PDF is more often where the answer came from
            is_image = column != "id" and isinstance(value, str) and _is_image_file(value, folder)
        if is_image:
            with within(column):
                raise _not_attached("no target would get this image", column)


def _is_image_file(name: str, folder: Path) -> bool:
    return name[-5:].lower().endswith(_IMAGE_SUFFIXES) and os.path.isfile(folder / name)  # noqa: PTH113


def _not_attached(cause: str, column: str) -> InputError:
    return InputError(cause, f"attach it, with `columns: {{attachments: {column}}}`, and ask in the `prompt`")


def check_json_input(given: Any, note: Note) -> None:
    """For an input that a model gets as JSON text, where it looks meant as something else."""
    if isinstance(given, list) and given and all(isinstance(item, str) for item in given):
        note(
            "an `input` that is a list of texts goes to a model as one JSON text, and not as turns; "
            "for a reply to each, name its column as `turns`"
        )
    if isinstance(given, dict) and looks_like_chat(given.get("messages")):
        raise InputError(
            "this holds a chat under `messages`, which a model would get as one JSON text, replies and all",
            "add `.messages` to the name of its column, as in `columns: {input: input.messages}`",
            key=("input",),
        )


def note_unsent(columns: Collection[str], used: Collection[str], note: Note) -> None:
    lettered = ["a"] if {"a", "b", "c"} <= {*columns} else []
    for column in *_QUESTION, "system", *lettered:
        if column in columns and column not in used:
            note(
                f"no prompt uses the column `{column}`, so no target sees it; "
                f"if it is part of the question, name {{{{ {column} }}}} in `prompt`"
            )
    if "tools" in columns and "tools" not in used:
        note("the column `tools` offers a model no tools; list them under the target's `tools`")
