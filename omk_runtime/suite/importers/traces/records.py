"""LangSmith, Langfuse and a team's own logs each keep a call in a flat record, under names of their own.

A tool's API and its exports differ too, so `traceId` and `trace_id` are one name here.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from omk_runtime.suite.importers.traces.otel import is_otel, otel_spans
from omk_runtime.suite.importers.traces.spans import LogPaths, Span
from omk_runtime.suite.paths import follow, opened, steps
from omk_runtime.suite.values import as_text, column_name

_THREADS = ("threadid", "conversationid", "sessionid")
_REQUESTS = ("request", "requestbody", "body", "input", "inputs", "prompt", "question", "query")
_RESPONSES = ("response", "responsebody", "output", "outputs", "completion", "reply", "answer")
_BODIES = ("body", "json")
KNOWN = ("input", "inputs", "output", "outputs", "messages", *_REQUESTS, *_RESPONSES)  # in a table's header


class _Record:
    def __init__(self, fields: Any) -> None:
        self.fields = fields if isinstance(fields := opened(fields), dict) else {}
        self._loose = {column_name(name).replace("_", ""): value for name, value in self.fields.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._loose

    def get(self, *names: str) -> Any:
        """The first of them that is filled in."""
        return next((self._loose[name] for name in names if self._loose.get(name) not in (None, "")), None)

    def text(self, *names: str) -> str:
        return as_text(self.get(*names) or "").strip()

    @property
    def has_error(self) -> bool:
        return self.text("error").lower() not in ("", "false", "0", "none", "null")

    def inside(self, *names: str) -> "_Record":
        return _Record(self.get(*names))


def read_spans(fields: Mapping[str, Any], position: str, paths: LogPaths) -> Iterator[Span]:
    """The spans in one record of a file. `position` serves as the id of one that has none."""
    record = _Record(fields)
    if paths.input:
        yield _logged(record, position, paths)
    elif is_otel(fields):
        yield from otel_spans(fields)
    elif "runtype" in record:
        yield from _langsmith(record, position, None)
    elif "traceid" in record and record.text("type").isupper():
        yield _langfuse(record, position)
    elif isinstance(record.get("observations"), list) and any(
        isinstance(one, dict) for one in record.get("observations")
    ):
        root = _logged(record, position, paths)._replace(is_call=False)
        yield root
        for number, observation in enumerate(record.get("observations"), 1):
            yield _langfuse(_Record(observation), f"{position}.{number}")._replace(
                trace=root.trace, is_root=False
            )
    else:
        yield _logged(record, position, paths)


def _langsmith(run: _Record, position: str, trace: str | None) -> Iterator[Span]:
    """A run's own `session_id` is its project. Only the one in its metadata is a thread."""
    metadata, name = run.inside("extra").inside("metadata"), run.text("id") or position
    yield Span(
        id=name,
        trace=trace or run.text("traceid") or name,
        input=opened(run.get("inputs")),
        output=opened(run.get("outputs")),
        is_call=run.text("runtype") == "llm",
        is_root=trace is None and not run.get("parentrunid"),
        failed=run.has_error,
        started=run.text("starttime"),
        thread=metadata.text(*_THREADS),
        model=metadata.text("lsmodelname"),
    )
    children = run.get("childruns")
    for number, child in enumerate(children if isinstance(children, list) else (), 1):
        yield from _langsmith(_Record(child), f"{position}.{number}", trace or run.text("traceid") or name)


def _langfuse(observation: _Record, position: str) -> Span:
    marked_root = observation.text("isrootobservation").lower() == "true"
    return Span(
        id=observation.text("id") or position,
        trace=observation.text("traceid"),
        input=observation.get("input"),
        output=observation.get("output"),
        is_call=observation.text("type") == "GENERATION",
        verbatim=observation.text("type") == "GENERATION",
        is_root=marked_root or not observation.get("parentobservationid"),
        failed=observation.text("level") == "ERROR",
        started=observation.text("starttime"),
        thread=observation.text("sessionid"),
        model=observation.text("model", "providedmodelname"),
    )


def _logged(record: _Record, position: str, paths: LogPaths) -> Span:
    """A request and its response, a whole trace without its steps, or an item of a tool's dataset."""

    def at(path: str | None, usual: Any) -> Any:
        return follow(record.fields, steps(column_name(path))) if path else usual

    request = record.inside(*_REQUESTS)
    given = record.fields if "messages" in record else record.get(*_REQUESTS)
    if request.get(*_BODIES) is not None and "messages" not in request:
        given, request = request.get(*_BODIES), request.inside(*_BODIES)
    elif isinstance(given, str) and not request.fields and record.get("system", "systemprompt"):
        given = {"system": record.get("system", "systemprompt"), "prompt": given}
    response = record.inside(*_RESPONSES)
    is_http = response.get("statuscode", "status", "headers") is not None
    output = (response.get(*_BODIES) if is_http else None) or record.get(*_RESPONSES)
    if output is None and "choices" in record:
        output = {"choices": record.get("choices")}
    status = record.text("statuscode", "status") or response.text("statuscode")
    is_example = "datasetid" in record and "outputs" in record  # LangSmith's, whose outputs are references
    thread = record.text(*_THREADS) or record.inside("metadata").text(*_THREADS)
    name = record.text("id", "requestid", "customid") or position
    return Span(
        id=name,
        trace=f"{position}:{name}" if "traceid" not in record else record.text("traceid"),
        input=at(paths.input, given),
        output=at(paths.reply, None if is_example else output),
        is_call=True,
        is_root=True,
        failed=record.has_error
        or response.has_error
        or status.lower().startswith(("4", "5", "error", "fail")),
        thread=as_text(at(paths.thread, thread) or ""),
        model=record.text("model") or request.text("model"),
        expected=output if is_example else record.get("expectedoutput", "expected"),
        context=record.get("context"),
    )
