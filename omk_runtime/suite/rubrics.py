"""A rubric may be written as one sentence, or as named dimensions with some of their weights left out."""

import math
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.plan.assertions import listed
from omk_runtime.plan.samples import Rubric
from omk_runtime.scoring.seal import check_examples
from omk_runtime.suite.answers import answers_in
from omk_runtime.suite.config import DimensionConfig, RubricConfig
from omk_runtime.suite.migration_hints import refuse_path
from omk_runtime.suite.typed import build
from omk_runtime.targets.nested import within


def read_rubric(written: Any) -> dict[str, Rubric]:
    rubric = build(written, RubricConfig)
    named = {"quality": rubric} if isinstance(rubric, str) else rubric
    given = {name: DimensionConfig(one) if isinstance(one, str) else one for name, one in named.items()}
    if not given:
        return {}
    if "criterion" in given:
        raise InputError(
            "this dimension has no name", "write it as in `correct: {criterion: ..., weight: 1}`"
        )
    for name, one in given.items():
        if not (name.strip() and one.criterion.strip()):
            raise InputError(
                "a dimension's name or criterion is blank", "say what the judge should score", key=(name,)
            )
    total = math.fsum(one.weight or 0 for one in given.values())
    unset = sum(one.weight is None for one in given.values())
    if total > 1 - 1e-9 if unset else abs(total - 1) > 1e-9:
        cause = f"the weights sum to {total:.10g}"
        if unset:
            cause += ", which leaves nothing for those not given"
        raise InputError(cause, "make them sum to 1, or leave them all out to weigh the dimensions equally")
    return {name: _dimension(name, one, one.weight or (1 - total) / unset) for name, one in given.items()}


def _dimension(name: str, written: DimensionConfig, weight: float) -> Rubric:
    with within(name):
        refuse_path(written.prompt, ("prompt",))
        check_examples(written.examples, pass_or_fail=False)
    references = tuple(map(str, listed(answers_in(written.reference or ()))))
    return Rubric(written.criterion, weight, references, written.prompt, written.examples)
