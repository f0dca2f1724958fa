"""A row may have several right answers. JSON holds them as a list, and a spreadsheet as text in one cell.

These functions give an assertion or a metric the same data, whichever kind of file its row came from.
"""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.suite.readers.json_file import parse_cell
from omk_runtime.suite.values import Bare, spelled

# By type, the field that takes one answer or a list of them.
ANSWER_FIELDS = {
    **dict.fromkeys(
        ("contains", "not_contains", "equals", "not_equals", "starts_with", "ends_with"), "value"
    ),
    **dict.fromkeys(("number", "choice", "normalized_match"), "value"),
    **dict.fromkeys(("similarity_min", "meets_criterion"), "reference"),
}
_ONE_COLUMN = re.compile(r"\{\{\s*\w+\s*\}\}")
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['"]))?""")
_LONGEST_LITERAL = 100_000  # characters


def cell_data(cell: Any) -> Any:
    """The list or mapping that a cell spells, as JSON does or as pandas writes it. Or else the cell."""
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    with suppress(ValueError):
        return parse_cell(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError, InputError):
        if len(cell) <= _LONGEST_LITERAL and "'" in cell:
            return _python_data(cell.strip())
    return cell


def _python_data(cell: str) -> Any:
    """Between two texts numpy writes only a space, at which Python would join them."""
    with_commas = _QUOTED.sub(lambda found: f"{found[1]}," if found[2] else found[1], cell)
    with warnings.catch_warnings(action="error"):
        return spelled(ast.literal_eval(with_commas))


def answers_in(cell: Any) -> Any:
    """The list of texts that a cell spells, or else the cell. `[1]` is a citation, and stays as it is."""
    items = cell_data(cell)
    if not (isinstance(items, list) and items and all(isinstance(each, str) for each in items)):
        return cell
    return cell if isinstance(cell, str) and len(items) == 1 and isinstance(items[0], Bare) else items


def with_lists(template: Any, rendered: Any, *, guarded: bool) -> Any:
    """An assertion as it was rendered for a row, with its lists read. `| string` keeps a cell as text."""
    if not (isinstance(rendered, dict) and isinstance(template, dict)):
        return rendered
    kind, changed = str(rendered.get("type")), {}
    if guarded and (field := ANSWER_FIELDS.get(kind)) and is_one_column(template.get(field)):
        changed[field] = answers_in(rendered[field])
    for field in "values", "choices":
        if kind != "custom" and is_one_column(template.get(field)):
            items = cell_data(rendered[field])
            is_lone = isinstance(items, str) and not items.lstrip().startswith("[") and field == "values"
            changed[field] = [items] if is_lone else items
    if kind == "tool_calls" and "value" in rendered:
        calls = cell_data(rendered["value"])
        changed["value"] = [_call(each) for each in (calls if isinstance(calls, list) else [calls])]
    if isinstance(rendered.get("children"), list):
        own = template["children"] if isinstance(template["children"], list) else rendered["children"]
        pairs = zip(own, rendered["children"], strict=True)
        changed["children"] = [with_lists(*pair, guarded=guarded) for pair in pairs]
    return rendered | changed


def is_one_column(template: Any) -> bool:
    return isinstance(template, str) and _ONE_COLUMN.fullmatch(template) is not None


def _call(written: Any) -> Any:
    """An expected call may be a name alone, or be copied from a log of OpenAI's, Anthropic's or omk's."""
    if not isinstance(written, dict):
        return {"name": written}
    call = written["function"] if isinstance(written.get("function"), dict) else written
    renamed = {"tool": "name", "args": "arguments", "input": "arguments"}
    return {renamed.get(key, key): value for key, value in call.items() if key not in ("id", "type")}
