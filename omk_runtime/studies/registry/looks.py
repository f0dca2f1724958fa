"""A run that could be dropped after a bad result is a free second chance.

So each run of an epoch is in the log, with its share of the ceiling, before its first call.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

from omk_policy.release import Ratings, Reason, Registration
from omk_policy.studies import events
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry import rules
from omk_policy.studies.registry.epochs import Manifest, Role, deviations
from omk_runtime.errors import InputError
from omk_runtime.runs import launch, resuming, sheet
from omk_runtime.runs.failures import failing_samples
from omk_runtime.runs.launch import Launch
from omk_runtime.runs.result import read_result
from omk_runtime.store.copies import whole_file
from omk_runtime.store.folder import RUNS
from omk_runtime.store.runfile import Origin, RunFile
from omk_runtime.studies import format1
from omk_runtime.studies.registry import (
    attempts,
    bridges,
    epochs,
    freezing,
    holdouts,
    remote,
    schemas,
    splits,
    tasks,
)
from omk_runtime.studies.registry.folder import Registry, find, now, refusing
from omk_runtime.suite import Suite
from omk_runtime.suite.derive import derive
from omk_stats.estimate import Estimate


def start(
    registry: Registry,
    name: str,
    role: Role = "confirmatory",
    overrides: Sequence[str] = (),
    *,
    reuse: str | None = None,
    replay: str | None = None,
) -> AbstractContextManager[Launch]:
    """Raises InputError, with no look taken, unless the run is admitted."""
    if epochs.public(registry, name).holdout and role != "confirmatory":
        raise InputError("only a look may score held-out rows", "explore on the open ones with `omk run`")
    if role == "confirmatory" and (reuse, replay) != (None, None):
        raise InputError("answers that were seen before confirm nothing", "drop them, or add --exploratory")
    if role == "bridge":
        reuse = bridges.earlier_look(registry, epochs.sealed(registry, name), reuse)
    taken: tuple[Reason, ...] = ("epoch-answers-reused",) if reuse or replay else ()
    # Among the plain runs, a confirmation would be `latest`, and its samples the first to be read.
    folder = kept_runs(registry, name) if epochs.sealed(registry, name).protocol.holdout else RUNS
    prepare = partial(launch.start, reuse=reuse, replay=replay, folder=folder)
    return _counted(registry, name, role, overrides, taken, prepare)


def kept_runs(registry: Registry, name: str) -> Path:
    """The folder of an epoch's looks, which outlive `.omk`."""
    return registry.of(name, "runs")


def resume(
    path: Path, overrides: Sequence[str] = (), registry: Registry | None = None
) -> AbstractContextManager[Launch]:
    """Continue any run. One of an epoch stays the look that it was."""
    with RunFile.open(path) as file:
        epoch, origin, ratings = file.plan.policy.epoch, file.origin, file.plan.policy.ratings
    if epoch is None or epoch.role == "reanalysis" or (ratings and ratings.scores):
        return resuming.resume(path, overrides, narrow=holdouts.open_part)
    registry = registry or _registry_of(path, origin, epoch)
    taken: tuple[Reason, ...] = ("epoch-answers-reused",) if origin.borrowed else ()
    overrides = [*origin.overrides, *overrides]
    return _counted(
        registry,
        epoch.id,
        epoch.role,
        overrides,
        taken,
        lambda s: resuming.resume(path, suite=s),
        origin.id,
        epoch,
    )


def rate(run: RunFile, ratings: Ratings) -> Path:
    """Add ratings to any run. A look that waits for them takes one sheet, and the log gets its verdict."""
    epoch = run.plan.policy.epoch
    if epoch is None or epoch.role != "confirmatory" or not ratings.sealed:
        return sheet.rate(run, ratings)
    registry, conclusion = _registry_of(run.path, run.origin, epoch), run.conclusion()
    with registry.locked(), refusing(f"epoch {epoch.id}"):
        look = logs.waiting(registry.log(epoch.id), run.origin.id, conclusion.digest if conclusion else "")
        format1.refuse_epoch(epochs.sealed(registry, epoch.id))
        with RunFile.open(path := sheet.rate(run, ratings)) as rated:
            end = _ended(rated, "confirmatory")
        registry.append(epoch.id, replace(end, run=look.run, spent=look.spent, rated=end.run))
        with RunFile.open(path) as rated:
            _keep(registry, epoch.id, rated)
    return path


