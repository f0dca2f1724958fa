"""A streamed reply comes in pieces, and one that was cut short looks just like one that is whole.

Each module here puts one protocol's events back together, as the body that a plain call would have had, so
that there is one decoder for both. It gives that body only once it has seen the protocol's final event.
"""

from collections.abc import Callable

import msgspec

from omk_runtime.plan.models import Model
from omk_runtime.providers.models import output_cap
from omk_runtime.providers.streams.anthropic import AnthropicStream
from omk_runtime.providers.streams.chat import ChatStream
from omk_runtime.providers.streams.converse import ConverseStream
from omk_runtime.providers.streams.events import ModelStream
from omk_runtime.providers.streams.responses import ResponsesStream

STREAMS: dict[str, Callable[[], ModelStream]] = {
    "openai": ChatStream,
    "anthropic": AnthropicStream,
    "openai-responses": ResponsesStream,
    "converse": ConverseStream,
}

_MOST_PLAIN_TOKENS = 21_333  # Anthropic expects a longer reply to take over ten minutes


def needs_stream(model: Model) -> bool:
    """Whether the provider is known to take this model's calls only as streams."""
    return model.protocol == "anthropic" and (output_cap(model) or 0) > _MOST_PLAIN_TOKENS


def asking_for_stream(request: bytes, model: Model) -> bytes:
    if model.protocol == "converse":  # where the path asks for it
        return request
    body = msgspec.json.decode(request) | {"stream": True}
    options = body.get("stream_options", {})
    if model.protocol == "openai" and isinstance(options, dict):
        body["stream_options"] = {"include_usage": True} | options  # or else the cost would be unknown
    return msgspec.json.encode(body)
