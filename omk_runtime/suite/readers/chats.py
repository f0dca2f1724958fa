"""Each API, tracing library and public dataset spells a chat in its own way.

Read as plain data, a chat would go to a model as one JSON text, with the answer in it. `read_chat` knows
the forms of OpenAI, Anthropic, Gemini, ShareGPT, LangChain and OpenTelemetry, and gives omk's: messages
with a `role`, a text as `content`, and perhaps `attachments`, `tool_calls` or a `tool_call_id`.
"""

import re
from collections.abc import Iterator
from typing import Any

from omk_runtime.errors import InputError, suggest
from omk_runtime.suite.paths import opened
from omk_runtime.suite.values import as_text
from omk_runtime.targets.nested import within

Chat = list[dict[str, Any]]

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "ai", "model", "bot", "bard", "bing"), "assistant"),
    "tool": "tool",
}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")
_MEDIA = (
    *("image", "image_url", "images", "input_image", "audio", "input_audio", "video", "video_url"),
    *("file", "files", "input_file", "document", "attachments", "blob", "uri"),
    *("inlineData", "inline_data", "fileData", "file_data"),
)
_FILE_KEYS = (*_MEDIA, "source", "url", "data", "base64", "content", "path")
_CONTENT_KEYS = ("content", "value", "parts", "text")


