"""Text from outside, made safe to store and to print."""

import json
import re
from typing import Any

import msgspec

REDACTED = "[redacted]"  # what stands in for a key

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def well_formed(text: str) -> str:
    """Replace each lone surrogate, which no file or digest can hold, with U+FFFD."""
    return _SURROGATE.sub("\ufffd", text)


def load_json(data: bytes | str) -> Any:
    """Parse JSON in which a string may hold an escaped lone surrogate. Raises ValueError."""
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        return json.loads(well_formed(json.dumps(json.loads(data), ensure_ascii=False)))


def printable(text: str) -> str:
    """Spell out each control character but newline and tab, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], well_formed(text))
