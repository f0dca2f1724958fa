"""omk from Python.

import omk_runtime as omk

result = omk.run("omk.yaml")
result.assert_passed()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from omk_runtime.api import Mismatch, Result, Suite, load, read, resume, run, run_async, verify
    from omk_runtime.errors import InputError

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Mismatch",
    "Result",
    "Suite",
    "load",
    "read",
    "resume",
    "run",
    "run_async",
    "verify",
]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line and the workers start without the whole runtime.
    if name in __all__:
        return getattr(
            import_module("omk_runtime.errors" if name == "InputError" else "omk_runtime.api"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
