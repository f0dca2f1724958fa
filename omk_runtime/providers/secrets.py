"""What counts as a secret, where one comes from, and how it is kept out of text."""

import os
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from omk_runtime.errors import InputError, Key

VARIABLE = re.compile(r"\$\{(\w+)\}")
REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"(?i)auth|key$|token(?!s)|secret|passw|cookie|credential|signature|^(sig|code)$")
_SECRET_VALUE = re.compile(r"(?i)\b(bearer|basic) +[\w.~+/=-]{8}|\bsk-[\w-]{4}")
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}")  # some keys are long identifiers
_ORDINARY = re.compile(r".{1,7}|[A-Za-z _-]{1,15}|\d{1,15}")


def read_variable(name: str, key: Key) -> str:
    """An environment variable's value, without the whitespace that files and editors leave around it."""
    if value := os.environ.get(name, "").strip():
        return value
    if not _VARIABLE_NAME.fullmatch(name):
        fix = "put the key in an environment variable, and give that variable's name"
        raise InputError("this looks like a key, not like the name of a variable", fix, key=key)
    raise InputError(f"the environment variable {name} is not set", f"export {name}=...", key=key)


def holds_secret(name: str, value: str) -> bool:
    """Whether a header or a query parameter is a credential."""
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def public_url(url: str) -> str:
    """The URL without its user, its password and whatever else in it is a credential."""
    parts = urlsplit(url)
    path = "/".join("-" if _SECRET_VALUE.match(step) else step for step in parts.path.split("/"))
    query = "&".join(pair for pair in parts.query.split("&") if not _secret_pair(pair))
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path.rstrip("/"), query, ""))


def _secret_pair(pair: str) -> bool:
    name, _, value = pair.partition("=")
    return holds_secret(name, value) or (len(value) > 20 and not VARIABLE.search(value))


def _url_secrets(url: str) -> list[str]:
    parts = urlsplit(url)
    found = [parts.password or parts.username, *filter(_SECRET_VALUE.match, parts.path.split("/"))]
    found += [pair.partition("=")[2] for pair in parts.query.split("&") if _secret_pair(pair)]
    return [unquote(secret) for secret in found if secret]


def is_secret(key_path: Key, value: object) -> bool:
    """Whether the suite's value at this path spells out a credential, and so must not be stored."""
    if isinstance(value, Mapping):
        return any(is_secret((*key_path, name), each) for name, each in value.items())
    if isinstance(value, list | tuple):
        return any(is_secret(key_path, each) for each in value)
    if value is None or not key_path:
        return False
    text, field = str(value), key_path[-1]
    if key_path[-2:-1] == ("headers",):
        return not VARIABLE.search(text) and holds_secret(str(field), text)
    if field in ("base_url", "url", "proxy"):
        try:
            found = _url_secrets(text if "://" in text else f"//{text}")
        except ValueError:
            return True
        return any(not VARIABLE.fullmatch(secret) for secret in found)
    if field == "api_key_env":
        return text not in os.environ and not _VARIABLE_NAME.fullmatch(text)
    return field == "api_key" or (field == "api_key_command" and bool(_SECRET_VALUE.search(text)))


class Secrets:
    """The credentials that were sent to a server, which it may send back."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._in_replies: list[re.Pattern[str]] = []
        self._in_errors: list[re.Pattern[str]] = []

    def add(self, *secrets: str) -> None:
        self._known.update(filter(None, secrets))
        self._in_replies, self._in_errors = [], []
        for secret in sorted(self._known, key=len, reverse=True):
            reply = error = "".join(map(_spellings, secret))
            if _ORDINARY.fullmatch(secret):
                reply = rf"{reply}(?<=Bearer {re.escape(secret)})\b" if secret.isalnum() else ""
                error = rf"(?<![^\W_]){error}(?![^\W_])"
            self._in_replies += [re.compile(reply)] if reply else []
            self._in_errors.append(re.compile(error))

    def add_url(self, url: str) -> None:
        self.add(*_url_secrets(url))

    def expand(self, template: str, key: Key, *, url: bool = False) -> str:
        """Fill in each `${NAME}` from the environment. Its value is a secret from then on."""

        def fill(found: re.Match[str]) -> str:
            self.add(value := read_variable(found[1], key))
            is_data = "?" in template[: found.start()] or "@" in template[found.end() :].partition("/")[0]
            return quote(value, safe="") if url and is_data else value

        return VARIABLE.sub(fill, template)

    def scrub_reply(self, text: str) -> str:
        """For text that is graded: a key that could be an ordinary word, such as `test`, is left alone."""
        for pattern in self._in_replies:
            text = pattern.sub(REDACTED, text)
        return text

    def scrub(self, text: str) -> str:
        """For messages: every key goes, however short."""
        for pattern in self._in_errors:
            text = pattern.sub(REDACTED, text)
        return text


def _spellings(char: str) -> str:
    """A pattern for the character as JSON, a URL or HTML may write it."""
    if char.isalnum():
        return char
    code = ord(char)
    return rf"(?:\\{{0,3}}{re.escape(char)}|(?i:%{code:02x}|\\{{1,2}}u{code:04x}|&#x{code:x};|&#{code};))"
