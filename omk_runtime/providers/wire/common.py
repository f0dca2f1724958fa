"""What the protocols share."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from omk_runtime.core.ports import Reply, Stop, Usage, noting_empty
from omk_runtime.plan.models import Message, Tool, ToolCall
from omk_runtime.text import load_json

Json = dict[str, Any]

# Where a chat template supplied the opening tag, the closing one ends a line of thought. In prose that only
# mentions it, a space, a quote or a bracket comes first, or a space and more words follow.
_CLOSING = re.compile(
    r"(?m)(?:^ *|(?<=[!-~\u3002\uff01\uff1f])(?<![\"'`(\[/]))</think>(?! +[a-z])|(?<=\w)</think>(?=\n\n)"
)
_OPENING = re.compile(r"\s*<(think|thinking|thought)>")

MOST_USD = 1e6


class ImpossibleUsage(Exception):
    """A figure in the reply cannot be right, and no total could hold it."""


class Unfinished(Exception):
    """The status was 200, but the body holds this error in place of an answer."""

    def __init__(self, error: object) -> None:
        self.error = error


def canonical(value: Any) -> Any:
    """Sort keys, so that a request is the same bytes however the plan was written or stored.

    A model writes properties in the schema's order, which matters, so they follow `required`.
    """
    if isinstance(value, list | tuple):
        return [canonical(each) for each in value]
    if not isinstance(value, dict):
        return value
    ordered = {name: canonical(value[name]) for name in sorted(value, key=str)}
    properties, required = ordered.get("properties"), ordered.get("required")
    if isinstance(properties, dict) and isinstance(required, list):
        first = {name: None for name in required if isinstance(name, str) and name in properties}
        ordered["properties"] = first | properties
    return ordered


def describe(tool: Tool, schema_field: str) -> Json:
    schema = canonical(tool.parameters) or {"type": "object", "properties": {}}
    return {"name": tool.name, "description": tool.description, schema_field: schema}


def pdf_name(position: int) -> str:
    """OpenAI requires a name, and the file's own could give the answer away."""
    return f"document-{position + 1}.pdf"


def schema_format(schema: Json) -> Json:
    """OpenAI refuses `strict` unless every object is closed and has every property required."""
    return {"name": "output", "schema": schema, "strict": _closed(schema)}


def _closed(schema: Any) -> bool:
    if isinstance(schema, list):
        return all(map(_closed, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" or "properties" in schema:
        required = schema.get("required", ())
        if schema.get("additionalProperties") is not False:
            return False
        if any(name not in required for name in schema.get("properties", ())):
            return False
    return all(map(_closed, schema.values()))


def asking_for(schema: Json, messages: Sequence[Message]) -> list[Message]:
    """The messages, with the schema in the system prompt."""
    ask = f"Reply with only JSON that fits this JSON Schema:\n{as_text(schema)}"
    if messages and messages[0].role == "system":
        return [Message("system", f"{messages[0].content}\n\n{ask}"), *messages[1:]]
    return [Message("system", ask), *messages]


def as_text(data: Any) -> str:
    return data if isinstance(data, str) else msgspec.json.encode(canonical(data)).decode()


def tool_call(call: Json, id_field: str, name: object, arguments: Any, position: int) -> ToolCall:
    """If the server gave the call no id, `call` gets one too, since it goes back beside its result."""
    call[id_field] = call.get(id_field) or f"call_{position}"
    if isinstance(arguments, str):
        with suppress(ValueError):  # the model's own mistake, and so part of its answer
            arguments = load_json(arguments.strip() or "{}")
    return ToolCall(str(call[id_field]), str(name), {} if arguments is None else arguments)


def count(data: Any, *path: str) -> int | None:
    """A token count, or None where it is absent or makes no sense."""
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return int(data) if type(data) in (int, float) and 0 <= data < 2**40 else None


def dollars(value: Any) -> float | None:
    try:
        usd = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    if MOST_USD < usd < math.inf:
        raise ImpossibleUsage(f"the server reports a cost of ${usd:g} for one call")
    return usd if 0 <= usd < math.inf else None


def reported_cost(usage: Json) -> float | None:
    """With the user's own upstream key, OpenRouter's `cost` is only its fee."""
    cost, details = dollars(usage.get("cost")), usage.get("cost_details")
    if cost is None or not isinstance(details, dict):
        return cost
    upstream = dollars(details.get("upstream_inference_cost")) or 0
    return cost + upstream if usage.get("is_byok", upstream > cost) else cost


def openai_usage(usage: Any, sent: str, received: str) -> Usage:
    if not isinstance(usage, dict):
        return Usage()
    inputs, outputs, total = count(usage, sent), count(usage, received), count(usage, "total_tokens")
    reasoning = count(usage, f"{received}_details", "reasoning_tokens")
    if total and inputs is not None and (unlisted := total - inputs - (outputs or 0)) > 0:
        if outputs is not None:  # Gemini bills thinking, but counts it in the total alone
            reasoning = reasoning or unlisted
        outputs = total - inputs
    cached = count(usage, f"{sent}_details", "cached_tokens")
    if cached is None:
        cached = count(usage, "prompt_cache_hit_tokens")
    written = count(usage, f"{sent}_details", "cache_write_tokens")
    return Usage(inputs, outputs, cached, written, reasoning, reported_cost(usage))


def split_thinking(text: str) -> tuple[str, str] | None:
    """The thinking and the answer, if the text begins with thinking."""
    if opening := _OPENING.match(text):
        thinking, _, answer = text[opening.end() :].partition(f"</{opening[1]}>")
        return thinking.strip(), answer.lstrip()
    closing = _CLOSING.search(text) if "</think>" in text else None
    if closing is None:
        return None
    thinking = text[: closing.start()]
    in_code = thinking.count("```") % 2 or thinking.rpartition("\n")[2].count("`") % 2
    stressed = thinking.endswith(("*", "_")) and text[closing.end() :].startswith(thinking[-1])
    if "<think>" in thinking or in_code or stressed or _inside_json_string(thinking):
        return None
    return thinking.strip(), text[closing.end() :].lstrip()


def _inside_json_string(text: str) -> bool:
    last_line = text.rpartition("\n")[2]  # a JSON string holds no line break
    return "{" in text and re.sub(r"\\.", "", last_line).count('"') % 2 == 1


def reply(
    text: str,
    reasoning: str,
    stop: Stop,
    calls: Sequence[ToolCall],
    native: Any,
    usage: Usage,
    reason: str | None,
) -> Reply:
    raw = text
    if (not reasoning or _OPENING.match(text)) and (parts := split_thinking(text)):
        reasoning, text = reasoning or parts[0], parts[1]
    elif reasoning:  # the server split the thinking off, and left the blank line after it
        text = text.lstrip()
    found = Reply(text, stop, reasoning, None if raw == text else raw, usage=usage, reason=reason)
    if calls and stop == "finished":  # a call in a cut or refused turn must not run
        return replace(found, stop="tool-calls", tool_calls=tuple(calls), native=native)
    return noting_empty(found)
