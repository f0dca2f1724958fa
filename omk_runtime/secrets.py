"""A key must reach no file and no stream, and a right answer must not be altered for resembling one.

This module decides what a key is, for providers, apps and code alike. It tells two things apart:

- What *may be* a key is never stored, and is hidden in messages, where hiding too much costs nothing.
- What *is* a key is also hidden in replies. It alone is left out of a target's identity, so that a renewed
  key does not make another target, and any other changed value does.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from omk_runtime.errors import InputError, Key
from omk_runtime.text import REDACTED

VARIABLE = re.compile(r"\$\{(\w+)\}")
USE_A_VARIABLE = "put it in an environment variable, and write ${NAME} in its place"

# Names, of variables, headers, options and fields, with `_` between their words.
_KEY_NAME = re.compile(
    r"(api_?key|(access|account|secret|subscription|license|private)_key|token|secret|password|passwd|_pwd"
    r"|passphrase|credential|authorization|cookie|signature)(_?\d+)?$|(^|_)(auth|pass|pat|sig|api_keys|secrets)$"
)
_UNCLEAR_NAME = re.compile(r"(^|_)(\w*keys?|tokens?|secrets?|password|credentials|auth|dsn|webhook)\d*(_|$)")
_OTHER_NAME = re.compile(
    r"(^|_)(id|version|rev|revision|sha|commit|hash|ref|name|host|region|model|file|dir)$|path$"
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
# A part of a name such as `gpt-4o-mini`, `customer4711ab` or `runOf_20250101`, as against a part of a key.
_WORD = re.compile(r"\d{0,8}([a-z]{0,20}([A-Z][a-z]{1,20}){0,3}|[A-Z]{1,20})\d{0,8}[A-Za-z]{0,3}")
_TOKEN = re.compile(r"[\w+=-][\w+/=.-]*")
_PIECE = re.compile(r"[\w-]{12,}")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_ORDINARY = re.compile(r".{1,7}|[A-Za-z _-]{1,15}|\d{1,15}")
_PATH_OR_TAG = re.compile(
    r"[\w .~-]*/[\w .~/-]*\.[a-z][a-z0-9]{1,6}|(~|\.{0,2})(/[a-z0-9_.-]+)+/?|<.*>|\w+://.*"
)
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}")  # some keys are long identifiers
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
# A value that is one variable, perhaps after a label: `${KEY}`, `Bearer ${KEY}`, `--key=${KEY}`.
_FILLED = re.compile(r"([\w-]+=|[\w-]+: ?)?(Bearer |Basic )?\$\{\w+\}")
_LABELLED = re.compile(r"(?<![\w-])([\w-]+)[\"']?(?:=|: ?)[\"']?((?:Bearer |Basic )?[^\s\"'&,;]+)")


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
    if " " in value:  # a phrase is a key only as a password, or after a scheme such as `Token`
        return names_a_key(name) and bool(re.search("pass|authorization|cookie", _words(name)))
    return names_a_key(name) or bool(_UNCLEAR_NAME.search(_words(name)) and looks_random(value))


def may_be_key(name: str, value: str) -> bool:
    """Whether a header or a query parameter must be kept out of a run file."""
    return bool(_UNSTORED_NAME.search(name) or _UNSTORED_VALUE.search(value))


def looks_random(text: str) -> bool:
    return bool(_ISSUED.search(text)) or (len(text) >= 16 and not _is_worded(text))


def _is_worded(text: str) -> bool:
    return all(_WORD.fullmatch(part) for part in re.findall("[A-Za-z0-9]+", text))


def read_variable(name: str, key: Key) -> str:
    """An environment variable's value, without the whitespace that files and editors leave around it."""
    if value := os.environ.get(name, "").strip():
        return value
    if not _VARIABLE_NAME.fullmatch(name):
        fix = "put the key in an environment variable, and give that variable's name"
        raise InputError("this looks like a key, not like the name of a variable", fix, key=key)
    raise InputError(f"the environment variable {name} is not set", f"export {name}=...", key=key)


def version_of(template: str | None) -> str | None:
    """A `version` whose variable is not set, as outside CI, is no version."""
    unset = template is None or not all(os.environ.get(x, "").strip() for x in VARIABLE.findall(template))
    return None if unset else filled(template or "", ())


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
    return looks_random(step) and not VARIABLE.search(step)


def url_values(url: str) -> Iterator[tuple[str, str]]:
    """The parts of a URL that are not stored as their values, each under a name that says what it is."""
    parts = urlsplit(url)
    if secret := parts.password or parts.username:
        yield "password", unquote(secret)
    for step in parts.path.split("/"):
        if VARIABLE.search(step):
            yield "", step
        elif _UNSTORED_VALUE.match(step) or _is_random_step(step):
            yield "commit" if _COMMIT.fullmatch(step) else "secret", unquote(step)
    for pair in parts.query.split("&"):
        if _is_unstored(pair) or VARIABLE.search(pair):
            name, _, value = pair.partition("=")
            yield "api_key" if name in ("key", "code") else name, unquote(value)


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
    """Those of the named values that are no keys, with their variables filled in. None need be set."""
    kept = []
    for name, template in named:
        labels = [name, *VARIABLE.findall(template), *(pair[0] for pair in _LABELLED.findall(template))]
        unset = [each for each in VARIABLE.findall(template) if not os.environ.get(each, "").strip()]
        if any(map(names_a_key, labels)) or re.search(r"(?i)\b(bearer|basic) ", template):
            continue
        if unset:  # no call can be made without it, and that is where it is asked for
            continue
        value = filled(template, key)
        if not any(is_key(label, value) for label in labels):
            kept.append((name, value))
    return kept


