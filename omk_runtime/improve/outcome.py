"""What a search found. Its scores are of the rows that it chose on, so they flatter the winner."""

import difflib
from collections.abc import Iterator
from typing import Literal

from omk_policy.release import Metric
from omk_runtime.report import figures
from omk_runtime.runs.result import Result
from omk_stats.records import Record

Fate = Literal["scored", "worse", "breaks-rule", "copies-rows", "repeat", "unusable"]

FATES: dict[Fate, str] = {
    "worse": "worse on the rows that it was written for",
    "copies-rows": "dropped, since it copies rows from the dataset",
    "repeat": "the same as an earlier prompt",
    "unusable": "the proposer's reply was empty, refused or cut off",
}
_STOPS = {
    "proposals": "To search longer, raise `improve.proposals`, or name a stronger `improve.proposer`.",
    "budget": "The search's share of the budget is spent. Raise `budget`, and it goes on from here.",
    "no-failures": "Too few of the open rows fail to learn from. Add harder ones.",
}


class Proposal(Record, frozen=True, omit_defaults=False):
    number: int
    prompt: str
    fate: Fate
    value: float | None = None  # of the primary, if it was scored on every row
    change: float | None = None
    broken: str | None = None  # the metric whose rule it breaks


class Outcome(Record, frozen=True, omit_defaults=False):
    primary: Metric
    rows: int
    original: str
    value: float | None  # the control's
    proposals: tuple[Proposal, ...]
    best: Proposal | None
    stop: Literal["proposals", "budget", "no-failures"] | None = None

    def diff(self) -> list[str]:
        new = self.best.prompt if self.best else self.original
        return [
            *difflib.unified_diff(self.original.splitlines(), new.splitlines(), "old", "new", lineterm="")
        ]


def progress(outcome: Outcome, most: int) -> str:
    """A line on the last thing that happened."""
    primary = outcome.primary
    if not outcome.proposals:
        value = figures.value(primary, outcome.value)
        return f"The control: {primary.name} is {value} on {outcome.rows:,} open rows."
    last = outcome.proposals[-1]
    said = FATES.get(
        last.fate, f"{figures.value(primary, last.value)} ({figures.change(primary, last.change)})"
    )
    if last.broken:
        said += f", but dropped, since it breaks the rule on {last.broken}"
    elif last == outcome.best:
        said += ", the best so far"
    return f"Proposal {last.number} of {most}: {said}."


def nothing_found(outcome: Outcome) -> Iterator[str]:
    yield f"NOTHING FOUND  {why_nothing(outcome)}"
    yield f"\nNext: {how_to_go_on(outcome)}"


def why_nothing(outcome: Outcome) -> str:
    tried = figures.count(len(outcome.proposals), "proposal")
    return f"Keep the prompt. {tried} gave no better one, so no look was spent."


def how_to_go_on(outcome: Outcome) -> str:
    return _STOPS[outcome.stop or "proposals"]


def gains(outcome: Outcome, confirmed: Result | None) -> list[list[str]]:
    """The apparent gain above the confirmed one, as the rows of a table."""
    primary, best = outcome.primary, outcome.best
    assert best is not None

    def row(name: str, rows: int, old: float | None, new: float | None, change: float | None) -> list[str]:
        return [
            name,
            f"{rows:,}",
            figures.value(primary, old),
            figures.value(primary, new),
            figures.change(primary, change),
        ]

    table = [[primary.name, "rows", "old", "new", "change", "interval"]]
    table.append([*row("apparent, in the search", outcome.rows, outcome.value, best.value, best.change), ""])
    if confirmed and confirmed.verdict:
        (old, new), compared = confirmed.targets.values(), confirmed.comparisons[0]
        held = row("on the held-out rows", new.samples, old.mean, new.mean, compared.estimate)
        table.append([*held, figures.span(primary, compared.low, compared.high)])
    return table
