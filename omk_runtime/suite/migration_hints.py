"""People who know promptfoo or Inspect write those tools' keys, and the nearest omk key is seldom the fix.

These tables say what to write instead.
"""

import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from omk_runtime.errors import InputError, Key

_PARAMS = "put it under `params`, as in `params: {temperature: 0}`"

# Grouped by a valid key of the mapping in which they are written.
_KEYS = {
    "dataset": {
        "description": "write it as a comment, or name it `x-description`",
        "prompts": "give each of `targets` its own `prompt` or `system`; the first is the control",
        "tests": "write `dataset`: a file or a list of rows, with each variable as a column",
        "defaultTest": "write `assertions` or `rubric`, which apply to every sample",
        "scorer": "write `assertions`, `metrics` or `rubric`",
        "judge": "write `judges: [PROVIDER/MODEL]`",
        "evaluateOptions": "write `trials` for repeats, and `run: {concurrency: 4}`",
        **dict.fromkeys(("repeat", "repeats", "epochs"), "write `trials`"),
        **dict.fromkeys(("model", "models", "solver"), "write `targets: {NAME: {model: PROVIDER/MODEL}}`"),
    },
    "params": {
        "id": "write `model: PROVIDER/MODEL`",
        "config": "write `params`",
        **dict.fromkeys(("temperature", "top_p", "max_tokens", "seed", "stop", "reasoning_effort"), _PARAMS),
    },
    "max_failures": {"min": "write `at_least`", "max": "write `at_most`"},
    "criterion": {
        "expected": 'write `reference: "{{ expected }}"`',
        **dict.fromkeys(("scale", "pass", "binary"), "for pass or fail, use the assertion `meets_criterion`"),
    },
    "pattern": {"value": "write `pattern`"},
}
_ASSERTIONS = {
    **dict.fromkeys(
        ("llm-rubric", "g-eval", "factuality", "model-graded-closedqa", "model_graded_qa"),
        "write the criterion as `rubric`, beside `assertions`, and name `judges`",
    ),
    **dict.fromkeys(("python", "javascript"), "write `{type: custom, fn: checks.py:FUNCTION}`, in Python"),
    "is-json": "write `json_valid`, or `json_schema` with a `schema`",
    "similar": "write `similarity_min`, with a `reference`, and name the suite's `embeddings`",
    **dict.fromkeys(
        (
            "macro_f1",
            "precision",
            "recall",
            "f1",
            "token_f1",
            "fields",
            "recall_at_k",
            "mrr",
            "ndcg",
            "pass_all",
            "pass_any",
        ),
        "write it under `metrics`, beside `assertions`, as in `metrics: {NAME: {type: ...}}`",
    ),
    "includes": "write `contains`",
}
_PATH = re.compile(r"file://\S+|[\w./\\-]+\.(md|txt|j2|jinja2?|json|ya?ml)")


def key_fix(name: str, valid: Collection[str]) -> str | None:
    return next((fixes[name] for mark, fixes in _KEYS.items() if mark in valid and name in fixes), None)


def type_fix(name: str, valid: Collection[str]) -> str | None:
    if name.startswith("not-") and name.replace("-", "_") not in valid:  # the nearest name is its opposite
        return f"write the type for `{name.removeprefix('not-')}`, and add `not: true`"
    return _ASSERTIONS.get(name)


def refuse_promptfoo_config(tree: Mapping[str, Any], path: Path) -> None:
    if "dataset" not in tree and "prompts" in tree and tree.keys() & {"providers", "targets"}:
        fix = f"turn it into one with `omk import promptfoo {shlex.quote(str(path))} -o evals`"
        raise InputError("this is a promptfoo config, and not a suite", fix, place=str(path))


def refuse_promptfoo_checks(fields: Mapping[str, Any], used: Collection[str]) -> None:
    """Otherwise the row would pass without the check that its author wrote."""
    for name in "__expected", "__expected1":
        if fields.get(name) and name not in used:
            raise InputError(
                f"`{name}` holds an assertion in promptfoo's notation, which omk would not check",
                "run `omk import promptfoo` on the config that names this file, or remove the column",
            )


def refuse_path(text: object, key: Key, fix: str = "write the text itself here") -> None:
    """Otherwise a run would pay to send a model the name of a file, and give a verdict on that."""
    if isinstance(text, str) and _PATH.fullmatch(text.strip()):
        raise InputError(f"`{text.strip()}` would be sent as it is, not read as a file", fix, key=key)
