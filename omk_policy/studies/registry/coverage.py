"""Whether the tasks can support a claim about a surface. No number of tasks makes up for a gap."""

from collections.abc import Iterable, Sequence
from typing import get_args

from omk_policy.release import Conflict, Metric
from omk_policy.release.amounts import read_change, spell_change
from omk_policy.studies.registry.tasks import SEARCH_STAGE, STAGES, Claim, Construct, RegisteredTask
from omk_stats.records import Record


class Evidence(Record, frozen=True):
    """A task, and what its suite shows about it."""

    task: RegisteredTask
    samples: int
    models: tuple[str, ...]
    runtimes: tuple[str, ...]
    primary: Metric
    detectable: float | None  # the least change in it that the suite can show
    calibrated: bool  # it has no judge, or ratings show that its judges agree with people
    failed_controls: tuple[str, ...] = ()  # on which a treatment did worse, when the task last ran
    misfit_targets: tuple[str, ...] = ()  # the treatments that broke `output_schema` then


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
    constructs = get_args(Construct) if claim.stage == SEARCH_STAGE else ()
    covered = {
        "activation cases": any(
            each.samples > len({*each.task.non_activation, *each.task.negative_controls}) for each in found
        ),
        "non-activation cases": any(task.non_activation for task in tasks),
        "negative controls": any(task.negative_controls for task in tasks),
        "adversarial variants": any(task.adversarial_variants for task in tasks),
        "calibration of every judge": all(each.calibrated for each in found),
        **_power(claim, found),
        **{f"construct `{c}`": any(c in task.constructs for task in tasks) for c in constructs},
        **{
            f"failure mode `{m}`": any(m in task.failure_modes for task in tasks) for m in claim.failure_modes
        },
        **{f"mechanism `{m}`": any(m == task.mechanism for task in tasks) for m in claim.mechanisms},
        **{f"model family `{m}`": any(m.lower() in name for name in models) for m in claim.models},
        **{f"runtime `{r}`": any(r in each.runtimes for each in found) for r in claim.runtimes},
    }
    failed = sorted({name for each in found for name in each.failed_controls})
    misfits = sorted({name for each in found for name in each.misfit_targets})
    return [
        *(f"no {what}" for what, holds in covered.items() if not holds),
        *(f"a treatment did worse on the control sample `{name}`" for name in failed),
        *(f"an output of `{name}` did not fit its task's `output_schema`" for name in misfits),
    ]


def _power(claim: Claim, found: Sequence[Evidence]) -> dict[str, bool]:
    """Only a task whose primary is in the effect's units can resolve it. If none is, the gap says why."""
    readable, refusals = [], []
    for each in found:
        try:
            readable.append((each, read_change(claim.effect, each.primary, ("effect",))))
        except Conflict as conflict:
            refusals.append(f"{conflict.cause}: {conflict.fix}")
    if not readable:
        return {f"task in the units of `effect` ({refusals[0]})": False}
    resolved = any(each.detectable is not None and each.detectable <= effect for each, effect in readable)
    first, effect = readable[0]
    return {f"power to resolve {spell_change(effect, first.primary)}": resolved}
