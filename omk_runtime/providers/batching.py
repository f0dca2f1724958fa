"""Which models may have a batch API. `omk plan` must tell without asking their servers."""

from collections.abc import Mapping

from omk_runtime.plan.models import Model
from omk_runtime.providers.config import BUILT_IN, ProviderConfig, known_server

_MAKERS = ("openai", "anthropic")
_PROTOCOLS = ("openai", "openai-responses", "anthropic")


def may_batch(model: Model, configs: Mapping[str, ProviderConfig]) -> bool:
    """True of the two makers, and of a server of the suite's own, which may be a gateway to one."""
    config = configs.get(model.provider, ProviderConfig())
    if config.python or model.protocol not in _PROTOCOLS:
        return False
    kind = known_server(model.base_url) or config.extends or model.provider
    return kind in _MAKERS or kind not in BUILT_IN
