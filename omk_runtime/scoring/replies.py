"""The reply contract. A reply that breaks it is invalid: never repaired, coerced or asked for again."""

import math
from collections.abc import Callable

from omk_runtime.core.ports import Reply
from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.metrics.side_by_side import FIRST, SECOND, TIE
from omk_runtime.plan.models import Model
from omk_runtime.providers.models import CAP_NAMES
from omk_runtime.scoring import strict_json
from omk_runtime.scoring.scheme import clip

_SLOTS = {"first": FIRST, "second": SECOND, "tie": TIE}

_Value = int | tuple[str, str]  # or the code and the cause of its being invalid


def read_score(reply: Reply, judge: Model, *, rubric: bool, wrapped: bool) -> Observed | Unobserved:
    """The score in a judge's reply.

    With `wrapped`, thinking is left out, and a rubric's object may have text around it, as that of an
    LLM assertion always may.
    """
    return _read(reply, judge, _score, wrapped=wrapped, whole=rubric and not wrapped)


def read_winner(reply: Reply, judge: Model, *, wrapped: bool) -> Observed | Unobserved:
    """The slot that a judge picked, side by side. The reply is read as a rubric's is."""
    return _read(reply, judge, _winner, wrapped=wrapped, whole=not wrapped)


def _read(
    reply: Reply, judge: Model, value_of: Callable[[dict[str, object]], _Value], *, wrapped: bool, whole: bool
) -> Observed | Unobserved:
    if reply.stop == "truncated":
        return Unobserved("invalid", "judge-response-truncated", note=_cut_off(judge))
    text = (reply.text if wrapped or reply.raw is None else reply.raw).strip()

    def invalid(code: str, fault: str) -> Unobserved:
        fault = "the judge refused" if reply.stop == "refused" else fault
        return Unobserved("invalid", code, note=f"{fault}: {clip(text, 200) or '(an empty reply)'}")

    start, end = text.find("{"), text.rfind("}")
    if start < 0 or (end < start and not whole):
        return invalid("judge-response-non-json", "the reply holds no JSON object")
    try:
        body = strict_json.parse(text if whole else text[start : end + 1])
    except (ValueError, strict_json.TooDeep):
        return invalid("judge-response-malformed-json", "the reply is not one strict JSON object")
    value = value_of(body if isinstance(body, dict) else {})
    if isinstance(value, tuple):
        return invalid(*value)
    reason, reasoning = _said(body.get("reason")), _said(body.get("reasoning"))
    if not reason:
        return invalid("judge-reason-missing", "the reply gives no `reason`")
    return Observed(value, note=reason, reasoning=reasoning)


def _score(body: dict[str, object]) -> _Value:
    score = body.get("score")
    if isinstance(score, bool) or not isinstance(score, int | float) or not math.isfinite(score) or score % 1:
        return "judge-score-malformed", "`score` is not a whole number"
    return int(score) if 1 <= score <= 5 else ("judge-score-out-of-range", "`score` is not from 1 to 5")


def _winner(body: dict[str, object]) -> _Value:
    fault = "judge-winner-malformed", "`winner` is not `first`, `second` or `tie`"
    return _SLOTS.get(_said(body.get("winner")).lower(), fault)


def _said(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _cut_off(judge: Model) -> str:
    for name in CAP_NAMES:
        if name in judge.params:
            return f"the reply was cut at `{name}: {judge.params[name]}`; raise that in the judge's `params`"
    return (
        "the reply was cut at the server's own token cap; set a higher `max_tokens` in the judge's `params`"
    )
