"""The reply contract. A reply that breaks it is invalid: never repaired, coerced or asked for again."""

import math

from omk_runtime.core.ports import Reply
from omk_runtime.evaluators import strict_json
from omk_runtime.evaluators.scheme import clip
from omk_runtime.plan.models import Model
from omk_stats.readings import Observed, Unobserved

_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def read_score(reply: Reply, judge: Model, *, rubric: bool, wrapped: bool) -> Observed | Unobserved:
    """The score in a judge's reply.

    With `wrapped`, thinking is left out, and a rubric's object may have text around it, as that of an
    LLM assertion always may.
    """
    if reply.stop == "truncated":
        return Unobserved("invalid", "judge-response-truncated", note=_cut_off(judge))
    text = (reply.text if wrapped or reply.raw is None else reply.raw).strip()

    def invalid(code: str, fault: str) -> Unobserved:
        fault = "the judge refused" if reply.stop == "refused" else fault
        return Unobserved("invalid", code, note=f"{fault}: {clip(text, 200) or '(an empty reply)'}")

    start, end = text.find("{"), text.rfind("}")
    whole = rubric and not wrapped
    if start < 0 or (end < start and not whole):
        return invalid("judge-response-non-json", "the reply holds no JSON object")
    try:
        body = strict_json.parse(text if whole else text[start : end + 1])
    except (ValueError, strict_json.TooDeep):
        return invalid("judge-response-malformed-json", "the reply is not one strict JSON object")
    score = body.get("score") if isinstance(body, dict) else None
    if isinstance(score, bool) or not isinstance(score, int | float) or not math.isfinite(score) or score % 1:
        return invalid("judge-score-malformed", "`score` is not a whole number")
    if not 1 <= score <= 5:
        return invalid("judge-score-out-of-range", "`score` is not from 1 to 5")
    reason, reasoning = _said(body.get("reason")), _said(body.get("reasoning"))
    if not reason:
        return invalid("judge-reason-missing", "the reply gives no `reason`")
    return Observed(int(score), note=reason, reasoning=reasoning)


def _said(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _cut_off(judge: Model) -> str:
    for name in _CAPS:
        if name in judge.params:
            return f"the reply was cut at `{name}: {judge.params[name]}`; raise that in the judge's `params`"
    return (
        "the reply was cut at the server's own token cap; set a higher `max_tokens` in the judge's `params`"
    )
