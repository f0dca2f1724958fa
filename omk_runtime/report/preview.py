"""What `omk plan` says: what a suite would call and cost, how it would decide, and what it can show."""

from collections.abc import Iterator, Mapping
from importlib.util import find_spec

from omk_policy.release import Blocker, Outlook, Policy
from omk_policy.release.preflight import Sizing, blockers
from omk_runtime import providers
from omk_runtime.plan import Plan
from omk_runtime.report.figures import bar, count, size, usd
from omk_runtime.report.rules import describe_rules, unit
from omk_runtime.report.stopping import expected
from omk_runtime.runs.forecast import REPLY_TOKENS, Forecast

BLOCKERS: dict[Blocker, str] = {
    "too-few-units": "with so few samples, even a win on every one could be chance; add samples",
    "too-few-draws": "there are too few bootstrap draws for this level; raise `decision.resamples`",
    "margin-out-of-reach": "with so few samples, even equal targets could not be shown to stay within "
    "a margin; add samples",
    "too-few-ratings": "so few human ratings could not show what is asked; raise `decision.human_ratings`",
    "single-judge": "one judge gives CAUTIOUS at best; add one, or accept it with "
    "`decision: {gates: {single_judge: accept}}`",
    "judge-agreement-too-few-samples": "a rubric dimension has one sample, so its judges have no correlation",
}


def warnings(plan: Plan) -> Iterator[str]:
    """What to know before a run spends anything."""
    for blocker in dict.fromkeys(blockers(plan.policy)):
        lead = "PROGRESS is unlikely" if blocker == "margin-out-of-reach" else "PROGRESS is out of reach"
        yield f"{lead}: {BLOCKERS[blocker]}"


def preview(
    plan: Plan, cost: Forecast, reach: Outlook, prices: Mapping[str, providers.Price]
) -> Iterator[str]:
    for heading, line in (
        *_work(plan, cost, prices),
        *_decision(plan.policy, reach),
        ("Plan", plan.digest()),
    ):
        yield f"{heading:<10}{line}"


def _work(plan: Plan, cost: Forecast, prices: Mapping[str, providers.Price]) -> Iterator[tuple[str, str]]:
    design, policy = plan.design, plan.policy
    control, *treatments = design.targets
    yield ("Targets", f"{control} (control), {', '.join(treatments)}") if treatments else ("Target", control)
    clusters = f" in {count(policy.units, 'cluster')}" if policy.units < policy.samples else ""
    yield "Samples", f"{policy.samples:,}{clusters}, {count(design.trials, 'trial')} each"
    if design.judges:
        yield "Judges", f"{', '.join(design.judges)}, {count(design.repeats, 'reading')} each"
    if user := plan.user:
        longest = f"up to {count(user.max_turns, 'turn')}; the figures below take every conversation that far"
        yield "User", f"{user.model.provider}/{user.model.name}, for {longest}"
    if design.side_by_side:
        yield "Compares", f"each treatment with {control} side by side, in both orders"
    calls = f"{cost.calls:,}" + (f" to {cost.most_calls:,}" if cost.most_calls > cost.calls else "")
    yield "Calls", calls + (f", with {cost.reused:,} answers reused" if cost.reused else "")
    if cost.calls:
        yield "Cost", _cost(plan, cost, prices)
    capped = {f"{m.provider}/{m.name}": providers.output_cap(m) for m in plan.models() if m.default_cap}
    for name, cap in capped.items():
        yield "Cap", f"{name} may write {cap:,} tokens; set `params.max_tokens` to change that"


def _decision(policy: Policy, reach: Outlook) -> Iterator[tuple[str, str]]:
    yield from describe_rules(policy)
    yield "Decision", f"{policy.standard}, {policy.design}, alpha {policy.alpha:g}"
    if policy.ratings:
        rated = count(min(policy.ratings.units, policy.units), f"random {unit(policy)}")
        yield "Ratings", f"the verdict waits until people rate {rated}"
    for sizing in (reach, *reach.guardrails) if policy.treatments else ():
        yield from _sizing(policy, sizing, reach.power)
    yield from expected(policy, reach)


def _sizing(policy: Policy, sizing: Sizing, power: float) -> Iterator[tuple[str, str]]:
    metric, margin = policy.metrics[sizing.metric], policy.rules[sizing.metric].margin

    def goal(amount: str) -> str:
        return (
            f"equal targets to be within {amount} on {metric.name}"
            if margin
            else f"a gain of {amount} in {metric.name}"
        )

    if sizing.detectable is not None:
        basis = "assuming" if sizing.sd_assumed else "given"
        spread = f"{basis} that a sample's change has a standard deviation of {size(metric, sizing.sd)}"
        yield "Can show", f"{goal(size(metric, sizing.detectable))}, {power:.0%} of the time, {spread}"
    if sizing.effect is not None:
        needed = count(sizing.samples_needed, "sample") if sizing.samples_needed else "more than any dataset"
        tied = (
            f"; {sizing.fewest_units:,} if all tie" if margin and metric.swing and sizing.fewest_units else ""
        )
        yield "Needs", f"{needed} to show {goal(bar(metric, sizing.effect))}{tied}"


def _cost(plan: Plan, cost: Forecast, prices: Mapping[str, providers.Price]) -> str:
    if cost.expected_usd is None and cost.worst_usd is None:
        unpriced = {f"{m.provider}/{m.name}" for m in plan.models() if providers.price_of(m, prices) is None}
        if not unpriced:
            return "unknown: omk cannot price a command, function or app; `max_usd` bounds one"
        extra = "" if find_spec("genai_prices") else ", or install the `prices` extra"
        return f"unknown: list {', '.join(sorted(unpriced))} under `prices`{extra}"
    expected = "unknown" if cost.expected_usd is None else f"about {usd(float(f'{cost.expected_usd:.2g}'))}"
    worst = "unbounded without an output cap" if cost.worst_usd is None else usd(cost.worst_usd)
    return f"expected: {expected}, at up to {REPLY_TOKENS} tokens a reply; worst: {worst}, before retries"
