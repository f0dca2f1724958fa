"""Each tracing tool has its own names for the same things. A `Span` holds those that a dataset needs."""

from typing import Any, NamedTuple


class Span(NamedTuple):
    """One step of a trace, or one logged request."""

    id: str
    trace: str
    input: Any = None  # as it was logged: a text, a chat, a request or other data
    output: Any = None
    is_call: bool = False  # of a model
    verbatim: bool = False  # an output such as {"answer": "..."} is what the model wrote, and no wrapper
    is_root: bool = False
    failed: bool = False
    started: str = ""  # sorts by time within a trace
    thread: str = ""
    model: str = ""
    expected: Any = None  # which only a tool's curated dataset has
    context: Any = None  # that a log keeps beside the question


class LogPaths(NamedTuple):
    """Where a log of the user's own keeps each thing."""

    input: str | None = None
    reply: str | None = None
    thread: str | None = None
