"""What is compared: models, recorded columns, commands, Python functions and deployed apps.

Each is sealed into the plan and driven as a script that does no I/O. All but models bring a port.
"""

from omk_runtime.targets.config import TargetConfig, provides, seal_target
from omk_runtime.targets.mocks import MockConfig, seal_mock
from omk_runtime.targets.ports import open_ports
from omk_runtime.targets.scripts import function_call, producer
from omk_runtime.targets.sources import seal_code
from omk_runtime.targets.workspaces import seal_workspace

__all__ = [
    "MockConfig",
    "TargetConfig",
    "function_call",
    "open_ports",
    "producer",
    "provides",
    "seal_code",
    "seal_mock",
    "seal_target",
    "seal_workspace",
]
