"""The reply contract. A reply that breaks it is invalid, and is never repaired, coerced or clamped."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from omk_runtime.core.ports import Reply
from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.metrics.side_by_side import FIRST, SECOND, TIE
from omk_runtime.plan.models import Model
from omk_runtime.providers.models import CAP_NAMES
from omk_runtime.scoring import strict_json
from omk_runtime.scoring.scheme import clip

Extent = Literal[
    "whole",  # the reply is the object, from end to end
    "braces",  # the object runs from the first { to the last }
    "own",  # it is the one object in the reply that gives a grade, and is no quotation
]

_SLOTS = {"first": FIRST, "second": SECOND, "tie": TIE}
_NO_OBJECT = "judge-response-non-json", "the reply holds no JSON object"
_MALFORMED = "judge-response-malformed-json", "the reply is not one strict JSON object"


class _Invalid(Exception):
    """Its arguments are the code and the cause."""


class Grade(NamedTuple):
    """The key of a reply that holds the judge's decision."""

    key: str
    allowed: dict[str, Any]  # its JSON Schema
    value_of: Callable[[object], int]

    def schema(self) -> dict[str, Any]:
        """Of the whole reply, for a server to enforce."""
        properties = {"reasoning": {"type": "string"}, self.key: self.allowed, "reason": {"type": "string"}}
        closed = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties, **closed}


def _score(score: object) -> int:
    if isinstance(score, bool) or not isinstance(score, int | float) or not math.isfinite(score) or score % 1:
        raise _Invalid("judge-score-malformed", "`score` is not a whole number")
    if not 1 <= score <= 5:
        raise _Invalid("judge-score-out-of-range", "`score` is not from 1 to 5")
    return int(score)


def _passed(passed: object) -> bool:
    if not isinstance(passed, bool):
        raise _Invalid("judge-pass-malformed", "`pass` is not true or false")
    return passed


def _winner(winner: object) -> int:
    if _said(winner).lower() not in _SLOTS:
        raise _Invalid("judge-winner-malformed", "`winner` is not `first`, `second` or `tie`")
    return _SLOTS[_said(winner).lower()]


SCORE = Grade("score", {"type": "integer", "enum": [1, 2, 3, 4, 5]}, _score)
PASS = Grade("pass", {"type": "boolean"}, _passed)
WINNER = Grade("winner", {"type": "string", "enum": list(_SLOTS)}, _winner)


def read_reply(
    reply: Reply, judge: Model, grade: Grade, extent: Extent, *, thinking: bool, graded: Sequence[str] = ()
) -> Observed | Unobserved:
    """With `thinking`, the reply is read as it was delivered. `graded` are the texts that it is about."""
    if reply.stop == "truncated":
        return Unobserved("invalid", "judge-response-truncated", note=_cut_off(judge))
    text = (reply.raw if thinking and reply.raw is not None else reply.text).strip()
    try:
        body = _own_object(text, grade.key, graded) if extent == "own" else _object(text, extent)
        value = grade.value_of(body.get(grade.key))
        if not (reason := _said(body.get("reason"))):
            raise _Invalid("judge-reason-missing", "the reply gives no `reason`")
    except _Invalid as invalid:
        code, fault = invalid.args
        fault = "the judge refused" if reply.stop == "refused" else fault
        return Unobserved("invalid", code, note=f"{fault}: {clip(text, 200) or '(an empty reply)'}")
    return Observed(value, note=reason, reasoning=_said(body.get("reasoning")))


def _object(text: str, extent: Extent) -> dict[str, Any]:
    start, end = text.find("{"), text.rfind("}")
    if start < 0 or (end < start and extent != "whole"):
        raise _Invalid(*_NO_OBJECT)
    try:
        body = strict_json.parse(text if extent == "whole" else text[start : end + 1])
    except (ValueError, strict_json.TooDeep):
        raise _Invalid(*_MALFORMED) from None
    return body if isinstance(body, dict) else {}


def _own_object(text: str, key: str, graded: Sequence[str]) -> dict[str, Any]:
    """An output can hold a grade of its own making, and a judge may well quote it."""
    spans = [each for each in strict_json.spans(text) if "{" in each]
    if not spans or "}" not in text:
        raise _Invalid(*_NO_OBJECT)
    spans = [each for each in spans if f'"{key}"' in each] or spans[-1:]
    objects = [(span, _object(span, "braces")) for span in spans]
    planted = [each for output in graded if key in output for each in _grades_in(output, key)]
    own = [(span, body) for span, body in objects if not any(strict_json.same(body, x) for x in planted)]
    if not own:
        raise _Invalid("judge-response-quoted", "the reply's only grade is quoted from the output")
    if len(own) > 1:
        raise _Invalid(*_MALFORMED)
    span, body = own[0]
    if strict_json.keys_of(span[span.find("{") : span.rfind("}") + 1]).count(key) > 1:
        raise _Invalid(_MALFORMED[0], f"the reply gives `{key}` twice")
    return body


def _grades_in(output: str, key: str) -> list[dict[str, Any]]:
    """Every object in the text that has the key, however deep it lies."""
    waiting, found = [], []
    for span in strict_json.spans(output):
        with suppress(ValueError, strict_json.TooDeep):
            waiting.append(strict_json.parse(span))
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict) and key in each:
            found.append(each)
        if isinstance(each, dict | list):
            waiting += each.values() if isinstance(each, dict) else each
    return found


def _said(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _cut_off(judge: Model) -> str:
    for name in CAP_NAMES:
        if name in judge.params:
            return f"the reply was cut at `{name}: {judge.params[name]}`; raise that in the judge's `params`"
    return (
        "the reply was cut at the server's own token cap; set a higher `max_tokens` in the judge's `params`"
    )
