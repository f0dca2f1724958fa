"""A key must reach no file and no stream, and a right answer must not be altered for resembling one.

This module decides what a key is, for providers, apps and code alike. It tells two things apart:

- What *may be* a key is never stored, and is hidden in messages, where hiding too much costs nothing.
- What *is* a key is also hidden in replies. It alone is left out of a target's identity, so that a renewed
  key does not make another target, and any other changed value does.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from omk_runtime.errors import InputError, Key

VARIABLE = re.compile(r"\$\{(\w+)\}")
REDACTED = "[redacted]"
USE_A_VARIABLE = "put it in an environment variable, and write ${NAME} in its place"

# Names, of variables, headers, options and fields, with `_` between their words.
_KEY_NAME = re.compile(
    r"(api_?key|(access|secret|subscription|license|private)_key|token|secret|password|passwd|passphrase"
    r"|credential|authorization|cookie|signature)(_?\d+)?$|(^|_)(auth|pass|pat|sig|api_keys|secrets)$"
    r"|(secret|password|api_?key|token)_(key|prod|dev|test|staging|live|old|new|backup|value)"
)
_UNCLEAR_NAME = re.compile(r"(keys?|tokens|credentials)(_?\d+)?$|^code$|(secret|password|api_?key|token)_")
_OTHER_NAME = re.compile(
    r"(^|_)(id|version|rev|revision|sha|commit|hash|ref|name|url|host|region|model|file|path|dir)$"
    r"|(s3|object|cache|partition|sort|primary|foreign|idempotency|public|routing)_key$"
    r"|(^|_)(eos|bos|pad|unk|sep|mask|stop|page)_token$"
)
# This and the next decide what a stored address holds, and so which stored answers match. They cannot change.
_UNSTORED_NAME = re.compile(r"(?i)auth|key$|token(?!s)|secret|passw|cookie|credential|signature|^(sig|code)$")
_UNSTORED_VALUE = re.compile(r"(?i)\b(bearer|basic) +[\w.~+/=-]{8}|\bsk-[\w-]{4}")

# Values.
_ISSUED = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:sk|pk|xai|pplx|glpat|nvapi|xox[abp])-|(?:gsk|hf|gh[opsu]|github_pat|sk_live)_"
    r"|AIza|AKIA|eyJ)(?=[\w.-]*[A-Z0-9])[\w-]{16}[\w.-]*(?<!\.)",
    re.ASCII,
)
_LONG_ISSUED = 40  # characters. A made-up key in a prompt is rarely as long as a real one
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{12,}")
_ORDINARY = re.compile(r".{1,7}|[A-Za-z _-]{1,15}|\d{1,15}")
_PATH_OR_TAG = re.compile(r"[\w .~-]*/[\w .~/-]*\.[a-z][a-z0-9]{1,6}|(~|\.{0,2})(/[a-z0-9_.-]+)+/?|<.*>")
_WORDS = re.compile(r"([A-Z]?[a-z]+|[A-Z]+)?\d{0,4}([ _./:-]+([A-Z]?[a-z]{1,14}|[A-Z]{1,4})?\d{0,4})*+")
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}")  # some keys are long identifiers
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
# A value that is one variable, perhaps after a label: `${KEY}`, `Bearer ${KEY}`, `--key=${KEY}`.
_FILLED = re.compile(r"([\w-]+=|[\w-]+: ?)?(Bearer |Basic )?\$\{\w+\}")
_LABELLED = re.compile(r"(?<![\w-])([\w-]+)[\"']?(?:=|: ?)[\"']?((?:Bearer |Basic )?[^\s\"'&,]+)")


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower().strip("_")


def names_a_key(name: str) -> bool:
    """Whether the name alone shows that it stands for a key."""
    return bool(_KEY_NAME.search(_words(name))) and not _OTHER_NAME.search(_words(name))


def is_key(name: str, value: str) -> bool:
    """Whether the value is a key. An unclear name such as `S3_KEY` does not make a file's name one."""
    if _ISSUED.search(value) or _UNSTORED_VALUE.match(value):
        return True
    if _OTHER_NAME.search(_words(name)) or _PATH_OR_TAG.fullmatch(value):
        return False
    return names_a_key(name) or bool(_UNCLEAR_NAME.search(_words(name)) and not _WORDS.fullmatch(value))


def may_be_key(name: str, value: str) -> bool:
    """Whether a header or a query parameter must be kept out of a run file."""
    return bool(_UNSTORED_NAME.search(name) or _UNSTORED_VALUE.search(value))


