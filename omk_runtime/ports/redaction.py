"""The user's code may put a key anywhere in what it returns, so each text of its answer is scrubbed."""

from collections.abc import Callable
from typing import Any

import msgspec

from omk_runtime.core.ports import Failure, Reply
from omk_runtime.secrets import Secrets


def scrub(answer: Reply | Failure, secrets: Secrets) -> Reply | Failure:
    if isinstance(answer, Failure):
        return msgspec.structs.replace(answer, message=secrets.scrub(answer.message))
    try:
        return msgspec.convert(_each_text(msgspec.to_builtins(answer), secrets.scrub_reply), Reply)
    except RecursionError:
        return Failure("crashed", "the trace is nested too deeply to store", billed=True)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list | tuple):
        return [_each_text(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): _each_text(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, str) else value
