"""OpenAI Chat Completions, which most other servers speak too."""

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
    body = dict(head)
    if schema is not None and json_mode:
        body["response_format"], messages = {"type": "json_object"}, common.asking_for(schema, messages)
    elif schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": common.schema_format(schema)}
    if tools:
        functions = [{"type": "function", "function": common.describe(tool, "parameters")} for tool in tools]
        body["tools"] = [*head.get("tools", ()), *functions]
    body["messages"] = [_turn(message) for message in messages]
    return body


def _turn(message: Message) -> Any:
    if message.native is not None:
        return common.canonical(message.native)
    turn: Json = {"role": message.role, "content": message.content}
    if message.attachments:
        text = [{"type": "text", "text": message.content}] if message.content else []
        turn["content"] = [*(_part(each, at) for at, each in enumerate(message.attachments)), *text]
    if message.role == "tool":
        turn["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        turn["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": common.as_text(call.arguments)},
            }
            for call in message.tool_calls
        ]
    return turn


def _part(attachment: Attachment, position: int) -> Json:
    url = reference(attachment, "url")
    if attachment.is_pdf:
        return {"type": "file", "file": {"filename": common.pdf_name(position), "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def decode(body: Json) -> Reply:
    choice = body["choices"][0]
    if choice.get("error"):
        raise Unfinished(choice["error"])
    # OpenRouter passes on the model's own reason, which says more than `error` or `stop`.
    reasons = [choice.get("native_finish_reason") or "", choice.get("finish_reason") or ""]
    stop = endings.stop_of(*reasons)
    message = choice["message"] if stop == "finished" else choice.get("message") or {}
    text = text_of(message.get("content"))
    if refusal := text_of(message.get("refusal")):
        text, stop = text or refusal, "refused"
    calls = [
        common.tool_call(call, "id", call["function"]["name"], call["function"].get("arguments"), at)
        for at, call in enumerate(message.get("tool_calls") or ())
    ]
    reasoning = text_of(message.get("reasoning") or message.get("reasoning_content"))
    usage = common.openai_usage(body.get("usage"), "prompt_tokens", "completion_tokens")
    return common.reply(text, reasoning, stop, calls, message, usage, endings.unusual(*reasons))


def text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part.get("type") == "text")
