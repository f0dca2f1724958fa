"""A suite as it was written, with its overrides, and where each of its keys came from."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from omk_runtime.errors import InputError, Key
from omk_runtime.suite.keys import may_hold_key
from omk_runtime.suite.migration_hints import refuse_promptfoo_config
from omk_runtime.suite.readers.files import MAX_DEPTH, read_text
from omk_runtime.suite.readers.frames import listed_rows
from omk_runtime.suite.typed import dotted
from omk_runtime.suite.values import Bare, spelled
from omk_runtime.user_code.sources import Home

_PART = re.compile(r'"([^"]*)"|([^.\[\]]+)')


class Source:
    def __init__(self, given: Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> None:
        self._places: dict[Key, str] = {}
        self.files: list[Path] = []  # those whose text has been put into the tree
        self.rows: list[Any] = []  # of a dataset that is not a file
        self.tree: dict[str, Any] = self._read(given) if isinstance(given, Path) else self._adopt(given)
        self.path = given if isinstance(given, Path) else None
        self.in_memory = bool(given) and self.path is None  # so no later process can load it again
        self.overrides: list[str] = []  # those that hold no secret, and so may be stored
        for override in overrides:
            self._set(override)
        if isinstance(self.tree.get("dataset"), list):
            self.rows, self.tree["dataset"] = self.tree["dataset"] or self.rows, []
        else:
            self.rows = []

    def read_prompts(self, root: Path, homes: Mapping[str, Home]) -> None:
        """Put the text of each `prompt_file` in its place, as `prompt`.

        A target with a `ref` takes its prompt file as of that commit, even if the file is the whole suite's.
        """
        for name, home in homes.items():
            target, shared = self.tree["targets"][name], self.tree.get("prompt_file")
            if home.commit and shared and target.keys().isdisjoint(("prompt", "prompt_file")):
                self.tree["targets"][name] = target | {"prompt_file": shared}
        own = [(("targets", name), self.tree["targets"][name], home) for name, home in homes.items()]
        for key, holder, home in [((), self.tree, Home(root)), *own]:
            if isinstance(file := holder.get("prompt_file"), str):
                path = home.root / home.moved(file)
                with self.located(*key, "prompt_file"):
                    if holder.get("prompt") is not None:
                        raise InputError("`prompt` and `prompt_file` are both set", "keep one")
                    holder["prompt"] = read_text(path).removesuffix("\n")
                del holder["prompt_file"]
                self._places[*key, "prompt"] = str(path)
                self.files.append(root / file)

    def place(self, key: Key) -> str:
        """Where the key was written or, failing that, the nearest key above it."""
        return next(filter(None, (self._places.get(key[:size]) for size in range(len(key), -1, -1))), "")

    def locate(self, error: InputError) -> InputError:
        if not error.place:
            about = self._first_use(error.key) or error.key
            place, key = self.place(about), dotted(about)
            error.place = place if place == f"--set {key}" else ": ".join(filter(None, [place, key]))
        return error

    def _first_use(self, key: Key) -> Key | None:
        """For a key of a built-in provider that the suite does not spell out, the model that names it."""
        if len(key) < 2 or key[0] != "providers" or str(key[1]) in (self.tree.get("providers") or ()):
            return None
        users: dict[Key, Any] = {("targets", name): one for name, one in self.tree["targets"].items()}
        users |= {("judges", at): one for at, one in enumerate(self.tree.get("judges") or ())}
        for at, one in users.items():
            if str(one.get("model") if isinstance(one, dict) else one).startswith(f"{key[1]}/"):
                return (*at, "model") if isinstance(one, dict) else at
        return None

    def located(self, *key: str | int, row: str = "") -> "_Located":
        """An error raised inside that has no place is about a value under `key`, as filled in from `row`."""
        return _Located(self, key, row)

    def _read(self, path: Path) -> dict[str, Any]:
        from omk_runtime.suite.readers.yaml_file import YamlReader

        try:
            reader = YamlReader(read_text(path), str(path))
        except InputError as error:
            error.fix = (
                "save it as UTF-8" if error.place else "name the suite's file, or write one with `omk init`"
            )
            raise
        tree = reader.document()
        self._places = {key: f"{path}:{line}" for key, line in reader.lines.items()}
        if not isinstance(tree, dict):
            fix = "write each as `key: value`; a suite starts with `dataset:` and `targets:`"
            raise InputError("the file holds no mapping of keys to values", fix, place=f"{path}:1")
        refuse_promptfoo_config(tree, path)
        return {name: value for name, value in tree.items() if not name.startswith(("x-", "$schema"))}

    def _adopt(self, given: Mapping[str, Any]) -> dict[str, Any]:
        tree = {}
        for name, value in given.items():
            if name == "dataset" and isinstance(value, Iterable) and not isinstance(value, str | Mapping):
                self.rows, value = listed_rows(value), []  # each is copied only when it is read
            with self.located(name):
                tree[str(name)] = spelled(value, functions=True)
        return tree

    def _set(self, override: str) -> None:
        path, equals, text = override.partition("=")
        parts = [quoted or bare for quoted, bare in _PART.findall(spelled(path).strip())]
        place = f"--set {path}"
        if not equals or not 0 < len(parts) < MAX_DEPTH:
            raise InputError(
                "this is not KEY=VALUE", "write it as in `--set decision.alpha=0.01`", place=place
            )
        if not text:  # as from an unset shell variable, which must not lift a budget
            raise InputError(
                "the value is empty", 'write `null` for the default, or "" for empty text', place=place
            )
        if parts[0].startswith("x-"):
            cause = f"`{parts[0]}` only holds anchors, which are filled in before any override"
            raise InputError(cause, "set the key where it is used, as in `targets.NAME.model`", place=place)
        node: Any = self.tree
        key: Key = ()
        while True:
            name: str | int
            if isinstance(node, list):
                if not parts[0].isdecimal() or (name := int(parts.pop(0))) >= len(node):
                    fix = "count its items from 0, or set the whole list, as in [a, b]"
                    raise InputError(f"`{dotted(key)}` is a list of {len(node)}", fix, place=place)
            else:  # a key that is already there may hold dots, as `gpt-4.1` does
                size = next((n for n in range(len(parts), 1, -1) if ".".join(parts[:n]) in node), 1)
                name, parts = ".".join(parts[:size]), parts[size:]
                if node.setdefault(name, None) is None:
                    self._places[*key, name] = place
            key = (*key, name)
            if not parts:
                break
            if not isinstance(node[name], dict | list | None):
                raise InputError(
                    f"`{dotted(key)}` has no keys", "set it whole, as in {key: value}", place=place
                )
            node[name] = node[name].copy() if node[name] else {}  # a YAML alias may share it
            node = node[name]
        node[name] = _parse(spelled(text), place)
        if not may_hold_key(key, node[name]):
            self.overrides.append(override)
        self._places = {old: at for old, at in self._places.items() if old[: len(key)] != key} | {key: place}


class _Located:
    """A class, and no generator, because every row enters several."""

    def __init__(self, source: Source, key: Key, row: str) -> None:
        self._source, self._key, self._row = source, key, row

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, InputError) and not error.place:
            error.key = (*self._key, *error.key)
            error.cause += f", for the row at {self._row}" if self._row else ""
            self._source.locate(error)


def _parse(text: str, place: str) -> Any:
    if text.startswith(("[", "{", '"', "'")) and not text.startswith(("{{", "{%")):
        from omk_runtime.suite.readers.yaml_file import YamlReader

        return YamlReader(text, place).document()
    return None if text == "null" else Bare(text)