def looks_like_chat(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    item = _unwrapped(item)
    return "role" in item or (_speaker(item).lower() in _ROLES and ("content" in item or "value" in item))


def looks_like_parts(value: Any) -> bool:
    """Whether it is the content of one message, as a list of texts, images and the like."""
    return isinstance(value, list) and bool(value) and all(map(_is_part, value))


def read_chat(items: list[Any]) -> Chat:
    """An error's key is the position of the message."""
    chat: Chat = []
    for index, item in enumerate(items):
        with within(index):
            for message in _messages(item):
                # The Responses API lists the calls of one turn as items of their own.
                if (
                    chat
                    and chat[-1]["role"] == "assistant"
                    and message.get("tool_calls")
                    and "role" not in item
                ):
                    chat[-1].setdefault("tool_calls", []).extend(message["tool_calls"])
                else:
                    chat.append(message)
    return chat


def read_parts(parts: list[Any]) -> dict[str, Any]:
    """The user's message that has this content."""
    return read_chat([{"role": "user", "content": parts}])[0]


def split_reply(chat: Chat) -> tuple[Chat, Chat]:
    """What led up to the assistant's closing messages, and those messages."""
    end = len(chat)
    while end and chat[end - 1]["role"] == "assistant":
        end -= 1
    return chat[:end], chat[end:]


def reply_columns(reply: Chat) -> dict[str, Any]:
    columns: dict[str, Any] = {"reply": "\n\n".join(one["content"] for one in reply if one["content"])}
    if calls := [call for one in reply for call in one.get("tool_calls", ())]:
        columns["reply_tool_calls"] = calls
    return columns


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    """LangChain wraps a message in the name of its class, or of its type."""
    if isinstance(item.get("kwargs"), dict) and isinstance(item.get("id"), list) and item["id"]:
        kind = as_text(item["id"][-1]).removesuffix("Chunk").removesuffix("Message")
        return {**item["kwargs"], "type": kind}
    if isinstance(item.get("data"), dict) and item.keys() == {"type", "data"}:
        return {**item["data"], "type": item["type"]}
    return item


def _speaker(item: dict[str, Any]) -> str:
    return as_text(item.get("role") or item.get("from") or item.get("type") or "")


def _is_part(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    return item.get("type") in _MEDIA or (item.get("type") in _TEXTS and "text" in item)


def _messages(item: Any) -> Iterator[dict[str, Any]]:
    """One message as omk's. It becomes several if it holds the results of tools."""
    if not isinstance(item, dict):
        raise InputError("this is not a message", 'write it as in {"role": "user", "content": "Hi"}')
    item = _unwrapped(item)
    if "role" not in item and item.get("type") in (*_CALLS, *_RESULTS, *_THOUGHTS):
        item = {"role": "assistant", "content": [item]}
    speaker = _speaker(item)
    if speaker.lower() not in _ROLES:
        cause = f"`{speaker}` is not a role" if speaker else "this message has no `role`"
        raise InputError(cause, suggest(speaker, {*_ROLES.values()}), key=("role",))
    files = [_file(each, name) for name in _MEDIA for each in _listed(item.get(name))]
    texts, results = [], []
    calls = [_call(call) for call in _listed(item.get("tool_calls") or item.get("toolCalls"))]
    calls += [_call(call) for call in _listed(item.get("function_call"))]
    for part in _parts(item, has_calls=bool(calls)):
        if part.get("type") in _CALLS:
            if _call(part)["id"] not in [call["id"] for call in calls]:  # LangChain has both forms
                calls.append(_call(part))
        elif part.get("type") in _RESULTS:
            results.append(_result(part))
        elif _kind(part) in _MEDIA:
            files.append(_file(part, _kind(part)))
        elif part.get("type") not in _THOUGHTS and not part.get("thought"):
            texts.append(_text(part))
    yield from results
    if texts or calls or files:
        message: dict[str, Any] = {"role": _ROLES[speaker.lower()], "content": "\n".join(texts)}
        if files and message["role"] != "user":
            raise InputError("only the user's messages may hold files", "move it to one of those")
        if files:
            message["attachments"] = files
        if calls:
            message["tool_calls"] = calls
        if answers := item.get("tool_call_id") or item.get("toolCallId"):
            message["tool_call_id"] = answers
        yield message


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _parts(item: dict[str, Any], has_calls: bool) -> list[dict[str, Any]]:
    if not has_calls and not any(name in item for name in _CONTENT_KEYS):
        raise InputError("this message has no `content`", f"add it. Its keys are: {', '.join(item)}")
    content = next((item[name] for name in (*_CONTENT_KEYS, "refusal") if item.get(name)), "")
    if _speaker(item).lower() == "tool" and "parts" not in item and not looks_like_parts(content):
        content = as_text(content)  # a tool may return any data
    parts = content if isinstance(content, list) else [content]
    return [part if isinstance(part, dict) else {"text": part} for part in parts]


def _kind(part: dict[str, Any]) -> Any:
    return part.get("type") or next((name for name in _MEDIA if part.get(name)), "text")


def _file(given: Any, kind: str) -> str:
    """A file in a message, as a `data:` URL or a path. Its contents tell its type, so the URL names none."""
    if "audio" in kind or "video" in kind:
        raise InputError(f"this row holds `{kind}`, and omk sends only text, images and PDFs", "use its text")
    while isinstance(given, dict):
        kind = next((name for name in _FILE_KEYS if given.get(name)), "")
        given = given.get(kind)
    if not isinstance(given, str) or re.match(r"\w+://", given):
        fix = "omk fetches nothing: save the file beside the dataset, and give its path under `attachments`"
        raise InputError("this row names a file that is kept elsewhere", fix)
    is_base64 = kind != "attachments" and re.fullmatch(r"[A-Za-z0-9+/\s]++=*\s*", given)  # a path has a dot
    return f"data:;base64,{given}" if is_base64 else str(given)


def _text(part: dict[str, Any]) -> str:
    kind = _kind(part)
    text = next((part[name] for name in ("text", "content", "refusal") if part.get(name) is not None), None)
    if kind not in _TEXTS or not isinstance(text, str):
        cause = f"omk cannot read this part of a message: {as_text(part)[:80]}"
        raise InputError(cause, "write the content as text", key=("content",))
    return str(text)


def _call(call: Any) -> dict[str, Any]:
    if not isinstance(call, dict):
        raise InputError(
            "this is not a tool call", "give it `id`, `name` and `arguments`", key=("tool_calls",)
        )
    named = call["function"] if isinstance(call.get("function"), dict) else call
    return {
        "id": call.get("call_id") or call.get("id") or call.get("toolCallId"),
        "name": named.get("name"),
        "arguments": opened(named.get("arguments") or named.get("input") or named.get("args") or {}),
    }


def _result(part: dict[str, Any]) -> dict[str, Any]:
    result: Any = next(
        (part[name] for name in ("content", "response", "result", "output") if part.get(name)), ""
    )
    return {
        "role": "tool",
        "content": "\n".join(map(_text, result)) if looks_like_parts(result) else as_text(result),
        "tool_call_id": part.get("tool_use_id") or part.get("call_id") or part.get("id"),
    }
