"""Sandboxed Jinja over a row's columns. What a column holds is data, and is never rendered itself."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Literal

from omk_runtime.errors import InputError, Key
from omk_runtime.suite.readers.files import MAX_ROW, too_large
from omk_runtime.suite.readers.json_file import parse_cell
from omk_runtime.suite.values import as_text, column_name, literal, plain, spelled

Mode = Literal["text", "data", "assertion", "pattern", "json"]
# In a pattern a column matches as text, and beside JSON it is read as JSON.
_MODES: dict[str, dict[str, Mode]] = {"regex": {"pattern": "pattern"}, "exact_match": {"value": "json"}}


class Template:
    """A value of the suite, in which each text is a template.

    In data and in assertions, a text that is a single `{{ expression }}` gives that value, such as a list.
    """

    def __init__(self, source: Any, key: Key, mode: Mode = "text") -> None:
        self.uses: dict[str, Key] = {}  # each column that it names, and where
        self._tree = self._compile(source, key, mode)

    def render(self, fields: Mapping[str, Any]) -> Any:
        """A column that the row lacks is empty, as it would be in a spreadsheet."""
        return _fill(self._tree, fields)

    def _compile(self, source: Any, key: Key, mode: Mode) -> Any:
        if isinstance(source, dict):
            kind = source.get("type") if mode == "assertion" else None
            modes = _MODES.get(kind, {}) if isinstance(kind, str) else {}
            return {
                name: self._compile(item, (*key, name), modes.get(name, mode))
                for name, item in source.items()
            }
        if isinstance(source, list):
            return [self._compile(item, (*key, at), mode) for at, item in enumerate(source)]
        if not isinstance(source, str) or not ("{{" in source or "{%" in source):
            return source
        text = _TextTemplate(source, key, mode)
        self.uses = dict.fromkeys(text.columns.values(), key) | self.uses
        return text


def _fill(tree: Any, fields: Mapping[str, Any]) -> Any:
    if isinstance(tree, dict):
        return {name: _fill(item, fields) for name, item in tree.items()}
    if isinstance(tree, list):
        return [_fill(item, fields) for item in tree]
    return tree.render(fields) if isinstance(tree, _TextTemplate) else tree


class _TextTemplate:
    def __init__(self, source: str, key: Key, mode: Mode) -> None:
        from jinja2 import TemplateSyntaxError, meta, nodes

        self._key, self._mode, jinja = key, mode, _jinja()
        try:
            tree = jinja.parse(source)
            self.columns = {name: column_name(name) for name in sorted(meta.find_undeclared_variables(tree))}
            parts = (
                tree.body[0].nodes if len(tree.body) == 1 and isinstance(tree.body[0], nodes.Output) else []
            )
            self._whole = mode != "text" and len(parts) == 1 and not isinstance(parts[0], nodes.TemplateData)
            # The commonest template is one column, and Jinja would cost more than the rest of the row.
            self._column = self._whole and mode != "json" and isinstance(parts[0], nodes.Name)
            if self._whole:
                tree.body = [nodes.Assign(nodes.Name("value", "store"), parts[0], lineno=1)]
            elif mode == "pattern":
                for output in tree.find_all(nodes.Output):
                    output.nodes = [
                        part
                        if isinstance(part, nodes.TemplateData)
                        or (isinstance(part, nodes.Filter) and part.name == "safe")
                        else nodes.Filter(part, "regex_escape", [], [], None, None, lineno=part.lineno)
                        for part in output.nodes
                    ]
            self._template = jinja.from_string(tree)
        except (TemplateSyntaxError, RecursionError, SyntaxError) as error:
            raise InputError(
                f"the template is malformed on its line {getattr(error, 'lineno', 1)}: {error.args[0]}",
                "correct it: the column `Old Answer` is {{ old_answer }}, "
                "and text that is meant as written goes between {% raw %} and {% endraw %}",
                key=key,
            ) from error

    def render(self, fields: Mapping[str, Any]) -> Any:
        if self._column and self.columns:
            [column] = self.columns.values()
            return fields.get(column, "")
        values = {name: _view(fields.get(column, "")) for name, column in self.columns.items()}
        try:
            if self._whole:
                value = self._template.make_module(values).value
                if self._mode == "json" and isinstance(value, _Scalar | _List | _Dict):
                    return _from_json(value)
                return _unview(value)
            return spelled("".join(_bounded(self._template.generate(values))))
        except Exception as error:  # a template is the user's code, and may raise anything
            fix = "correct the template or the row; a column is text, so write `n | int` for a number"
            raise InputError(f"the template failed: {error}", fix, key=self._key) from error


def _bounded(pieces: Iterable[str]) -> Iterator[str]:
    size = 0
    for piece in pieces:
        if (size := size + len(piece)) > MAX_ROW:
            raise too_large("")
        yield piece


@cache
def _jinja() -> Any:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        comment_start_string="{#\0",  # in a prompt, `{#` is likelier to be Markdown or a shell script
    )
    jinja.globals = {"range": jinja.globals["range"]}
    del jinja.filters["random"]  # a plan must seal alike each time
    jinja.filters |= {"tojson": _to_json, "fromjson": _from_json, "string": str}
    jinja.filters["regex_escape"] = lambda value: re.escape(str(value))
    return jinja


def _to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(plain(_unview(value)), ensure_ascii=False, indent=indent)


def _from_json(value: Any) -> Any:
    """The data that a text spells, or else the text."""
    source = _unview(value)
    with suppress(ValueError):
        return parse_cell(source) if isinstance(source, str) else source
    return source


# A template sees a row alike in every format. These print as they were spelled, and act as what they mean.


class _Scalar(str):
    _source: Any
    __hash__ = str.__hash__

    def __bool__(self) -> bool:
        return self != "" and self != False  # noqa: E712

    def __eq__(self, other: object) -> bool:
        return literal(self) == other if isinstance(other, int | float) else str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other


class _List(list[Any]):
    _source: Any

    def __str__(self) -> str:
        return as_text(self._source)


class _Dict(dict[str, Any]):
    _source: Any

    def __str__(self) -> str:
        return as_text(self._source)


def _view(source: Any) -> Any:
    value = source
    if isinstance(source, str) and source.startswith(("[", "{")):
        with suppress(ValueError):
            value = parse_cell(source)
    view: _Scalar | _List | _Dict
    if isinstance(value, list):
        view = _List(map(_view, value))
    elif isinstance(value, dict):
        view = _Dict({name: _view(item) for name, item in value.items()})
    else:
        view = _Scalar(value or "")
    view._source = source
    return view


def _unview(value: Any) -> Any:
    if isinstance(value, _Scalar | _List | _Dict):
        return value._source
    if isinstance(value, dict):
        return {str(name): _unview(item) for name, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):  # an undefined value fails here
        return [_unview(item) for item in value]
    return spelled(value)
