"""A run that was cut short has been paid for in part. It goes on only if its suite still asks the same."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from omk_runtime.core.answers import StoredAnswers
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.providers import output_cap
from omk_runtime.runs.binding import connect
from omk_runtime.runs.borrowing import open_sources, reused_answers, with_answers_of
from omk_runtime.runs.caching import with_cache
from omk_runtime.runs.differences import first_difference
from omk_runtime.runs.launch import Launch
from omk_runtime.runs.quick_try import Selection, quick_try
from omk_runtime.store.folder import beside
from omk_runtime.store.runfile import RunFile
from omk_runtime.store.writer import RunWriter
from omk_runtime.suite import Suite, load


@contextmanager
def resume(
    path: Path,
    overrides: Sequence[str] = (),
    suite: Suite | None = None,
    narrow: Callable[[Suite], Suite] | None = None,
) -> Iterator[Launch]:
    """Continue a run under its suite as that is now, which must still seal to the same plan.

    `narrow` leaves out the rows that are held out.
    """
    check_resumable(path, overrides)
    with ExitStack() as closing:
        file = closing.enter_context(RunWriter.open(path))
        origin, notes = file.origin, []
        if file.plan.policy.ratings and file.plan.policy.ratings.scores:
            fix = f"see it with `omk show {origin.id}`, or give the sheet again with `omk gold RUN SHEET`"
            raise InputError(
                "this run adds ratings to another, and has no call to make", fix, place=str(path)
            )
        tally = file.added_up()
        if suite is None:
            suite = _reload(file, overrides)
            closing.callback(suite.close)
            origin = replace(origin, overrides=tuple(suite.source.overrides))
        if narrow:
            suite = narrow(suite)
        if file.plan.policy.quick_try:
            suite = quick_try(suite, Selection(ids=set(file.samples)))
        try:
            _check_unchanged(file, suite)
        except InputError as refusal:
            if not file.batches():
                raise
            yield Launch(file, origin, suite, StoredAnswers(), {}, tally, refusal=refusal)
            return
        if _finished(file):
            yield Launch(
                file, origin, suite, StoredAnswers(), {}, notes=["this run lacks nothing"], finished=True
            )
            return
        sources = []
        if origin.borrowed and (source := path.parent / origin.borrowed).is_file():
            sources = open_sources(source, closing)
        elif origin.borrowed:
            notes.append(f"{Path(origin.borrowed).name} is gone, so no further answer is reused from it")
        stored_answers = reused_answers(suite, sources)._replace(own=file.answer)
        stored_answers, opened = with_cache(suite, stored_answers, origin.cache, closing)
        yield Launch(file, origin, suite, stored_answers, connect(suite), tally, notes, cache=opened)


def check_resumable(path: Path, overrides: Sequence[str] = ()) -> None:
    """A run cannot go on under a rule that is gone. Raises InputError, with the way to keep its answers."""
    with RunFile.open(path) as run:
        if run.format != 1:
            return
        if _finished(run):
            cause, fix = (
                "omk 0.1.0 stored this run, and it lacks nothing",
                shlex.join(["omk", "show", str(path)]),
            )
        else:
            cause = "omk 0.1.0 began this run, and it cannot go on under that version's rule"
            if run.plan.policy.epoch:
                cause += ". Outside their epoch, its answers give figures and no verdict"
            # Any other override could change a request, or hold a key. So could a budget that adds a cap.
            kept = ("run.", "budget.calls", "budget.seconds") if _uncapped(run.plan) else ("run.", "budget")
            again = command_to_run_again(run, "reuse", [each for each in overrides if each.startswith(kept)])
            fix = f"keep its models' answers, and pay only for the rest: {again}"
    raise InputError(cause, fix, place=str(path))


def command_to_run_again(run: RunFile, taking: Literal["reuse", "replay"], more: Sequence[str] = ()) -> str:
    """What starts a new run of this one's suite, with its answers and its overrides and `more`."""
    origin, source = run.origin, [f"--{taking}", str(run.path)]
    if origin.root is None:
        return f"`omk_runtime.run(suite, {taking}={str(run.path)!r})`"
    if origin.suite is None:
        return f"the `omk run` that began it, with `{shlex.join(source)}`"
    suite = str(beside(run.path, origin.root) / origin.suite)
    words = ["omk", "run", *source] if suite == "omk.yaml" else ["omk", "run", suite, *source]
    for override in (*origin.overrides, *more):
        words += ["--set", override]
    return f"`{shlex.join(words)}`"


def _finished(file: RunFile) -> bool:
    if (conclusion := file.conclusion()) is None or conclusion.ending != "completed":
        return False
    if not file.plan.design.has_checks:  # and so no reading that could be missing
        return all(each.graded.delivered for each in file.graded())
    return not any(arm.coverage.failed for arm in conclusion.analysis.targets.values())


def _reload(file: RunWriter, overrides: Sequence[str]) -> Suite:
    origin = file.origin
    if origin.root is None:
        fix = "resume it with omk_runtime.resume(run, suite)"
        raise InputError("this run's suite was built in Python", fix, place=str(file.path))
    root = beside(file.path, origin.root)
    source: Path | dict[str, object] = root / origin.suite if origin.suite else {}
    # A branch may have moved since, and the run goes on with the commit that it began with.
    pinned = [f'targets."{name}".ref={commit}' for name, commit in origin.refs.items()]
    return load(
        source,
        [*origin.overrides, *(each for each in pinned if each not in origin.overrides), *overrides],
        root=root,
        capped=not _uncapped(file.plan),
    )


def _uncapped(plan: Plan) -> bool:
    return any(output_cap(model) is None for model in plan.models())


def _check_unchanged(file: RunWriter, suite: Suite) -> None:
    if _uncapped(file.plan) and (suite.config.budget.usd, suite.config.budget.tokens) != (None, None):
        raise InputError(
            "this run's calls have no output cap, so no budget in dollars or tokens can be kept",
            "limit it with `budget.calls` or `budget.seconds`, or start a new run",
            place=str(file.path),
        )
    epoch = file.plan.policy.epoch
    if epoch and epoch.role != "reanalysis" and not suite.plan.policy.epoch:
        cause = f"this run belongs to epoch `{epoch.id}`, whose log must count it"
        raise InputError(cause, f"omk resume {file.origin.id}", place=str(file.path))
    plan = with_answers_of(epoch, suite.plan)
    if plan.digest() == file.origin.plan_digest:
        return
    changed = first_difference(file.plan, plan)
    if changed is None or changed.path == "samples":
        ids = (name for name in suite.samples if suite.samples[name] != file.samples.get(name))
        what = f"sample {next(ids, '?')} or its prompt"
    else:
        what = changed.path
    raise InputError(
        f"the plan has changed since this run began: {what} differs",
        f"undo the change, or pay only for what is new: omk run --reuse {file.origin.id}",
        place=str(suite.source.path or file.path),
    )
