"""A suite, its overrides and its samples are all stored with a run, so none of them may hold a key.

The exceptions are the few settings that only say how to reach a server, which are never stored as written.
"""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from dotenv import dotenv_values

from omk_runtime import secrets
from omk_runtime.errors import InputError, Key
from omk_runtime.secrets import VARIABLE, Secrets

_ADDRESSES = ("base_url", "url", "proxy")
_SENT = ("command", "params", "body")  # in these, omk fills in a variable as it makes the call
_REMOVE_IT = "remove it; a made-up key for a test must be short, or stand in a dataset's own file"


def known_keys(tree: Mapping[str, Any], root: Path) -> Secrets:
    """The keys in the environment, and in each `.env` file that the user's code is likely to load."""
    known = Secrets(os.environ)
    folders = [root.absolute(), *root.absolute().parents]
    for place, text in secrets.texts({name: tree.get(name) for name in ("providers", "targets")}):
        if place[-1] == "api_key_env":
            known.add(os.environ.get(text, "").strip(), variable=text)
        elif place[2:3] in (("python",), ("command",), ("cwd",)):
            folders.append(root / text if place[2] == "cwd" else (root / text).parent)
    for folder in dict.fromkeys(folders):
        with suppress(OSError, ValueError):  # what omk cannot read, the code that it starts cannot either
            for path in filter(Path.is_file, folder.glob(".env*")):
                if not path.name.endswith(("example", "sample", "template")):
                    known.add_environment({n: v for n, v in dotenv_values(path).items() if v})
    return known


def refuse_written_keys(tree: Mapping[str, Any], known: Secrets) -> None:
    """Raises InputError for the first key that would be stored."""
    for place, text in secrets.texts(tree):
        if _only_reaches_a_server(place):
            continue
        if _is_sent(place) and (known.found_in(text) or _spells_key(tree, place, text)):
            raise InputError("this is a key, and a run would store it", secrets.USE_A_VARIABLE, key=place)
        for written in (text, *filter(lambda part: isinstance(part, str), place)):
            found = known.found_in(str(written))
            if found or secrets.holds_issued_key(str(written)):
                at = place if written is text else place[: place.index(written)]
                raise InputError(
                    f"this holds {found or 'a key'}, and a run would store it", _REMOVE_IT, key=at
                )


def refuse_known_keys(sealed: object, known: Secrets) -> None:
    """For what a suite reads from other files: a prompt, a skill, a mock's result or a sample."""
    if known and (found := known.found_in(msgspec.json.encode(sealed).decode())):
        cause = f"this holds {found}, and a run would store it"
        raise InputError(cause, "remove it, or unset that variable if its value is made up")


def may_hold_key(key: Key, value: object) -> bool:
    """Whether an override must not be stored, so that a resume has to be given it again."""
    known, tree = Secrets(os.environ), json.loads(json.dumps(value), parse_int=str)
    for name in reversed(key):
        tree = {name: tree}
    return any(
        known.scrub(f"{place} {text}") != f"{place} {text}"
        or (_is_sent(place) and _spells_key(tree, place, text))
        or (_only_reaches_a_server(place) and _is_credential(place, text))
        for place, text in secrets.texts(tree)
    )


def _only_reaches_a_server(place: Key) -> bool:
    if place[:1] == ("providers",):
        return len(place) > 2 and place[2] in (*_ADDRESSES, "headers", "api_key_command", "api_key_env")
    return place[:1] == ("targets",) and len(place) == 3 and place[2] in _ADDRESSES


def _is_sent(place: Key) -> bool:
    if place[:2] in (("embeddings", "params"), ("user", "params")):
        return True
    return place[0] in ("targets", "judges") and len(place) > 2 and place[2] in (*_SENT, "headers")


def _spells_key(tree: Any, place: Key, text: str) -> bool:
    depth = 2 if place[0] in ("embeddings", "user") else 3  # of the setting: there is only one such model
    for name in place[:depth]:
        tree = tree[name]
    label = secrets.label_of(place[depth:], tree) if isinstance(tree, list | Mapping) else ""
    if place[depth - 1] == "headers" and not VARIABLE.search(text) and secrets.may_be_key(label, text):
        return True
    return secrets.spells_key(label, text)


def _is_credential(place: Key, text: str) -> bool:
    match place[2]:
        case "headers":
            return not VARIABLE.search(text) and (
                secrets.may_be_key(str(place[-1]), text) or secrets.looks_random(text)
            )
        case "api_key_env":
            return not secrets.is_variable_name(text)
        case "api_key_command":
            prints_its_words = re.search(r"\b(echo|printf?)\b", text)
            return bool(prints_its_words) or secrets.looks_random(text) or secrets.spells_key("", text)
    try:
        values = [value for _, value in secrets.url_values(text if "://" in text else f"//{text}")]
    except ValueError:
        return True
    return not all(map(VARIABLE.search, values))
