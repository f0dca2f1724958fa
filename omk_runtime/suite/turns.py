"""A row's `turns` are the user's messages in order. Sent as one text, they would get one reply for all.

The first becomes the row's `input`, so that a prompt applies to it as to any other. The target gets each of
the others once it has answered the one before.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from omk_runtime.errors import InputError, Key, suggest
from omk_runtime.suite.paths import opened
from omk_runtime.suite.readers.chats import looks_like_chat, read_chat
from omk_runtime.suite.typed import json_text
from omk_runtime.suite.values import as_text
from omk_runtime.targets.nested import within

TURNS = "the turns"  # a field that no column can be mistaken for
MAX_TURNS = 200

_KEYS = ("say", "assertions", "attachments")


class UserTurn(NamedTuple):
    say: str
    key: Key  # within the row
    assertions: Any = None  # both as written
    attachments: Any = None


def turns_of(fields: Mapping[str, Any]) -> list[UserTurn]:
    """One for each reply that the row asks for, or none. The words of the first are the row's `input`."""
    turns: list[UserTurn] = fields.get(TURNS, [])
    return turns


def read_turns(value: Any, column: str) -> list[UserTurn] | None:
    """None if the value is no list of what the user says: a number, or a chat with replies in it."""
    with within(column):
        items = json_text(value) if isinstance(value, str) else value
        if not isinstance(items, list):
            return None
        if looks_like_chat(items):
            chat = read_chat(items)
            if any(message["role"] != "user" for message in chat):
                return None
            return [said_in(message, (column, at)) for at, message in enumerate(chat)]
        if len(items) > MAX_TURNS:
            raise InputError(f"there are more than {MAX_TURNS} turns", "split the conversation")
        turns = []
        for at, item in enumerate(items):
            with within(at):
                turns.append(_turn(item, (column, at)))
        return turns


def said_in(message: Mapping[str, Any], key: Key) -> UserTurn:
    return UserTurn(message["content"], key, attachments=message.get("attachments"))


def with_turns(given: Any, turns: list[UserTurn]) -> dict[str, Any]:
    """The row's `input` and turns. An input that it has comes first: as history, or as the opening."""
    first = turns[0]
    if as_text(given).strip() in ("", first.say.strip()):
        return {"input": first.say, TURNS: turns}
    if looks_like_chat(opened(given)):
        with within("input"):
            chat = read_chat(opened(given))
        if chat and chat[-1]["role"] != "user":
            return {"input": [*chat, {"role": "user", "content": first.say}], TURNS: turns}
    return {"input": given, TURNS: [UserTurn("", ("input",)), *turns]}


def _turn(item: Any, key: Key) -> UserTurn:
    fields = item if isinstance(item, dict) else {"say": item}
    fields = {"say" if name == "content" else name: value for name, value in fields.items()}
    for name in fields:
        if name not in _KEYS:
            raise InputError(f"a turn has no `{name}`", suggest(name, _KEYS), key=(name,))
    say = fields.get("say") or ""
    if not isinstance(say, str) or not (say.strip() or fields.get("attachments")):
        raise InputError("this turn has no text", 'write a text, or {"say": TEXT, "assertions": [...]}')
    return UserTurn(str(say), key, fields.get("assertions"), fields.get("attachments"))
