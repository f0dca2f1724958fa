"""A user's code inherits the environment, so it may print a key that would then be stored with the run.

These functions find the values in the environment that look like keys, and remove them from a reply or a
failure.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from omk_runtime.core.ports import Failure, Reply
from omk_runtime.providers.secrets import Secrets

_KEY_NAME = re.compile(
    r"(key|token|secret|password|passwd|credential|authorization|cookie)(s|_?\d+)?$|(^|_)(auth|pass|pat)$"
    r"|(secret|password|api_?key|token)_(?!.*(file|path|dir|id|name|url|model)$)",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


def environment_secrets(environ: Mapping[str, str], known: Iterable[str]) -> Secrets:
    found = [value.strip() for name, value in environ.items() if _KEY_NAME.search(name)]
    found += [password for value in environ.values() for password in _URL_PASSWORD.findall(value)]
    secrets = Secrets()
    secrets.add(*known, *(value for value in found if len(value) >= 6))  # shorter ones are flags and counts
    return secrets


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
