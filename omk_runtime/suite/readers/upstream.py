"""People who come from oh-my-knowledge have sample files that they should not have to rewrite.

`translate` gives such a row omk's field names. What omk cannot honour is refused, or reported in a note.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from omk_runtime.errors import InputError, suggest
from omk_runtime.suite.readers.rows import Row
from omk_runtime.suite.typed import build
from omk_runtime.suite.values import as_text, column_name
from omk_runtime.targets.nested import resolve, within
from omk_stats.records import Record

FLAT = {"sample_id": "id", "prompt": "input"}  # the names in the first three generations
PREAMBLE = "the preamble"  # a field that no column can be mistaken for
Note = Callable[[str], None]

_VERSIONS = [f"omk.eval-sample-set/v{number}" for number in (1, 2, 3)]
_EXECUTION = ("cwd", "allowedTools", "mocks", "mocksStrict", "environment", "data")


class _Environment(Record, frozen=True):
    cli_available: tuple[str, ...] = ()
    files_available: tuple[str, ...] = ()
    notes: str = ""


class _Actual(Record, frozen=True, rename="camel"):
    source_kind: Literal["output", "trace"]
    pointer: str = ""


class _Check(Record, frozen=True, rename="camel"):
    check_kind: Literal["exact-match"]
    actual: _Actual
    check_id: str = ""
    expected_pointer: str = ""
    layer: str = "fact"
    weight: float = 1.0


def translate(row: Row, note: Note) -> dict[str, Any]:
    """The row's fields under omk's names. A row of any other kind stays as it is."""
    fields = row.fields
    if "sampleid" in fields and isinstance(fields.get("input"), dict) and "inputKind" in fields["input"]:
        fields = _translate_nested(row.source, note)
    elif fields.keys() >= FLAT.keys() and "input" not in fields:
        fields = fields | {field: fields[name] for name, field in FLAT.items()}
        if dimensions := fields.pop("dimensions", None):
            fields["rubric"] = dimensions
    else:
        return fields
    if "allowedtools" in fields:
        fields["allowed_tools"] = fields.pop("allowedtools")
    if as_text(fields.pop("mocksstrict", "")).lower() == "false" and fields.get("mocks"):
        note("`mocksStrict: false` is not honoured: omk denies every tool call that no mock matches")
    if isinstance(fields.get("environment"), dict):
        with within("environment"):
            fields[PREAMBLE] = _describe(build(fields.pop("environment"), _Environment))
    return fields


def check_envelope(envelope: dict[str, Any], path: Path, note: Note) -> None:
    version = as_text(envelope.get("schemaVersion", ""))
    if version.startswith("omk.") and version not in _VERSIONS:
        raise InputError(f"omk does not know `{version}`", suggest(version, _VERSIONS), place=f"{path}:1")
    if envelope.get("requires"):
        note(f"`requires` in {path} is not checked, and its `preflight` commands are never run")


def _describe(environment: _Environment) -> str:
    facts = {
        "Commands that are installed": ", ".join(environment.cli_available),
        "Files that exist": ", ".join(environment.files_available),
        "Notes": environment.notes,
    }
    lines = [f"- {name}: {fact}" for name, fact in facts.items() if fact]
    return "\n".join(["Take this as given about your environment:", *lines]) if lines else ""


def _mapping_with_keys(value: Any, names: tuple[str, ...], *key: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError("this is not a mapping", f"give it the keys {', '.join(names)}", key=key)
    for name in value or ():
        if name not in names:
            raise InputError(f"omk cannot honour `{name}`", suggest(name, names), key=(*key, name))
    return {name: item for name, item in (value or {}).items() if item is not None}


def _list(value: Any, *key: str) -> list[Any]:
    if not isinstance(value, list | None):
        raise InputError("this is not a list", "write a list", key=key)
    return value or []


def _translate_nested(source: dict[str, Any], note: Note) -> dict[str, Any]:
    sample = _mapping_with_keys(
        source, ("sampleId", "input", "executionContext", "expected", "evaluationContext", "annotations")
    )
    execution = _mapping_with_keys(sample.get("executionContext"), _EXECUTION, "executionContext")
    grading = _mapping_with_keys(
        sample.get("evaluationContext"), ("assertions", "rubric", "reference", "checks"), "evaluationContext"
    )
    assertions = [
        # The reference is for judges alone, so it cannot be the context, which targets see.
        {"reference": grading.get("reference")} | one
        if isinstance(one, dict) and one.get("type") in ("faithfulness", "context_recall")
        else one
        for one in _list(grading.get("assertions"), "evaluationContext", "assertions")
    ]
    for index, check in enumerate(_list(grading.get("checks"), "evaluationContext", "checks")):
        with within("evaluationContext", "checks", index):
            assertions.append(_exact_match(build(check, _Check), sample))
    annotations = sample.get("annotations")
    fields = (
        {column_name(name): item for name, item in annotations.items()}
        if isinstance(annotations, dict)
        else {}
    )
    fields |= {column_name(name): item for name, item in execution.items()}
    fields |= {
        "id": sample.get("sampleId"),
        "input": _input(sample["input"], note),
        "expected": sample.get("expected"),
    }
    fields |= {"assertions": assertions, "rubric": grading.get("rubric")}
    return {
        name: str(item) if isinstance(item, str) else item
        for name, item in fields.items()
        if item is not None
    }


def _input(given: dict[str, Any], note: Note) -> Any:
    kinds = {"text": "text", "json": "value", "messages": "messages"}
    if (kind := as_text(given["inputKind"])) not in kinds:
        raise InputError(f"omk cannot honour the input kind `{kind}`", suggest(kind, kinds), key=("input",))
    _mapping_with_keys(
        given, ("inputKind", kinds[kind], "schema", "schemaDocument", "interactionMode"), "input"
    )
    if given.get("interactionMode", "history") != "history":
        raise InputError(
            "omk sends messages only as a history", "write `interactionMode: history`", key=("input",)
        )
    if "schema" in given or "schemaDocument" in given:
        note("a JSON input is sent as it is, and is not checked against its `schema` or `schemaDocument`")
    return given.get(kinds[kind])


def _exact_match(check: _Check, sample: dict[str, Any]) -> dict[str, Any]:
    try:
        value = resolve(sample["expected"], check.expected_pointer)
    except LookupError as error:
        cause = f"`expected` has nothing at `{check.expected_pointer}`"
        raise InputError(cause, "correct the pointer, or add the value", key=("expectedPointer",)) from error
    where = {"source": check.actual.source_kind, "pointer": check.actual.pointer}
    return {
        "type": "exact_match",
        "value": value,
        **where,
        "layer": check.layer,
        "weight": repr(check.weight),
    }
