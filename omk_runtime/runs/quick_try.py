"""Someone who is editing a prompt wants to see ten rows now. Rows that were picked by hand prove nothing.

So a quick try is a whole run on part of the dataset, with figures and no verdict.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from omk_policy.release import Choices
from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.design import SampleEntry, seeded_order
from omk_runtime.plan.samples import Sample
from omk_runtime.runs.failures import failing_samples
from omk_runtime.runs.history import runs_of
from omk_runtime.store.folder import RUNS
from omk_runtime.suite import Suite
from omk_runtime.suite.derive import derive
from omk_runtime.suite.values import as_text, column_name


class Selection(NamedTuple):
    limit: int | None = None
    only: Sequence[str] = ()  # each `COLUMN=VALUE`. Values of one column are alternatives
    ids: Collection[str] | None = None


def quick_try(suite: Suite, selection: Selection) -> Suite:
    """The suite on the first rows of its sealed order that the selection allows. Raises InputError."""
    entries = seeded_order(suite.plan.design, suite.plan.seed)
    if selection.ids is not None:
        entries = [each for each in entries if each.id in selection.ids]
    if selection.only:
        entries = _matching(suite, entries, selection.only)
    kept = {each.id for each in entries[: selection.limit]}
    if not kept:
        raise InputError("no row of the dataset is left to try", "select more rows")
    excluded = {each.id for each in suite.plan.design.samples} - kept
    choices = replace(suite.config.decision, stopping="fixed", human_ratings=Choices().human_ratings)
    # A rule may name a metric that none of these rows has.
    for each in choices, Choices(standard=choices.standard):
        with suppress(InputError):
            return derive(suite, choices=each, excluded=excluded, quick_try=True)
    raise InputError("the suite's metrics apply to none of these rows", "select more rows")


def last_failures(suite: Suite, folder: Path = RUNS) -> set[str]:
    """The samples that failed when they were last run. A try settles only those that it ran."""
    failed, settled = set[str](), set[str]()
    for run in runs_of(suite, folder):
        end = run.conclusion()
        if end and end.ending == "completed":
            failed |= {each.id for each in failing_samples(run)} - settled
            settled.update(run.samples)
            if (
                settled.issuperset(each.id for each in suite.plan.design.samples)
                or not run.plan.policy.quick_try
            ):
                break
    if not settled:
        raise InputError(
            "this suite has no finished run to take failures from", "run it once without --failed"
        )
    if not failed:
        raise InputError("no sample failed when it was last run", "run without --failed")
    return failed


def _matching(suite: Suite, entries: list[SampleEntry], only: Sequence[str]) -> list[SampleEntry]:
    fields = {column_name(column): field for field, column in asdict(suite.config.columns).items() if column}
    wanted: dict[str, set[str]] = {}
    for each in only:
        column, equals, value = each.partition("=")
        if not equals:
            raise InputError("this is not COLUMN=VALUE", "write it as in `--only topic=billing`", place=each)
        wanted.setdefault(fields.get(column_name(column), column_name(column)), set()).add(value.strip())
    columns, found = set[str](), []
    seen: dict[str, set[str]] = {column: set() for column in wanted}
    for entry in entries:
        row = _row(suite.samples[entry.id], entry)
        columns.update(name for name, value in row.items() if value is not None)
        values = {column: as_text(row.get(column, "")).strip() for column in wanted}
        for column, value in values.items():
            seen[column].update([value] if len(seen[column]) < 1000 or value in wanted[column] else ())
        if all(values[column] in wanted[column] for column in wanted):
            found.append(entry)
    for column, own in wanted.items():
        if column not in columns:
            raise InputError(
                f"the dataset has no column `{column}`", suggest(column, columns), place="--only"
            )
        for value in sorted(own - seen[column]):
            fix = suggest(value, seen[column])[:300]
            raise InputError(f"no row has `{value}` in `{column}`", fix, place="--only")
    return found


def _row(sample: Sample, entry: SampleEntry) -> dict[str, Any]:
    own = {"id": sample.id, "cluster": entry.cluster, "input": sample.task.input, "expected": sample.expected}
    return sample.columns | own | {"context": sample.task.context}
