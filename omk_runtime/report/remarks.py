"""What a reader should know that neither the first line nor the table of metrics says."""

from collections.abc import Iterator

from omk_policy.release import Policy, Reason
from omk_runtime.metrics.readings import Unobserved
from omk_runtime.report import figures, looks, rules, unobserved
from omk_runtime.report.clauses import objection
from omk_runtime.report.decided import deciding, objections
from omk_runtime.report.headline import of_treatment, unmet_limits
from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import RunFile
from omk_stats.estimate import critical_value
from omk_stats.power import nearest_end

EXAMPLES, MOST_CAUSES = 3, 5
SMALL_RUN = 100  # units

# Codes that only repeat their verdict, or that the headline or a table tells of, have no sentence here.
SENTENCES: dict[Reason, str] = {
    "decision-analysis-result-unavailable": "A step of the analysis failed.",
    "release-analysis-result-binding-mismatch": "The analysis is not the one that the plan sealed.",
    "release-analysis-source-lineage-mismatch": "The analysis is not of this plan's data.",
    "release-comparison-family-unavailable": "No comparison could be made.",
    "release-comparison-family-mismatch": "The comparisons are not those that the plan sealed.",
    "release-bootstrap-monte-carlo-indeterminate": "The bootstrap has too few draws to tell.",
    "comparison-sample-size-below-minimum": (
        "With fewer than {policy.fewest_units} {unit}s, finding nothing says little."
    ),
    "too-few-units": "With so few {unit}s, even a win on every one could be chance.",
    "margin-out-of-reach": "With so few {unit}s, even a tie on each would not show that the margin holds.",
    "treatment-recovers-broken-control": "The control fails the layer gate, and the treatment passes it.",
    "human-ratings-applied": "People rated a random subset of the outputs, to remove the judge's bias.",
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


def remarks(result: Result, run: RunFile) -> Iterator[str]:
    policy = run.plan.policy
    clauses = _other_causes(result, policy)
    yield from (f"Also, {clause}." for clause in clauses[:MOST_CAUSES])
    if rest := clauses[MOST_CAUSES:]:
        yield f"The tables show {figures.count(len(rest), 'more cause')}."
    for compared in result.comparisons:
        if compared is not deciding(result) and (compared.verdict or result.verdict):
            yield of_treatment(compared, result, policy)
    names_samples = not (policy.epoch and policy.epoch.on_trust)
    if names_samples:
        yield from _new_failures(result, policy)
    for code in result.decision.reasons:
        if code in SENTENCES:
            yield SENTENCES[code].format(policy=policy, unit=rules.unit(policy))
    if policy.epoch:
        yield from looks.standing(policy.epoch)
    if result.verdict is None:
        yield from _missing(result)
    if names_samples:
        yield from _first_failures(result, run)
    if result.verdict:
        yield from _caveats(result, run)


def _other_causes(result: Result, policy: Policy) -> list[str]:
    """Those after the first, which is in the headline."""
    if result.verdict is None:
        return []
    if not result.comparisons:
        return unmet_limits(result, policy)[1:]
    compared = deciding(result)
    return [objection(each, compared, result, policy) for each in objections(compared)[1:]]


def _missing(result: Result) -> Iterator[str]:
    for target, arm in result.targets.items():
        if missing := sum(figures.gaps(arm.coverage).values()):
            planned = figures.count(arm.coverage.planned, "reading")
            yield f"{target} lacks {missing:,} of {planned}: {unobserved.causes(arm.unobserved)}."


def _new_failures(result: Result, policy: Policy) -> Iterator[str]:
    for compared in result.comparisons:
        failing = [
            (name, change.new_failures)
            for name, change in compared.metrics.items()
            if change.new_failures and not policy.rules[name].ignored
        ]
        for name, samples in failing[:MOST_CAUSES]:
            noun = "samples" if samples[1:] else "sample"
            yield f"Only {compared.treatment} fails {name} on {noun} {figures.joined(samples, most=10)}."
        if rest := failing[MOST_CAUSES:]:
            yield f"The tables show new failures of {figures.count(len(rest), 'more metric')}."


def _caveats(result: Result, run: RunFile) -> Iterator[str]:
    units = next(iter(result.targets.values())).units
    if result.passed and 0 < units < SMALL_RUN:
        share = figures.percent(nearest_end(units, 1, critical_value(0.025)))
        yield f"A run this small could miss a failure that affects up to {share} of inputs."
    if run.origin.tried > run.plan.policy.treatments > 0 and not run.plan.policy.epoch:
        yield (
            f"The stored runs have tried {run.origin.tried:,} treatments on these samples. The error "
            "rate covers this run alone, and the best of many tries tends to look better than it is."
        )


def _first_failures(result: Result, run: RunFile) -> Iterator[str]:
    """What went wrong, in the words of whoever said so: the first case of each kind."""
    wanted = {
        code for arm in result.targets.values() for code in arm.unobserved if not code.startswith("call-")
    }
    found: dict[str, str] = {}
    for stored in run.graded() if wanted and result.status != "cancelled" else ():
        graded = stored.graded
        for reading in graded.readings + graded.preferences:
            lost = reading.result
            if isinstance(lost, Unobserved) and lost.note and lost.note not in result.message:
                where = f"For {graded.target} on sample {graded.sample}"
                found.setdefault(lost.reason, f"{where}, {unobserved.in_words(lost.reason)}: {lost.note}")
        if len(found) >= min(len(wanted), EXAMPLES):
            break
    yield from found.values()
