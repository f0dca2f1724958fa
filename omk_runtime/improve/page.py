"""A search flatters its winner, so its page sets the apparent gain beside the confirmed one.

The page holds no sample: those of the confirmation are held out, and must stay unread.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from omk_policy.release.results import Change
from omk_runtime.improve.outcome import FATES, Outcome, Proposal, how_to_go_on, why_nothing
from omk_runtime.report import figures
from omk_runtime.report.page import document
from omk_runtime.report.page.comparisons import Shift
from omk_runtime.report.page.overview import Overview, Said, Start, overview_of
from omk_runtime.report.page.plots import Scales
from omk_runtime.report.page.search import Gain, SearchFacts, TriedPrompt
from omk_runtime.report.page.setup import Setup, TargetFacts, facts_of
from omk_runtime.runs.launch import dataset_name
from omk_runtime.runs.result import Result
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite import Suite

Confirmation = tuple[Result, RunFile]

_IN_SAMPLES = ("assertions", "rubric", "side_by_side")  # kinds of metric that a sample may bring along


def search_page(
    suite: Suite, outcome: Outcome, file: Path | None, confirmation: Confirmation | None = None
) -> Iterator[bytes]:
    """`suite` is the one that was searched, and `file` holds the best prompt."""
    setup = _setup(suite, outcome, confirmation)
    if confirmation:
        overview = _without_samples(*confirmation)
    else:
        stamp = [f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"]
        overview = Overview(_unconfirmed(outcome), setup, stamp, start=Start(len(setup.targets) - 1))
    search = SearchFacts(
        outcome.primary.name,
        outcome.original,
        figures.value(outcome.primary, outcome.value),
        [_tried(each, outcome) for each in outcome.proposals],
        _gains(suite, outcome, overview, confirmation[0] if confirmation else None),
        f"The new prompt is in `{file}`." if file else "",
    )
    return document(replace(overview, setup=setup, search=search))


def _without_samples(result: Result, run: RunFile) -> Overview:
    """What a check of only some samples asks is written in those samples, and would give them away."""
    overview, metrics = overview_of(result, run), run.plan.policy.metrics
    every = max(each.units for each in metrics.values())
    own = {name for name, each in metrics.items() if each.kind in _IN_SAMPLES and each.units < max(every, 2)}
    described = [replace(each, meaning="") if each.name in own else each for each in overview.metrics]
    return replace(overview, metrics=described)


def _setup(suite: Suite, outcome: Outcome, confirmation: Confirmation | None) -> Setup:
    control, treatment = suite.plan.design.targets
    facts = facts_of(suite.plan.targets[control])
    targets = [TargetFacts(control, control, True, facts)]
    if outcome.best:
        targets.append(
            TargetFacts(treatment, treatment, True, facts | {"system prompt": outcome.best.prompt})
        )
    extent = figures.count(outcome.rows, "open row")
    if confirmation:
        extent += f" and {figures.count(confirmation[1].plan.policy.samples, 'held-out row')}"
    name = suite.source.path.name if suite.source.path else None
    differing = ["system prompt"] if outcome.best else []
    return Setup(name, dataset_name(suite), extent, suite.plan.design.judges, targets, differing)


def _unconfirmed(outcome: Outcome) -> Said:
    if outcome.best is None:
        return Said("NOTHING FOUND", why_nothing(outcome), next_step=how_to_go_on(outcome))
    return Said(
        "NOT CONFIRMED",
        "The search found a prompt that looks better, but no held-out row has tested it here.",
    )


def _tried(proposal: Proposal, outcome: Outcome) -> TriedPrompt:
    primary, was_scored = outcome.primary, proposal.value is not None
    fate = f"dropped, since it breaks the rule on {proposal.broken}" if proposal.broken else ""
    return TriedPrompt(
        proposal.number,
        proposal.prompt,
        figures.value(primary, proposal.value),
        figures.change(primary, proposal.change) if was_scored else "",
        FATES.get(proposal.fate, fate),
        is_best=proposal == outcome.best,
    )


def _gains(suite: Suite, outcome: Outcome, overview: Overview, result: Result | None) -> list[Gain]:
    primary, rule, best = outcome.primary, suite.plan.policy.primary_rule, outcome.best
    if best is None:
        return []
    # It has no interval, since no interval would hold for the best of several tries.
    apparent = Change("shown", best.change, best.change, best.change, outcome.rows, 0)
    confirmed = [result.comparisons[0].metrics[primary.name]] if result and result.verdict else []
    scales = Scales((primary, rule, each) for each in (apparent, *confirmed))
    old, new = (figures.value(primary, each) for each in (outcome.value, best.value))
    mark = scales.mark(primary, rule, apparent)
    gains = [
        Gain(
            "Apparent, in the search",
            f"On the {outcome.rows:,} open rows that it was chosen on",
            Shift(old, new, figures.change(primary, best.change), "", "tends to be too high", "plain", mark),
        )
    ]
    for change in confirmed:
        shift = overview.treatments[0].shifts[0]
        mark = scales.mark(primary, rule, change, with_estimate=bool(shift.change))
        gains.append(Gain("On the held-out rows", "Which the search never saw", replace(shift, mark=mark)))
    return gains