def spells_key(label: str, text: str) -> bool:
    """Whether a word of a command, or a value that is sent to a server, writes out a key."""
    pairs = [(name, value) for name, value in _LABELLED.findall(text) if not _is_worded(value)]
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
        self._keys: dict[str, str] = {}  # each with the variable that holds it, if one does
        self._hidden: list[str] = []  # in messages: the keys, and all that may be one
        self.add_environment(environment or {})

    def __bool__(self) -> bool:
        return bool(self._keys)

    def add(self, *keys: str, variable: str = "") -> None:
        self._hide(*keys)
        known = {key: variable for key in keys if key} | self._keys
        self._keys = {key: known[key] for key in sorted(known, key=len, reverse=True)}  # one may hold another

    def add_named(self, name: str, value: str) -> None:
        """Add a value that omk sends, and that may be a key. Replies keep it unless it is one."""
        if is_key(name, value):
            self.add(value, value.rpartition(" ")[2] if "auth" in name.lower() else "")
        elif may_be_key(name, value) or looks_random(value):
            self._hide(value)

    def add_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in ((name, value.strip()) for name, value in environment.items()):
            found = [("password", each) for each in _URL_PASSWORD.findall(value)]
            found += [(name, value), *((name, each) for each in value.split(",") if looks_random(each))]
            found += [
                pair for pair in _LABELLED.findall(value) if looks_random(pair[1])
            ]  # a connection string
            if "://" in value and _UNCLEAR_NAME.search(_words(name)):
                with suppress(ValueError):
                    found += [pair for pair in url_values(value) if looks_random(pair[1])]
            for label, each in found:
                self._add_found(label, each, name)

    def _add_found(self, label: str, value: str, variable: str) -> None:
        named = len(value) >= 6 and is_key(label, value)  # shorter ones are flags and counts
        weak = len(value) < 16 and _WORD.fullmatch(value)  # `password123` may stand in an answer by chance
        if named and not weak:
            self.add(value, variable=variable)
        elif named or (
            looks_random(value) and _TOKEN.fullmatch(value) and not _OTHER_NAME.search(_words(label))
        ):
            self._hide(value)

    def add_url(self, url: str) -> None:
        for name, value in url_values(url):
            self.add_named(name, value)

    def expand(self, template: str, key: Key, *, label: str = "", url: bool = False) -> str:
        """Fill in each `${NAME}` from the environment, and take note of the keys among them."""
        labels = [label, *(pair[0] for pair in _LABELLED.findall(template))]

        def fill(found: re.Match[str]) -> str:
            value = read_variable(found[1], key)
            # Where no name says what a random value is, it cannot be told from a key.
            unnamed = looks_random(value) and not (_OTHER_NAME.search(_words(found[1])) or "://" in value)
            if unnamed or any(is_key(name, value) for name in (found[1], *labels)):
                self.add(value, variable=found[1])
            elif may_be_key(label, value):
                self._hide(value)
            is_data = "?" in template[: found.start()] or "@" in template[found.end() :].partition("/")[0]
            return quote(value, safe="") if url and is_data else value

        return VARIABLE.sub(fill, template)

    def found_in(self, text: str) -> str | None:
        """Which key the text holds, in words that do not give it away."""
        for key, variable in self._keys.items():
            if _in_replies(key).search(text):
                return f"the key in {variable}" if variable else "a key"
        return None

    def scrub_reply(self, text: str) -> str:
        """For text that is graded: a key that could be an ordinary word, such as `test`, is left alone."""
        for key in self._keys:
            text = _in_replies(key).sub(REDACTED, text)
        return text

    def scrub(self, text: str) -> str:
        """For messages: every key goes, however short, and so does whatever has the form of one."""
        for value in self._hidden:
            text = _in_messages(value).sub(REDACTED, text)
        return _ISSUED.sub(REDACTED, _PIECE.sub(self._without_piece, text))

    def _without_piece(self, found: re.Match[str]) -> str:
        """A server may quote a request that it has cut short, in the middle of a key."""
        return REDACTED if any(found[0] in key for key in self._keys) else found[0]

    def _hide(self, *values: str) -> None:
        self._hidden = sorted({*self._hidden, *filter(None, values)}, key=len, reverse=True)


@lru_cache(maxsize=1024)
def _in_replies(key: str) -> re.Pattern[str]:
    if _ORDINARY.fullmatch(key):
        return re.compile(rf"{re.escape(key)}(?<=Bearer {re.escape(key)})\b")
    return _in_messages(key)


@lru_cache(maxsize=1024)
def _in_messages(value: str) -> re.Pattern[str]:
    pattern = "".join(map(_spellings, value))
    return re.compile(rf"(?<![^\W_]){pattern}(?![^\W_])" if _ORDINARY.fullmatch(value) else pattern)


def _spellings(char: str) -> str:
    """A pattern for the character as JSON, a URL or HTML may write it."""
    if char.isalnum():
        return char
    code = ord(char)
    return rf"(?:\\{{0,3}}{re.escape(char)}|(?i:%{code:02x}|\\{{1,2}}u{code:04x}|&#x{code:x};|&#{code};))"
