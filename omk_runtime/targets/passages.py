"""Functions, commands, apps and logs all say what they retrieved, and each has its own form of passage."""

from typing import Any

from omk_runtime.plan.samples import Passage
from omk_runtime.targets.mocks import as_text

_TEXT_KEYS = ("text", "content", "page_content")  # ours, Haystack's and LangChain's


def read_passages(value: Any) -> tuple[Passage, ...]:
    """From a list of texts or of `{id, text}`, or from one of those alone. Raises ValueError."""
    return tuple(map(_passage, value if isinstance(value, list) else [value]))


def _passage(item: Any) -> Passage:
    if isinstance(item, str):
        return Passage(item)
    if type(item) is int:
        return Passage("", str(item))
    if isinstance(item, dict):
        text = next((item[key] for key in _TEXT_KEYS if isinstance(item.get(key), str)), None)
        if text is not None or item.get("id") is not None:
            return Passage(text or "", None if item.get("id") is None else as_text(item["id"]))
    raise ValueError(f"a passage is a text or {{id, text}}, and not {as_text(item)[:80]}")
