"""Runs within an epoch. Each is in the log, with its share of the ceiling, before its first call."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from msgspec.structs import asdict, replace

from omk_policy.release import Reason, Registration
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.epochs import Manifest, Role, deviations
from omk_runtime.errors import InputError
from omk_runtime.runs import launch, sheet
from omk_runtime.runs.launch import Launch
from omk_runtime.store.folder import find_run
from omk_runtime.store.runfile import Origin, RunFile
from omk_runtime.studies.registry import epochs, splits, tasks
from omk_runtime.studies.registry.folder import Registry, find, now, refusing
from omk_runtime.suite import Suite
from omk_stats import family
from omk_stats.method import Subset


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
    if role == "confirmatory" and (reuse, replay) != (None, None):
        raise InputError("answers that were seen before confirm nothing", "drop them, or add --exploratory")
    if role == "bridge":
        reuse = _earlier(registry, epochs.sealed(registry, name), reuse)
    taken: tuple[Reason, ...] = ("epoch-answers-reused",) if reuse or replay else ()
    return _counted(
        registry, name, role, overrides, taken, lambda s: launch.start(s, reuse=reuse, replay=replay)
    )


def resume(path: Path, overrides: Sequence[str] = ()) -> AbstractContextManager[Launch]:
    """Continue any run. One of an epoch stays the look that it was."""
    with RunFile.open(path) as file:
        epoch, origin, subset = file.plan.policy.epoch, file.origin, file.plan.policy.method.subset
    if epoch is None or epoch.role == "reanalysis" or (subset and subset.ratings):
        return launch.resume(path, overrides)
    registry = _registry_of(path, origin, epoch)
    taken: tuple[Reason, ...] = ("epoch-answers-reused",) if origin.borrowed else ()
    overrides = [*origin.overrides, *overrides]
    return _counted(
        registry, epoch.id, epoch.role, overrides, taken, lambda s: launch.resume(path, suite=s), origin.id
    )


def rate(run: RunFile, subset: Subset) -> Path:
    """Add ratings to any run. A look that waits for them takes one sheet, and the log gets its verdict."""
    epoch = run.plan.policy.epoch
    if epoch is None or epoch.role != "confirmatory" or not subset.sealed:
        return sheet.rate(run, subset)
    registry, conclusion = _registry_of(run.path, run.origin, epoch), run.conclusion()
    with registry.locked(), refusing(f"epoch {epoch.id}"):
        look = logs.waiting(registry.log(epoch.id), run.origin.id, conclusion.digest if conclusion else "")
        with RunFile.open(path := sheet.rate(run, subset)) as rated:
            end = _ended(rated, "confirmatory")
        registry.append(epoch.id, replace(end, run=look.run, spent=look.spent, rated=end.run))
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
) -> Iterator[Launch]:
    manifest = epochs.sealed(registry, name)
    with ExitStack() as stack:
        suite = stack.enter_context(closing(epochs.open_suite(registry, manifest.protocol, overrides)))
        suite = _registered(registry, manifest, suite, role, taken)
        with registry.locked(), refusing(f"epoch {name}"):
            log = registry.log(name)
            left = logs.admit(manifest, log, role, resumed)
            if shut := splits.closed(registry) & {*manifest.population.splits}:
                raise InputError(f"an incident closed the split {min(shut)}", "use the replacement epoch")
            own = asdict(suite.config.budget)
            share = {key: most if own[key] is None else min(own[key], most) for key, most in left.items()}
            config = replace(suite.config, budget=replace(suite.config.budget, **share))
            ready = stack.enter_context(prepare(dataclasses.replace(suite, config=config)))
            spent = asdict(ready.file.tally().charged)
            if any(
                end.run == resumed and end.spent["calls"] > spent["calls"]
                for end in logs.each(log, logs.Ended)
            ):
                raise InputError("this is an old copy of a run", "resume the run itself")
            reserved = {key: max(most, spent[key]) for key, most in share.items()}
            registry.append(name, logs.Began(now(), ready.origin.id, role, reserved))
        try:
            yield ready
        finally:
            with registry.locked():
                registry.append(name, _ended(ready.file, role))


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
    suite = epochs.restrict(suite, protocol, manifest.population)
    new = epochs.components(registry, protocol, suite)
    found = deviations(old, new)
    repriced = manifest.ceiling.usd is not None and new.prices != old.prices
    if found and (role != "exploratory" or repriced):
        kinds = "".join(f" ({code})" for code in found[1:])
        raise InputError(
            "\n  ".join(
                [f"the suite has drifted from epoch `{manifest.id}`{kinds}", *epochs.changes(old, new)]
            ),
            "undo the change, or freeze a new epoch"
            + "; --exploratory runs it without a verdict" * (not repriced),
        )
    label = Registration(manifest.id, manifest.digest(), role, (*taken, *found))
    plan = replace(suite.plan, policy=replace(suite.plan.policy, epoch=label))
    if role == "bridge" and protocol.bridge:  # the other targets stay unseen until a look
        target = protocol.bridge.target
        plan = replace(
            plan, targets={target: plan.targets[target]}, design=replace(plan.design, targets=(target,))
        )
    return dataclasses.replace(suite, plan=plan)


def _earlier(registry: Registry, manifest: Manifest, given: str | None) -> str:
    """The run that a bridge starts from: the earlier epoch's last look with a verdict."""
    if (bridge := manifest.protocol.bridge) is None:
        raise InputError(f"`{manifest.id}` preregistered no bridge", "freeze a new epoch with `bridge`")
    with refusing(f"epoch {manifest.id}"):
        look = logs.claims(bridge.epoch, registry.log(bridge.epoch))
    with RunFile.open(path := find_run(given or look.rated or look.run)) as file:
        if (conclusion := file.conclusion()) is None or conclusion.digest != look.result:
            raise InputError(
                f"this is not the look that `{bridge.epoch}` logged", f"name run {look.rated or look.run}"
            )
    return str(path)


