"""A task says what its inputs and outputs look like. A suite's own checks may not notice when they do not."""

import json
from collections import Counter
from typing import Any, NoReturn

import jsonschema_rs

from omk_policy.studies.registry.tasks import RegisteredTask
from omk_runtime.errors import InputError
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite import Suite


def check(task: RegisteredTask, suite: Suite, place: str) -> None:
    """Raises InputError unless both schemas can be used, and every input fits."""
    inputs = _validator(task.input_schema, "input_schema", place)
    _validator(task.output_schema, "output_schema", place)
    for name, sample in suite.samples.items():
        if not inputs.is_valid(sample.task.input):
            cause = f"the input of sample {name} does not fit `input_schema`"
            raise InputError(cause, "correct either", place=place)


def misfits(task: RegisteredTask, run: RunFile) -> dict[str, int]:
    """By target: how many outputs fit `output_schema` neither as text nor as the JSON that they spell."""
    schema = _validator(task.output_schema, "output_schema", "")
    outputs = ((each.at.target, each.output.text) for each in run.outputs() if each.output)
    return dict(sorted(Counter(target for target, text in outputs if not _fits(schema, text)).items()))


def _fits(schema: jsonschema_rs.Validator, text: str) -> bool:
    try:
        return schema.is_valid(text.strip()) or schema.is_valid(json.loads(text))
    except (ValueError, RecursionError):
        return False


def _validator(schema: dict[str, Any], key: str, place: str) -> jsonschema_rs.Validator:
    if not jsonschema_rs.meta.is_valid(schema):
        raise InputError(f"`{key}` is no valid JSON Schema", "correct it", place=place)
    try:
        return jsonschema_rs.validator_for(schema, retriever=_fetch_nothing)
    except ValueError:
        raise InputError(f"`{key}` has a `$ref` that leads nowhere", "write it inline", place=place) from None


def _fetch_nothing(uri: str) -> NoReturn:
    raise LookupError(uri)
