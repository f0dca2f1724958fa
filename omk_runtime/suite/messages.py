"""Chat messages, as datasets and prompts write them."""

import re
from collections.abc import Callable
from typing import Any, Literal

from omk_runtime.errors import InputError
from omk_runtime.plan.models import Attachment, Message, ToolCall
from omk_runtime.suite.typed import build, json_text
from omk_runtime.targets.nested import within
from omk_stats.records import Record

_CHAT = re.compile(
    r"""\s*\[\s*\{(?:\s*["']role["']\s*:|\s*["'](?:content|messageId)["'].*["']role["']\s*:"""
    r"""|\s*["']from["']\s*:\s*["'](?:system|human|user|gpt)["'])""",
    re.DOTALL,
)
_SPELLINGS = {"toolCalls": "tool_calls", "toolCallId": "tool_call_id"}


class _Part(Record, frozen=True, tag="text", tag_field="type"):
    text: str


class _Call(Record, frozen=True):
    id: str
    name: str
    arguments: dict[str, Any] = {}


class _Message(Record, frozen=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | tuple[_Part, ...] = ""
    tool_calls: tuple[_Call, ...] = ()
    tool_call_id: str | None = None
    name: str | None = None  # of the tool whose result this is, which its call already says
    attachments: tuple[str, ...] = ()


Seal = Callable[[Any], tuple[Attachment, ...]]


def _no_files(written: Any) -> tuple[Attachment, ...]:
    raise InputError("a prompt holds no files", "name them in each row, under `attachments`")


def is_chat(value: Any) -> bool:
    """Whether the value is a list of messages, or a cell that holds one as JSON."""
    if isinstance(value, str):
        return bool(_CHAT.match(value)) and value.rstrip().endswith("]")
    return isinstance(value, list) and any(isinstance(item, dict) and "role" in item for item in value)


def read_messages(value: Any, seal: Seal = _no_files) -> tuple[Message, ...]:
    messages = []
    for index, item in enumerate(json_text(value) if isinstance(value, str) else value):
        with within(index):
            messages.append(_message(item, seal))
    return tuple(messages)


def _message(item: Any, seal: Seal) -> Message:
    if isinstance(item, dict):
        item = {_SPELLINGS.get(name, name): value for name, value in item.items() if name != "messageId"}
        if isinstance(item.get("tool_calls"), list):
            item["tool_calls"] = [
                _flat(call) if isinstance(call, dict) else call for call in item["tool_calls"]
            ]
    given: _Message = build(item, _Message)
    if given.role == "tool" and not given.tool_call_id:
        raise InputError("a tool's result does not say which call it answers", "add `tool_call_id`")
    return Message(
        "system" if given.role == "developer" else given.role,
        given.content if isinstance(given.content, str) else "\n".join(part.text for part in given.content),
        tuple(ToolCall(call.id, call.name, call.arguments) for call in given.tool_calls),
        given.tool_call_id,
        attachments=seal(given.attachments) if given.attachments else (),
    )


def _flat(call: dict[str, Any]) -> dict[str, Any]:
    """A tool call of omk's, OpenAI's or oh-my-knowledge's, as omk's."""
    if isinstance(call.get("function"), dict):
        return {"id": call.get("id"), **call["function"]}
    return {"id" if name == "toolCallId" else name: value for name, value in call.items()}
