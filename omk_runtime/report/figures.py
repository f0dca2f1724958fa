"""How each kind of figure is written, in every format."""

import math

from omk_runtime.core.tally import Account
from omk_stats.analysis import Coverage
from omk_stats.method import win_rate

UNKNOWN = "–"


def score(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.2f}"


def signed(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:+.2f}"


def interval(low: float | None, high: float | None, *, sign: bool = False) -> str:
    write = signed if sign else score
    return UNKNOWN if low is None or high is None else f"{write(low)} to {write(high)}"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{100 * share:.1f}%"


def as_win_rate(difference: float | None) -> str:
    """A difference on the scale of the thresholds, as the win rate that it stands for side by side."""
    return percent(None if difference is None else win_rate(difference))


def confidence(level: float) -> str:
    return f"{100 * (1 - level):.4g}%"


def p_value(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.2g}"


def usd(value: float | None) -> str:
    if value is None:
        return "unknown"
    return (
        f"${value:,.2f}"
        if value >= 1 or not value
        else f"${value:.{_places(value)}f}".rstrip("0").ljust(5, "0")
    )


def _places(usd: float) -> int:
    """Six, or as many as two digits of a tiny price take."""
    return max(6, 1 - math.floor(math.log10(usd)))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def latency(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    return f"{ms:.0f} ms" if ms < 1000 else f"{ms / 1000:,.2f} s"


def cost(account: Account) -> str:
    if account.cost_usd is None:
        return "cost unknown"
    known = usd(account.cost_usd) + (f" ({account.cost_basis})" if account.cost_basis else "")
    return known + (f" and {count(account.unanswered, 'call')} of unknown cost" if account.unanswered else "")


def gaps(coverage: Coverage) -> dict[str, int]:
    """The readings that were not observed, by kind."""
    kinds = ("missing", "invalid", "failed", "censored", "not_started")
    return {kind.replace("_", " "): n for kind in kinds if (n := getattr(coverage, kind))}


def listing(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {kind}" for kind, number in counts.items())
