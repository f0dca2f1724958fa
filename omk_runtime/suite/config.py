"""omk.yaml, as types."""

from typing import Any

import msgspec

from omk_policy.release import Choices
from omk_runtime.core.settings import Limits, Settings
from omk_runtime.providers import Price, ProviderConfig
from omk_runtime.targets import TargetConfig
from omk_stats.records import Record


class Config(Record, frozen=True):
    targets: dict[str, TargetConfig]
    providers: dict[str, ProviderConfig] = {}
    prices: dict[str, Price] = {}
    run: Settings = Settings()
    budget: Limits = Limits()
    decision: Choices = Choices()


def json_schema() -> dict[str, Any]:
    """The JSON Schema of omk.yaml, for editors."""
    return msgspec.json.schema(Config)
