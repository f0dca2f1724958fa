"""Providers differ in how they word a request, report an error and charge for a call.

These modules know those differences and make no call, so a plan can be sealed and priced without a key.
`omk_runtime.ports.model` sends the requests.
"""

from omk_runtime.providers.config import BUILT_IN, ProviderConfig
from omk_runtime.providers.models import (
    caller,
    for_embeddings,
    has_tools,
    output_cap,
    port_name,
    reports_cost,
    seal_model,
)
from omk_runtime.providers.prices import Price, price_of, worst_case

__all__ = [
    "BUILT_IN",
    "Price",
    "ProviderConfig",
    "caller",
    "for_embeddings",
    "has_tools",
    "output_cap",
    "port_name",
    "price_of",
    "reports_cost",
    "seal_model",
    "worst_case",
]
