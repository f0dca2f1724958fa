"""Models, and the conversation with one, in no provider's words."""

from typing import Any, Literal

from omk_stats.records import Record

Protocol = Literal["openai", "anthropic", "openai-responses"]


class Model(Record, frozen=True):
    provider: str  # the name that the suite uses
    name: str
    protocol: Protocol
    base_url: str  # without credentials
    params: dict[str, Any]  # sent as they are, with the output cap under the server's name for it


class Tool(Record, frozen=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None  # a JSON Schema


class ToolCall(Record, frozen=True):
    id: str
    name: str
    arguments: Any  # JSON data, or the model's text where that is not JSON


class Message(Record, frozen=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False  # of a tool's result
    native: Any = None  # the provider's own form of an assistant turn, which goes back unchanged
