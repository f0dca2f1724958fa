"""An agent can call the right tool with the wrong arguments, or the right ones in the wrong order.

Each expected call must be matched by a call of its own, as in the Berkeley Function Calling Leaderboard
(Patil et al., ICML 2025).
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from omk_runtime.core.ports import ToolUse
from omk_runtime.plan.assertions import ExpectedCall, ToolCalls
from omk_runtime.scoring import strict_json
from omk_runtime.scoring.scheme import clip


def compare(assertion: ToolCalls, uses: Sequence[ToolUse]) -> tuple[bool, str]:
    """Whether the calls are the expected ones, and the first thing that is wrong with them."""
    fits = [
        [at for at, use in enumerate(uses) if _fits(use, call, assertion.extra_arguments)]
        for call in assertion.value
    ]
    taken: dict[int, int] = {}  # for each call that was made, the expected one that it stands for
    lacking = [call for at, call in enumerate(assertion.value) if not _assign(at, fits, taken, set())]
    spare = [use for at, use in enumerate(uses) if at not in taken]
    if lacking:
        near = [use for use in spare if use.tool.lower() == lacking[0].name.lower()] or spare
        instead = f"; called {_shown(near[0].tool, near[0].input)}" if near else ""
        return False, f"did not call {_shown(lacking[0].name, lacking[0].arguments)}{instead}"
    if spare and not assertion.extra_calls:
        return False, f"also called {_shown(spare[0].tool, spare[0].input)}"
    if assertion.ordered and not _in_order(fits):
        return False, clip(f"called in another order: {', '.join(use.tool for use in uses)}", 200)
    return True, ""


def _fits(use: ToolUse, call: ExpectedCall, extra_arguments: bool) -> bool:
    if use.tool.lower() != call.name.lower():
        return False
    given = {} if use.input is None else use.input
    if isinstance(given, str):  # as OpenAI's SDK holds them
        with suppress(ValueError):
            given = strict_json.parse(given)
    if extra_arguments and isinstance(given, dict):
        given = {name: value for name, value in given.items() if name in (call.arguments or ())}
    return call.arguments is None or strict_json.same(given, call.arguments, canonical=True)


def _assign(expected: int, fits: list[list[int]], taken: dict[int, int], tried: set[int]) -> bool:
    """Give it a call, and move others to another if that frees one: an augmenting path (Kuhn 1955)."""
    for use in sorted(fits[expected], key=lambda use: use in taken):
        if use not in tried:
            tried.add(use)
            if use not in taken or _assign(taken[use], fits, taken, tried):
                taken[use] = expected
                return True
    return False


def _in_order(fits: list[list[int]]) -> bool:
    last = -1
    for places in fits:
        later = [at for at in places if at > last]
        if not later:
            return False
        last = later[0]
    return True


def _shown(name: str, arguments: Any) -> str:
    return clip(name if arguments is None else f"{name} {strict_json.compact(arguments)}", 120)
