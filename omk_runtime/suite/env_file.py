"""Keys are often kept in a `.env` file beside the suite. A variable that is really set wins over it."""

import os
from pathlib import Path

from dotenv import dotenv_values

from omk_runtime.errors import InputError

_loaded: dict[str, str] = {}  # what the last suite's file set, which must not pass for the real environment


def load_env_file(root: Path) -> None:
    for name, earlier in _loaded.items():
        if os.environ.get(name) == earlier:
            del os.environ[name]
    _loaded.clear()
    path = root / ".env"
    try:
        values = dotenv_values(path, encoding="utf-8-sig") if path.is_file() else {}
        # An empty variable counts as unset: that is what CI gives for a secret that is missing.
        for name, value in values.items():
            if value and not os.environ.get(name):
                os.environ[name] = _loaded[name] = value
    except OSError as error:
        raise InputError(
            f"cannot be read: {error.strerror}", "check its permissions", place=str(path)
        ) from None
    except ValueError:
        raise InputError("is not UTF-8 text", "save it as UTF-8", place=str(path)) from None
