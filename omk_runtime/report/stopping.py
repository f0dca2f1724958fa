"""Sequential stopping in words: what to expect of it, and what it saved."""

from collections.abc import Iterator

from omk_policy.release import Outlook
from omk_policy.release.stopping import typical_stop
from omk_runtime.plan import Plan
from omk_runtime.report.figures import count, usd
from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import RunFile


def expected(plan: Plan, reach: Outlook) -> Iterator[str]:
    """Lines for `omk plan`."""
    if plan.policy.method.stopping != "sequential" or not reach.units:
        return
    yield "Stops     when the answer is known; the calls and cost above are for all the samples"
    gains = [0.0] if plan.policy.method.margin else [reach.effect] if reach.effect else [1.0, 0.5]
    for gain in gains:
        units = typical_stop(plan.policy, reach.units, reach.level, gain, reach.sd)
        case = f"a gain of {gain:g}" if gain else "equal arms"
        samples = count((units or 0) * reach.samples // reach.units, "sample")
        yield f"          with {case}, {f'after about {samples}' if units else 'probably not early'}"


def stopped(result: Result, run: RunFile) -> Iterator[str]:
    if (stop := result.stop) is None:
        return
    where = f"It stopped after {stop.samples:,} of {count(stop.planned, 'sample')}"
    design, used = run.plan.design, result.usage
    if "decision-evidence-gate-failed" in result.decision.reasons:
        yield f"{where}, since no later one can make up for a reading that was not observed."
        return
    planned = stop.planned * design.trials * len(design.targets)
    made = sum(each.output is not None for each in run.outputs())
    saved = f"{planned - made:,} of {planned:,} outputs ({(planned - made) / planned:.0%})"
    if used.cost_usd and made and not used.reused:
        saved += f", or about {usd(used.cost_usd * (planned - made) / made)}"
    yield f"{where}, which saved {saved}. The intervals allow for the early stop."
    if result.verdict == "CAUTIOUS":
        yield "The checks read only those. For more, raise `decision.gates.minimum_comparison_units`."
