"""promptfoo's templates are Nunjucks, which looks like Jinja but prints values as JavaScript does.

`render` fills one in as promptfoo would. `as_jinja` rewrites one in omk's syntax, which may or may not
give the same text: the caller compares the two on every row.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

from jinja2 import ChainableUndefined, TemplateError, Undefined, meta

from omk_runtime.errors import InputError
from omk_runtime.suite.importers.promptfoo.project import NotCarried
from omk_runtime.suite.sandbox import BoundedTemplate, Sandbox
from omk_runtime.suite.values import column_name

_TAG = re.compile(
    r"\{%-?\s*raw\s*-?%\}.*?\{%-?\s*endraw\s*-?%\}|(\{#.*?#\})|(\{\{.*?\}\}|\{%.*?%\})", re.DOTALL
)
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[=!]==|\.?\w+""")
_UNCLOSED = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.MULTILINE)
_SPELLINGS = {"===": "==", "!==": "!=", "elseif": "elif", "null": "none", ".length": " | length"}
_FILTERS = {"dump": "tojson", "load": "fromjson"}


def render(source: str, values: Mapping[str, Any]) -> str:
    if "{" not in source:
        return source
    template, names = _compiled(source)
    # A spreadsheet's headers have lost their letter case by now.
    found = {name: values.get(name, values.get(column_name(name), ChainableUndefined())) for name in names}
    try:
        return template.text(found)
    except InputError as error:
        raise NotCarried(error.cause) from error
    except Exception as error:  # a template is the user's code, and may raise anything
        raise NotCarried(f"omk cannot fill in its template ({error})") from error


def variables(source: str) -> frozenset[str]:
    return _compiled(source)[1] if "{" in source else frozenset()


def as_jinja(source: str, columns: Mapping[str, str]) -> str:
    """`columns` has the column that holds each variable."""
    return _rewritten(
        source, lambda token: _SPELLINGS.get(token) or columns.get(token) or _FILTERS.get(token)
    )


def printed(value: Any) -> str:
    """The value as JavaScript turns it into text."""
    if value is None or isinstance(value, Undefined):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return ",".join(map(printed, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    return "[object Object]" if isinstance(value, dict) else str(value)


def dumped(value: Any, indent: int | None = None) -> str:
    if isinstance(value, Undefined):
        return ""
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":"))


def _rewritten(source: str, replacement: Callable[[str], str | None]) -> str:
    if _UNCLOSED.search(source) and "endraw" not in source:  # promptfoo then sends the text as it is
        return "{% raw %}" + source + "{% endraw %}"

    def tag(found: re.Match[str]) -> str:
        comment, code = found.groups()
        if code:
            return _TOKEN.sub(lambda token: replacement(token[0]) or token[0], code)
        return "" if comment else found[0]

    return _TAG.sub(tag, source)


@lru_cache(maxsize=256)
def _compiled(source: str) -> tuple[BoundedTemplate, frozenset[str]]:
    code = _rewritten(source, _SPELLINGS.get)
    code = re.sub(r"(\{%-?\s*for\s+\w+\s*,\s*\w+\s+in\s+[\w.]+)(\s*-?%\})", r"\1 | pairs\2", code)
    try:
        tree = _engine().parse(code)
        return _engine().bounded(tree), frozenset(meta.find_undeclared_variables(tree))
    except (TemplateError, RecursionError, SyntaxError) as error:
        raise NotCarried(f"omk cannot read its template ({error})") from error


@cache
def _engine() -> Sandbox:
    engine = Sandbox(printed, undefined=ChainableUndefined)
    engine.filters |= {"dump": dumped, "load": json.loads}
    engine.filters["pairs"] = lambda value: value.items() if isinstance(value, dict) else value
    return engine
