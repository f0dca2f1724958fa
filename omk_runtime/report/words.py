"""A verdict in plain words: what it means, why it was given, and what to do next."""

import json
import os
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from omk_policy.release import SUITE_KEYS, Blocker, Policy, Reason
from omk_runtime.report import side_by_side
from omk_runtime.report.figures import confidence, count, gaps, interval, listing, score, signed
from omk_runtime.runs.result import Compared, Result
from omk_runtime.store.folder import RUNS, beside
from omk_runtime.store.runfile import Origin

SEE_REPORT = " To see where it got worse: "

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
    "comparison-gain-ruled-out": "A gain of {policy.trivially_small_difference:g} or more is ruled out.",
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
        "alpha/2^{policy.method.look}. To take one look only, start with every sample and "
        "`decision.stopping: sequential`."
    ),
    "judges-agree-closely": "The judges' scores are so close that they count as agreeing.",
    "single-judge-accepted": "One judge gave the scores, as the suite accepts.",
    "worst-case-applied": "It holds with every unobserved reading at its worst.",
    "critical-margin-not-shown": "A critical dimension was not shown to stay within the epoch's margin.",
    "composite-and-side-by-side": (
        "The composite and the side-by-side share the error rate, and a loss in either is a REGRESSION."
    ),
    "human-ratings-confirm": "Human ratings of a random subset bear it out.",
    "human-ratings-do-not-confirm": "Corrected by the human ratings, the interval does not clear the bar.",
    "human-ratings-not-sealed": "The ratings were not planned, so they can only lower the verdict.",
    "epoch-confirmatory": "Confirmatory: epoch {policy.epoch.id} sealed this analysis before the run.",
    "epoch-exploratory": "Exploratory: epoch {policy.epoch.id} did not seal this run, so it cannot gate.",
    "epoch-answers-reused": "It takes answers that had been seen before.",
    "epoch-drift": "The suite is not as it was sealed: `omk epoch diff {policy.epoch.id}`.",
    "epoch-optional-stopping": "It adds to the sealed samples or trials, or stops by another rule.",
    "epoch-post-result-exclusion": "It leaves out sealed samples, or treats missing readings in another way.",
    "epoch-unregistered-comparison": "It makes a comparison that was not sealed.",
    "epoch-pseudoreplication": "It counts related samples as independent units.",
}

BLOCKERS: dict[Blocker, str] = {
    "nothing-scored": "no sample has an assertion that counts, or a rubric",
    "exact-test-too-few-units": "with so few samples, even a win on every one could be chance; add samples",
    "too-few-draws": "there are too few bootstrap draws for this level; raise their number",
    "margin-out-of-reach": "with so few samples, even a tie on every one would not show the margin",
    "too-few-ratings": "with so few human ratings, even a tie on every one would not show the margin",
    "single-judge": "one judge alone gives CAUTIOUS at best; add a second judge, or set `accept`",
    "judge-agreement-too-few-samples": "a rubric dimension has one sample, so its judges have no correlation",
}

OWN_CODE_FAILED = ("target-crashed", "custom-function-failure", "custom-result-malformed")


class Explanation(NamedTuple):
    label: str  # the verdict, or NO VERDICT
    meaning: str
    reasons: list[str]
    steps: list[str]  # what to do next


def with_key(sentence: str, code: Reason | Blocker) -> str:
    return f"{sentence} (`{SUITE_KEYS[code]}`)" if code in SUITE_KEYS else sentence


def run_name(result: Result) -> str:
    """What a command takes for this run."""
    return shlex.quote(_run_word(result))


def _run_word(result: Result) -> str:
    return result.run_id if Path(result.path) == RUNS / f"{result.run_id}.omk" else result.path


def suite_command(verb: str, result: Result, origin: Origin, *more: str, replay: bool = False) -> str | None:
    """`omk VERB` on the suite as this run was given it. None for a suite that was built in Python."""
    if origin.root is None:
        return None
    root = beside(Path(result.path), origin.root)
    overrides, words = list(origin.overrides), []
    if origin.suite is None:
        try:
            words = _take_flags(overrides)
        except (LookupError, TypeError, ValueError):  # overrides alone, from Python
            return None
    elif root / origin.suite != Path("omk.yaml"):
        words.append(str(root / origin.suite))
    words += [word for override in overrides for word in ("--set", override)]
    moved = origin.suite is None and root != Path()
    if replay:
        words += [
            "--reuse" if result.stop else "--replay",
            os.path.relpath(result.path, root) if moved else _run_word(result),
        ]
    return f"cd {shlex.quote(str(root))} && " * moved + shlex.join(["omk", verb, *words, *more])


