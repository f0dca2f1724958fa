"""Places inside nested data."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from omk_runtime.errors import InputError

_INDEX = re.compile("0|[1-9][0-9]{0,17}")


@contextmanager
def within(*key: str | int) -> Iterator[None]:
    """Errors raised inside are about a value under `key`."""
    try:
        yield
    except InputError as error:
        error.key = (*key, *error.key)
        raise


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
