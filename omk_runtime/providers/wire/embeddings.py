"""OpenAI Embeddings, which most other servers speak too.

Two embeddings take some 40 kB, and all that a run needs of them is their cosine. So a reply's text is the
list of the cosines of the first input with each of the others.
"""

import math
from collections.abc import Sequence

import msgspec

from omk_runtime.core.ports import Reply, Usage
from omk_runtime.plan.models import Message, Tool
from omk_runtime.providers.wire import common
from omk_runtime.providers.wire.common import Json


def encode(
    head: Json, messages: Sequence[Message], tools: Sequence[Tool], schema: Json | None, json_mode: bool
) -> Json:
    return {**head, "input": [message.content for message in messages]}


def decode(body: Json) -> Reply:
    first, *others = (
        each["embedding"] for each in sorted(body["data"], key=lambda each: each.get("index", 0))
    )
    usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
    tokens = common.count(usage, "prompt_tokens") or common.count(usage, "total_tokens")
    cosines = msgspec.json.encode([_cosine(first, each) for each in others]).decode()
    return Reply(cosines, usage=Usage(tokens, 0, cost_usd=common.reported_cost(usage)))


def _cosine(left: list[float], right: list[float]) -> float:
    lengths = math.hypot(*left) * math.hypot(*right)
    if not 0 < lengths < math.inf:
        raise ValueError("an embedding has no direction")
    return round(math.fsum(a * b for a, b in zip(left, right, strict=True)) / lengths, 9)
