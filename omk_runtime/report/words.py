"""A verdict in plain words: what it means, why it was given, and what to do next."""

import shlex
from pathlib import Path
from typing import NamedTuple

from omk_policy.release import SUITE_KEYS, Blocker, Policy, Reason
from omk_runtime.report.figures import count, gaps, listing, signed
from omk_runtime.runs.result import Compared, Result
from omk_runtime.store.folder import RUNS

# Codes that only repeat their verdict, or that `_no_verdict` covers, have no sentence.
REASONS: dict[Reason, str] = {
    "decision-analysis-result-unavailable": "A step of the analysis failed.",
    "release-analysis-result-binding-mismatch": "The analysis is not the one that the plan sealed.",
    "release-analysis-source-lineage-mismatch": "The analysis is not of this plan's data.",
    "release-comparison-family-unavailable": "No comparison could be made.",
    "release-comparison-family-mismatch": "The comparisons are not those that the plan sealed.",
    "release-comparison-interval-unavailable": "No sample has a score in both arms.",
    "release-bootstrap-monte-carlo-indeterminate": "Too few bootstrap draws to tell; raise their number.",
    "worst-case-inconclusive": "The unobserved readings could turn the result either way.",
    "solo-layer-gate-failed": "A layer's mean is below {policy.layer_score:g}.",
    "comparison-sample-size-below-minimum": (
        "Fewer than {policy.minimum_comparison_units} units were compared."
    ),
    "exact-test-too-few-units": "With so few units, even a win on every one could be chance.",
    "margin-out-of-reach": "With so few units, even a tie on every one would not show the margin.",
    "treatment-recovers-broken-control": "The control fails the layer gate, and the treatment passes it.",
    "treatment-layer-gate-failed": "The treatment's mean is below {policy.layer_score:g} in some layer.",
    "comparison-effect-practically-trivial": (
        "The gain may be smaller than {policy.trivially_small_difference:g}, which is too small to matter."
    ),
    "judge-ensemble-dissent": "The judges disagree: they correlate below {policy.judge_dissent_pearson:g}.",
    "judge-uncertainty-unmeasured": "Nothing shows that judges agree. Add a second judge, or accept one.",
    "holdout-generalization-gap": "The held-out samples score over {policy.holdout_gap:g} below the rest.",
    "treatment-faults-increased": "The treatment refuses, is cut off, crashes or times out more often.",
    "exact-test-not-significant": "The exact test does not confirm what the interval suggests.",
    "exact-test-settled-tail": "The bootstrap was too close to call, and the exact test settled it.",
    "resamples-raised": "The bootstrap took {policy.method.resamples:,} draws, as this level needs.",
    "clusters-counted-once": "Samples of one cluster, or with the same input, count as one unit.",
    "repeated-look": (
        "This is look {policy.method.look} at the same comparison, so it is tested at "
        "alpha/2^{policy.method.look}. To add samples until the answer is known, set "
        "`decision.stopping: sequential` from the start."
    ),
    "judges-agree-closely": "The judges' scores are so close that they count as agreeing.",
    "single-judge-accepted": "One judge gave the scores, as the suite accepts.",
    "worst-case-applied": "It holds with every unobserved reading at its worst.",
}

BLOCKERS: dict[Blocker, str] = {
    "nothing-scored": "no sample has an assertion that counts, or a rubric",
    "exact-test-too-few-units": "with so few samples, even a win on every one could be chance; add samples",
    "too-few-draws": "there are too few bootstrap draws for this level; raise their number",
    "margin-out-of-reach": "with so few samples, even a tie on every one would not show the margin",
    "single-judge": "one judge alone gives CAUTIOUS at best; add a second judge, or set `accept`",
    "judge-agreement-too-few-samples": "a rubric dimension has one sample, so its judges have no correlation",
}


class Explanation(NamedTuple):
    label: str  # the verdict, or NO VERDICT
    meaning: str
    reasons: list[str]
    steps: list[str]  # what to do next


def with_key(sentence: str, code: Reason | Blocker) -> str:
    return f"{sentence} (`{SUITE_KEYS[code]}`)" if code in SUITE_KEYS else sentence


def run_name(result: Result) -> str:
    """What a command takes for this run."""
    return result.run_id if Path(result.path) == RUNS / f"{result.run_id}.omk" else shlex.quote(result.path)


