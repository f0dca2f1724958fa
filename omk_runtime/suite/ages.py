"""How old an answer may be, as a suite or a command writes it."""

import re

from omk_runtime.errors import InputError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def read_age(text: str) -> float:
    """In seconds. Raises InputError."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip())
    if not found or not float(found[1]):
        raise InputError(f"`{text}` is not an age", "write it as in `7d`, `12h` or `30m`")
    return float(found[1]) * _UNITS[found[2]]
