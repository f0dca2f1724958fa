"""The base of everything that is sealed or stored, and its digests."""

import hashlib

import msgspec
import rfc8785


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Defaults are left out when encoded, so a new field with a default changes no stored digest."""


_encode = msgspec.json.Encoder(order="sorted").encode


def digest(value: object) -> str:
    """SHA-256 of the value's RFC 8785 JSON: the public name of a plan, a table or a result."""
    return "sha256:" + hashlib.sha256(rfc8785.dumps(msgspec.to_builtins(value))).hexdigest()


def fingerprint(value: object) -> str:
    """128 bits of SHA-256 of the value's JSON with sorted keys: the name of one row among millions."""
    return hashlib.sha256(_encode(value)).hexdigest()[:32]
