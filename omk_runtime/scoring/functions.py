"""The team's own checks: a custom assertion passes or fails an output, and a scorer gives it a number."""

from functools import partial
from typing import Any

import msgspec

from omk_runtime import targets
from omk_runtime.core.ports import Reply
from omk_runtime.core.work import Output, Question
from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.plan.assertions import Custom
from omk_runtime.plan.metrics import Scorer
from omk_runtime.plan.models import Message
from omk_runtime.plan.samples import Sample
from omk_runtime.plan.targets import Code
from omk_runtime.scoring import execution, prompts
from omk_runtime.scoring.checks import observed
from omk_runtime.scoring.scheme import clip
from omk_stats.records import Record

GREATEST_SCORE = 1e100  # of a scorer with no range, so that its square is still a float

_FAILED = "custom-function-failure"


class _Passed(Record, frozen=True):
    passed: bool = msgspec.field(name="pass")
    message: str | None = None


class _Scored(Record, frozen=True):
    score: bool | float
    reason: str | None = None


_decode_passed = msgspec.json.Decoder(bool | _Passed).decode
_decode_scored = msgspec.json.Decoder(bool | float | _Scored).decode


def ask_assertion(name: str, assertion: Custom, sample: Sample, output: Output) -> Question:
    def read(reply: Reply) -> Observed | Unobserved:
        try:
            result = _decode_passed(reply.text)
        except msgspec.DecodeError:
            return _malformed(assertion.fn, reply, 'a bool, or {"pass": bool, "message": text}')
        if isinstance(result, bool):
            return observed(assertion, result, "")
        return observed(assertion, result.passed, result.message or "")

    # `weight` and `not` are omk's to apply, so a change to either reuses the function's stored results.
    own = {
        key: getattr(assertion, key) for key in ("type", "fn", "value", "values", "reference", "threshold")
    }
    code, given = Code(assertion.fn, assertion.digest), _arguments(sample, output)
    call = targets.function_call(code, given | {"assertion": own})
    earlier = partial(targets.function_call, code, [given["output"], given["sample"], own])
    return Question(name, None, 0, call, read, _FAILED, earlier=earlier)


def ask_scorer(scorer: Scorer, sample: Sample, output: Output) -> Question:
    least, most = scorer.range or (-GREATEST_SCORE, GREATEST_SCORE)

    def read(reply: Reply) -> Observed | Unobserved:
        try:
            result = _decode_scored(reply.text)
        except msgspec.DecodeError:
            return _malformed(scorer.python, reply, 'a number, or {"score": number, "reason": text}')
        scored = result if isinstance(result, _Scored) else _Scored(result)
        if not least <= scored.score <= most:
            note = f"{scorer.python} returned {scored.score!r}, outside its `range` of {least:g} to {most:g}"
            return Unobserved("evaluation-failed", "score-out-of-range", note=note)
        return Observed(float(scored.score), note=scored.reason or "")

    call = targets.function_call(Code(scorer.python, scorer.digest), _arguments(sample, output))
    return Question(scorer.name, None, 0, call, read, _FAILED)


def _arguments(sample: Sample, output: Output) -> dict[str, Any]:
    """All that a function may have a parameter for."""
    passages = None if output.retrieved is None else list(map(msgspec.structs.asdict, output.retrieved))
    return {
        "output": output.text,
        "sample": {
            "id": sample.id,
            "input": sample.task.input,
            "prompt": prompts.transcript(sample.task.messages),
            "context": sample.task.context,
            "expected": sample.expected,
            "columns": sample.columns,
        },
        "expected": sample.expected,
        "retrieved": passages,
        "trace": execution.portable(output.trace) if output.trace else None,
        "messages": [*sample.task.messages, Message("assistant", output.text)],
    }


def _malformed(function: str, reply: Reply, wanted: str) -> Unobserved:
    note = f"{function} returned {clip(reply.text, 200)}; return {wanted}"
    return Unobserved("evaluation-failed", "custom-result-malformed", note=note)
