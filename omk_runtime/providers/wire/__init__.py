"""The wire protocols, as pure functions between omk's messages and each provider's JSON.

A `decode` ignores fields that it does not know. It raises `Unfinished` for an error inside a success,
and one of `MALFORMED` for JSON of another shape.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from omk_runtime.core.ports import Reply
from omk_runtime.plan.models import Message, Tool
from omk_runtime.providers.wire import anthropic, chat, converse, embeddings, responses
from omk_runtime.providers.wire.common import Json

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Wire(NamedTuple):
    path: str
    encode: Callable[[Json, Sequence[Message], Sequence[Tool], Json | None, bool], Json]
    decode: Callable[[Json], Reply]


PROTOCOLS: dict[str, Wire] = {
    "openai": Wire("/chat/completions", chat.encode, chat.decode),
    "anthropic": Wire("/v1/messages", anthropic.encode, anthropic.decode),
    "openai-responses": Wire("/responses", responses.encode, responses.decode),
    "converse": Wire("", converse.encode, converse.decode),  # its path names the model
    "embeddings": Wire("/embeddings", embeddings.encode, embeddings.decode),
}
