"""A blind sheet of randomly drawn outputs, and the run that its ratings go into."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

import omk_runtime
from omk_policy.release import Ratings, Registration
from omk_policy.release.policy import RATED_UNITS, unratable
from omk_runtime.analysis.ratings import drawn
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.core.journal import StoreError
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.errors import InputError
from omk_runtime.runs.binding import bind
from omk_runtime.runs.gold import Sheet, cell, rating
from omk_runtime.runs.resuming import command_to_run_again
from omk_runtime.scoring import check_fingerprints, prompts, traces
from omk_runtime.scoring.conversations import messages_after_prompt
from omk_runtime.store.folder import RUNS, new_path
from omk_runtime.store.runfile import RunFile
from omk_runtime.store.writer import RunWriter
from omk_runtime.suite import Row
from omk_stats.records import fingerprint

# The draw's size, so that a sheet with rows left out cannot pass for a smaller draw; then the item's key.
ROW_ID = re.compile(r"r(\d{1,9})-([0-9a-f]{12})", re.IGNORECASE)


class Item(NamedTuple):
    """One output to rate. The texts are what the judge was shown."""

    key: str  # of its content, so that a sheet fits every run with the same outputs
    target: str
    sample: str
    task: str
    rubric: str
    output: str


def draw(run: RunFile, units: int | None) -> tuple[Ratings, list[Item]]:
    """Every arm's first trial of each drawn sample, shuffled. `units` is by default as sealed, or 100."""
    plan, policy, place = run.plan, run.plan.policy, str(run.path)
    subset = policy.ratings if policy.ratings and policy.ratings.sealed else None
    if subset and units not in (None, subset.units):
        cause = f"this run sealed a draw of {subset.units} units, not {units}"
        raise InputError(cause, f"omk gold {run.origin.id} -o sheet.xlsx", place=place)
    subset = subset or Ratings(units or RATED_UNITS, sealed=False)
    if obstacle := unratable(policy):
        raise InputError(*obstacle, place=place)
    end = run.conclusion()
    whole = end is not None and (end.analysis.evidence == "complete" or policy.missing == "worst-case")
    if not (end and end.ending == "completed" and whole):
        fix = f"follow the next step that `omk show {run.origin.id}` gives"
        raise InputError(
            "this run's evidence is incomplete, so ratings could give no verdict", fix, place=place
        )
    items = []
    for sample in (run.samples[entry.id] for entry in drawn(plan.design, policy, subset.units)):
        task, parts = prompts.transcript(sample.task.messages), sample.rubric.values()
        rubric = "\n".join(
            f"({p.weight:.0%}) {p.criterion}" if len(parts) > 1 else p.criterion for p in parts
        )
        for delivery in run.outputs(sample.id) if parts else ():
            if (output := delivery.output) and delivery.at.trial == 0:
                trace = traces.shown(plan, output.trace)
                said = prompts.transcript(messages_after_prompt(sample, output)) or output.text
                texts = (
                    delivery.at.target,
                    sample.id,
                    task,
                    rubric,
                    f"{said}\n\n{trace}" if trace else said,
                )
                items.append(Item(fingerprint([policy.seed, *texts])[:12], *texts))
    return subset, sorted(items)


def is_drawn(rows: Iterable[Row]) -> bool:
    return any(ROW_ID.fullmatch(cell(row, "row")) for row in rows)


def read(run: RunFile, rows: Sequence[Row], sheet: Sheet) -> Ratings:
    """The ratings of a sheet that is exactly the run's draw, with every row rated."""
    if run.format == 1:
        replay = command_to_run_again(run, "replay")
        give = shlex.join(["omk", "gold", "latest", str(sheet.path)])
        raise InputError(
            "omk 0.1.0 stored this run, and ratings cannot be added under that version's rule",
            f"replay it with no call, and give the same sheet: {replay}, then `{give}`",
            place=str(run.path),
        )
    sizes = [int(found[1]) for row in rows if (found := ROW_ID.fullmatch(cell(row, "row")))]
    subset, items = draw(run, max(sizes))
    left, ratings = {item.key: item for item in items}, dict[str, dict[str, float]]()
    again = f"`omk gold {run.origin.id} --draw {subset.units} -o blank.xlsx` writes the sheet again"
    for row in rows:
        name = cell(row, "row")
        key = found[2].lower() if (found := ROW_ID.fullmatch(name)) else ""
        if not key and not cell(row, "output"):
            continue  # a note or a total; if it is a drawn row after all, that is found missing
        if key not in left:
            if any(item.key == key for item in items):
                fix = "keep one row for it; give each rater a column, and name each with --human"
                raise InputError(f"`{name}` is rated twice", fix, place=row.place)
            cause = f"`{name[:40]}` is not in this run's draw, and only that draw can correct its judge"
            fix = f"name the run that the sheet is from, or remove the row. {again}"
            raise InputError(cause, fix, place=row.place)
        if (score := rating(row, name, sheet)) is None:
            fix = "rate every row: the rows that people skip are not random"
            raise InputError(f"`{name}` has no rating", fix, place=row.place)
        item = left.pop(key)
        ratings.setdefault(item.target, {})[item.sample] = score
    if left:
        cause = (
            f"{len(left)} of the {len(items)} drawn rows are left out, so the rest are not a random subset"
        )
        fix = f"put them back, starting with `r{subset.units}-{min(left)}`. {again}"
        raise InputError(cause, fix, place=str(sheet.path))
    return replace(subset, scores={name: dict(sorted(own.items())) for name, own in sorted(ratings.items())})


def rate(run: RunFile, subset: Ratings, folder: Path = RUNS) -> Path:
    """Store a new run that replays this one with the ratings. If interrupted, it leaves no file."""
    check_fingerprints(run.plan)
    policy, epoch = run.plan.policy, run.plan.policy.epoch
    if epoch and not subset.sealed:
        epoch = Registration(epoch.id, epoch.digest, "reanalysis", ("epoch-answers-reused",))
    plan = replace(run.plan, policy=replace(policy, ratings=subset, epoch=epoch))
    path = new_path(folder, now := datetime.now(UTC))
    home, root = path.resolve().parent, run.origin.root
    origin = replace(
        run.origin,
        id=path.stem,
        created=now.isoformat(timespec="seconds"),
        version=omk_runtime.__version__,
        plan_digest=plan.digest(),
        root=root and os.path.relpath(run.path.resolve().parent / root, home),
        borrowed=os.path.relpath(run.path.resolve(), home),
    )

    async def replay(file: RunWriter) -> None:
        pipeline = Pipeline(bind(plan, run.samples), file, StoredAnswers(borrowed=run.answer, live=False))
        file.begin(origin)
        file.conclude(await pipeline.run(), pipeline.tally)

    samples = ((row.name.decode(), row.body) for row in run.rows("samples"))  # the bytes that were sealed
    try:
        with RunWriter.create(path, origin, plan, samples, run.attachment) as file:
            trio.run(replay, file)
    except BaseException as error:
        path.unlink(missing_ok=True)
        if isinstance(error, StoreError):
            raise InputError(str(error), "free some space", place=str(path)) from error
        raise
    return path
