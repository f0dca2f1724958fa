"""The assertions that take no call."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from omk_runtime.core.ports import Trace
from omk_runtime.core.work import Output
from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.plan import assertions as a
from omk_runtime.scoring import compiled, overlap, strict_json
from omk_runtime.scoring.scheme import clip
from omk_runtime.targets.nested import resolve

_EXPLAINED = 20_000  # characters; naming a breach of a schema costs far more than finding that there is one

Finding = tuple[bool, str]  # whether it holds, before `not`; and what was seen


class _Unreadable(Exception):
    """Ends a whole criterion, however deep in a set it is raised, so that no `not` or `any` can pass it."""

    def __init__(self, result: Observed | Unobserved) -> None:
        self.result = result


def _missing(reason: str, note: str) -> _Unreadable:
    return _Unreadable(Unobserved("missing", reason, note=note))


def observed(assertion: a.Assertion, passed: bool, note: str, score: int | None = None) -> Observed:
    return Observed(passed != assertion.negated, score, passed if assertion.negated else None, note)


class Subject:
    """One output under test. What several assertions need of it is worked out once."""

    def __init__(self, output: Output, *, absent_fails: bool = False) -> None:
        """With `absent_fails`, an output that lacks the field asked for is a failure, and not missing."""
        self.output, self.absent_fails = output, absent_fails

    @cached_property
    def lower(self) -> str:
        return self.output.text.lower()

    @cached_property
    def tokens(self) -> list[str]:
        return overlap.tokens(self.output.text)

    @property
    def trace(self) -> Trace:
        if self.output.trace is None:
            raise _missing("trace-unavailable", "the target gave no trace")
        return self.output.trace

    def check(self, assertion: a.Assertion) -> Observed | Unobserved:
        try:
            return observed(assertion, *_find(assertion, self))
        except _Unreadable as unreadable:
            return unreadable.result
        except (TimeoutError, MemoryError):
            note = f"a pattern did not finish in {compiled.TIMEOUT_S:g} s; anchor it, or simplify its repeats"
            return Unobserved("evaluation-failed", "regex-timeout", note=note)
        except (strict_json.TooDeep, RecursionError):
            note = f"the JSON nests more than {strict_json.MAX_DEPTH} levels deep"
            return Unobserved("evaluation-failed", "json-too-deep", note=note)


def _find(assertion: a.Assertion, subject: Subject) -> Finding:
    text = subject.output.text
    match assertion:
        case a.Contains():
            return assertion.value.lower() in subject.lower, ""
        case a.NotContains():
            return assertion.value.lower() not in subject.lower, ""
        case a.ContainsAll():
            absent = [value for value in assertion.values if value.lower() not in subject.lower]
            return not absent, clip(f"lacks {', '.join(absent)}", 200) if absent else ""
        case a.ContainsAny():
            return any(value.lower() in subject.lower for value in assertion.values), ""
        case a.Equals():
            return text.strip() == assertion.value.strip(), ""
        case a.NotEquals():
            return text.strip() != assertion.value.strip(), ""
        case a.StartsWith():
            return subject.lower.startswith(assertion.value.lower()), ""
        case a.EndsWith():
            return subject.lower.endswith(assertion.value.lower()), ""
        case a.MinLength() | a.MaxLength():
            return _within(assertion, len(text), "characters")
        case a.WordCountMin() | a.WordCountMax():
            return _within(assertion, len(text.split()), "words")
        case a.Regex():
            pattern = compiled.pattern(assertion.pattern, assertion.flags)
            found = compiled.timed(pattern.search, text)
            return found is not None, f"matched {clip(found[0], 80)}" if found else ""
        case a.JsonValid() | a.JsonSchema():
            return _json(assertion, text)
        case a.RougeNMin():
            score = overlap.rouge(subject.tokens, overlap.tokens(assertion.reference), assertion.n)
            return score >= assertion.threshold, f"ROUGE-{assertion.n}: {score:.3f}"
        case a.BleuMin():
            score = overlap.bleu(subject.tokens, overlap.tokens(assertion.reference))
            return score >= assertion.threshold, f"BLEU: {score:.3f}"
        case a.LevenshteinMax():
            return _edits(assertion, text)
        case a.ExactMatch():
            return _exact_match(assertion, subject)
        case a.AssertSet():
            # A list, not a generator: a child that cannot be read counts even after one that settles the set.
            passes = [_find(child, subject)[0] != child.negated for child in assertion.children]
            passed = all(passes) if assertion.mode == "all" else any(passes)
            return passed, f"{sum(passes)} of {len(passes)} pass"
        case _:
            return _find_in_execution(assertion, subject)


def _find_in_execution(assertion: a.Assertion, subject: Subject) -> Finding:
    output = subject.output
    match assertion:
        case a.CostMax():
            return _within(assertion, _reported(output.cost_usd, "provider-cost", "cost"), "USD")
        case a.LatencyMax():
            return _within(assertion, _reported(output.latency_ms, "wall-clock-duration", "latency"), "ms")
        case a.TurnsMin() | a.TurnsMax():
            return _within(assertion, _reported(subject.trace.num_turns, "turn-count", "turn count"), "turns")
        case a.ToolsCountMin() | a.ToolsCountMax():
            return _within(assertion, len(subject.trace.tool_calls), "tool calls")
        case a.ToolsCalled() | a.ToolsNotCalled():
            names = {use.tool.lower(): use.tool for use in subject.trace.tool_calls}
            called = [value.lower() in names for value in assertion.values]
            passed = all(called) if isinstance(assertion, a.ToolsCalled) else not any(called)
            return passed, clip(f"called {', '.join(names.values()) or 'no tool'}", 200)
        case a.ToolOutputContains() | a.ToolInputContains() | a.ToolInputNotContains():
            return _tool_text(assertion, subject.trace)
        case a.MockHit():
            if output.trace is None or output.trace.mock_hits is None:
                raise _missing("mock-stats-unavailable", "the target reported no mock counts")
            hits = output.trace.mock_hits.get(assertion.value, 0)
            return hits >= assertion.threshold, f"hits: {hits}"
        case _:
            raise TypeError(f"`{assertion.type}` takes a call")


def _reported(amount: float | None, code: str, name: str) -> float:
    if amount is None:
        raise _missing(f"{code}-unavailable", f"no {name} was reported")
    return amount


_Floor = a.MinLength | a.WordCountMin | a.TurnsMin | a.ToolsCountMin
_Ceiling = a.MaxLength | a.WordCountMax | a.TurnsMax | a.ToolsCountMax | a.CostMax | a.LatencyMax


def _within(limit: _Floor | _Ceiling, amount: float, unit: str) -> Finding:
    passed = amount >= limit.value if isinstance(limit, _Floor) else amount <= limit.value
    return passed, f"{unit}: {amount:.9g}"


def _json(assertion: a.JsonValid | a.JsonSchema, text: str) -> Finding:
    try:
        value = strict_json.parse(text)
    except ValueError:
        return False, "not JSON"
    except strict_json.TooDeep:
        if isinstance(assertion, a.JsonValid):
            return True, ""
        raise
    if isinstance(assertion, a.JsonValid):
        return True, ""
    schema = compiled.schema(assertion.schema)
    if schema.accepts(value):
        return True, ""
    return False, clip(schema.breach(value), 200) if len(text) <= _EXPLAINED else "breaks the schema"


def _edits(assertion: a.LevenshteinMax, text: str) -> Finding:
    from rapidfuzz.distance import Levenshtein

    # With a cutoff, only a band of that width is searched.
    most = int(min(assertion.value, max(len(text), len(assertion.reference))))
    edits = Levenshtein.distance(text, assertion.reference, score_cutoff=most)
    return edits <= most, f"edits: {edits}" if edits <= most else f"edits: more than {most}"


def _tool_text(
    assertion: a.ToolOutputContains | a.ToolInputContains | a.ToolInputNotContains, trace: Trace
) -> Finding:
    tool, _, needle = assertion.value.lower().partition(":")
    uses = [use for use in trace.tool_calls if use.tool.lower() == tool]
    if isinstance(assertion, a.ToolOutputContains):
        outputs = (use.output for use in uses if use.output is not None)
        texts = (each if isinstance(each, str) else strict_json.compact(each) for each in outputs)
    else:
        texts = (strict_json.compact("" if use.input is None else use.input) for use in uses)
    found = any(needle in text.lower() for text in texts)
    return found != isinstance(assertion, a.ToolInputNotContains), f"calls of the tool: {len(uses)}"


def _exact_match(assertion: a.ExactMatch, subject: Subject) -> Finding:
    whole: Any = subject.output.text
    if assertion.source == "trace":
        whole = _portable(subject.trace)
    elif not assertion.pointer and whole == assertion.value:
        return True, ""  # even text that could be read as JSON, such as 42
    else:
        with suppress(ValueError):
            whole = strict_json.parse(whole)
    try:
        value = resolve(whole, assertion.pointer)
    except LookupError:
        note = f"the {assertion.source} has nothing at {assertion.pointer}"
        if subject.absent_fails and assertion.source == "output":
            raise _Unreadable(Observed(False, note=note)) from None
        raise _Unreadable(Unobserved("missing", "pointer-unresolved", note=note)) from None
    passed = strict_json.same(value, assertion.value)
    return passed, "" if passed else f"found {clip(strict_json.compact(value), 200)}"


def _portable(trace: Trace) -> dict[str, Any]:
    """The trace under the names that commands report it with, and that pointers therefore use."""
    view: dict[str, Any] = {
        "turns": [msgspec.structs.asdict(turn) for turn in trace.turns],
        "toolCalls": [msgspec.structs.asdict(use) for use in trace.tool_calls],
    }
    if trace.num_turns is not None:
        view["numTurns"] = trace.num_turns
    if trace.mock_hits is not None:
        view["mockStats"] = {"hits": sum(trace.mock_hits.values()), "perMock": trace.mock_hits}
    return view
