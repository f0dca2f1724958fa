"""In promptfoo's spreadsheets a column is a variable, unless its name starts with `__`.

An `__expected` cell holds an assertion in a notation of its own, with other default thresholds than YAML has.
"""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.suite.importers.promptfoo.project import FILE, is_code
from omk_runtime.suite.readers.rows import Row, read_rows
from omk_runtime.suite.values import literal

# Every type must be known, since a cell that starts with none is a text that the output must equal.
_TYPES = r"""i?contains(?:-all|-any|-json|-html|-sql|-xml)? | equals | regex | starts-with | levenshtein
    | is-(?:json|html|sql|xml|refusal|valid-[a-z-]+-call) | word-count | rouge-[nls] | [bg]leu | meteor
    | cost | latency | similar(?::(?:cosine|dot|euclidean))? | (?:llm|agent|search)-rubric | g-eval
    | (?:answer|conversation)-relevance | context-(?:faithfulness|recall|relevance) | factuality
    | model-graded-(?:closedqa|factuality) | javascript | python | ruby | finish-reason | tool-call-f1
    | classifier | moderation | guardrails | perplexity(?:-score)? | pi | webhook | skill-used
    | trajectory:[a-z-]+ | trace-(?:error-spans|span-count|span-duration)"""
_CELL = re.compile(
    rf"((?:not-)?(?:{_TYPES})) (?:\(([0-9]+(?:\.[0-9]+)?)\))? (?::(.*))?", re.VERBOSE | re.DOTALL
)
_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_AT_THREE_QUARTERS = ("levenshtein", "cost", "latency", "answer-relevance", "context-faithfulness")
_CONFIG = re.compile(r"__config:__expected([0-9]{0,3}):threshold")
_SPECIAL = ("__expected", "__expected1", "__description")


def read_csv_tests(path: Path, variables: Collection[str]) -> Iterator[dict[str, Any]]:
    """Each row, as the test that YAML would spell out."""
    return map(_test, read_rows(path, [*variables, *_SPECIAL]))


def _test(row: Row) -> dict[str, Any]:
    values = {name: cell for name, cell in row.fields.items() if not name.startswith("__")}
    cells = {name: cell for name, cell in row.fields.items() if name not in values and cell.strip()}
    asserts = [_assertion(cell.strip()) for name, cell in cells.items() if name.startswith("__expected")]
    test: dict[str, Any] = {"vars": values, "assert": asserts, "options": {}, "metadata": {}}
    for name, cell in cells.items():
        if name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = cell
        elif name == "__threshold":
            test["threshold"] = _number(cell, name, row)
        elif name == "__metric":
            for assertion in asserts:
                assertion["metric"] = cell
        elif name.startswith("__metadata:"):
            test["metadata"][name.partition(":")[2].removesuffix("[]")] = cell
        elif found := _CONFIG.fullmatch(name):
            for assertion in asserts[int(found[1] or 1) - 1 :][:1]:
                assertion["threshold"] = _number(cell, name, row)
        elif not name.startswith("__expected"):
            test[{"__description": "description", "__provideroutput": "providerOutput"}.get(name, name)] = (
                cell
            )
    return test


def _assertion(cell: str) -> dict[str, Any]:
    prefix, colon, rest = cell.partition(":")
    if colon and prefix in _ALIASES:
        return {"type": _ALIASES[prefix], "value": rest}
    if cell.startswith(FILE) and is_code(cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    found = _CELL.fullmatch(cell)
    if not found:
        return {"type": "equals", "value": cell}
    kind, threshold, value = found.groups()
    if threshold is None and kind.removeprefix("not-") in _AT_THREE_QUARTERS:
        threshold = 0.75
    return {"type": kind, "value": value and value.strip(), "threshold": threshold and float(threshold)}


def _number(cell: str, column: str, row: Row) -> float:
    number = literal(cell.strip())
    if isinstance(number, str | bool):
        raise InputError(f"`{column}` is `{cell}`", "write a number, as in 0.5", place=row.place)
    return float(number)
