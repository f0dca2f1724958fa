"""Sandboxed Jinja over a row's columns. What a column holds is data, and is never rendered itself."""

from collections.abc import Mapping
from typing import Any, Literal

from omk_runtime.errors import InputError, Key
from omk_runtime.suite.template_values import from_json, is_view, unview, view
from omk_runtime.suite.values import column_name, spelled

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

        from omk_runtime.suite.sandbox import for_rows

        self._key, self._mode, jinja = key, mode, for_rows()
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
            self._template = jinja.bounded(tree)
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
        values = {name: view(fields.get(column, "")) for name, column in self.columns.items()}
        try:
            if self._whole:
                value = self._template.value(values)
                if self._mode == "json" and is_view(value):
                    return from_json(value)
                return unview(value)
            return spelled(self._template.text(values))
        except InputError as error:
            error.key = self._key
            raise
        except Exception as error:  # a template is the user's code, and may raise anything
            fix = "correct the template or the row; a column is text, so write `n | int` for a number"
            raise InputError(f"the template failed: {error}", fix, key=self._key) from error
