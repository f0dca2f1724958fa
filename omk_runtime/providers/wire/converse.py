"""Amazon Bedrock's Converse, which serves the models that have no other API there."""

from collections.abc import Iterator, Sequence
from itertools import count as numbers
from typing import Any

import msgspec

from omk_runtime.core.ports import Reply, Usage
from omk_runtime.plan.models import Attachment, Message, Tool
from omk_runtime.providers.attachments import reference
from omk_runtime.providers.wire import common, endings
from omk_runtime.providers.wire.common import Json, count

# omk must see the output cap and the tier, so a suite writes these under their usual names.
RENAMED = {
    "inferenceConfig": "`max_tokens`, `temperature`, `top_p` and `stop`",
    "serviceTier": "`service_tier`",
}

_INFERENCE = {"max_tokens": "maxTokens", "temperature": "temperature", "top_p": "topP"}
_INFERENCE |= {"stop": "stopSequences", "stop_sequences": "stopSequences"}
_OWN = {"messages", "system", "toolConfig", "outputConfig", "guardrailConfig", "performanceConfig"}
_OWN |= {"requestMetadata", "promptVariables", "projectIdentifier", "additionalModelResponseFieldPaths"}
_WORDLESS = "(The file is attached.)"  # Converse takes no document without a text


def encode(
    head: Json, messages: Sequence[Message], tools: Sequence[Tool], schema: Json | None, json_mode: bool
) -> Json:
    """The parameters stay where the suite wrote them, so that its variables can be filled in."""
    body = dict(head)
    if schema is not None and json_mode:
        messages = common.asking_for(schema, messages)
    elif schema is not None:
        structure = {"jsonSchema": {"name": "output", "schema": msgspec.json.encode(schema).decode()}}
        output = {"textFormat": {"type": "json_schema", "structure": structure}}
        body["outputConfig"] = head.get("outputConfig", {}) | output
    if tools:
        config = head.get("toolConfig", {})
        body["toolConfig"] = config | {"tools": [*config.get("tools", ()), *map(_tool, tools)]}
    if system := [{"text": each.content} for each in messages if each.role == "system" and each.content]:
        body["system"] = system
    # Claude sees a PDF's pictures only with citations, which do not go with a schema.
    cites = "claude" in head["model"] and "textFormat" not in body.get("outputConfig", ())
    documents = numbers(1)
    turns: list[Json] = []
    for message in (each for each in messages if each.role != "system"):
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:  # the roles must alternate
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += [_file(each, documents, cites=cites) for each in message.attachments]
        turns[-1]["content"] += _blocks(message, head["model"])
    body["messages"] = turns
    return body


def _tool(tool: Tool) -> Json:
    spec = common.describe(tool, "inputSchema")
    spec["inputSchema"] = {"json": spec["inputSchema"]}
    return {"toolSpec": {field: value for field, value in spec.items() if value}}


def _blocks(message: Message, model: str) -> Any:
    if message.native is not None:
        return common.canonical(message.native)
    text = [{"text": message.content}] if message.content else []
    if message.role == "tool":
        result: Json = {"toolUseId": message.tool_call_id, "content": text}
        if message.is_error and ("claude" in model or "nova" in model):  # the others refuse the field
            result["status"] = "error"
        return [{"toolResult": result}]
    if not text and any(each.is_pdf for each in message.attachments):
        return [{"text": _WORDLESS}]
    return text + [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": common.canonical(call.arguments)}}
        for call in message.tool_calls
    ]


def _file(attachment: Attachment, documents: Iterator[int], *, cites: bool) -> Json:
    block: Json = {"format": attachment.media_type.partition("/")[2]}
    block["source"] = {"bytes": reference(attachment, "base64")}
    if not attachment.is_pdf:
        return {"image": block}
    block["name"] = f"document-{next(documents)}"
    return {"document": block | {"citations": {"enabled": True}} if cites else block}


def as_sent(request: Json) -> Json:
    """Converse has a few parameters of its own, and hands all others to the model."""
    body: Json = {}
    for name, value in request.items():
        if name in _OWN:
            body[name] = value
        elif name in _INFERENCE:
            is_one_stop = name.startswith("stop") and isinstance(value, str)
            body.setdefault("inferenceConfig", {})[_INFERENCE[name]] = [value] if is_one_stop else value
        elif name == "service_tier":
            body["serviceTier"] = {"type": value}
        elif name not in ("model", "stream"):
            more = (
                value if name == "additionalModelRequestFields" and isinstance(value, dict) else {name: value}
            )
            body.setdefault("additionalModelRequestFields", {}).update(more)
    return body


def decode(body: Json) -> Reply:
    reason = body["stopReason"]
    stop = "bad-tool-call" if reason == "malformed_model_output" else endings.stop_of(reason)
    blocks = body["output"]["message"]["content"]
    parts = [part for block in blocks for part in block.get("citationsContent", {}).get("content") or [block]]
    text = "".join(part.get("text", "") for part in parts)
    thoughts = (block.get("reasoningContent", {}).get("reasoningText", {}) for block in blocks)
    reasoning = "".join(thought.get("text", "") for thought in thoughts)
    calls = [
        common.tool_call(use, "toolUseId", use["name"], use.get("input"), at)
        for at, use in enumerate(block.get("toolUse") for block in blocks)
        if use and use.get("type") != "server_tool_use"
    ]
    # Some models write a blank text before a tool call, and Converse would not take that back.
    native = [block for block in blocks if block.get("text", "-").strip()]
    return common.reply(
        text, reasoning, stop, calls, native, _usage(body.get("usage")), endings.unusual(reason)
    )


def _usage(usage: Any) -> Usage:
    fresh, outputs = count(usage, "inputTokens"), count(usage, "outputTokens")
    read, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
    return Usage(None if fresh is None else fresh + (read or 0) + (written or 0), outputs, read, written)
