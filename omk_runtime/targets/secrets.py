"""User code inherits the environment. What it prints of the keys there is never stored."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from omk_runtime.core.ports import Failure, Reply

Answer = TypeVar("Answer", bound=Reply | Failure)

_KEY = re.compile(
    r"(key|token|secret|password|passwd|credential|authorization|cookie|signature)(s|[-_]?\d+)?$"
    r"|(^|[-_])(auth|pass|pat|sig|code)$|secret[-_]|(key|token)[-_](?!.*(file|path|dir|id|name|url)$)",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


def key_like(name: str) -> bool:
    """Whether a variable, header or query parameter of this name would hold a key."""
    return _KEY.search(name) is not None


class Secrets:
    def __init__(self, environ: Mapping[str, str], known: Iterable[str] = ()) -> None:
        found = {value.strip() for name, value in environ.items() if key_like(name)} | set(known)
        found |= {password for value in environ.values() for password in _URL_PASSWORD.findall(value)}
        self._all = sorted((value for value in found if len(value) >= 6), key=len, reverse=True)
        # A stand-in key such as `ollama` is also a word, and hiding it would change an output's grade.
        self._unlike_words = [
            value for value in self._all if len(value) >= 16 or not (value.isalpha() or value.isdigit())
        ]

    def text(self, text: str) -> str:
        return str(_hide(text, self._all))

    def scrub(self, answer: Answer) -> Answer:
        if isinstance(answer, Failure):
            return msgspec.structs.replace(answer, message=self.text(answer.message))
        if not self._unlike_words:
            return answer
        return msgspec.convert(_hide(msgspec.to_builtins(answer), self._unlike_words), type(answer))


def _hide(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, "[redacted]")
    elif isinstance(value, list | tuple):
        return [_hide(item, secrets) for item in value]
    elif isinstance(value, dict):
        return {_hide(key, secrets): _hide(item, secrets) for key, item in value.items()}
    return value
