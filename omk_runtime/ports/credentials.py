"""What lets a request in: a key in a header, or a signature of the whole request."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx

Signer = Callable[[str, httpx.Headers, bytes], httpx.Headers]
"""Takes a request's URL, headers and body, and gives its headers with the signature."""


@dataclass
class Credential:
    headers: dict[str, str] = field(repr=False)
    expires: float = math.inf
    unproven: bool = False  # it replaces a refused key, and has not worked yet
    refused: bool = False
    sign: Signer | None = field(default=None, repr=False)
    project: str = ""  # the Google Cloud project that it belongs to
