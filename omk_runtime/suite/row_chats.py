"""A logged or fine-tuning chat ends with the assistant's answer, which the target under test must not see.

`find_input` locates a row's chat where public formats keep it, and `split_chat` takes the answer off.
"""

from collections.abc import Collection, Mapping
from itertools import takewhile
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.suite.paths import opened
from omk_runtime.suite.readers.chats import looks_like_chat, read_chat, reply_columns, split_reply
from omk_runtime.suite.turns import TURNS, said_in
from omk_runtime.targets.nested import within

CHAT_COLUMNS = ("messages", "conversations", "conversation", "turns")


def find_input(fields: Mapping[str, Any]) -> str | None:
    """The column that stands in for `input` in a row that has none."""
    return next((name for name in CHAT_COLUMNS if isinstance(opened(fields.get(name)), list)), None)


def without_closing_replies(fields: Mapping[str, Any], columns: Collection[str]) -> dict[str, Any]:
    """Those of `columns` that hold a chat whose closing reply is the row's only answer, with that blanked."""
    found = {}
    for name in {"messages", "conversations"}.intersection(columns) if "expected" not in fields else ():
        chat = opened(fields.get(name))
        if looks_like_chat(chat) and split_reply(read_chat(chat))[1]:
            found[name] = [*chat[:-1], chat[-1] | dict.fromkeys(chat[-1].keys() & {"content", "value"}, "?")]
    return found


def split_chat(fields: Mapping[str, Any], columns: Collection[str]) -> dict[str, Any]:
    """The fields that change once the chat in `input` is in omk's form, and has lost its closing reply.

    `columns` are the names under which the row holds that chat.
    """
    given = opened(fields.get("input"))
    if not looks_like_chat(given):
        return {}
    with within("input"):
        chat, reply = split_reply(read_chat(given))
        if reply and not chat:
            raise InputError("this chat holds only the assistant's reply", "add the user's message before it")
    changed: dict[str, Any] = {}
    first = len(chat) - len(list(takewhile(lambda message: message["role"] == "user", reversed(chat))))
    # User messages with no reply between them are turns, unless a log shows that they were one request.
    if len(chat) - first > 1 and not (reply or "reply" in fields or TURNS in fields):
        turns = [said_in(chat[at], ("input", at)) for at in range(first, len(chat))]
        changed[TURNS], chat = [turns[0]._replace(attachments=None), *turns[1:]], chat[: first + 1]
    if chat != given:
        changed |= dict.fromkeys(columns, chat)
    if reply:
        said = reply_columns(reply)
        changed |= {name: value for name, value in said.items() if name not in fields}
        if fields.get("expected", "") == "" and said["reply"]:
            changed["expected"] = said["reply"]
    return changed
