"""A promptfoo config is spread over files, and omk cannot carry all of it over.

A `Project` reads those files as data, never as code, and keeps the list of what is lost or changed.
"""

import glob
from pathlib import Path
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.suite.readers.files import MAX_DEPTH, open_text, read_text
from omk_runtime.suite.readers.json_file import JsonReader
from omk_runtime.suite.readers.yaml_file import MAX_ALIASED, YamlReader
from omk_runtime.suite.values import as_text, plain
from omk_runtime.targets.nested import resolve

FILE = "file://"
DATA = (".json", ".yaml", ".yml")
_CODE = (".py", ".js", ".cjs", ".mjs", ".ts", ".cts", ".mts", ".rb", ".go", ".sh")

Findings = dict[str, dict[str, None]]  # each finding, and the ids of the samples that it concerns


class NotCarried(Exception):
    """A part of the config has no counterpart in omk. The message says why, and what to do."""


class Project:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        self.lost: Findings = {}
        self.changed: Findings = {}
        if is_code(path.name):
            raise InputError(
                f"{path} is code, and omk runs none on import", "save the config as YAML or JSON"
            )
        self._expanded = 0
        written = _read_data(path)
        self.config = self.mapping(self._inline(written, written, path, 0), "the file")

    def lose(self, what: str, sample: str = "") -> None:
        self.lost.setdefault(what, {}).update({sample: None} if sample else {})

    def change(self, what: str, sample: str = "") -> None:
        self.changed.setdefault(what, {}).update({sample: None} if sample else {})

    def error(self, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, place=str(self.path))

    def mapping(self, value: Any, what: str) -> dict[str, Any]:
        """Without its nulls. A `file://` stands for what the file holds."""
        if is_file(value):
            value = self.data(self.file(value))
        if not isinstance(value, dict | None):
            raise self.error(f"{what} is `{as_text(value)[:60]}`, and no mapping", "write it as `key: value`")
        return {name: item for name, item in (value or {}).items() if item is not None}

    def number(self, value: Any, what: str) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise self.error(f"{what} is `{as_text(value)[:60]}`, and no number", "write it as in 0.5")
        return value

    def file(self, reference: str) -> Path:
        if is_code(reference):
            raise NotCarried(f"{reference} is code, which omk does not run on import")
        if "://" in reference.removeprefix(FILE):
            raise NotCarried(
                f"omk fetches nothing from {reference.partition('://')[0]}://; save it as a file"
            )
        return self.folder / reference.removeprefix(FILE)

    def files(self, reference: str) -> list[Path]:
        """The file, or all that a glob matches."""
        path = self.file(reference)
        if path.exists() or not any(mark in reference for mark in "*?["):
            return [path]
        found = glob.glob(reference.removeprefix(FILE), root_dir=self.folder, recursive=True)  # noqa: PTH207
        if not found:
            raise self.error(f"no file matches {reference}", "correct it; it is relative to the config")
        return [self.folder / name for name in sorted(found)]

    def data(self, path: Path) -> Any:
        written = _read_data(path)
        return self._inline(written, written, path, 0)

    def loaded(self, value: Any) -> Any:
        """The value with each `file://` in it replaced by that file's data or text."""
        if isinstance(value, dict):
            return {name: self.loaded(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.loaded(item) for item in value]
        if not is_file(value):
            return value
        path = self.file(value)
        return self.data(path) if path.suffix in DATA else read_text(path).strip()

    def _inline(self, value: Any, document: Any, path: Path, depth: int) -> Any:
        """Replace each `$ref`. Those of a JSON Schema lead nowhere in the document, and stay."""
        self._expanded += 1
        if depth > MAX_DEPTH or self._expanded > 10 * MAX_ALIASED:
            raise InputError("its `$ref`s lead in a circle, or too far", "write them out", place=str(path))
        if isinstance(value, list):
            return [self._inline(item, document, path, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        rest = {name: self._inline(item, document, path, depth + 1) for name, item in value.items()}
        name, _, pointer = as_text(value.get("$ref", "")).removeprefix(FILE).partition("#")
        if "://" in name or not (name.endswith(DATA) or (pointer and not name)):
            return rest
        if name:
            path = path.parent / name
            document = _read_data(path)
        try:
            target = self._inline(resolve(document, pointer), document, path, depth + 1)
        except LookupError:
            return rest
        del rest["$ref"]
        return target | rest if isinstance(target, dict) else target


def is_file(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


def is_code(reference: str) -> bool:
    name = reference.removeprefix(FILE)
    return name.startswith(("exec:", "package:", "python:")) or name.partition(":")[0].endswith(_CODE)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _read_data(path: Path) -> Any:
    if path.suffix.lower() not in (".json", ".jsonl"):
        return plain(YamlReader(read_text(path), str(path)).document())
    with open_text(path) as file:
        values = [plain(value) for _, value in JsonReader(file, str(path)).rows(None, {})]
    return values[0] if len(values) == 1 else values
