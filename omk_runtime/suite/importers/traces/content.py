"""A logged input or output may be a text, a chat, or the whole request or response of an API.

`logged_row` finds in them what was asked and what was replied.
"""

import re
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.suite.messages import read_messages
from omk_runtime.suite.paths import follow, opened
from omk_runtime.suite.readers.chats import (
    Chat,
    is_message,
    looks_like_chat,
    looks_like_parts,
    read_chat,
    reply_columns,
    split_reply,
)
from omk_runtime.suite.values import as_text

NO_CONTENT = "no input or no reply was logged"
_CHATS = ("messages", "input", "contents")
_SYSTEMS = ("system", "instructions", "systemInstruction", "system_instruction")
_RESPONSES = (  # where the first choice is, in the response of each API
    *(["choices", "0", "message"], ["choices", "0", "text"], ["candidates", "0", "content"]),
    *(["generations", "0", "0", "message"], ["generations", "0", "0", "text"]),
    *(["generations", "0", "message"], ["generations", "0", "text"]),
)
_WRAPPERS = (
    "input",
    "prompt",
    "question",
    "query",
    "text",
    "output",
    "result",
    "answer",
    "response",
    "content",
)


_STARTS_AS_CHAT = re.compile(
    r"""\s*\[*\s*\{\s*["'](?:(?:role|parts|messages|choices|generations)["']|id":\s*"(?:chatcmpl|resp_|msg_))"""
)
_STREAM = re.compile(r"\s*(event: ?\S+\s+)?data: ?\{")
_HOLDS_KEYS = re.compile(r"(?i)(\w+[_-])?(headers|cookies?|authorization|api[_-]?key)")


class Unusable(Exception):
    """A span gives no row. The message says why, for the count of such spans."""


def logged_row(given: Any, output: Any, expected: Any, *, verbatim: bool) -> dict[str, Any]:
    given, output = _without_headers(given), output if verbatim else _without_headers(output)
    if follow(opened(given), ["previous_response_id"]):
        raise Unusable("the request goes on from a response that only the provider holds")
    if isinstance(output, str) and _STREAM.match(output):
        raise Unusable("the reply was logged as a stream of events")
    try:
        asked = _asked(given)
        reply = None if output is None else _reply(output, verbatim)
        if looks_like_chat(asked):
            asked, closing = split_reply(asked)
            if closing and reply not in (None, closing):
                raise Unusable("the request ends with the start of the reply")
            reply = reply or closing
            read_messages(asked, _inline)  # so that a suite will take the row
            if [message["role"] for message in asked] == ["user"] and "attachments" not in asked[0]:
                asked = asked[0]["content"]
        row = {"input": asked}
        if expected is not None:
            row["expected"] = _unwrapped(expected)
    except InputError as error:
        raise Unusable(error.cause.replace("this row", "it").partition(": {")[0]) from error
    if not asked or not as_text(asked).strip() or not (reply or expected):
        raise Unusable(NO_CONTENT)
    if reply:
        row |= reply_columns(reply)
        if not row["reply"] and "reply_tool_calls" in row:
            raise Unusable("the reply only calls tools, so it has no text to compare")
    return row


def _without_headers(logged: Any) -> Any:
    """What is not known for a chat goes into the row as data, and would take a request's keys along."""
    value = opened(logged)
    if not isinstance(value, dict):
        return logged
    kept = {
        name: _without_headers(each) if isinstance(each, dict) else each
        for name, each in value.items()
        if not _HOLDS_KEYS.fullmatch(name)
    }
    return logged if kept == value else kept


def _inline(files: tuple[str, ...]) -> tuple[()]:
    """A file goes into the row as it was logged. A path would mean nothing beside the dataset."""
    if not all(re.match(r"data:[^,]*;base64,[A-Za-z0-9+/\s]{24,}+=*$", each) for each in files):
        raise Unusable("it holds a file that the log cuts short, or only names")
    return ()


def _parsed(logged: Any) -> Any:
    """A logger may cut a long value, and half a chat must not pass for what somebody said."""
    value = opened(logged)
    if isinstance(value, str) and _STARTS_AS_CHAT.match(value):
        raise Unusable("the logged messages are cut short, or are not JSON")
    return value


def _unwrapped(value: Any) -> Any:
    """A traced function's only argument or result is logged under its name."""
    data = opened(value)
    if not isinstance(data, dict):
        return value
    if isinstance(data.get("args"), list) and isinstance(data.get("kwargs"), dict):
        arguments = [*data["args"], *data["kwargs"].values()]
        return arguments[0] if len(arguments) == 1 else value
    return next(iter(data.values())) if len(data) == 1 and next(iter(data)) in _WRAPPERS else value


def _asked(given: Any) -> Any:
    """A chat in omk's form, a text, or data."""
    request = _parsed(given)
    if isinstance(request, list) and len(request) == 1 and looks_like_chat(request[0]):
        request = request[0]  # LangChain logs a batch of one chat
    if looks_like_chat(request):
        return read_chat(request)
    if is_message(request):
        return read_chat([request])
    if looks_like_parts(request):
        return read_chat([{"role": "user", "content": request}])
    if not isinstance(request, dict):
        return given
    system = next((request[name] for name in _SYSTEMS if request.get(name)), None)
    for name in (*_CHATS, "prompt"):
        asked = _asked(request[name]) if request.get(name) else None
        if isinstance(asked, str) and (system or "model" in request):
            asked = [{"role": "user", "content": asked}]
        if isinstance(asked, list) and looks_like_chat(asked):
            opening = [{"role": "system", "content": follow(system, ["parts"]) or system}] if system else []
            return read_chat(opening) + asked
    if isinstance(request.get("prompts"), list) and len(request["prompts"]) == 1:
        return request["prompts"][0]
    return _unwrapped(request)


def _reply(output: Any, verbatim: bool) -> Chat:
    response = _parsed(output)
    for path in _RESPONSES:
        if (choice := follow(response, path)) is not None:
            return _messages([choice]) if is_message(choice) else _said(choice)
    if is_message(response):
        return _messages([response])
    if looks_like_chat(response):
        return _messages(response)
    if looks_like_parts(response):
        return _messages([{"role": "assistant", "content": response}])
    if isinstance(response, dict):
        if response.get("object") == "response" and isinstance(response.get("output"), list):
            return _messages(response["output"])
        for name in "messages", "message", "output":
            if looks_like_chat(response.get(name)) or is_message(response.get(name)):
                return _reply(response[name], verbatim)
    return _said(output if verbatim else _unwrapped(output))


def _messages(items: list[Any]) -> Chat:
    """An agent's output may repeat the whole chat, of which the reply is the end."""
    return split_reply(read_chat(items))[1]


def _said(value: Any) -> Chat:
    return [] if value in (None, {}, []) else [{"role": "assistant", "content": as_text(value)}]
