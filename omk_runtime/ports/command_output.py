"""Commands report their output, usage and tool calls in different formats.

These functions turn each into a reply: plain text, omk's result object, and the JSON lines of the `claude`
and `codex` programs. Unknown fields are ignored, and a count that is missing stays unknown.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from omk_runtime.core.ports import Failure, Reply, Stop, ToolUse, Trace, Turn, Usage, noting_empty
from omk_runtime.plan.samples import Passage
from omk_runtime.plan.targets import Reader
from omk_runtime.targets.mocks import as_text
from omk_runtime.targets.passages import read_passages
from omk_runtime.text import load_json

Count = Annotated[int, Meta(ge=0, le=2**53)] | None
Usd = Annotated[float, Meta(ge=0, le=1e9)] | None

_STOPS: dict[str | None, Stop] = {
    **dict.fromkeys(("length", "max_tokens", "max_turns", "truncated"), "truncated"),
    **dict.fromkeys(("refusal", "refused", "content_filter"), "refused"),
}


class _ToolCall(Struct):
    tool: str
    input: Any = None
    output: Any = None
    success: bool | None = None
    status: str | None = None


class _Turn(Struct, rename="camel"):
    role: str
    content: Any = ""
    tool_calls: list[_ToolCall] | None = None


class _CommandResult(Struct, rename="camel"):
    ok: bool = True  # so that its type is checked
    output: Any = None
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_tokens: Count = None
    cache_creation_tokens: Count = None
    cost: Usd = msgspec.field(default=None, name="costUSD")
    stop_reason: str | None = None
    num_turns: Count = None
    turns: list[_Turn] | None = None
    tool_calls: list[_ToolCall] | None = None
    retrieved: Any = None
    context: Any = None  # a common name for the same


_ABOUT_AN_ERROR = re.compile(
    r"(?i)errors?\w*|status\w*|code|(\w+_|request|trace)?id|retry_?after|message|details?|timestamp|path|traceback|stack|ok|success"
)
_MOST_TRIES = 200  # of the last lines that open with a brace


def crashed(message: str) -> Failure:
    return Failure("crashed", message, billed=True)


def read_output(reader: Reader, text: str) -> Reply | Failure:
    if reader != "omk":
        try:
            return (_read_claude if reader == "claude" else _read_codex)(_events(text))
        except (msgspec.ValidationError, AttributeError, KeyError, TypeError) as error:
            return crashed(f"these are not the JSON lines of `{reader}`: {error!r}")
    if not (text := text.strip()):
        return crashed("the command printed nothing")
    whole = _object(text)
    if "ok" in whole or is_result(whole):
        return read_result(whole)
    logged = None if whole or "```" in text else next(filter(is_result, _objects_among_lines(text)), None)
    return Reply(text) if logged is None else read_result(logged)


def is_result(value: Any) -> bool:
    """Whether it is the protocol's object, whatever else it holds, and not the output itself."""
    return isinstance(value, dict) and ("output" in value or reports_failure(value))


def reports_failure(value: Any) -> bool:
    """Whether code or an app says that it failed: by a flag with a reason, or by an error and no answer."""
    if not isinstance(value, dict):
        return False
    if value.get("ok") is False or value.get("success") is False:
        return not value.keys().isdisjoint(("error", "errors", "message", "detail"))
    filled = (name for name, each in value.items() if each not in (None, "", [], {}))
    has_error = value.get("error") or (value.get("errors") and "data" in value)  # the second is GraphQL's
    return bool(has_error) and all(_ABOUT_AN_ERROR.fullmatch(name) for name in filled)


def _objects_among_lines(text: str) -> Iterator[Any]:
    """A result may stand between lines of logging, which would otherwise be graded along with it."""
    decoder = json.JSONDecoder()
    for start in reversed([found.start() for found in re.finditer(r"(?m)^\{", text)][-_MOST_TRIES:]):
        with suppress(ValueError, RecursionError):
            end = decoder.raw_decode(text, start)[1]
            if text[end : end + 1] in ("", "\n", "\r"):
                yield load_json(text[start:end])


def read_result(value: dict[str, Any]) -> Reply | Failure:
    if value.get("ok") is False or reports_failure(value):
        return crashed(f"the target reported an error: {as_text(value.get('error') or value)[:2000]}")
    try:
        result = msgspec.convert(_trace_as_python_spells_it(value) | value, _CommandResult)
        retrieved = _retrieved(result)
    except (msgspec.ValidationError, ValueError) as error:
        return crashed(f"the result is malformed: {error}")
    stop = _STOPS.get(result.stop_reason, "finished")
    text = "" if result.output is None else as_text(result.output)
    if stop == "finished" and not text.strip():
        return crashed('the result has no `output`; give data that has an `ok` key as {"output": DATA}')
    read, written = result.cache_read_tokens, result.cache_creation_tokens
    usage = Usage(_with_cache(result.input_tokens, read, written), result.output_tokens, read, written)
    usage = msgspec.structs.replace(usage, cost_usd=result.cost)
    return Reply(text, stop, trace=_trace(result), usage=usage, retrieved=retrieved)


def _trace_as_python_spells_it(value: dict[str, Any]) -> dict[str, Any]:
    """`tool_calls`, perhaps under `trace`. Data of any other shape under those names is the user's own."""
    given = value | value["trace"] if isinstance(value.get("trace"), dict) else value
    names = {"turns": "turns", "toolCalls": "tool_calls", "numTurns": "num_turns"}
    found = {name: given.get(name, given.get(snake)) for name, snake in names.items()}
    with suppress(msgspec.ValidationError):
        msgspec.convert(found, _CommandResult)
        return found
    return {}


