"""Models, and the conversation with one, in no provider's words."""

from typing import Any, Literal

from omk_stats.records import Record

Protocol = Literal["openai", "anthropic", "openai-responses", "converse"]


class Model(Record, frozen=True):
    provider: str  # the name that the suite uses
    name: str
    protocol: Protocol | Literal["embeddings"]
    base_url: str  # without credentials
    params: dict[str, Any]  # sent as they are, with the output cap under the server's name for it
    default_cap: bool = False  # the suite set no output cap, and the one in `params` is omk's
    api_version: str | None = None
    headers: str | None = None  # the fingerprint of the extra headers that may change an answer
    json_mode: bool = False  # the server takes no schema, so a schema goes into the prompt
    identity: str | None = None  # of the server, if `base_url` hides a part of its path
    values: str | None = None  # the fingerprint of the settings that are not stored, and are no keys
    version: str | None = None  # of a provider that is a function


class Tool(Record, frozen=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None  # a JSON Schema


class ToolCall(Record, frozen=True):
    id: str
    name: str
    arguments: Any  # JSON data, or the model's text where that is not JSON


class Attachment(Record, frozen=True):
    """An image or a PDF. Its bytes are kept once, apart from the samples that name it."""

    digest: str  # SHA-256, in hex
    media_type: str
    name: str  # for people. No target or judge sees it, since it may give the answer away
    width: int = 0  # of an image, in pixels
    height: int = 0

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf"


class SimulatedUser(Record, frozen=True):
    model: Model
    max_turns: int  # the target's replies
    instructions: str  # its system prompt, which the persona follows


class Message(Record, frozen=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False  # of a tool's result
    native: Any = None  # the provider's own form of an assistant turn, which goes back unchanged
    attachments: tuple[Attachment, ...] = ()  # of a user's message
