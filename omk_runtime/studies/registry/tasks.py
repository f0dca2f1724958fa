"""A task's suite, what it shows about the task, and the claims that the tasks cover."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import asdict

from omk_policy.release import Policy, outlook
from omk_policy.studies import events
from omk_policy.studies.registry.coverage import Evidence, gaps
from omk_policy.studies.registry.lifecycle import TASK, walk
from omk_policy.studies.registry.log import Ended
from omk_policy.studies.registry.splits import MARK, SplitDataset, groups
from omk_policy.studies.registry.tasks import SEARCH_STAGE, Ceiling, RegisteredRubric, RegisteredTask
from omk_runtime.core.settings import Limits
from omk_runtime.errors import InputError, suggest
from omk_runtime.plan import Plan
from omk_runtime.plan.targets import ModelTarget
from omk_runtime.studies.registry import calibration, schemas, splits
from omk_runtime.studies.registry.folder import Registry, refusing
from omk_runtime.studies.registry.holdouts import dataset_path
from omk_runtime.suite import Suite, load
from omk_runtime.suite.derive import derive
from omk_runtime.suite.source import Source
from omk_runtime.suite.typed import build
from omk_runtime.suite.values import as_text


def capped(path: Path, overrides: Sequence[str], *ceilings: Ceiling | None) -> Suite:
    """A ceiling lowers the suite's own budget, and never raises it."""
    with (source := Source(path)).located("budget"):
        own = asdict(build(source.tree.get("budget") or {}, Limits))
    caps = sorted((each for one in filter(None, ceilings) for each in one.caps().items()), reverse=True)
    lower = [f"budget.{name}={cap}" for name, cap in caps if own[name] is None or cap < own[name]]
    return load(path, [*lower, *overrides])  # the last for a key, and so the least, stands


def task_suite(
    registry: Registry, task: RegisteredTask, overrides: Sequence[str] = (), ceiling: Ceiling | None = None
) -> Suite:
    if task.rubric:
        dimensions = registry.get("rubrics", task.rubric, RegisteredRubric).dimensions
        overrides = [f"rubric={json.dumps(dimensions)}", *overrides]
    return capped(registry.path(task.suite), overrides, task.budget, ceiling)


def confirming(registry: Registry, name: str) -> RegisteredTask:
    task = registry.get("tasks", name, RegisteredTask)
    with refusing(registry.file("tasks", name)):
        walk(TASK, task.history)
    if not task.confirms:
        cause = f"the task `{name}` is {', then '.join(task.history[-2:])}, so it confirms nothing"
        raise InputError(cause, "use a task that went from confirmatory_ready to active")
    return task


def evidence(registry: Registry, name: str) -> Evidence:
    """Raises InputError if the task is not sound."""
    task, place = registry.get("tasks", name, RegisteredTask), str(registry.file("tasks", name))
    with refusing(place):
        walk(TASK, task.history)
    with closing(task_suite(registry, task)) as suite:
        plan = suite.plan
        for sample in {*task.negative_controls, *task.non_activation, *task.adversarial_variants}:
            if sample not in suite.samples:
                raise InputError(f"`{sample}` is no sample of its suite", "correct the id", place=place)
        _check_samples(task, suite, place)
        _check_family(registry, task, suite, place)
        _check_constructs(task, plan.policy, place)
        detectable = outlook(_in_units(suite).plan.policy).detectable
    rubric = registry.get("rubrics", task.rubric, RegisteredRubric) if task.rubric else None
    targets, last = plan.targets.values(), _last_run(registry, name)
    models = {t.model.name if isinstance(t, ModelTarget) else getattr(t, "model", None) for t in targets}
    return Evidence(
        task,
        len(plan.design.samples),
        tuple(sorted(filter(None, models))),
        tuple(sorted({str(target.__struct_config__.tag) for target in targets})),
        plan.policy.primary,
        detectable,
        calibration.is_calibrated(registry, rubric, [*plan.judging.judges]),
        (last.failed_controls or ()) if last else (),
        tuple(each for each in last.misfits if each in held_to_schema(plan)) if last else (),
    )