def looks_random(text: str) -> bool:
    return bool(_ISSUED.search(text) or _RANDOM.search(text))


def read_variable(name: str, key: Key) -> str:
    """An environment variable's value, without the whitespace that files and editors leave around it."""
    if value := os.environ.get(name, "").strip():
        return value
    if not _VARIABLE_NAME.fullmatch(name):
        fix = "put the key in an environment variable, and give that variable's name"
        raise InputError("this looks like a key, not like the name of a variable", fix, key=key)
    raise InputError(f"the environment variable {name} is not set", f"export {name}=...", key=key)


def filled(template: str, key: Key) -> str:
    return VARIABLE.sub(lambda found: read_variable(found[1], key), template)


def is_variable_name(text: str) -> bool:
    return text in os.environ or bool(_VARIABLE_NAME.fullmatch(text))


def public_url(url: str) -> str:
    """The URL without its user and password, its keys, and the parts of its query that may be keys."""
    parts = urlsplit(url)
    path = "/".join("-" if _UNSTORED_VALUE.match(step) else step for step in parts.path.split("/"))
    query = "&".join(pair for pair in parts.query.split("&") if not _is_unstored(pair))
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path.rstrip("/"), query, ""))


def stored_url(url: str) -> str:
    """`public_url`, and without any random step of the path, which gateways and webhooks use as a key."""
    parts = urlsplit(public_url(url))
    path = "/".join("-" if _is_random_step(step) else step for step in parts.path.split("/"))
    return urlunsplit(parts._replace(path=path))


def _is_unstored(pair: str) -> bool:
    name, _, value = pair.partition("=")
    return may_be_key(name, value) or (len(value) > 20 and not VARIABLE.search(value))


def _is_random_step(step: str) -> bool:
    return len(step) >= 16 and looks_random(step) and not VARIABLE.search(step)


def url_values(url: str) -> Iterator[tuple[str, str]]:
    """The parts of a URL that are not stored as their values, each under a name that says what it is."""
    parts = urlsplit(url)
    if secret := parts.password or parts.username:
        yield "password", unquote(secret)
    for step in parts.path.split("/"):
        if VARIABLE.search(step):
            yield "", step
        elif _UNSTORED_VALUE.match(step) or _is_random_step(step):
            yield "secret", unquote(step)
    for pair in parts.query.split("&"):
        if _is_unstored(pair) or VARIABLE.search(pair):
            name, _, value = pair.partition("=")
            yield "api_key" if name == "key" else name, unquote(value)


def variable_values(data: Any, key: Key = ()) -> Iterator[tuple[Key, str]]:
    """Each text in a command, a body or `params` that is one variable, and where it is.

    Any other `${...}` is left alone, since it may belong to a shell script or to a prompt.
    """
    return ((place, text) for place, text in texts(data, key) if _FILLED.fullmatch(text))


def texts(data: Any, key: Key = ()) -> Iterator[tuple[Key, str]]:
    if isinstance(data, str):
        yield key, data
    elif isinstance(data, Mapping | list | tuple):
        for name, each in data.items() if isinstance(data, Mapping) else enumerate(data):
            yield from texts(each, (*key, name))


def label_of(place: Key, data: Any) -> str:
    """What names a value: its field, or the option before it in a command."""
    if place and isinstance(place[-1], str):
        return place[-1]
    if len(place) == 1 and isinstance(place[0], int) and place[0] and str(data[place[0] - 1]).startswith("-"):
        return str(data[place[0] - 1])
    return ""


def identifying_values(named: Iterable[tuple[str, str]], key: Key) -> list[tuple[str, str]]:
    """Those of the named values that are no keys, with their variables filled in. No key need be set."""
    kept = []
    for name, template in named:
        labels = [name, *VARIABLE.findall(template), *(pair[0] for pair in _LABELLED.findall(template))]
        unset = [each for each in VARIABLE.findall(template) if not os.environ.get(each, "").strip()]
        if any(map(names_a_key, labels)) or re.search(r"(?i)\b(bearer|basic) ", template):
            continue
        if unset and any(may_be_key(label, "") for label in labels):
            continue
        value = filled(template, key)
        if not any(is_key(label, value) for label in labels):
            kept.append((name, value))
    return kept


