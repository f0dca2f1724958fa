"""The things that are compared."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from omk_runtime.plan.models import Model, Tool
from omk_stats.records import Record

Reader = Literal["omk", "claude", "codex"]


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

    ref: str  # `file.py:name` relative to the suite, `module:name`, or `<name>` for an object
    digest: str  # of its source, and of the local files that it imports


class ModelTarget(Record, frozen=True, tag="model", tag_field="kind"):
    model: Model
    system: str | None = None
    tools: tuple[Tool, ...] = ()
    mocks: tuple[Mock, ...] = ()  # tried after the sample's
    allowed_tools: tuple[str, ...] | None = None
    max_turns: int = 10
    output_schema: dict[str, Any] | None = None


class ColumnTarget(Record, frozen=True, tag="column", tag_field="kind"):
    column: str
    retrieved: str | None = None  # the column of the passages that each output was written from


class CommandTarget(Record, frozen=True, tag="command", tag_field="kind"):
    argv: tuple[str, ...]
    files: str  # the digest of the files that `argv` and `files:` name
    reader: Reader = "omk"
    model: str | None = None  # a name for the command to use
    system: str | None = None
    workspace: Workspace | None = None  # a sample's own replaces it
    version: str | None = None
    values: str | None = None  # the fingerprint of the variables in `argv` that are no keys


class PythonTarget(Record, frozen=True, tag="python", tag_field="kind"):
    code: Code
    files: str | None = None  # the digest of `files:`
    model: str | None = None
    system: str | None = None
    workspace: Workspace | None = None
    version: str | None = None


class EventFormat(Record, frozen=True):
    """How to read an app's server-sent events, where that cannot be told from them."""

    event: Annotated[str | None, Meta(description="The name or `type` of the events with the output")] = None
    until: Annotated[
        str | None, Meta(description="The name, `type` or data of the final event; `close` if there is none")
    ] = None
    cumulative: Annotated[bool | None, Meta(description="Whether each holds all the output so far")] = None


class AppTarget(Record, frozen=True, tag="app", tag_field="kind"):
    url: str  # without credentials
    pointer: str = ""
    headers: dict[str, str] = {}  # as written, and without credentials
    variables: str | None = None  # the fingerprint of the two once their variables are filled in
    version: str | None = None
    identity: str | None = None  # the fingerprint of the fields above, if `url` hides a part of its path
    values: str | None = None  # the fingerprint of the settings that are not stored, and are no keys
    whole: bool = False  # the suite asks for the whole response, even if it has an `output`
    retrieved: str | None = None  # a JSON pointer to the passages in the response
    events: EventFormat | None = None


Target = ModelTarget | ColumnTarget | CommandTarget | PythonTarget | AppTarget
