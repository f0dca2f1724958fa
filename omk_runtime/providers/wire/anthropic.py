"""Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from omk_runtime.core.ports import Reply, Usage
from omk_runtime.plan.models import Attachment, Message, Tool
from omk_runtime.providers.attachments import reference
from omk_runtime.providers.wire import common, endings
from omk_runtime.providers.wire.common import Json, Unfinished, count

_UNENFORCED = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
)


def encode(
    head: Json, messages: Sequence[Message], tools: Sequence[Tool], schema: Json | None, json_mode: bool
) -> Json:
    body = dict(head)
    if schema is not None and json_mode:
        messages = common.asking_for(schema, messages)
    elif schema is not None:
        output = {"format": {"type": "json_schema", "schema": _enforceable(schema)}}
        body["output_config"] = head.get("output_config", {}) | output
    if tools:
        body["tools"] = [*head.get("tools", ()), *(common.describe(tool, "input_schema") for tool in tools)]
    if system := "\n\n".join(message.content for message in messages if message.role == "system"):
        body["system"] = system
    turns: list[Json] = []
    results: list[Json] = []  # those of one turn's calls must share one user turn
    for message in messages:
        if message.role == "tool":
            if not results:
                turns.append({"role": "user", "content": results})
            result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}
            results.append(result | {"is_error": True} if message.is_error else result)
        elif message.role != "system":
            turns.append({"role": message.role, "content": _content(message)})
            results = []
    body["messages"] = turns
    return body


def _content(message: Message) -> Any:
    if message.native is not None:
        return common.canonical(message.native)
    if not (message.tool_calls or message.attachments):
        return message.content
    text = [{"type": "text", "text": message.content}] if message.content else []
    if message.attachments:
        return [*map(_block, message.attachments), *text]
    return text + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": common.canonical(call.arguments)}
        for call in message.tool_calls
    ]


def _block(attachment: Attachment) -> Json:
    source = {"type": "base64", "media_type": attachment.media_type, "data": reference(attachment, "base64")}
    return {"type": "document" if attachment.is_pdf else "image", "source": source}


def _enforceable(schema: Any) -> Any:
    """Anthropic refuses open objects and bounds, so objects are closed and bounds become description."""
    if isinstance(schema, list):
        return [_enforceable(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {word: value for word, value in schema.items() if word not in _UNENFORCED}
    for word, value in kept.items():
        if word in ("properties", "$defs", "definitions"):
            kept[word] = {name: _enforceable(each) for name, each in value.items()}
        elif word in ("items", "anyOf", "allOf"):
            kept[word] = _enforceable(value)
    if bounds := {word: schema[word] for word in _UNENFORCED if word in schema}:
        kept["description"] = f"{schema.get('description', '')} {common.as_text(bounds)}".lstrip()
    if "properties" in schema or schema.get("type") == "object":
        kept["additionalProperties"] = False
    return kept


def decode(body: Json) -> Reply:
    reason, blocks = body.get("stop_reason") or "", body["content"]
    if reason == "schema_enforcement_failed":
        raise Unfinished("the server could not hold the reply to its schema")
    stop = endings.stop_of(reason)
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    reasoning = "".join(block.get("thinking") or "" for block in blocks if block["type"] == "thinking")
    calls = [
        common.tool_call(block, "id", block["name"], block.get("input"), at)
        for at, block in enumerate(blocks)
        if block["type"] == "tool_use"
    ]
    return common.reply(
        text, reasoning, stop, calls, blocks, _usage(body.get("usage")), endings.unusual(reason)
    )


def _usage(usage: Any) -> Usage:
    if not isinstance(usage, dict):
        return Usage()
    # The tokens of a compaction are billed, and are left out of the totals.
    steps = [each for each in usage.get("iterations") or () if each.get("type") == "compaction"]

    def total(name: str) -> int | None:
        own = count(usage, name)
        return None if own is None and not steps else (own or 0) + sum(count(s, name) or 0 for s in steps)

    fresh, read = total("input_tokens"), total("cache_read_input_tokens")
    written = total("cache_creation_input_tokens")
    inputs = None if fresh is None else fresh + (read or 0) + (written or 0)
    thinking = count(usage, "output_tokens_details", "thinking_tokens")
    return Usage(inputs, total("output_tokens"), read, written, thinking, common.reported_cost(usage))
