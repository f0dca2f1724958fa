"""A judge can grade an agent's steps only if it sees them, and a trace can be longer than any context."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from typing import Any

from omk_runtime.core.ports import ToolUse, Trace
from omk_runtime.plan import Plan
from omk_runtime.scoring.scheme import clip
from omk_runtime.scoring.strict_json import compact

_SHORTEST = 200  # characters that are kept of any text. If that is still too much, whole steps go


def shown(plan: Plan, trace: Trace | None) -> str:
    """What the plan's judges see of a trace: nothing, if it has no call and no turn."""
    if trace is None or not plan.judging.trace:
        return ""
    return whole(trace, plan.judging.trace_limit) if plan.policy.lenient_readings else summary(trace)


def whole(trace: Trace, limit: int) -> str:
    """Every call with its input and result, and every turn. Past `limit`, the longest texts are cut first."""
    parts: list[tuple[str, str]] = []
    for n, use in enumerate(trace.tool_calls, 1):
        parts.append((f"Call {n}, {clip(use.tool, 100)} ({_status(use)}): ", _text(use.input)))
        if use.output is not None:
            parts.append((f"Result {n}: ", _text(use.output)))
    results = {text for _, text in parts}
    for n, turn in enumerate(trace.turns, 1):
        if turn.content.strip() and not (turn.role == "tool" and turn.content in results):
            parts.append((f"Turn {n}, {clip(turn.role, 20)}: ", turn.content))

    def size(longest: int) -> int:
        return sum(len(head) + min(len(text), longest) + 1 for head, text in parts)

    if size(limit) <= limit:
        return "\n".join(head + text for head, text in parts)
    longest = max(bisect_right(range(limit + 1), limit, key=size) - 1, _SHORTEST)
    return _shortened("\n".join(head + _shortened(text, longest) for head, text in parts), limit)


def summary(trace: Trace) -> str:
    """The scoring RFC's view of a trace."""
    lines = []
    if uses := trace.tool_calls:
        lines.append(f"Tool calls: {len(uses)} ({_counts(map(_status, uses))})")
        lines.append(f"By tool: {_counts(use.tool for use in uses)}")
        if failed := _counts(use.tool for use in uses if not use.success):
            lines.append(f"Failed: {failed}")
        lines += (f"{n}. {use.tool} ({_status(use)}): {_input(use)}" for n, use in enumerate(uses[:12], 1))
    if turns := trace.turns:
        lines.append(f"Turns: {len(turns)} ({_counts(turn.role for turn in turns)})")
        lines += (f"{n}. {turn.role}: {clip(turn.content, 100)}" for n, turn in enumerate(turns[:10], 1))
    return "\n".join(lines)


def _shortened(text: str, limit: int) -> str:
    """It loses its middle, since a result or an error tends to come last."""
    if len(text) <= limit:
        return text
    mark = f" [cut from {len(text):,} characters] "
    kept = (limit - len(mark)) // 2
    return text[:kept] + mark + text[-kept:]


def _counts(names: Iterable[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in Counter(names).items())


def _status(use: ToolUse) -> str:
    return "succeeded" if use.success else "failed"


def _input(use: ToolUse) -> str:
    command = use.input.get("command") if isinstance(use.input, dict) else use.input
    return clip(_text(command if isinstance(command, str) else use.input), 280)


def _text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else compact(value)
    except RecursionError:
        return "(nested too deeply to show)"
