"""A figure means something only in its own units. This is how each kind is written, in every format."""

import math
from collections.abc import Iterable

from omk_policy.release import Metric
from omk_policy.release.results import Coverage
from omk_runtime.core.tally import Account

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


def value(metric: Metric, x: float | None, bars: Iterable[float | None] = ()) -> str:
    """A target's own value. It gets more digits if it would otherwise look equal to one of `bars`."""
    if x is None:
        return UNKNOWN
    known = [each for each in bars if each is not None]
    if metric.unit == "%":
        return f"{_digits(100 * x, 1, [100 * each for each in (0, 1, *known)])}%"
    if metric.unit == "USD":
        return f"${_digits(x, _places(x), known)}" if usd(x) in map(usd, known) and x not in known else usd(x)
    if metric.unit == "ms" and x < 1000:
        return f"{_digits(x, 0, known)} ms"
    if metric.unit == "ms":
        return f"{_digits(x / 1000, 2, [each / 1000 for each in known])} s"
    return _digits(x, 1 if metric.relative else score_decimals(metric), known)


def change(metric: Metric, x: float | None) -> str:
    """Points of a rate, a share of the control's amount, or else the metric's units."""
    if x is None:
        return UNKNOWN
    return _signed(metric, x, ()) + (" pts" if metric.unit == "%" else "")


def size(metric: Metric, x: float) -> str:
    """A change with no sign, for a sentence."""
    return _signed(metric, abs(x), [0]).removeprefix("+") + ("" if metric.relative else " points")


def sizes(metric: Metric, low: float | None, high: float | None) -> str:
    """An interval that lies on one side of 0, with no signs and the smaller end first."""
    ends = sorted(abs(end) for end in (low, high) if end is not None)
    if len(ends) < 2:
        return f"at least {size(metric, ends[0])}"
    return f"{size(metric, ends[0]).removesuffix(' points')} to {size(metric, ends[1])}"


def bar(metric: Metric, x: float) -> str:
    """A margin or a least gain. A suite writes that of a rate with `%`, which would read as a share here."""
    if metric.relative:
        return f"{100 * x:.6g}%"
    points = f"{100 * x if metric.unit == '%' else x:.6g}"
    return f"{points} point{'' if points == '1' else 's'}"


def span(metric: Metric, low: float | None, high: float | None, bars: Iterable[float | None] = ()) -> str:
    """The interval of a change. A verdict reads it, so no end is rounded onto 0 or onto one of `bars`."""
    if low is None and high is None:
        return UNKNOWN
    known = [0, *(each for each in bars if each is not None)]
    return " to ".join("unbounded" if end is None else _signed(metric, end, known) for end in (low, high))


def score_decimals(metric: Metric) -> int:
    """Of a score. One from 0 to 1 needs a digit more than one from 1 to 5."""
    return 3 if metric.range and max(map(abs, metric.range)) <= 1 else 2


def _signed(metric: Metric, x: float, bars: Iterable[float]) -> str:
    scale = 100 if metric.relative or metric.unit == "%" else 1
    decimals = score_decimals(metric) if scale == 1 else 0 if metric.relative and abs(x) >= 1 else 1
    text = _digits(scale * x, decimals, [scale * each for each in bars])
    return ("" if text.startswith("-") else "+") + text + ("%" if metric.relative else "")


def _digits(x: float, decimals: int, bars: list[float]) -> str:
    """With as many decimals as it takes for rounding not to move it onto a bar, or past one."""

    def sides(y: float) -> list[int]:
        return [(y > round(each, 9)) - (y < round(each, 9)) for each in bars]

    while decimals < 9 and sides(round(x, decimals)) != sides(round(x, 9)):
        decimals += 1
    return f"{round(x, decimals) + 0.0:,.{decimals}f}"


def joined(words: Iterable[str], most: int = 5) -> str:
    """As a sentence lists them: `a, b and c`, or the first few and how many more."""
    every = list(words)
    if len(every) > most:
        every[most:] = [f"{len(every) - most:,} more"]
    return " and ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))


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


def age(seconds: float) -> str:
    """In its largest unit, rounded up."""
    for unit, length in ("day", 86_400), ("hour", 3600):
        if seconds >= 2 * length:
            return count(math.ceil(seconds / length), unit)
    return count(max(math.ceil(seconds / 60), 1), "minute")


def commit(stored: str | None) -> str:
    return "" if stored is None else stored[:7] + stored[len(stored.rstrip("+")) :]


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
