"""One row for each output: JSONL with every text exact, and CSV that is safe in a spreadsheet."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import asdict

from omk_policy.release.policy import LAYERS
from omk_runtime.report.samples import Samples
from omk_runtime.store.runfile import RunFile
from omk_runtime.text import printable

FIELDS = ("sample", "target", "trial", "status", "score", *LAYERS, "input", "expected", "output", "error")
USE = ("latency_ms", "cost_usd", "cost_basis", "reused")

_STEERING = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def as_json(value: object) -> str:
    """JSON that holds no character which would steer a terminal or end a line."""
    text = msgspec.json.encode(value).decode()
    return text if text.isascii() else _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def output_rows(run: RunFile) -> Iterator[dict[str, Any]]:
    for sample in Samples(run):
        shared = {"input": sample.input, "expected": sample.expected, "columns": sample.columns}
        shared["attachments"] = sample.attachments
        yield from ({"sample": sample.id, **asdict(each), **shared} for each in sample.outputs)


def jsonl(run: RunFile) -> Iterator[bytes]:
    return (as_json(row).encode() + b"\n" for row in output_rows(run))


def spreadsheet(run: RunFile) -> Iterator[bytes]:
    columns = dict.fromkeys(name for sample in run.samples.values() for name in sample.columns)
    dimensions = sorted({each.id for scheme in run.plan.design.schemes for each in scheme.dimensions})
    groups = {"dimensions": dimensions, "columns": list(columns), "metrics": list(run.plan.policy.rules)}
    extra = [(group, name) for group, names in groups.items() for name in names]
    last: tuple[str, ...] = (*USE, "win_rate") if run.plan.design.side_by_side else USE
    if any(sample.is_conversation for sample in run.samples.values()):
        last += ("conversation",)
    if any(sample.task.attachments for sample in run.samples.values()):
        last += ("attachments",)
    yield codecs.BOM_UTF8  # without which Excel does not read UTF-8
    yield csv_line([*FIELDS, "failed", *last, *map(".".join, extra)])
    for row in output_rows(run):
        row |= row["layers"]
        row["conversation"] = "\n\n".join(f"[{each.role}]\n{each.content}" for each in row["conversation"])
        row["attachments"] = "\n".join(each.name for each in row["attachments"])
        failed = "\n".join(each.name for each in row["readings"] if each.result == "fail")
        yield csv_line(
            [*map(row.get, FIELDS), failed, *map(row.get, last), *(row[a].get(b) for a, b in extra)]
        )


def csv_line(values: Iterable[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, values))
    return line.getvalue().encode()


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = printable(value.replace("\r\n", "\n")) if isinstance(value, str) else as_json(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