def _take_flags(overrides: list[str]) -> list[str]:
    """The flags that stood in for a suite. They are stored as the first overrides."""
    given: dict[str, Any] = {}
    while "targets" not in given:
        key, _, value = overrides.pop(0).partition("=")
        given[key] = json.loads(value)
    targets = list(given["targets"].values())
    words = ["--samples", given["dataset"], "--model", targets[0]["model"]]
    for place, target in enumerate(targets):
        words += ["--treatment" if place else "--control", target["skill"]]
    return words + [word for judge in given.get("judges", ()) for word in ("--judge", judge)]


def explain(result: Result, policy: Policy, origin: Origin) -> Explanation:
    decision = result.decision
    said = REASONS | (side_by_side.reasons(policy) if side_by_side.DECIDED in decision.reasons else {})
    reasons = [with_key(said[r].format(policy=policy), r) for r in decision.reasons if r in said]
    if decision.verdict is None:
        return _no_verdict(result, policy, origin, reasons)
    if decision.verdict == "SOLO":
        meaning = f"{next(iter(result.targets))} {'passes' if decision.passed else 'fails'} the quality gate."
        return Explanation("SOLO", meaning, reasons, ["Add a second target to compare it with."])
    worst = deciding(result)
    if len(result.comparisons) > 1:
        reasons.append("With several treatments, the run's verdict is the worst of theirs.")
    steps = [_step(worst, result, policy, origin)]
    if not decision.passed and (good := [c.treatment for c in result.comparisons if c.verdict == "PROGRESS"]):
        steps.append(f"These show PROGRESS, and can ship: {', '.join(good)}.")
    return Explanation(decision.verdict, meaning_of(worst, policy), reasons, steps)


def deciding(result: Result) -> Compared:
    """The comparison that gave the run its verdict."""
    return next(each for each in result.comparisons if each.reasons == result.decision.reasons)


def grounds(result: Result) -> str:
    if result.verdict in (None, "SOLO"):
        return ""
    each = deciding(result)
    checks = " Every release check passes." if result.passed else ""
    if side_by_side.DECIDED in each.reasons:
        return side_by_side.grounds(each) + checks
    return (
        f"Over {count(each.units, 'unit')}, {each.treatment} won {each.wins:,} and lost {each.losses:,}. "
        f"The {confidence(each.level)} interval is {interval(each.low, each.high, sign=True)}.{checks}"
    )


def turning_point(result: Result, policy: Policy) -> str:
    """What would have to be different for another verdict."""
    if result.verdict is None:
        return ""
    if result.verdict == "SOLO":
        (arm,) = result.targets.values()
        lowest = score(min((arm.floor or arm).layers.values(), default=None))
        return f"The gate needs a mean of {policy.layer_score:g} in every layer. The lowest is {lowest}."
    compared, margin = deciding(result), policy.method.margin
    low, high = signed((compared.worst or compared).low), signed((compared.best or compared).high)
    if compared.ratings:  # a gain needs both intervals, and a loss either
        ends = (compared.worst or compared, compared.ratings.corrected)
        low = signed(min(each.low or 0 for each in ends))
        high = signed(min(each.high or 0 for each in ends)) if not compared.worst else high
    bar = signed(-margin if margin else policy.trivially_small_difference)
    if side_by_side.DECIDED in compared.reasons and result.verdict != "CAUTIOUS":
        return side_by_side.turning_point(compared, policy)
    match result.verdict:
        case "PROGRESS":
            return (
                f"It would not be PROGRESS if the low end of the interval, now {low}, fell below {bar}, "
                f"or if a layer's mean fell below {policy.layer_score:g}."
            )
        case "CAUTIOUS":
            return "It would be PROGRESS if the checks above passed."
        case "REGRESSION":
            edge = signed(-margin) if margin else "0"
            return (
                f"It would not be a REGRESSION if the high end of the interval, now {high}, reached {edge}."
            )
        case _:
            exact = ", and the exact test to agree" if policy.exact_test and compared.tail else ""
            return f"PROGRESS needs the low end of the interval, now {low}, to clear {bar}{exact}."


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
    if side_by_side.DECIDED in compared.reasons:
        gain, loss, neither, span = side_by_side.phrases(compared, policy)
    if compared.ratings:
        by_people = f"{signed(compared.ratings.corrected.estimate)} with the human ratings"
        if "human-ratings-show-loss" in compared.reasons:
            loss = (
                f"People find {new} worse than {old}: {signed(compared.estimate)} by the judge, {by_people}"
            )
        gain = f"By the judge, {gain} ({by_people})"
    match compared.verdict:
        case "PROGRESS":
            return f"{gain}."
        case "CAUTIOUS":
            return f"{gain}, but not every check passes."
        case "REGRESSION":
            return f"{loss}."
        case "UNDERPOWERED":
            return f"Too few samples to tell: {neither}."
        case _ if compared.ties == compared.units and side_by_side.DECIDED not in compared.reasons:
            # An interval of no width says nothing about the samples that were not drawn.
            return f"Every unit tied: {neither}."
        case _:
            return f"Chance could explain this: {neither}. The true difference may lie {span}."