def spells_key(label: str, text: str) -> bool:
    """Whether a word of a command, or a value that is sent to a server, writes out a key."""
    pairs = [(name, value) for name, value in _LABELLED.findall(text) if not _WORDS.fullmatch(value)]
    pairs += [("password", password) for password in _URL_PASSWORD.findall(text)]
    if " " not in text.removeprefix("Bearer "):
        pairs.append((label, text))
    found = (
        is_key(*pair) for pair in pairs if not (_ORDINARY.fullmatch(pair[1]) or re.search("[${]", pair[1]))
    )
    return bool(_ISSUED.search(text)) or any(found)


def holds_issued_key(text: str) -> bool:
    """Whether a prompt or another text holds what can only be a provider's real key."""
    return any(len(found) >= _LONG_ISSUED for found in _ISSUED.findall(text))


class Secrets:
    """The keys that a run knows of, which a server or the user's code may send back."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._in_replies: dict[str, re.Pattern[str] | None] = {}
        self._in_messages: dict[str, re.Pattern[str]] = {}
        self.add_environment(environment or {})

    def __bool__(self) -> bool:
        return bool(self._in_replies)

    def add(self, *keys: str) -> None:
        for key in keys:
            self._hide_in_messages(key)
            if key and key not in self._in_replies:
                self._in_replies = _longest_first(self._in_replies | {key: _reply_pattern(key)})

    def add_named(self, name: str, value: str) -> None:
        """Add a value that may be a key. Replies keep it unless it is one."""
        if is_key(name, value):
            self.add(value, value.rpartition(" ")[2] if _UNSTORED_VALUE.match(value) else "")
        elif may_be_key(name, value) or (looks_random(value) and not _OTHER_NAME.search(_words(name))):
            self._hide_in_messages(value)

    def add_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            self.add(*_URL_PASSWORD.findall(value))
            value = value.strip()
            if len(value) >= 6 and is_key(name, value):  # shorter ones are flags and counts
                self.add(value, *(each for each in re.split(r"[,\s]+", value) if looks_random(each)))

    def add_url(self, url: str) -> None:
        for name, value in url_values(url):
            self.add_named(name, value)

    def expand(self, template: str, key: Key, *, label: str = "", url: bool = False) -> str:
        """Fill in each `${NAME}` from the environment, and take note of the keys among them."""
        labels = [label, *(pair[0] for pair in _LABELLED.findall(template))]

        def fill(found: re.Match[str]) -> str:
            value = read_variable(found[1], key)
            if any(is_key(name, value) for name in (found[1], *labels)):
                self.add(value)
            elif looks_random(value) and not _OTHER_NAME.search(_words(found[1])):
                self.add(value)  # nothing says what it is, and it cannot be told from a key
            elif may_be_key(label, value):
                self._hide_in_messages(value)
            is_data = "?" in template[: found.start()] or "@" in template[found.end() :].partition("/")[0]
            return quote(value, safe="") if url and is_data else value

        return VARIABLE.sub(fill, template)

    def found_in(self, text: str) -> bool:
        return any(pattern and pattern.search(text) for pattern in self._in_replies.values())

    def scrub_reply(self, text: str) -> str:
        """For text that is graded: a key that could be an ordinary word, such as `test`, is left alone."""
        for pattern in self._in_replies.values():
            text = pattern.sub(REDACTED, text) if pattern else text
        return text

    def scrub(self, text: str) -> str:
        """For messages: every key goes, however short, and so does whatever has the form of one."""
        for pattern in self._in_messages.values():
            text = pattern.sub(REDACTED, text)
        return _ISSUED.sub(REDACTED, text)

    def _hide_in_messages(self, value: str) -> None:
        if value and value not in self._in_messages:
            pattern = "".join(map(_spellings, value))
            if _ORDINARY.fullmatch(value):
                pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
            self._in_messages = _longest_first(self._in_messages | {value: re.compile(pattern)})


def _longest_first(patterns: dict[str, Any]) -> dict[str, Any]:
    """One key may hold another."""
    return dict(sorted(patterns.items(), key=lambda pair: -len(pair[0])))


def _reply_pattern(key: str) -> re.Pattern[str] | None:
    if not _ORDINARY.fullmatch(key):
        return re.compile("".join(map(_spellings, key)))
    return re.compile(rf"{key}(?<=Bearer {key})\b") if key.isalnum() else None


def _spellings(char: str) -> str:
    """A pattern for the character as JSON, a URL or HTML may write it."""
    if char.isalnum():
        return char
    code = ord(char)
    return rf"(?:\\{{0,3}}{re.escape(char)}|(?i:%{code:02x}|\\{{1,2}}u{code:04x}|&#x{code:x};|&#{code};))"
