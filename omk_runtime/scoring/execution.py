"""The assertions on how an output came about: its cost, its latency and its tool calls."""

from collections.abc import Iterator
from typing import Any

import msgspec

from omk_runtime.core.ports import Trace
from omk_runtime.plan import assertions as a
from omk_runtime.scoring import strict_json, tool_calls
from omk_runtime.scoring.scheme import clip
from omk_runtime.scoring.subject import Subject, missing

Finding = tuple[bool, str]  # whether it holds, before `not`; and what was seen

_Floor = a.MinLength | a.WordCountMin | a.TurnsMin | a.ToolsCountMin
_Ceiling = a.MaxLength | a.WordCountMax | a.TurnsMax | a.ToolsCountMax | a.CostMax | a.LatencyMax
_ToolText = a.ToolOutputContains | a.ToolInputContains | a.ToolInputNotContains


def find(assertion: a.Assertion, subject: Subject) -> Finding:
    output = subject.output
    match assertion:
        case a.CostMax():
            return within(assertion, _reported(output.cost_usd, "provider-cost", "cost"), "USD")
        case a.LatencyMax():
            return within(assertion, _reported(output.latency_ms, "wall-clock-duration", "latency"), "ms")
        case a.TurnsMin() | a.TurnsMax():
            return within(assertion, _reported(subject.trace.num_turns, "turn-count", "turn count"), "turns")
        case a.ToolsCountMin() | a.ToolsCountMax():
            return within(assertion, len(subject.trace.tool_calls), "tool calls")
        case a.ToolsCalled() | a.ToolsNotCalled():
            names = {use.tool.lower(): use.tool for use in subject.trace.tool_calls}
            called = [value.lower() in names for value in assertion.values]
            passed = all(called) if isinstance(assertion, a.ToolsCalled) else not any(called)
            return passed, clip(f"called {', '.join(names.values()) or 'no tool'}", 200)
        case a.ToolCalls():
            return tool_calls.compare(assertion, subject.trace.tool_calls)
        case a.ToolOutputContains() | a.ToolInputContains() | a.ToolInputNotContains():
            return _tool_text(assertion, subject)
        case a.MockHit():
            if output.trace is None or output.trace.mock_hits is None:
                raise missing("mock-stats-unavailable", "the target reported no mock counts")
            hits = output.trace.mock_hits.get(assertion.value, 0)
            return hits >= assertion.threshold, f"hits: {hits}"
        case _:
            raise TypeError(f"`{assertion.type}` reads the output")


def within(limit: _Floor | _Ceiling, amount: float, unit: str) -> Finding:
    passed = amount >= limit.value if isinstance(limit, _Floor) else amount <= limit.value
    return passed, f"{unit}: {amount:.9g}"


def portable(trace: Trace) -> dict[str, Any]:
    """The trace under the names that commands report it with, and that pointers and scorers therefore use."""
    view: dict[str, Any] = {
        "turns": [msgspec.structs.asdict(turn) for turn in trace.turns],
        "toolCalls": [msgspec.structs.asdict(use) for use in trace.tool_calls],
    }
    if trace.num_turns is not None:
        view["numTurns"] = trace.num_turns
    if trace.mock_hits is not None:
        view["mockStats"] = {"hits": sum(trace.mock_hits.values()), "perMock": trace.mock_hits}
    return view


def _reported(amount: float | None, code: str, name: str) -> float:
    if amount is None:
        raise missing(f"{code}-unavailable", f"no {name} was reported")
    return amount


def _tool_text(assertion: _ToolText, subject: Subject) -> Finding:
    tool, _, needle = assertion.value.partition(":")
    uses = [use for use in subject.trace.tool_calls if use.tool.lower() == tool.lower()]
    forbids = isinstance(assertion, a.ToolInputNotContains)

    def texts() -> Iterator[str]:
        for use in uses:
            if isinstance(assertion, a.ToolOutputContains):
                value = use.output
                if value is not None:
                    yield value if isinstance(value, str) else strict_json.compact(value)
            else:
                value = use.input
                yield strict_json.compact("" if value is None else value)
            if not subject.conventions.first_release:  # JSON hides a backslash or a quote behind another
                yield from strict_json.strings(value)

    found = any(subject.haystack_of(text).contains(needle, anywhere=True) for text in texts())
    return found != forbids, f"calls of the tool: {len(uses)}"