def _registry_of(path: Path, origin: Origin, epoch: Registration) -> Registry:
    suite = path.resolve().parent / (origin.root or "") / (origin.suite or "")
    return find(start=suite.parent if suite.is_file() else Path(), epoch=epoch.id)


@contextmanager
def _counted(
    registry: Registry,
    name: str,
    role: Role,
    overrides: Sequence[str],
    taken: tuple[Reason, ...],
    prepare: Callable[[Suite], AbstractContextManager[Launch]],
    resumed: str = "",
    begun_as: Registration | None = None,
) -> Iterator[Launch]:
    manifest = epochs.sealed(registry, name)
    with refusing(f"epoch {name}"):
        if manifest.format == 1:  # one that is closed, or has no look left, needs no new epoch
            logs.admit(manifest, registry.log(name), role, resumed)
        format1.refuse_epoch(manifest)
    with ExitStack() as stack:
        suite = stack.enter_context(closing(freezing.open_suite(registry, manifest.protocol, overrides)))
        suite = _registered(registry, manifest, suite, role, taken)
        with registry.locked(), refusing(f"epoch {name}"):
            log = registry.log(name)
            left = logs.admit(manifest, log, role, resumed)
            if shut := splits.closed(registry) & {*manifest.population.splits}:
                raise InputError(f"an incident closed the split {min(shut)}", "use the replacement epoch")
            label = suite.plan.policy.epoch
            assert label is not None
            if role == "confirmatory":
                label = begun_as or _next_look(registry, manifest, suite, label)
                suite = derive(suite, registration=label)
            own = asdict(suite.config.budget)
            share = {key: most if own[key] is None else min(own[key], most) for key, most in left.items()}
            config = replace(suite.config, budget=replace(suite.config.budget, **share))
            ready = stack.enter_context(prepare(dataclasses.replace(suite, config=config)))
            spent = asdict(ready.file.tally().charged)
            if any(
                end.run == resumed and end.spent["calls"] > spent["calls"]
                for end in events.each(log, logs.Ended)
            ):
                raise InputError("this is an old copy of a run", "resume the run itself")
            reserved = {key: max(most, spent[key]) for key, most in share.items()}
            if role == "confirmatory" and not resumed:
                _claim(registry, manifest, label.look, ready)
            registry.append(name, logs.Began(now(), ready.origin.id, role, reserved))
        try:
            yield ready
        finally:
            with registry.locked():
                end = _with_task_results(registry, manifest, ready, _ended(ready.file, role))
                returned = _is_returned(registry, manifest, ready.file)
                registry.append(name, replace(end, returned=returned))
                if returned:
                    registry.append(name, logs.Closed(now(), "Its run failed before it scored a treatment."))
                if role == "confirmatory":
                    _keep(registry, name, ready.file)


def _next_look(registry: Registry, manifest: Manifest, suite: Suite, label: Registration) -> Registration:
    """Its number, by this clone's logs and the remote's claims, and what came before it."""
    held, allowed = manifest.protocol.holdout, manifest.protocol.sharing_looks
    if held:
        taken = attempts.looks_taken(registry, held.split)
    else:
        logged = len(logs.runs(registry.log(manifest.id), "confirmatory"))
        taken = max(logged, remote.claimed(registry, attempts.claim_name(manifest)))
    if taken >= allowed:
        cause = f"every look is taken ({taken} of {allowed}), here or in another clone"
        raise InputError(cause, "pull the registry to see its verdict", place=f"epoch {manifest.id}")
    earlier = attempts.earlier(registry, manifest, suite)
    return replace(
        label,
        look=taken + 1,
        looks=allowed,
        earlier_looks=earlier.looks,
        earlier_runs=earlier.runs,
        open_runs=earlier.open_runs,
        on_trust=held is not None,
    )


def _claim(registry: Registry, manifest: Manifest, look: int, ready: Launch) -> None:
    try:
        remote.claim(registry, attempts.claim_name(manifest), look)
    except InputError:
        ready.file.path.unlink()  # it has no call, and would count as an earlier run
        raise


