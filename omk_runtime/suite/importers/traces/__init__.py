"""A team that has no dataset still has logs of what its users asked and what its model replied.

`import_traces` makes rows of them. The reply becomes a column, which can be the control, and never
`expected`: that it was given does not make it right. Texts wait on disk, so a log may be larger than memory.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from omk_runtime.errors import InputError
from omk_runtime.suite.importers.traces.content import NO_CONTENT, Unusable, logged_row
from omk_runtime.suite.importers.traces.records import KNOWN, read_spans
from omk_runtime.suite.importers.traces.spans import LogPaths, Span
from omk_runtime.suite.paths import steps
from omk_runtime.suite.readers.rows import read_rows
from omk_runtime.suite.values import plain, spelled
from omk_stats.records import fingerprint

__all__ = ["ImportedRows", "LogPaths", "import_traces"]

Per = Literal["call", "trace"]


class ImportedRows(NamedTuple):
    found: int  # calls or traces
    steps: int  # spans that are no call to a model
    written: int
    clusters: int
    left_out: Counter[str]  # by cause


@dataclass(slots=True)
class _Trace:
    """Its spans have no texts in memory: each `input` is the place of those in the scratch file, or None."""

    spans: dict[str, Span] = field(default_factory=dict)
    thread: str = ""
    steps: int = 0


class _Kept(NamedTuple):
    first: Span  # whose input the row has
    last: Span  # and whose reply
    cluster: str


def import_traces(
    sources: Sequence[Path],
    output: Path,
    *,
    per: Per = "call",
    sample: int | None = None,
    seed: int = 0,
    paths: LogPaths = LogPaths(),  # noqa: B008
) -> ImportedRows:
    if output.suffix != ".jsonl":
        raise InputError(f"the rows are JSON Lines, and {output} is not named so", "end its name in .jsonl")
    if output.exists():
        raise InputError("already exists", "name another file with -o", place=str(output))
    left_out = Counter[str]()
    kept: dict[str, _Kept] = {}  # by the fingerprint of the input
    with tempfile.TemporaryFile() as scratch:
        traces, keys = _read(sources, paths, scratch)
        for candidate in _candidates(traces, per):
            try:
                row = _content(candidate, scratch)
                content = fingerprint([row["input"], row["context"]] if "context" in row else row["input"])
                if kept.setdefault(content, candidate) is not candidate:
                    raise Unusable("the input is that of an earlier row")
            except Unusable as error:
                left_out[str(error)] += 1
        found = len(kept) + left_out.total()
        if not kept:
            raise _nothing_usable(sources[0], per, left_out, keys)
        if sample is not None and sample < len(kept):
            left_out["they were not drawn for the sample"] = len(kept) - sample
            drawn = set(sorted(kept, key=lambda content: fingerprint([str(seed), content]))[:sample])
            kept = {content: one for content, one in kept.items() if content in drawn}
        _write(list(kept.values()), scratch, output)
    clusters = {one.cluster or content for content, one in kept.items()}
    others = sum(trace.steps for trace in traces.values())
    return ImportedRows(found, others, len(kept), len(clusters), left_out)


def _read(
    sources: Sequence[Path], paths: LogPaths, scratch: IO[bytes]
) -> tuple[dict[str, _Trace], list[str]]:
    """Each trace, and the first record's keys. A child may come before its parent, or in another file."""
    traces: dict[str, _Trace] = {}
    keys: list[str] = []
    known = [*KNOWN, *(steps(path)[0] for path in paths if path and steps(path))]
    rows = (row for source in sources for row in read_rows(source, known))
    for position, row in enumerate(rows, 1):
        keys = keys or list(row.source)
        for span in read_spans(row.source, str(position), paths):
            trace = traces.setdefault(span.trace or f"{position}:{span.id}", _Trace())
            trace.thread = trace.thread or span.thread
            trace.steps += not span.is_call
            if not (span.is_call or span.is_root):
                continue
            place = None
            if span.input is not None:
                place = scratch.tell()
                texts = [span.input, span.output, span.expected, span.context]
                scratch.write(json.dumps(plain(texts)).encode() + b"\n")
            span = span._replace(input=place, output=None, expected=None, context=None)
            name = span.id or str(len(trace.spans))
            trace.spans[name] = _completed(trace.spans.get(name, span), span)
    return traces, keys


def _completed(earlier: Span, later: Span) -> Span:
    """A span may be logged twice, or have its content in a log record of its own."""
    gaps = [name for name, value in earlier._asdict().items() if value is False or value in (None, "")]
    return earlier._replace(**{name: getattr(later, name) for name in gaps})


def _candidates(traces: dict[str, _Trace], per: Per) -> Iterator[_Kept]:
    for name, trace in traces.items():
        spans = sorted(trace.spans.values(), key=lambda span: span.started)
        calls = [span for span in spans if span.is_call]
        roots = [span for span in spans if span.is_root]
        if per == "call":
            cluster = trace.thread or (name if len(calls) > 1 else "")
            yield from (_Kept(call, call, cluster) for call in calls)
        elif roots and (roots[0].input is not None or roots[0].failed):
            yield _Kept(roots[0], roots[0], trace.thread)
        elif calls:  # the root is a web request, say, which has no content of its own
            yield _Kept(calls[0], calls[-1], trace.thread)


def _content(one: _Kept, scratch: IO[bytes]) -> dict[str, Any]:
    if one.last.failed:
        raise Unusable("the call failed")
    if one.first.input is None or one.last.input is None:
        raise Unusable(NO_CONTENT)
    stored = []
    for span in one.first, one.last:
        scratch.seek(span.input)
        stored.append(spelled(json.loads(scratch.readline())))
    (given, _, expected, context), (_, output, *_) = stored
    row: dict[str, Any] = plain(logged_row(given, output, expected, verbatim=one.last.verbatim))
    return row | {"context": plain(context)} if context else row


def _write(kept: Sequence[_Kept], scratch: IO[bytes], output: Path) -> None:
    ids = Counter(one.first.id for one in kept)
    usable = len(ids) == len(kept) and "" not in ids
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("x", encoding="utf-8") as file:
        try:
            for position, one in enumerate(kept, 1):
                row = {"id": one.first.id if usable else str(position), **_content(one, scratch)}
                labels = {"cluster": one.cluster, "model": one.last.model}
                row |= {name: label for name, label in labels.items() if label}
                file.write(json.dumps(row, ensure_ascii=False) + "\n")
            file.flush()
        except BaseException:
            output.unlink()  # half a dataset would pass for a whole one
            raise


def _nothing_usable(source: Path, per: Per, left_out: Counter[str], keys: Sequence[str]) -> InputError:
    causes = "; ".join(f"in {count:,} {cause}" for cause, count in left_out.most_common(3))
    if not left_out:
        causes = "it holds no call to a model"
    fixes = ["for a log of your own, name the fields with --input and --reply"]
    if not left_out and per == "call":
        fixes.insert(0, "for a row from each trace's root, pass `--per trace`")
    if any(key.startswith(("resource", "scope", "attributes")) for key in keys):
        fixes[-1] = (
            "OpenTelemetry logs no messages by default; "
            "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY where the app runs"
        )
    fix = f"{'; '.join(fixes)}. The first record's keys are: {', '.join(keys[:30])}"
    return InputError(f"this gives no row: {causes}", fix, place=str(source))