def _in_units(suite: Suite) -> Suite:
    """With related samples as one unit, as an epoch counts them."""
    related = groups(splits.samples(suite, set()))
    clusters = {each.id: each.cluster for each in suite.plan.design.samples}
    return derive(
        suite, merged={clusters[row.id]: clusters[group[0].id] for group in related for row in group}
    )


def held_to_schema(plan: Plan) -> tuple[str, ...]:
    """The treatments, or the only target. A control's broken format may be the very fault that they mend."""
    return plan.design.targets[1:] or plan.design.targets


def _check_samples(task: RegisteredTask, suite: Suite, place: str) -> None:
    kinds = Counter(
        name
        for ids in (task.negative_controls, task.non_activation, task.adversarial_variants)
        for name in {*ids}
    )
    if twice := [name for name, count in kinds.items() if count > 1]:
        cause = f"`{min(twice)}` serves as more than one of negative control, non-activation and adversarial"
        raise InputError(cause, "give each kind its own samples", place=place)
    schemas.check(task, suite, place)


def _check_family(registry: Registry, task: RegisteredTask, suite: Suite, place: str) -> None:
    """Tasks on one dataset's rows are no independent evidence, so they must be counted as one family."""
    marks = {as_text(sample.columns.get(MARK, "")) for sample in suite.samples.values()}
    file = registry.relative(dataset_path(suite))
    used = [
        name
        for name, each in registry.all("datasets", SplitDataset).items()
        if marks & {*each.ids()} or file in (each.development.file, each.calibration.file)
    ]
    if used and task.split_group not in used:
        cause = f"its samples are of the dataset `{used[0]}`, and its `split_group` is `{task.split_group}`"
        raise InputError(cause, f"write `split_group: {used[0]}`", place=place)


def _check_constructs(task: RegisteredTask, policy: Policy, place: str) -> None:
    """Each must have a metric of its own that can change the verdict."""
    if task.constructs and task.stage != SEARCH_STAGE:
        raise InputError(f"`constructs` are of stage {SEARCH_STAGE}", "remove them", place=place)
    deciding = [name for name, rule in policy.rules.items() if rule.role != "shown" and not rule.ignored]
    for construct, metric in task.constructs.items():
        if metric not in deciding:
            cause = f"`{construct}` names `{metric}`, which is no primary, guardrail or watched metric"
            raise InputError(cause, suggest(metric, deciding), place=place)
        if [*task.constructs.values()].count(metric) > 1:
            raise InputError(f"`{metric}` measures two constructs", "give each its own metric", place=place)


def _last_run(registry: Registry, task: str) -> Ended | None:
    """The task's last run that went to its end, in any epoch."""
    epochs = (name for name, each in registry.manifests().items() if each.protocol.task == task)
    ends = [end for name in epochs for end in events.each(registry.log(name), Ended)]
    whole = [end for end in ends if end.failed_controls is not None]
    return max(reversed(whole), key=lambda end: end.at, default=None)


def active(registry: Registry) -> list[Evidence]:
    tasks = registry.all("tasks", RegisteredTask)
    return [evidence(registry, name) for name, task in tasks.items() if task.history[-1] == "active"]


def coverage(registry: Registry) -> dict[str, list[str]]:
    """The gaps of each SURFACE/CLAIM."""
    found, surfaces = active(registry), registry.settings.surfaces
    return {f"{s}/{name}": gaps(s, claim, found) for s in surfaces for name, claim in surfaces[s].items()}


def claim_gaps(registry: Registry, claim: str) -> list[str]:
    if claim not in (known := coverage(registry)):
        fix = suggest(claim, known) if known else "declare it under `surfaces`"
        raise InputError(f"there is no claim `{claim}`", fix, place=str(registry.root / "registry.yaml"))
    return known[claim]