def _is_returned(registry: Registry, manifest: Manifest, run: RunFile) -> bool:
    """Mending a model's name changes what was sealed, so a holdout's look could never be finished."""
    held = manifest.protocol.holdout
    if not (held and run.conclusion() and read_result(run).failed_before_any_treatment):
        return False
    return remote.give_up(registry, held.split, held.look)


def _with_task_results(registry: Registry, manifest: Manifest, ready: Launch, end: logs.Ended) -> logs.Ended:
    """Of a task's whole run: the control samples on which a treatment did worse, and the misfit outputs."""
    run, name = ready.file, manifest.protocol.task
    conclusion = run.conclusion()
    # A bridge has only one of the targets, and so settles nothing about the task.
    is_whole = run.plan.targets.keys() >= manifest.components.targets.keys()
    if not (name and is_whole and conclusion and conclusion.ending == "completed"):
        return end
    task = tasks.confirming(registry, name)
    worse = {each.id for each in failing_samples(run, run.plan.policy.primary.name) if each.worse}
    controls = {*task.negative_controls, *task.non_activation}
    misfits = schemas.misfits(task, run)
    for target, number in misfits.items():
        ready.tell(f"{number:,} of the outputs of {target} do not fit the `output_schema` of the task {name}")
    return replace(end, failed_controls=tuple(sorted(worse & controls)), misfits=misfits)


def _keep(registry: Registry, name: str, run: RunFile) -> None:
    path = kept_runs(registry, name) / run.path.name
    if path.resolve() != run.path.resolve():
        registry.write(path, whole_file(run))


def _registered(
    registry: Registry, manifest: Manifest, suite: Suite, role: Role, taken: tuple[Reason, ...]
) -> Suite:
    """The suite with the epoch sealed into its plan. Only an exploratory run may drift."""
    protocol, old = manifest.protocol, manifest.components
    for key, cap in manifest.ceiling.caps().items():
        asked = getattr(suite.config.budget, key)
        if key != "calls" if asked is None else asked > cap:
            cause = f"`budget.{key}` would pass the epoch's ceiling of {cap:g}"
            raise InputError(cause, "stay within it; a higher ceiling is a new epoch")
    if protocol.task:
        tasks.confirming(registry, protocol.task)
    suite = freezing.under_protocol(suite, protocol, manifest.population)
    new = freezing.components(registry, protocol, suite)
    found = deviations(old, new)
    repriced = manifest.ceiling.usd is not None and new.prices != old.prices
    if found and (role != "exploratory" or repriced):
        kinds = "".join(f" ({code})" for code in found[1:])
        lines = [f"the suite has drifted from epoch `{manifest.id}`{kinds}", *freezing.changes(old, new)]
        fix = "undo the change, or freeze a new epoch"
        raise InputError(
            "\n  ".join(lines), fix if repriced else f"{fix}; --exploratory runs it without a verdict"
        )
    label = Registration(manifest.id, manifest.digest, role, (*taken, *found))
    if role == "bridge" and protocol.bridge:  # the other targets stay unseen until a look
        name, choices = protocol.bridge.target, rules.for_bridge(suite.config.decision, suite.plan.policy)
        return derive(suite, choices=choices, targets={name: suite.plan.targets[name]}, registration=label)
    return derive(suite, registration=label)


def _ended(run: RunFile, role: Role) -> logs.Ended:
    spent = {key: round(value, 9) for key, value in asdict(run.tally().charged).items()}
    if (conclusion := run.conclusion()) is None:
        return logs.Ended(now(), run.origin.id, spent)
    analysis, readings, scores, shift = conclusion.analysis, Counter[str](), {}, None
    for target, arm in analysis.targets.items():
        readings.update(asdict(arm.coverage))
        if conclusion.decision.verdict and arm.mean is not None:
            scores[target] = Estimate(arm.mean, arm.low, arm.high)
    if role == "bridge" and analysis.ending == "completed" and run.origin.borrowed:
        with RunFile.open(run.path.parent / run.origin.borrowed) as old:
            shift = bridges.shift(old, run) if analysis.evidence == "complete" else None
    return logs.Ended(
        at=now(),
        run=run.origin.id,
        spent=spent,
        verdict=conclusion.decision.verdict,
        result=conclusion.digest,
        metric=run.plan.policy.primary.name,
        scores=scores,
        readings=dict(+readings),
        shift=shift,
        kept=role == "confirmatory",
    )
