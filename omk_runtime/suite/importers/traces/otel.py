"""OpenTelemetry wraps each attribute in its type, and has several conventions for a call to a model.

This reads OTLP JSON and the SDK's console format, with the GenAI attributes of today, the numbered ones of
older instrumentations, and OpenInference's.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from omk_runtime.suite.importers.traces.spans import Span
from omk_runtime.suite.paths import follow, opened
from omk_runtime.suite.values import Bare, as_text

_LEVELS = ("resourceSpans", "scopeSpans", "spans", "resourceLogs", "scopeLogs", "logRecords")
_OPERATIONS = ("chat", "generate_content", "text_completion")
_THREADS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_MODELS = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
_DEEPEST = 12  # parts in the name of an attribute


def is_otel(record: Mapping[str, Any]) -> bool:
    if any(isinstance(record.get(level), list) for level in _LEVELS):
        return True
    return "attributes" in record and (
        "spanId" in record or follow(record, ["context", "span_id"]) is not None
    )


def otel_spans(record: Mapping[str, Any]) -> Iterator[Span]:
    """A log record that holds a call's content has the id of that call's span, and so completes it."""
    lists = [record[level] for level in _LEVELS if isinstance(record.get(level), list)]
    for item in (item for items in lists for item in items if isinstance(item, dict)):
        yield from otel_spans(item)
    if not lists and record.keys() & {"spanId", "context", "attributes"}:
        yield _span(record)


def _span(span: Mapping[str, Any]) -> Span:
    attributes: dict[str, Any] = {}
    for event in _mappings(span.get("events")):
        if as_text(event.get("name")).startswith("gen_ai.client."):
            attributes |= _attributes(event.get("attributes"))
    attributes |= _attributes(span.get("attributes"))

    def first(*names: str) -> Any:
        return next((attributes[name] for name in names if attributes.get(name) not in (None, "")), "")

    given, output = _content(attributes)
    kind = first("openinference.span.kind", "gen_ai.operation.name", "llm.request.type")
    numbered = any(name.startswith("gen_ai.prompt.0.") for name in attributes)
    is_call = kind in ("LLM", "completion", *_OPERATIONS) or (not kind and numbered)
    status = follow(span, ["status", "code"]) or follow(span, ["status", "status_code"])
    is_span = "name" in span  # and no log record
    return Span(
        id=_hex(span.get("spanId") or follow(span, ["context", "span_id"])),
        trace=_hex(span.get("traceId") or follow(span, ["context", "trace_id"])),
        input=given,
        output=output,
        is_call=is_call,
        verbatim=is_call,
        is_root=is_span and not (span.get("parentSpanId") or span.get("parent_id")),
        failed=status in ("2", "STATUS_CODE_ERROR", "ERROR") or "error.type" in attributes,
        started=as_text(span.get("startTimeUnixNano") or span.get("start_time") or "").zfill(20),
        thread=as_text(first(*_THREADS)),
        model=as_text(first(*_MODELS)),
    )


def _content(attributes: dict[str, Any]) -> tuple[Any, Any]:
    given = opened(attributes.get("gen_ai.input.messages"))
    if given and (system := opened(attributes.get("gen_ai.system_instructions"))):
        given = {"system": system, "messages": given}
    given = given or _numbered(attributes, "llm.input_messages.") or _numbered(attributes, "gen_ai.prompt.")
    choices = opened(attributes.get("gen_ai.output.messages"))
    choices = (
        choices
        or _numbered(attributes, "llm.output_messages.")
        or _numbered(attributes, "gen_ai.completion.")
    )
    output = choices[:1] if isinstance(choices, list) and choices else choices
    return given or attributes.get("input.value"), output or attributes.get("output.value")


def _numbered(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The messages that are spread over names such as `llm.input_messages.0.message.role`."""
    tree: dict[str, Any] = {}
    for name, value in attributes.items():
        if name.startswith(prefix):
            *above, last = name.removeprefix(prefix).split(".", _DEEPEST)
            node = tree
            for part in above:
                if not isinstance(node.get(part), dict):
                    node[part] = {}
                node = node[part]
            node[last] = value
    usual = "assistant" if "output" in prefix or "completion" in prefix else "user"
    messages = []
    for message in _in_order(tree, "message"):
        parts = _in_order(message.get("contents"), "message_content")
        messages.append(
            {
                "role": message.get("role") or usual,
                "content": parts or message.get("content", ""),
                "tool_calls": _in_order(message.get("tool_calls"), "tool_call"),
                "tool_call_id": message.get("tool_call_id"),
            }
        )
    return messages


def _in_order(numbered: Any, wrapper: str) -> list[dict[str, Any]]:
    """The mappings under `0`, `1`, ..., `10`, each taken out of its wrapper if it has one."""
    numbers = [name for name in numbered if name.isdecimal()] if isinstance(numbered, dict) else []
    items = _mappings([numbered[name] for name in sorted(numbers, key=lambda name: name.zfill(9))])
    return _mappings([item.get(wrapper, item) for item in items])


def _mappings(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _attributes(written: Any) -> dict[str, Any]:
    if isinstance(written, dict):
        return written
    return {as_text(one.get("key")): _value(one.get("value")) for one in _mappings(written)}


def _value(wrapped: Any) -> Any:
    if not isinstance(wrapped, dict) or not wrapped:
        return None
    kind, value = next(iter(wrapped.items()))
    if kind == "arrayValue":
        return [_value(item) for item in _mappings(follow(value, ["values"]))]
    if kind == "kvlistValue":
        return _attributes(follow(value, ["values"]))
    return Bare(value) if kind == "intValue" else value


def _hex(identifier: Any) -> str:
    return as_text(identifier or "").removeprefix("0x")
