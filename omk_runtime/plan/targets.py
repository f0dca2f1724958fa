"""The things that are compared."""

from typing import Any

from omk_runtime.plan.models import Model, Tool
from omk_stats.records import Record


class Mock(Record, frozen=True):
    """A scripted tool result. Objects are already JSON text, and files are already read."""

    tool: str
    match: dict[str, Any] = {}
    sequence: tuple[str, ...] = ()
    result: str = ""  # once the sequence is spent


class Workspace(Record, frozen=True):
    """A folder of which each attempt gets a fresh copy."""

    path: str  # relative to the suite
    digest: str


class Code(Record, frozen=True):
    """A Python function of the user's."""

    ref: str  # `file.py:name` relative to the suite, or `module:name`
    digest: str  # of its source, and of the local files that it imports


class ModelTarget(Record, frozen=True, tag="model", tag_field="kind"):
    model: Model
    system: str | None = None
    tools: tuple[Tool, ...] = ()


class ColumnTarget(Record, frozen=True, tag="column", tag_field="kind"):
    column: str


Target = ModelTarget | ColumnTarget
