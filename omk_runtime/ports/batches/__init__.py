"""OpenAI and Anthropic take half the price for calls that can wait, each through an API of its own.

`BatchApi` is what the two have in common. Like a port, it never repeats a request and has no policy.
"""

from typing import TYPE_CHECKING

from omk_runtime.ports.batches.anthropic import AnthropicBatches
from omk_runtime.ports.batches.api import BatchApi
from omk_runtime.ports.batches.openai import OpenAiBatches
from omk_runtime.ports.model import open_model_ports
from omk_runtime.providers.batching import may_batch
from omk_runtime.suite.keys import known_keys

if TYPE_CHECKING:
    from omk_runtime.plan import Plan
    from omk_runtime.suite import Suite


def open_batch_apis(plan: "Plan", suite: "Suite") -> dict[str, BatchApi]:
    """For each of the plan's models that may have one, by `Call.port`. It connects to nothing."""
    config, secrets = suite.config, known_keys(suite.source.tree, suite.root)
    models = [each for each in plan.models() if may_batch(each, config.providers)]
    ports = open_model_ports(models, config.providers, config.prices, suite.root, secrets)
    return {
        name: (AnthropicBatches if port.model.protocol == "anthropic" else OpenAiBatches)(port)
        for name, port in ports.items()
    }
