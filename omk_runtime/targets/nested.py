"""Places inside nested data."""

import re
from typing import Any

from omk_runtime.errors import InputError

_INDEX = re.compile("0|[1-9][0-9]{0,17}")


class within:
    """Errors raised inside are about a value under `key`. It is a class because every row enters several."""

    def __init__(self, *key: str | int) -> None:
        self._key = key

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, InputError):
            error.key = (*self._key, *error.key)


def resolve(value: Any, pointer: str) -> Any:
    """The value at an RFC 6901 pointer. Raises LookupError."""
    for part in pointer.split("/")[1:]:
        if isinstance(value, dict):
            value = value[part.replace("~1", "/").replace("~0", "~")]
        elif isinstance(value, list | tuple) and _INDEX.fullmatch(part):
            value = value[int(part)]
        else:
            raise LookupError(pointer)
    return value
