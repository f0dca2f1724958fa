"""OpenAI Responses."""

from collections.abc import Sequence
from typing import Any

from omk_runtime.core.ports import Reply
from omk_runtime.plan.models import Attachment, Message, Tool
from omk_runtime.providers.attachments import reference
from omk_runtime.providers.wire import common, endings
from omk_runtime.providers.wire.common import Json, Unfinished


def encode(
    head: Json, messages: Sequence[Message], tools: Sequence[Tool], schema: Json | None, json_mode: bool
) -> Json:
    body = {"store": False, **head}  # or else OpenAI keeps the dataset
    if schema is not None and json_mode:
        body["text"] = head.get("text", {}) | {"format": {"type": "json_object"}}
        messages = common.asking_for(schema, messages)
    elif schema is not None:
        output = {"format": {"type": "json_schema", **common.schema_format(schema)}}
        body["text"] = head.get("text", {}) | output
    if tools:
        # Here alone `strict` is on by default, which would make optional arguments required.
        functions = [{"type": "function", **common.describe(t, "parameters"), "strict": False} for t in tools]
        body["tools"] = [*head.get("tools", ()), *functions]
    body["input"] = [item for message in messages for item in _items(message)]
    return body


def _items(message: Message) -> Any:
    if message.native is not None:
        return common.canonical(message.native)
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": message.content}]
    calls = [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": common.as_text(c.arguments)}
        for c in message.tool_calls
    ]
    said: Json = {"type": "message", "role": message.role, "content": message.content}
    if message.attachments:
        text = [{"type": "input_text", "text": message.content}] if message.content else []
        said["content"] = [*(_part(each, at) for at, each in enumerate(message.attachments)), *text]
    return [said, *calls] if message.content or not calls else calls


def _part(attachment: Attachment, position: int) -> Json:
    url = reference(attachment, "url")
    if attachment.is_pdf:
        return {"type": "input_file", "filename": common.pdf_name(position), "file_data": url}
    return {"type": "input_image", "image_url": url, "detail": "auto"}


def decode(body: Json) -> Reply:
    status = body.get("status") or "completed"
    if status not in ("completed", "incomplete"):
        raise Unfinished(f"the response is `{status}`")
    items = body["output"]
    final = [item for item in items if item["type"] == "message" and item.get("phase") != "commentary"]
    parts = [part for item in final for part in item["content"]]
    text = "".join(part["text"] for part in parts if part["type"] == "output_text")
    refusals = [part["refusal"] for part in parts if part["type"] == "refusal"]
    reasons = [(body.get("incomplete_details") or {}).get("reason") or "", status]
    stop = endings.stop_of(*reasons)
    if refusals:
        text, stop = text or "".join(refusals), "refused"
    reasoning = "\n\n".join(
        part["text"]
        for item in items
        if item["type"] == "reasoning"
        for part in item.get("content") or item.get("summary") or ()
    )
    calls = [
        common.tool_call(item, "call_id", item["name"], item.get("arguments"), at)
        for at, item in enumerate(items)
        if item["type"] == "function_call"
    ]
    usage = common.openai_usage(body.get("usage"), "input_tokens", "output_tokens")
    return common.reply(text, reasoning, stop, calls, items, usage, endings.unusual(*reasons))
