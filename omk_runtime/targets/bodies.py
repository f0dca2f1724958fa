"""An app's `body` is rendered when the suite is sealed, but a conversation's messages come only as it runs.

So the template is rendered with a blank for each such value, and `fill_blanks` fills them in for each turn.
"""

import re
from collections.abc import Mapping
from typing import Any

from omk_runtime.targets.mocks import as_text

LATE = ("messages", "conversation_id", "attachments")  # and, in a conversation, `input`
_MARK = "omk-blank-7c1e94b2-"
_BLANK = re.compile(f"{_MARK}(input|{'|'.join(LATE)})")


def blank(name: str) -> str:
    return _MARK + name


def blanks_in(body: Any) -> set[str]:
    return set(_BLANK.findall(as_text(body)))


def fill_blanks(body: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(body, dict):
        return {name: fill_blanks(each, values) for name, each in body.items()}
    if isinstance(body, list):
        return [fill_blanks(each, values) for each in body]
    if not isinstance(body, str):
        return body
    if whole := _BLANK.fullmatch(body):
        return values[whole[1]]
    return _BLANK.sub(lambda found: as_text(values[found[1]]), body)
