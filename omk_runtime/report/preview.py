"""What `omk plan` says about a suite."""

from collections.abc import Iterator, Mapping

from omk_policy.release import Outlook, outlook
from omk_runtime import providers
from omk_runtime.plan import Plan
from omk_runtime.report.figures import as_win_rate, count, usd
from omk_runtime.report.stopping import expected
from omk_runtime.report.words import BLOCKERS, with_key
from omk_runtime.runs.forecast import REPLY_TOKENS, Forecast


def warnings(plan: Plan) -> Iterator[str]:
    """What to know before a run spends anything."""
    for blocker in outlook(plan.policy, plan.design).blockers:
        yield with_key(f"PROGRESS is out of reach: {BLOCKERS[blocker]}", blocker)
    if (look := plan.policy.method.look) > 1:
        yield f"this is look {look} at the same comparison, so it is tested at alpha/2^{look}"


def preview(
    plan: Plan, cost: Forecast, reach: Outlook, prices: Mapping[str, providers.Price]
) -> Iterator[str]:
    design, method = plan.design, plan.policy.method
    control, *treatments = design.targets
    yield f"Targets   {control} (control), {', '.join(treatments)}" if treatments else f"Target    {control}"
    clusters = f" in {count(reach.units, 'cluster')}" if reach.units < reach.samples else ""
    yield f"Samples   {len(design.cases):,}{clusters}, {count(design.trials, 'trial')} each"
    if design.members:
        yield f"Judges    {', '.join(design.members)}, {count(design.replicates, 'reading')} each"
    if method.side_by_side:
        both = "; it shares alpha with the composite" * (method.side_by_side != "alone")
        yield f"Compares  each treatment with {control} side by side, in both orders{both}"
    calls = f"{cost.calls:,}" + (f" to {cost.most_calls:,}" if cost.most_calls > cost.calls else "")
    yield f"Calls     {calls}" + (f", with {cost.reused:,} answers reused" if cost.reused else "")
    if cost.calls:
        yield f"Cost      {_cost(plan, cost, prices)}"
    for name, cap in {
        f"{model.provider}/{model.name}": providers.output_cap(model)
        for model in plan.models()
        if model.default_cap
    }.items():
        yield f"Cap       {name} may write {cap:,} tokens; set `params.max_tokens` to change that"
    margin = "" if method.margin is None else f", non-inferiority margin {method.margin:g}"
    yield f"Decision  {plan.policy.standard}, {method.design}, alpha {method.alpha:g}{margin}"
    if method.subset:
        yield f"Ratings   the verdict waits until people rate {count(method.subset.units, 'random unit')}"
    goal = "a gain of" if method.margin is None else "equal arms to be within"
    assumed = f"{reach.power:.0%} of the time, if differences have a standard deviation of {reach.sd:g}"
    if reach.detectable is not None:
        rate = as_win_rate(reach.detectable if method.margin is None else -reach.detectable)
        beside = f" (side by side, a win rate of {rate})" * design.side_by_side
        yield f"Detects   {goal} {reach.detectable:.2f} on the scale of 1 to 5{beside}, {assumed}"
    if reach.effect is not None and reach.comparisons:
        needed = count(reach.samples_needed, "sample") if reach.samples_needed else "more than any dataset"
        tied = f"; {reach.fewest_units:,} if all tie" if method.margin and reach.fewest_units else ""
        yield f"Needs     {needed} to show {goal} {reach.effect:g}{tied}"
    yield from expected(plan, reach)
    yield f"Plan      {plan.digest()}"


def _cost(plan: Plan, cost: Forecast, prices: Mapping[str, providers.Price]) -> str:
    if cost.expected_usd is None and cost.worst_usd is None:
        unpriced = {f"{m.provider}/{m.name}" for m in plan.models() if providers.price_of(m, prices) is None}
        if not unpriced:
            return "unknown: omk cannot price a command, function or app; `max_usd` bounds one"
        return f"unknown: list {', '.join(sorted(unpriced))} under `prices`, or install the `prices` extra"
    expected = "unknown" if cost.expected_usd is None else f"about {usd(cost.expected_usd)}"
    worst = "unbounded without an output cap" if cost.worst_usd is None else usd(cost.worst_usd)
    return f"expected: {expected}, at up to {REPLY_TOKENS} tokens a reply; worst: {worst}, before retries"
