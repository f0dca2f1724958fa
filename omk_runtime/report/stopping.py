"""Sequential stopping in words: what to expect of it, and what it saved."""

from collections.abc import Iterator

from omk_policy.release import Outlook, Policy
from omk_policy.release.preflight import typical_stop
from omk_runtime.report import figures
from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import RunFile


def expected(policy: Policy, reach: Outlook) -> Iterator[tuple[str, str]]:
    """Headings and lines for `omk plan`."""
    if not policy.sequential:
        return
    yield "Stops", "when the answer is known; the calls and cost above are for all the samples"
    whole = policy.primary.swing or 1
    gains = (
        [0.0] if policy.primary_rule.margin else [reach.effect] if reach.effect else [whole / 4, whole / 8]
    )
    for gain in gains:
        units = typical_stop(policy, gain, reach.sd)
        case = f"a gain of {figures.size(policy.primary, gain)}" if gain else "equal targets"
        samples = figures.count((units or 0) * reach.samples // reach.units, "sample")
        when = f"after about {samples}" if units and units < reach.units else "probably not early"
        yield "", f"with {case}, {when}"


def stopped(result: Result, run: RunFile) -> Iterator[str]:
    if (stop := result.stop) is None:
        return
    where = f"It stopped after {stop.samples:,} of {figures.count(stop.planned, 'sample')}"
    design, used = run.plan.design, result.usage
    if "decision-evidence-gate-failed" in result.decision.reasons:
        yield f"{where}, since no later one can make up for a reading that was not observed."
        return
    planned = stop.planned * design.trials * len(design.targets)
    made = sum(each.output is not None for each in run.outputs())
    saved = f"{planned - made:,} of {planned:,} outputs ({(planned - made) / planned:.0%})"
    if used.cost_usd and made and not used.reused:
        saved += f", or about {figures.usd(used.cost_usd * (planned - made) / made)}"
    gain = f"which saved {saved}" if made < planned else "when the rest had been called for already"
    yield f"{where}, {gain}. The intervals allow for the early stop."
    if result.verdict in ("NOISE", "UNDERPOWERED", "CAUTIOUS"):
        yield "The rest of the samples had under a 2% chance of making it ship."
