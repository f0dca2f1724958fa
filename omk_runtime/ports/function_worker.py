"""A user's function needs a process where it can print, import and fail without disturbing omk.

This script is that process, and imports nothing of omk's. It reads lines of JSON: first the function to
load, then one call on each line. It answers each with one line, `[status, value, variables]`. The status
is `ok`, `error`, or `unfit` if the function's parameters leave out a part of the sample. The variables are
those that the user's code has set, since they may be keys.
"""

import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Awaitable, Callable, Iterable
from functools import cache, reduce
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any


def is_local(file: str, folders: Iterable[str]) -> bool:
    return file.startswith(tuple(folders)) and f"{os.sep}lib{os.sep}python3" not in file


def guard_imports(folders: list[str], barred: list[str]) -> None:
    """Python's cache misses an edit that keeps a file's size and second. The digest does not.

    `barred` is the working tree, for a function that must run as of a commit.
    """
    cached = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, name: str) -> Any:
        if is_local(self.path, barred):
            raise RuntimeError(f"{self.path} is the working tree's, and this target has a `ref`")
        fresh = is_local(self.path, folders)
        return self.source_to_code(self.get_data(self.path), self.path) if fresh else cached(self, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def load(setup: dict[str, Any]) -> Any:
    guard_imports(setup["local"], setup["barred"])
    sys.path[:] = dict.fromkeys(setup["path"] + sys.path)
    if setup["pickle"]:
        import pickle

        return pickle.loads(bytes.fromhex(setup["pickle"]))
    name, file = setup["module"], setup["file"]
    if file and (name in sys.modules or not name.replace(".", "_").isidentifier()):
        spec = importlib.util.spec_from_file_location("_omk_function", file)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(name)
    return reduce(getattr, setup["name"].split("."), module)


def keywords(function: Callable[..., Any], offered: list[str]) -> list[str]:
    """Which of the offered fields the function asks for after its first parameter."""
    import inspect

    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        names = [name for name in offered if name != parameters[0].name]
    else:
        names = [each.name for each in parameters[1:] if each.name in offered]
    try:
        signature.bind(None, **dict.fromkeys(names))
    except TypeError as error:
        raise TypeError(f"{error}; it is passed the input, and by name any of {', '.join(offered)}") from None
    return names


def left_out(names: list[str], given: dict[str, Any]) -> str | None:
    """A function that never saw the image or the earlier turns would still answer, and be scored."""
    if "attachments" in given and {"attachments", "messages"}.isdisjoint(names):
        return "a sample has attachments: give the function a parameter `attachments`"
    if "conversation_id" in given and {"conversation_id", "messages", "prompt"}.isdisjoint(names):
        return "a sample is a conversation: give the function a parameter `messages` or `conversation_id`"
    return None


def call_target(function: Callable[..., Any], names: list[str], given: dict[str, Any]) -> Any:
    """Only some samples have attachments or a conversation, and a parameter for one needs a value in all."""
    import inspect

    absent: dict[str, Any] = {"attachments": [], "conversation_id": None}
    if asked := (absent.keys() & names) - given.keys():
        given |= {name: absent[name] for name in asked & inspect.signature(function).parameters.keys()}
    return function(given["input"], **{name: given[name] for name in names if name in given})


def call_grader(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    """Each parameter gets the value of its name or, if it has another name, the value at its position."""
    import inspect

    in_order = [name for name in ("output", "sample", "assertion") if name in given]
    args, named, left = list[Any](), dict[str, Any](), dict(given)
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        # A scorer's parameter with a default, such as a threshold, is its own.
        is_own = at > 0 and each.default is not each.empty and "assertion" not in given
        name = each.name if each.name in given or is_own or at >= len(in_order) else in_order[at]
        if each.kind is each.VAR_POSITIONAL:
            args += [left.pop(name) for name in in_order[at:] if name in left]
        elif each.kind is each.VAR_KEYWORD:
            named |= left
        elif each.kind is each.KEYWORD_ONLY:
            named |= {each.name: left.pop(each.name)} if each.name in left else {}
        elif name in given or each.default is not each.empty:
            args.append(given.get(name, each.default))
            left.pop(name, None)
        else:
            raise TypeError(
                f"omk has nothing for the parameter `{name}`; it passes any of {', '.join(given)}"
            )
    return function(*args, **named)


def uses_trio(function: Any, folders: Iterable[str]) -> bool:
    """Look for one of the two libraries in the function, then in its module, then in local modules."""
    while not hasattr(function, "__code__") or hasattr(function, "__wrapped__"):
        inner = getattr(function, "__wrapped__", None) or getattr(function, "func", None)
        if inner is None:
            function = type(function).__call__
            break
        function = inner
    space = getattr(function, "__globals__", {})
    names = function.__code__.co_names if hasattr(function, "__code__") else ()
    own = [space.get(name, sys.modules.get(name)) for name in names]
    own += [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    local = [
        value
        for module in list(sys.modules.values())
        if is_local(str(getattr(module, "__file__", "")), folders)
        for value in vars(module).values()
    ]
    for values in own, list(space.values()), local:
        homes = [v.__name__ if isinstance(v, ModuleType) else getattr(v, "__module__", "") for v in values]
        if len(found := {str(home).partition(".")[0] for home in homes} & {"trio", "asyncio"}) == 1:
            return "trio" in found
    return False


@cache
def asyncio_runner() -> Any:
    """One loop for all calls, so that a client made at import keeps working."""
    import asyncio

    return asyncio.Runner()


async def wait(result: Awaitable[Any]) -> Any:
    return await result


def as_json_data(value: Any) -> Any:
    """numpy's numbers, bools and arrays, and PyTorch's tensors, know their plain forms."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def format_error(error: BaseException) -> str:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if f.filename != __file__ and "importlib" not in f.filename]
    return "".join([*report.format_exception_only(), *report.stack.format()]).rstrip()


def main() -> None:
    # The protocol moves to descriptors of its own, where no print, C library or child can reach it.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    told = dict(os.environ)

    def answer(status: str, value: Any) -> None:
        variables = {}
        if status != "ok" or value is None or len(os.environ) != len(told):  # comparing them takes long
            variables = dict(os.environ.items() - told.items())
            told.update(variables)
        try:
            line = json.dumps(
                [status, value, variables], ensure_ascii=False, allow_nan=False, default=as_json_data
            )
        except (TypeError, ValueError, RecursionError) as error:
            line = json.dumps(
                ["error", f"the return value is neither text nor JSON data: {error}", variables]
            )
        answers.write(line.encode(errors="backslashreplace") + b"\n")
        answers.flush()

    setup, root = json.loads(requests.readline()), os.getcwd()  # noqa: PTH109
    try:
        function = load(setup)
        if not callable(function):
            raise TypeError(f"{setup['name']} is not a function")
        names = keywords(function, setup["fields"]) if setup["fields"] else None
    except BaseException as error:
        return answer("error", format_error(error))
    answer("ok", None)
    on_trio = None
    for line in requests:
        cwd, given = json.loads(line)
        if names is not None and (problem := left_out(names, given)):
            answer("unfit", problem)
            continue
        try:
            os.chdir(cwd or root)
            if names is None and isinstance(given, dict):
                result = call_grader(function, given)
            elif names is None:
                result = function(*given)
            else:
                result = call_target(function, names, given)
            if isinstance(result, Awaitable):
                on_trio = uses_trio(function, setup["local"]) if on_trio is None else on_trio
                if on_trio:
                    result = importlib.import_module("trio").run(wait, result)
                else:
                    result = asyncio_runner().run(wait(result))
        except BaseException as error:
            answer("error", format_error(error))
        else:
            answer("ok", result)
    return None


if __name__ == "__main__":
    main()
