"""From a suite's files to a sealed plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.plan.models import Model
from omk_runtime.plan.targets import Code
from omk_runtime.suite.config import Config
from omk_runtime.suite.spool import Spool


@dataclass(frozen=True)
class Suite:
    plan: Plan
    samples: Spool
    config: Config
    root: Path
    notes: tuple[str, ...]  # to tell the user before a run
    models: tuple[Model, ...]  # of targets and judges
    functions: tuple[Code, ...]  # of custom assertions

    def locate(self, error: InputError) -> InputError:
        """Fill in the file and line of `error.key`, a path within omk.yaml."""
        raise NotImplementedError

    def close(self) -> None:
        self.samples.close()


def load(
    source: Path | Mapping[str, Any], overrides: Sequence[str] = (), *, root: Path | None = None
) -> Suite:
    """Read, check and seal a suite. It calls nothing, and raises InputError for what the user must fix."""
    raise NotImplementedError
