"""The view of a run. Every format lays this out, and none works out a figure of its own."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from omk_runtime.report import figures
from omk_runtime.report.commands import run_name, run_word, suite_command
from omk_runtime.report.confusion import confusion_tables
from omk_runtime.report.decided import as_decided
from omk_runtime.report.headline import headline
from omk_runtime.report.metric_tables import metric_tables
from omk_runtime.report.next_step import SEE_REPORT, next_step, resume_command
from omk_runtime.report.remarks import remarks
from omk_runtime.report.sections import SECTIONS
from omk_runtime.report.stopping import stopped
from omk_runtime.report.tables import Depth, Table
from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import RunFile


class View(msgspec.Struct, frozen=True):
    """In its sentences, `backticks` set off a command or a key."""

    run_id: str
    name: str  # what a command takes for this run
    created: str
    targets: tuple[str, ...]
    label: str  # the verdict, NO VERDICT or QUICK TRY
    alerts: list[str]  # what comes even before the verdict
    headline: str
    tables: list[Table]
    remarks: list[str]
    notes: list[str]  # faults, failed attempts and what the run used
    verify: str
    next_step: str  # empty if there is nothing to do


def view_of(result: Result, run: RunFile, depth: Depth = Depth.FULL) -> View:
    policy, name = run.plan.policy, run_name(result)
    result = as_decided(result, policy) if run.format > 1 else result
    tables = [
        *metric_tables(result, policy, depth),
        *(confusion_tables(result) if depth > Depth.SUMMARY or not result.comparisons else ()),
        *(each(result, run) for at, each in SECTIONS if at <= depth),
    ]
    first, said, step = _words(result, run) if run.format > 1 else _words_of_format_1(result, run)
    view = View(
        run_id=result.run_id,
        name=name,
        created=run.origin.created,
        targets=run.plan.design.targets,
        label="QUICK TRY" if result.is_quick_try else result.verdict or "NO VERDICT",
        alerts=[*overruns(result)],
        headline=first,
        tables=[table for table in tables if table and table.rows],
        remarks=[*stopped(result, run), *said],
        notes=[*_troubles(result), _usage(result)],
        verify=f"Stored in {result.path}. Recompute it offline: `omk verify {name}`",
        next_step=step,
    )
    return _while_waiting(view, result, run) if run.batches() else view


def _while_waiting(view: View, result: Result, run: RunFile) -> View:
    """Calls that wait in a batch have not failed, and there are no figures yet."""
    waiting = figures.count(sum(len(batch.lines) for batch in run.batches()), "request")
    said = f"Waiting for {waiting} in batches, which go on at the provider."
    stopped_by = [] if result.status == "cancelled" else [f"omk stopped waiting: {result.message}"]
    step = f"Collect them: `{resume_command(result, run.origin)}`"
    return replace(
        view,
        headline=said,
        tables=[],
        remarks=stopped_by,
        notes=[],
        verify=f"Stored in {result.path}.",
        next_step=view.next_step if result.status == "budget-exhausted" else step,
    )


def _words(result: Result, run: RunFile) -> tuple[str, list[str], str]:
    policy = run.plan.policy
    if result.is_quick_try:
        return _words_of_a_try(result, run)
    return headline(result, policy), [*remarks(result, run)], next_step(result, run)


def _words_of_a_try(result: Result, run: RunFile) -> tuple[str, list[str], str]:
    policy, name, said = run.plan.policy, run_name(result), [*remarks(result, run)]
    samples = figures.count(policy.samples, "sample")
    if not run.plan.design.has_checks:
        first = f"Collected the outputs for {samples}, and the suite checks nothing yet."
        return first, said, f"Add `assertions` or a `rubric`. {SEE_REPORT}`omk view {name}`"
    values = (f"{figures.value(policy.primary, arm.mean)} for {own}" for own, arm in result.targets.items())
    first = f"On {samples}, {policy.primary.name} is {figures.joined(values)}."
    whole = suite_command("run", result, run.origin)
    return first, said, "For a verdict, run every sample" + (f": `{whole}`" if whole else ".")


def _words_of_format_1(result: Result, run: RunFile) -> tuple[str, list[str], str]:
    """Its verdict came from a rule that is gone, so today's sentences would not be true of it."""
    first = f"omk {run.origin.version} stored this result, by its rule on {run.plan.policy.primary.name}."
    said = [f"The run stopped: {result.message}."] if result.message else []
    again = suite_command("run", result, run.origin, "--reuse", run_word(result))
    step = "To decide by today's rule, reuse its answers" + (f": `{again}`" if again else ".")
    return first, [*said, f"Its reasons: {', '.join(result.decision.reasons)}."], step


def overruns(result: Result) -> Iterator[str]:
    for each in result.usage.overruns:
        amount = figures.usd if each.limit == "usd" else lambda tokens: figures.count(round(tokens), "token")
        total = each.spent
        billed = f"{amount(each.billed)} for {figures.count(each.calls, 'call')}"
        said = f"The provider billed {billed}, where {amount(each.reserved)} was reserved."
        if total > each.cap:
            said = f"Over budget: this run reached {amount(total)}, with a cap of {amount(each.cap)}. {said}"
        yield said + (" Check `prices` and `max_usd`." if each.limit == "usd" else "")


def _troubles(result: Result) -> Iterator[str]:
    for name, arm in result.targets.items():
        parts = [f"outputs: {figures.listing(arm.faults)}"] if arm.faults else []
        used = result.usage
        parties = {"its": used.targets, "evaluators'": used.evaluators, "the simulated user's": used.users}
        for party, accounts in parties.items():
            failures = dict(accounts[name].failures) if name in accounts else {}
            if result.stop:
                failures.pop("cancelled", None)  # by the stop
            if failures:
                parts.append(f"{party} failed attempts: {figures.listing(failures)}")
        if name in result.usage.targets and (hidden := result.usage.targets[name].redacted):
            parts.append(f"a key was hidden in {hidden:,} of its replies before grading")
        if result.verdict and (missing := figures.gaps(arm.coverage)):
            parts.append(f"of its readings, {figures.listing(missing)}")
        if parts:
            yield f"{name}: {'; '.join(parts)}."


def _usage(result: Result) -> str:
    used = result.usage
    parts = [figures.count(used.calls, "call")]
    if used.batched:
        parts[0] += (
            " in batches" if used.batched == used.calls else f" ({used.batched:,} answered in batches)"
        )
    if used.reused > used.cached:
        parts.append(f"{figures.count(used.reused - used.cached, 'answer')} reused")
    if used.cache_age_s is not None:
        age = figures.age(used.cache_age_s)
        parts.append(f"{figures.count(used.cached, 'answer')} from the cache (up to {age} old)")
    if used.calls and used.input_tokens is not None and used.output_tokens is not None:
        parts.append(f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out")
    if used.calls:
        parts.append(figures.cost(used))
    return ", ".join(parts) + "."
