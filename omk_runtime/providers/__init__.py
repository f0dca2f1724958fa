"""Models behind HTTP. Sealing, pricing and building requests need no key, and do not import httpx."""

from omk_runtime.providers.config import BUILT_IN, ProviderConfig
from omk_runtime.providers.models import caller, output_cap, port_name, reports_cost, seal_model
from omk_runtime.providers.prices import Price, price_of, worst_case
from omk_runtime.providers.secrets import is_secret

__all__ = [
    "BUILT_IN",
    "Price",
    "ProviderConfig",
    "caller",
    "is_secret",
    "output_cap",
    "port_name",
    "price_of",
    "reports_cost",
    "seal_model",
    "worst_case",
]
