"""A task's suite, what it shows about the task, and the claims that the tasks cover."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import asdict

from omk_policy.release import outlook
from omk_policy.studies.registry.coverage import Evidence, gaps
from omk_policy.studies.registry.lifecycle import TASK, walk
from omk_policy.studies.registry.tasks import Ceiling, RegisteredRubric, RegisteredTask
from omk_runtime.core.settings import Limits
from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.targets import ModelTarget
from omk_runtime.studies.registry.folder import Registry, refusing
from omk_runtime.suite import Suite, load
from omk_runtime.suite.source import Source
from omk_runtime.suite.typed import build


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
    rated = registry.get("rubrics", task.rubric, RegisteredRubric).agreement if task.rubric else {}
    targets = plan.targets.values()
    models = {t.model.name if isinstance(t, ModelTarget) else getattr(t, "model", None) for t in targets}
    return Evidence(
        task,
        len(plan.design.samples),
        tuple(sorted(filter(None, models))),
        tuple(sorted({str(target.__struct_config__.tag) for target in targets})),
        plan.policy.primary,
        outlook(plan.policy).detectable,
        all(judge in rated for judge in plan.judging.judges),
    )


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
