"""Whether the tasks can support a claim about a surface. No number of tasks makes up for a gap."""

from collections.abc import Iterable

from omk_policy.studies.registry.tasks import STAGES, Claim, Task
from omk_stats.records import Record


class Evidence(Record, frozen=True):
    """A task, and what its suite shows about it."""

    task: Task
    samples: int
    models: tuple[str, ...]
    runtimes: tuple[str, ...]
    detectable: float | None
    calibrated: bool  # it has no judge, or its rubric records each judge's agreement with people


def gaps(surface: str, claim: Claim, evidence: Iterable[Evidence]) -> list[str]:
    """What blocks the claim. It passes only if there is nothing."""
    found = [
        each
        for each in evidence
        if each.task.confirms and surface in each.task.surfaces and each.task.stage == claim.stage
    ]
    if not found:
        return [f"no active confirmatory task of stage {claim.stage} ({STAGES[claim.stage]})"]
    tasks, models = [each.task for each in found], [name.lower() for each in found for name in each.models]
    covered = {
        "activation cases": any(
            each.samples > len({*each.task.non_activation, *each.task.negative_controls}) for each in found
        ),
        "non-activation cases": any(task.non_activation for task in tasks),
        "negative controls": any(task.negative_controls for task in tasks),
        "adversarial variants": any(task.adversarial_variants for task in tasks),
        "calibration of every judge": all(each.calibrated for each in found),
        f"power to resolve {claim.effect:g}": any((e.detectable or 5) <= claim.effect for e in found),
        **{
            f"failure mode `{m}`": any(m in task.failure_modes for task in tasks) for m in claim.failure_modes
        },
        **{f"mechanism `{m}`": any(m == task.mechanism for task in tasks) for m in claim.mechanisms},
        **{f"model family `{m}`": any(m.lower() in name for name in models) for m in claim.models},
        **{f"runtime `{r}`": any(r in each.runtimes for each in found) for r in claim.runtimes},
    }
    return [f"no {what}" for what, holds in covered.items() if not holds]
