"""Models behind HTTP. Sealing, pricing and building requests need no key, and do not import httpx."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from omk_runtime.core.ports import Port
from omk_runtime.plan.models import Model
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
    "open_ports",
    "output_cap",
    "port_name",
    "price_of",
    "reports_cost",
    "seal_model",
    "worst_case",
]


def open_ports(
    models: Iterable[Model], configs: Mapping[str, ProviderConfig], prices: Mapping[str, Price], root: Path
) -> dict[str, Port]:
    """A port for each model, by `Call.port`. Reads keys and certificates, and connects to nothing."""
    from omk_runtime.providers import port

    return port.open_ports(models, configs, prices, root)