def _retrieved(result: _CommandResult) -> tuple[Passage, ...] | None:
    if result.retrieved is not None:
        return read_passages(result.retrieved)
    with suppress(ValueError):  # a `context` may be anything else too
        return None if result.context is None else read_passages(result.context)
    return None


def _trace(result: _CommandResult) -> Trace | None:
    if result.turns is None and result.tool_calls is None and result.num_turns is None:
        return None
    turns = result.turns or []
    calls = result.tool_calls or [call for turn in turns for call in turn.tool_calls or ()]
    spoken = sum(turn.role == "assistant" for turn in turns) or None
    return Trace(
        spoken if result.num_turns is None else result.num_turns,
        tuple(Turn(turn.role, as_text(turn.content or "")) for turn in turns),
        tuple(
            ToolUse(
                c.tool, c.input, c.output, c.status in (None, "success") if c.success is None else c.success
            )
            for c in calls
        ),
    )


def _with_cache(fresh: int | None, read: int | None, written: int | None) -> int | None:
    return None if fresh is None else fresh + (read or 0) + (written or 0)


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if text.startswith("{"):
            return dict(load_json(text))
    return {}


def _events(text: str) -> Iterator[dict[str, Any]]:
    return filter(None, map(_object, text.split("\n")))


def _read_claude(events: Iterator[dict[str, Any]]) -> Reply | Failure:
    result, stop = None, None
    turns: dict[Any, list[str]] = {}  # each block of a message comes on a line of its own
    uses: dict[str, ToolUse] = {}
    for event in events:
        if (kind := event.get("type")) == "result":
            result = event
        elif kind in ("assistant", "user") and isinstance((message := event["message"])["content"], list):
            said = []
            if kind == "assistant" and not event.get("parent_tool_use_id"):
                said, stop = turns.setdefault(message.get("id", len(turns)), []), message.get("stop_reason")
            for block in message["content"]:
                if block["type"] == "text":
                    said.append(block["text"])
                elif block["type"] == "tool_use":
                    uses[block["id"]] = ToolUse(block["name"], block.get("input"), success=False)
                elif block["type"] == "tool_result" and (use := uses.get(key := block["tool_use_id"])):
                    uses[key] = ToolUse(use.tool, use.input, block.get("content"), not block.get("is_error"))
    if result is None:
        return crashed("`claude` printed no result line")
    spoken = tuple(Turn("assistant", "\n".join(said)) for said in turns.values())
    if result.get("subtype") in ("error_max_turns", "error_max_budget_usd"):
        text, stop = spoken[-1].content if spoken else "", "max_turns"
    elif result.get("is_error") or "result" not in result:
        return crashed(f"`claude` failed: {as_text(result.get('result') or result.get('errors'))}")
    else:
        data = result.get("structured_output")
        text, stop = as_text(result["result"] if data is None else data), result.get("stop_reason") or stop

    def total(name: str) -> int | None:
        counts = [model.get(name) for model in (result.get("modelUsage") or {}).values()]
        return sum(counts) if counts and None not in counts else None

    read, written = total("cacheReadInputTokens"), total("cacheCreationInputTokens")
    tokens = _with_cache(total("inputTokens"), read, written), total("outputTokens"), read, written
    trace = Trace(result.get("num_turns"), spoken, tuple(uses.values()))
    usage = Usage(*tokens, estimated_usd=result.get("total_cost_usd"))
    return _checked(Reply(text, _STOPS.get(stop, "finished"), trace=trace, usage=usage))


def _read_codex(events: Iterator[dict[str, Any]]) -> Reply | Failure:
    items: dict[str, dict[str, Any]] = {}
    said: list[str] = []
    counts, problem = None, "its turn never completed"
    for event in events:
        match event.get("type"):
            case "item.completed" if event["item"]["type"] == "agent_message":
                said.append(event["item"]["text"])
            case "item.started" | "item.updated" | "item.completed":
                items[event["item"]["id"]] = event["item"]
            case "turn.completed":
                counts = event.get("usage") or {}
            case "turn.failed":
                counts, problem = None, event["error"]["message"]
            case "error":  # also a notice of reconnecting, so it counts only if the turn does not complete
                problem = event["message"]
    if counts is None or not said:
        return crashed(f"`codex` failed: {problem if counts is None else 'it gave no answer'}")
    uses = tuple(filter(None, map(_codex_tool, items.values())))
    trace = Trace(None, tuple(Turn("assistant", text) for text in said), uses)
    usage = Usage(
        counts.get("input_tokens"),
        counts.get("output_tokens"),
        counts.get("cached_input_tokens"),
        counts.get("cache_write_input_tokens"),
        counts.get("reasoning_output_tokens"),
    )
    return _checked(Reply(said[-1], trace=trace, usage=usage))


def _codex_tool(item: dict[str, Any]) -> ToolUse | None:
    success = item.get("status", "completed") == "completed" and not item.get("exit_code")
    match kind := item["type"]:
        case "command_execution":
            return ToolUse(kind, {"command": item["command"]}, item.get("aggregated_output"), success)
        case "file_change":
            return ToolUse(kind, {"changes": item["changes"]}, None, success)
        case "web_search":
            return ToolUse(kind, {"query": item.get("query")}, None, success)
        case "mcp_tool_call":
            name = f"mcp__{item['server']}__{item['tool']}"
            return ToolUse(name, item.get("arguments"), item.get("result") or item.get("error"), success)
    return None


def _checked(reply: Reply) -> Reply:
    """Constructors check no types, and a reply that is stored must decode again."""
    return noting_empty(msgspec.convert(msgspec.to_builtins(reply), Reply))
