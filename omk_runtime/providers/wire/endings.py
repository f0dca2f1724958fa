"""Servers have many words for why a reply ended, and some of them mean that it is no answer at all."""

import re

from omk_runtime.core.ports import Stop
from omk_runtime.providers.wire.common import Unfinished

USUAL = ("", "stop", "end_turn", "stop_sequence", "tool_calls", "tool_use", "completed")

_KINDS: tuple[tuple[str, Stop | None], ...] = (
    ("length|max_(output_)?tokens|max_messages|context_window|pause_turn|deadline|^incomplete$", "truncated"),
    ("(malformed|unexpected|too_many|invalid)_(function|tool)", "bad-tool-call"),
    ("filter|refus|sensitive|safety|recitation|block|prohibited|spii|guardrail|policy|^language$", "refused"),
    (
        "error|abort|cancel|fail|insufficient|timeout|overload|unavailable|rate_limit|malformed|missing|^other$",
        None,
    ),
)


def stop_of(*reasons: str) -> Stop:
    """The first of the reasons that says more than "finished". Raises Unfinished if the server broke off."""
    for reason in reasons:
        for pattern, stop in () if reason in USUAL else _KINDS:
            if re.search(pattern, reason.lower()):
                if stop is None:
                    raise Unfinished(f"the reply ended with `{reason}`")
                return stop
    return "finished"


def unusual(*reasons: str) -> str | None:
    """The server's own words, to store with the reply."""
    return ", ".join(dict.fromkeys(each[:100] for each in reasons if each.lower() not in USUAL)) or None