def _step(compared: Compared, result: Result, policy: Policy, origin: Origin) -> str:
    match compared.verdict:
        case "PROGRESS":
            return f"Ship {compared.treatment}." if len(result.comparisons) == 1 else "Ship any of them."
        case "CAUTIOUS" if "human-ratings-do-not-confirm" in compared.reasons:
            return "Do not ship on the judge's word: look at its bias in each arm, or plan for more ratings."
        case "CAUTIOUS":
            return "Settle the points above before you ship. Each names the key that sets its threshold."
        case "REGRESSION":
            return f"Keep {compared.control}.{SEE_REPORT}`omk view {run_name(result)}`"
        case "UNDERPOWERED":
            effect = f"{policy.method.margin or 0.5:g}"
            goal = f"{'a margin' if policy.method.margin else 'a gain'} of {effect}"
            plan = suite_command("plan", result, origin, "--effect", effect)
            return "Add samples." + (f" To see how many it takes to show {goal}: `{plan}`" if plan else "")
        case _ if "comparison-gain-ruled-out" in compared.reasons:
            return f'Keep {compared.control}. If "no worse" is enough, set `decision.non_inferiority`.'
        case _ if policy.method.margin is None:
            return (
                f'Keep {compared.control}, or add samples to find a smaller gain. If "no worse" is enough, '
                "set `decision.non_inferiority`."
            )
        case _:
            return f"Keep {compared.control}, or add samples to narrow the interval."


def _no_verdict(result: Result, policy: Policy, origin: Origin, reasons: list[str]) -> Explanation:
    name = run_name(result)
    for target, arm in result.targets.items():
        if missing := gaps(arm.coverage):
            planned = count(arm.coverage.planned, "reading")
            reasons.append(f"{target}: {listing(missing)} of {planned} ({listing(arm.unobserved)}).")
    coverages = [arm.coverage for arm in result.targets.values()]
    steps = []
    resume = f"omk resume {name}" if origin.root else f"omk_runtime.resume({result.path!r}, suite)"
    if (
        result.status != "completed"
        and policy.method.missing == "complete"
        and any(c.invalid for c in coverages)
    ):
        steps.append(
            "An invalid reply is never asked for again, so going on cannot give a verdict by itself. "
            "Fix the judge first, or count them as the worst case with `decision.missing: worst-case`."
        )
    if result.status == "budget-exhausted" and policy.epoch:
        steps.append(
            f"A budget can be raised only up to the epoch's ceiling: `omk epoch show {policy.epoch.id}`"
        )
    elif result.status == "budget-exhausted":
        key, spent = result.message.split()[:2]
        more = f" --set {key}={2 * float(spent.strip('()')) or 1:.12g}" if origin.root else ""
        steps.append(f"Raise the budget and go on: `{resume}{more}`")
    elif result.status != "completed" or any(each.failed for each in coverages):
        steps.append(f"Call for what is missing, keeping every answer so far: `{resume}`")
    if any(code in arm.unobserved for arm in result.targets.values() for code in OWN_CODE_FAILED):
        again = suite_command("run", result, origin, "--reuse", _run_word(result))
        steps.append("If your code is at fault, fix it and run again" + (f": `{again}`" if again else "."))
    if policy.epoch and policy.epoch.role in ("exploratory", "reanalysis") and result.status == "completed":
        return Explanation("NO VERDICT", "This analysis is exploratory, and cannot gate.", reasons, steps)
    if "human-ratings-pending" in result.decision.reasons:
        steps.append(f"Write the blind sheet for people to rate: `omk gold {name} -o sheet.xlsx`")
        return Explanation("NO VERDICT", "The verdict waits for human ratings.", reasons, steps)
    bounded = policy.method.missing == "worst-case" or policy.epoch  # an epoch has sealed its rule
    if result.status == "completed" and not bounded and any(map(gaps, coverages)):
        keys = ["--set", "decision.missing=worst-case"]
        keys += [] if policy.standard == "guarded" else ["--set", "decision.standard=guarded"]
        command = suite_command("run", result, origin, *keys, replay=True)
        how = f"`{command}`" if command else "replay this run with `decision.missing: worst-case`."
        calls = "and go on" if result.stop else "with no new call"
        steps.append(f"Count what is missing as the worst case, {calls}: {how}")
    meaning = {
        "completed": "The evidence is incomplete."
        if any(map(gaps, coverages))
        else "The data cannot decide.",
        "cancelled": f"The run did not finish: {result.message}.",
        "budget-exhausted": f"The run stopped: {result.message}.",
        "failed": f"The run stopped: {result.message.rstrip('.')}.",
    }[result.status]
    return Explanation("NO VERDICT", meaning, reasons, steps)
