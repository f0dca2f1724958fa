"""The view of a run. Every format lays this out, and none works out a figure of its own."""

from collections.abc import Iterator

import msgspec

from omk_runtime.report import figures
from omk_runtime.report.sections import SECTIONS, Depth, Table
from omk_runtime.report.stopping import stopped
from omk_runtime.report.words import deciding, explain, grounds, run_name, turning_point
from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import RunFile
from omk_stats.readings import Unobserved

EXAMPLES = 3


class View(msgspec.Struct, frozen=True):
    """In its sentences, `backticks` set off a command or a key."""

    run_id: str
    name: str  # what a command takes for this run
    created: str
    targets: tuple[str, ...]
    treatment: int  # the place in `targets` of the one that decided the verdict
    label: str  # the verdict, or NO VERDICT
    meaning: str
    reasons: list[str]
    grounds: str  # what the verdict rests on
    turning_point: str  # what would change the verdict
    steps: list[str]
    tables: list[Table]
    notes: list[str]  # faults, failed attempts and what the run used
    verify: str
    side_by_side: str | None = None  # "alone" or "with-composite"


def view_of(result: Result, run: RunFile, depth: Depth = Depth.FULL) -> View:
    policy, name = run.plan.policy, run_name(result)
    label, meaning, reasons, steps = explain(result, policy, run.origin)
    tables = (section(result, run) for least, section in SECTIONS if least <= depth)
    return View(
        run_id=result.run_id,
        name=name,
        created=run.origin.created,
        targets=run.plan.design.targets,
        treatment=result.comparisons.index(deciding(result)) + 1 if result.comparisons else 0,
        label=label,
        meaning=meaning,
        reasons=[*stopped(result, run), *reasons, *_examples(result, run)],
        grounds=grounds(result),
        turning_point=turning_point(result, policy),
        steps=steps,
        tables=[table for table in tables if table and table.rows],
        notes=[*_troubles(result), _usage(result)],
        verify=f"Stored in {result.path}. Recompute it offline: `omk verify {name}`",
        side_by_side=policy.method.side_by_side,
    )


def _examples(result: Result, run: RunFile) -> list[str]:
    """What went wrong, in the words of whoever said so: the first case of each kind."""
    wanted = {
        code for arm in result.targets.values() for code in arm.unobserved if not code.startswith("call-")
    }
    found: dict[str, str] = {}
    for scored in run.units() if wanted and result.status != "cancelled" else ():
        for reading in scored.unit.readings + scored.unit.preferences:
            lost = reading.result
            if isinstance(lost, Unobserved) and lost.note and lost.note not in result.message:
                place = f"{scored.unit.target}, sample {scored.unit.sample}"
                found.setdefault(lost.reason, f"{lost.reason} ({place}): {lost.note}")
        if len(found) >= min(len(wanted), EXAMPLES):
            break
    return list(found.values())


def _troubles(result: Result) -> Iterator[str]:
    for name, arm in result.targets.items():
        parts = [f"outputs: {figures.listing(arm.faults)}"] if arm.faults else []
        for party, accounts in ("its", result.usage.targets), ("evaluators'", result.usage.evaluators):
            failures = dict(accounts[name].failures) if name in accounts else {}
            if result.stop:
                failures.pop("cancelled", None)  # by the stop
            if failures:
                parts.append(f"{party} failed attempts: {figures.listing(failures)}")
        if result.verdict and (missing := figures.gaps(arm.coverage)):
            parts.append(f"readings: {figures.listing(missing)}")
        if parts:
            yield f"{name}: {'; '.join(parts)}."


def _usage(result: Result) -> str:
    used = result.usage
    parts = [figures.count(used.calls, "call")]
    if used.reused:
        parts.append(f"{figures.count(used.reused, 'answer')} reused")
    if used.calls and used.input_tokens is not None and used.output_tokens is not None:
        parts.append(f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out")
    if used.calls:
        parts.append(figures.cost(used))
    return ", ".join(parts) + "."