def explain(result: Result, policy: Policy) -> Explanation:
    decision = result.decision
    reasons = [with_key(REASONS[r].format(policy=policy), r) for r in decision.reasons if r in REASONS]
    if decision.verdict is None:
        return _no_verdict(result, policy, reasons)
    if decision.verdict == "SOLO":
        meaning = f"{next(iter(result.targets))} {'passes' if decision.passed else 'fails'} the quality gate."
        return Explanation("SOLO", meaning, reasons, ["Add a second target to compare it with."])
    worst = next(each for each in result.comparisons if each.reasons == decision.reasons)
    if len(result.comparisons) > 1:
        reasons.append("With several treatments, the run's verdict is the worst of theirs.")
    return Explanation(decision.verdict, meaning_of(worst, policy), reasons, [_step(worst, result, policy)])


def meaning_of(compared: Compared, policy: Policy) -> str:
    new, old, margin = compared.treatment, compared.control, policy.method.margin
    span = f"between {signed(compared.low)} and {signed(compared.high)}"
    if margin is None:
        gain = f"{new} is better than {old}, by {abs(compared.estimate or 0):.2f} on the scale of 1 to 5"
        loss = f"{new} is worse than {old}, by {abs(compared.estimate or 0):.2f} on the scale of 1 to 5"
        neither = f"no difference between {new} and {old} was shown"
    else:
        gain = f"{new} is no more than {margin:g} worse than {old}, which does not show it to be better"
        loss = f"{new} is more than {margin:g} worse than {old}"
        neither = f"{new} was not shown to be within {margin:g} of {old}"
    match compared.verdict:
        case "PROGRESS":
            return f"{gain}."
        case "CAUTIOUS":
            return f"{gain}, but not every check passes."
        case "REGRESSION":
            return f"{loss}."
        case "UNDERPOWERED":
            return f"Too few samples to tell: {neither}."
        case _:
            return f"Chance could explain this: {neither}. The true difference may lie {span}."


def _step(compared: Compared, result: Result, policy: Policy) -> str:
    match compared.verdict:
        case "PROGRESS":
            return f"Ship {compared.treatment}." if len(result.comparisons) == 1 else "Ship any of them."
        case "CAUTIOUS":
            return "Settle the points above before you ship. Each names the key that sets its threshold."
        case "REGRESSION":
            return f"Keep {compared.control}. To see where it got worse: `omk view {run_name(result)}`"
        case "UNDERPOWERED":
            return "Add samples. `omk plan --effect 0.5` says how many it takes to find a gain of 0.5."
        case _ if policy.method.margin is None:
            return (
                f'Keep {compared.control}, or add samples to find a smaller gain. If "no worse" is enough, '
                "set `decision.non_inferiority`."
            )
        case _:
            return f"Keep {compared.control}, or add samples to narrow the interval."


def _no_verdict(result: Result, policy: Policy, reasons: list[str]) -> Explanation:
    name = run_name(result)
    for target, arm in result.targets.items():
        if missing := gaps(arm.coverage):
            planned = count(arm.coverage.planned, "reading")
            reasons.append(f"{target}: {listing(missing)} of {planned} ({listing(arm.unobserved)}).")
    coverages = [arm.coverage for arm in result.targets.values()]
    steps = []
    if result.status == "budget-exhausted":
        key = result.message.split()[0]
        steps.append(f"Raise the budget and go on: `omk resume {name} --set {key}=...`")
    elif result.status != "completed" or any(each.failed for each in coverages):
        steps.append(f"Call for what is missing, keeping every answer so far: `omk resume {name}`")
    bounded = policy.method.missing == "worst-case"
    if result.status == "completed" and not bounded and any(map(gaps, coverages)):
        guarded = "" if policy.standard == "guarded" else " --set decision.standard=guarded"
        steps.append(
            "Count what is missing as the worst case, with no new call: "
            f"`omk run --replay {name} --set decision.missing=worst-case{guarded}`"
        )
    meaning = {
        "completed": "The evidence is incomplete."
        if any(map(gaps, coverages))
        else "The data cannot decide.",
        "cancelled": f"The run did not finish: {result.message}.",
        "budget-exhausted": f"The run stopped: {result.message}.",
        "failed": f"The run stopped: {result.message.rstrip('.')}.",
    }[result.status]
    return Explanation("NO VERDICT", meaning, reasons, steps)
