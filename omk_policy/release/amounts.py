"""A margin of 0.2 could be a fifth, a fifth of a point or 0.2%. So each is read in its metric's own units."""

import math
import re

from omk_policy.release.choices import Amount, Conflict
from omk_policy.release.metrics import Metric

Key = tuple[str | int, ...]

_WRITTEN = re.compile(r"\s*(\$?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*([%a-zA-Z]*)\s*")
# For each unit: how it may be marked, with what each mark multiplies by, and an example.
_SPELLINGS: dict[str, tuple[dict[str, float], str]] = {
    "%": ({"%": 0.01}, "5%"),
    "ms": ({"ms": 1, "s": 1000, "min": 60_000}, "2s"),
    "USD": ({"": 1, "$": 1, "usd": 1}, "$0.01"),
}
_OLD_SCALE = 4  # what a change on the composite could be at most, when all margins were written on it


def read_change(written: Amount, metric: Metric, key: Key) -> float:
    """A margin or a gain: points of a rate, a share of the control's amount, or else the metric's units."""
    size = _read(written, "%" if metric.relative else metric.unit, metric, key, change=True)
    if not 0 < size <= (metric.swing or math.inf):
        most = "" if metric.swing is None else f" and at most {spell(metric.swing, metric.unit)}"
        limit = ". To allow no failure at all, write `max_failures: 0`" if key[-1:] == ("margin",) else ""
        fix = f"write more than 0{most}{limit if size == 0 and metric.unit == '%' else ''}"
        raise Conflict(key, f"`{metric.name}` cannot change by {_text(written)}", fix)
    return size


def read_limit(written: Amount, metric: Metric, key: Key) -> float:
    """A bound on a target's own value."""
    limit = _read(written, metric.unit, metric, key, change=False)
    least, most = metric.range or (0 if metric.relative else -math.inf, math.inf)
    if not least <= limit <= most:
        within = f"from {spell(least, metric.unit)}" + (
            f" to {spell(most, metric.unit)}" if metric.range else ""
        )
        raise Conflict(key, f"`{metric.name}` cannot be {_text(written)}", f"write a value {within}")
    return limit


def spell(amount: float, unit: str) -> str:
    """An amount as a suite would have it."""
    if unit == "%":
        return f"{100 * amount:.10g}%"
    if unit == "ms":
        return f"{amount / 1000:.10g}s" if amount >= 1000 else f"{amount:.10g}ms"
    return f"${amount:.10g}" if unit == "USD" else f"{amount:.10g}"


def spell_change(size: float, metric: Metric) -> str:
    return spell(size, "%" if metric.relative else metric.unit)


def _read(written: Amount, unit: str, metric: Metric, key: Key, *, change: bool) -> float:
    marks, example = _SPELLINGS.get(unit, ({"": 1, unit: 1}, "0.2" if metric.range else "500"))
    text = _text(written)
    found = _WRITTEN.fullmatch(text)
    if found is None or not math.isfinite(number := float(found[2])):
        raise Conflict(key, f"`{text}` is not an amount", f"write it as in `{example}`")
    mark = (found[1] + found[3]).lower()
    if mark in marks:
        return round(number * marks[mark], 12)
    if change and metric.relative:
        cause = f"a change in `{metric.name}` is a share of the control's"
        raise Conflict(key, cause, "write it as in `10%`, or set a limit with `at_most`")
    if unit == "%" and not mark:
        cause = f"`{metric.name}` is a rate, and the bare number {text} could mean several things"
        raise Conflict(key, cause, _with_percent(number, metric, change=change))
    raise Conflict(key, f"`{text}` is not in the units of `{metric.name}`", f"write it as in `{example}`")


def _with_percent(number: float, metric: Metric, *, change: bool) -> str:
    plain = spell(number if number <= 1 else number / 100, "%")
    if not (change and metric.swing and number <= _OLD_SCALE):
        return f"write `{plain}`"
    old = spell(number / _OLD_SCALE * metric.swing, "%")
    return f"write `{plain}`; but if it is from omk 0.1.0, whose scale ran from 1 to 5, write `{old}`"


def _text(written: Amount) -> str:
    return written if isinstance(written, str) else f"{written:.12g}"
