"""A function from a script or a notebook may have no file to digest, or for a worker to import.

Such a function is pickled for the worker. Its digest is taken from its bytecode and the values that it
uses, since the pickle's own bytes vary from one process to the next.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from omk_runtime.errors import InputError
from omk_runtime.plan.targets import Code
from omk_runtime.user_code.sources import digest_files, is_local, module_files, with_imports
from omk_stats.records import digest

_BOOKKEEPING = {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "__module__", "_abc_impl"}
# pydantic derives these from a class's fields and methods, and puts addresses in them.
_BOOKKEEPING |= {
    f"__pydantic_{name}__"
    for name in ("core_schema", "validator", "serializer", "decorators", "parent_namespace")
}


def pickle_object(function: Callable[..., Any]) -> bytes:
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        fix = "make clients, locks and open files inside the function, or move it to a file of its own"
        raise InputError(f"`{_name(function)}` cannot be sent to a worker process: {error}", fix) from error


def seal_object(function: Callable[..., Any], root: Path) -> Code:
    """A worker imports what has a file, and is sent the rest. The digest covers both."""
    file = _importable_file(function)
    if file and file.suffix == ".py" and is_local(file) and isinstance(function, FunctionType):
        ref = f"{os.path.relpath(file, root.resolve())}:{function.__qualname__}"
        return Code(ref, digest_files(with_imports(file, root), root))
    pickle_object(function)
    contents = _ObjectDigester()
    described = contents.describe(function)
    files = [each for file in contents.files if is_local(file) for each in with_imports(file, root)]
    return Code(f"<{_name(function)}>", digest([described, digest_files(files, root)]))


def _name(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _importable_file(value: Any) -> Path | None:
    """The file from which another process could import this function or class by its name."""
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    found: Any = module
    for part in getattr(value, "__qualname__", "?").split("."):
        found = getattr(found, part, None)
    if module is None or module.__name__ == "__main__" or found is not value:
        return None
    return Path(getattr(module, "__file__", None) or os.__file__).resolve()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


class _ObjectDigester:
    """A digest of what a pickle holds. A pickle itself varies with addresses, lines and hash seeds."""

    def __init__(self) -> None:
        self.files: set[Path] = set()
        self._seen: dict[int, tuple[object, str]] = {}  # each value is kept, so that its id stays its own

    def describe(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str, bytes, bytearray):
            return hashlib.sha256(ascii(value).encode()).hexdigest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            parts = [self.describe(part) for part in self._parts(value)]
            ordered = sorted(parts) if isinstance(value, set | frozenset) else parts
            self._seen[id(value)] = value, digest([type(value).__name__, *ordered])
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple, set, frozenset):
            return list(value)
        if isinstance(value, dict | type(type.__dict__)):
            return list(value.items())
        if isinstance(value, ModuleType):
            self.files.update(Path(file) for file in [getattr(value, "__file__", None)] if file)
            return [value.__name__]
        if file := _importable_file(value):
            self.files.add(file)
            return [value.__module__, value.__qualname__]
        if isinstance(value, CodeType):
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags & 0x28C  # *, ** and async
            return [
                value.co_code,
                value.co_consts,
                value.co_names,
                value.co_varnames,
                value.co_exceptiontable,
                counts,
            ]
        if isinstance(value, FunctionType):
            names, space = dict.fromkeys(_names(value.__code__)), value.__globals__
            folders = [folder for entry in sys.path if is_local(folder := Path(entry).absolute())]
            for name in names.keys() - space.keys():  # any of these may be imported inside the function
                self.files.update(module_files(name, folders))
            used = {name: space[name] for name in names if name in space}
            return [
                value.__code__,
                value.__defaults__,
                value.__kwdefaults__,
                value.__closure__,
                vars(value),
                used,
            ]
        if isinstance(value, type):
            members = sorted(item for item in vars(value).items() if item[0] not in _BOOKKEEPING)
            return [value.__name__, value.__bases__, members]
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        try:
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except TypeError:  # part of a class's machinery, which the pickle leaves out too
            return []
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]] + [type(value)]
