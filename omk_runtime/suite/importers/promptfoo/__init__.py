"""A team's promptfoo project holds its tests, which nobody wants to write again.

`import_promptfoo` writes a suite that passes the same outputs, and says what it could not carry over.
It reads the project's files, and runs none of them.
"""

import io
import json
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from omk_runtime.errors import InputError
from omk_runtime.suite.compiler import load
from omk_runtime.suite.importers.promptfoo.assertions import CHECKS
from omk_runtime.suite.importers.promptfoo.conversion import ECHO, SAMPLES, convert
from omk_runtime.suite.importers.promptfoo.project import Findings, NotCarried, Project
from omk_runtime.text import printable

_COPIED = {CHECKS: "checks.py", ECHO: "echo.py"}
_SHOWN = 8  # samples that one finding lists


class ImportedSuite(NamedTuple):
    files: list[Path]  # the suite first
    samples: int
    targets: list[str]
    findings: list[str]  # lines that say what was lost or changed
    unready: InputError | None  # why the suite does not load yet


def import_promptfoo(config: Path, folder: Path, judge: str | None = None) -> ImportedSuite:
    project = Project(config)
    try:
        suite, rows = convert(project, judge)
    except NotCarried as error:  # of a part that all the rest depends on, such as `defaultTest`
        raise project.error(str(error), "write that part as YAML") from error
    findings = _lines("Not carried over:", project.lost)
    findings += _lines("Carried over with a difference:", project.changed)
    comment = "".join(f"# {line}\n" for line in [f"Imported from {_one_line(config.name)}.", *findings])
    texts = {
        "omk.yaml": f"{comment}\n{_yaml(suite)}",
        SAMPLES: "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows),
    }
    for name, source in _COPIED.items():
        if any(f"{name}:" in text for text in texts.values()):
            texts[name] = files(__name__).joinpath(source).read_text("utf-8")

    paths = [folder / name for name in texts]
    for path in paths:
        if path.exists():
            raise InputError("already exists", "name another folder with -o", place=str(path))
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        path.write_text(texts[path.name], "utf-8")
    return ImportedSuite(paths, len(rows), list(suite["targets"]), findings, _unready(paths[0]))


def _unready(path: Path) -> InputError | None:
    try:
        load(path).close()
    except InputError as error:
        return error
    return None


def _lines(title: str, findings: Findings) -> list[str]:
    lines = []
    for what, samples in findings.items():
        ids = list(samples)
        more = f" and {len(ids) - _SHOWN:,} more" if len(ids) > _SHOWN else ""
        where = f" (test{'s' if len(ids) > 1 else ''} {', '.join(ids[:_SHOWN])}{more})" if ids else ""
        lines.append(f"- {_one_line(what)}{where}")
    return [title, *lines] if lines else []


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _yaml(suite: dict[str, Any]) -> str:
    writer, out = YAML(pure=True), io.StringIO()
    writer.width = 1 << 30
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(_styled(suite), out)
    return out.getvalue()


def _styled(value: Any) -> Any:
    """A text of several lines is written as a block, where a block can hold it."""
    if isinstance(value, dict):
        return CommentedMap({name: _styled(item) for name, item in value.items()})
    if isinstance(value, list):
        return [_styled(item) for item in value]
    if not isinstance(value, str) or value.isprintable():
        return value
    fits = value.replace("\n", "").isprintable() and not value[0].isspace() and not value.endswith("\n\n")
    return LiteralScalarString(value) if fits else DoubleQuotedScalarString(value)