def _ended(run: RunFile, role: Role) -> logs.Ended:
    spent = {key: round(value, 9) for key, value in asdict(run.tally().charged).items()}
    if (conclusion := run.conclusion()) is None:
        return logs.Ended(now(), run.origin.id, spent)
    analysis, readings, scores, shift = conclusion.analysis, Counter[str](), {}, None
    for target, arm in analysis.targets.items():
        readings.update(asdict(arm.coverage))
        if conclusion.decision.verdict and arm.mean and arm.low and arm.high:
            scores[target] = logs.Estimate(arm.mean, arm.low, arm.high)
    if role == "bridge" and analysis.ending == "completed" and run.origin.borrowed:
        with RunFile.open(run.path.parent / run.origin.borrowed) as old:
            shift = _shift(old, run) if analysis.evidence == "complete" else None
    verdict = conclusion.decision.verdict
    return logs.Ended(now(), run.origin.id, spent, verdict, conclusion.digest, scores, dict(+readings), shift)


def _shift(old: RunFile, new: RunFile) -> logs.Estimate | None:
    """The bridged target's new score minus its old one, unit by unit."""
    design, method = new.plan.design, new.plan.policy.method

    def blocks(run: RunFile) -> family.Blocks:
        rows = (each.rows for each in run.units() if each.rows.target == design.targets[0])
        scores = {(row.sample, row.trial): row.composite.score for row in rows if row.composite}
        trials = run.plan.design.trials
        values = [scores.get((case.id, trial)) for case in design.cases for trial in range(trials)]
        return family.blocks(values, replace(design, trials=trials), method)

    found = family.bound(blocks(old), blocks(new), method.alpha)
    if found.estimate is None or found.low is None or found.high is None:
        return None
    return logs.Estimate(found.estimate, found.low, found.high)
