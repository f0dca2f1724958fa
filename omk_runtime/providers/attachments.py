"""A request names its stored answer and waits in memory for its turn, so it cannot hold a file's bytes.

It holds a `Reference` in their place, which `ports.attachments` fills in as the request is sent. A file's
size says nothing of its tokens, so those are bounded here from what the reference tells.
"""

import math
import re
from typing import Literal

import msgspec

from omk_runtime.plan.models import Attachment, Model
from omk_stats.records import Record

Form = Literal["url", "base64", "path"]

# Quotes inside a text are escaped, so no prompt can match.
REFERENCE = re.compile(
    rb'\{"omk:attachment":"(?:url|base64|path)","digest":"[0-9a-f]{64}","media_type":"[a-z]+/[a-z]+"'
    rb'(?:,"width":[0-9]{1,10},"height":[0-9]{1,10})?\}'
)

UNKNOWN_IMAGE_TOKENS = 50_000
_FRAME_TOKENS = 64  # that a server puts around an image
_OPENAI_TILES, _OPENAI_PATCHES, _OPENAI_PER_PATCH = 8, 30_000, 2.46  # each at most
_ANTHROPIC_TOKENS, _USUAL_TOKENS = 4784, 1568


class Reference(Record, frozen=True):
    form: Form = msgspec.field(name="omk:attachment")  # what takes its place
    digest: str
    media_type: str
    width: int = 0
    height: int = 0


def reference(attachment: Attachment, form: Form) -> Reference:
    return Reference(form, attachment.digest, attachment.media_type, attachment.width, attachment.height)


def references(request: bytes) -> list[Reference]:
    return [msgspec.json.decode(found, type=Reference) for found in REFERENCE.findall(request)]


def most_tokens(request: bytes, model: Model, seller: str | None, context_window: int) -> int:
    """A PDF's text is compressed and each page is an image too, so only the model's window bounds it."""
    if not (found := references(request)):
        return 0
    images = sum(_most_of_image(each, model, seller) + _FRAME_TOKENS for each in found if each.width)
    return images if all(each.width for each in found) else max(images, context_window)


def likely_tokens(request: bytes) -> int | None:
    """None if the request has a PDF."""
    found = references(request)
    if not all(each.width for each in found):
        return None
    return sum(min(_patches(each, 28), _USUAL_TOKENS) for each in found)


def _most_of_image(image: Reference, model: Model, seller: str | None) -> int:
    if seller == "anthropic":
        return min(_patches(image, 28), _ANTHROPIC_TOKENS)
    by_patch = math.ceil(min(_patches(image, 32), _OPENAI_PATCHES) * _OPENAI_PER_PATCH)
    if seller == "openai" and "4o-mini" not in model.name:  # which counts 33 times as many for a tile
        return max(by_patch, 85 + 170 * _OPENAI_TILES)
    return max(by_patch, UNKNOWN_IMAGE_TOKENS)


def _patches(image: Reference, side: int) -> int:
    return math.ceil(image.width / side) * math.ceil(image.height / side)
