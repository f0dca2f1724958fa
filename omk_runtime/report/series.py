"""A series of runs, for a terminal."""

from collections.abc import Iterator

import click

from omk_policy.release.series import Series, SeriesReason
from omk_runtime.report.figures import score
from omk_runtime.report.terminal import COLOURS, table

REASONS: dict[SeriesReason, str] = {
    "series-coverage-incomplete": "The series stopped before all {runs} runs were made.",
    "series-run-mean-evidence-incomplete": "Not every planned run has a mean.",
    "series-member-not-decided": "A run has no verdict. `omk show RUN` says why, and how to go on.",
    "series-member-blocked": "Not every run passes. `omk show RUN` says why.",
    "series-verdicts-differ": "The runs' verdicts differ, so no single one of them can be relied on.",
    "series-unstable": "Unstable: a target's run means have a standard deviation over {sd:g} (`--max-sd`).",
    "series-stable": "Stable: each target's run means have a standard deviation of at most {sd:g}.",
}


def summary(series: Series) -> Iterator[str]:
    label, policy = series.verdict or "NO VERDICT", series.policy
    meaning = f"The series of {policy.runs} runs {'passes' if series.passed else 'does not pass'}."
    yield f"{click.style(label, fg=COLOURS.get(label), bold=True)}  {meaning}"
    yield from (f"  - {REASONS[code].format(runs=policy.runs, sd=policy.max_sd)}" for code in series.reasons)
    rows = [
        (run.run_id, *map(score, run.means.values()), run.decision.verdict or "none") for run in series.runs
    ]
    if spreads := series.targets.values():
        rows.append(("grand mean", *(score(each.grand_mean) for each in spreads), ""))
        rows.append(("sample variance", *(f"{each.sample_variance:.4f}" for each in spreads), ""))
        rows.append(("standard deviation", *(score(each.sample_variance**0.5) for each in spreads), ""))
    yield from ("", *table(("run", *series.runs[0].means, "verdict"), rows), "")
    yield f"Series policy {policy.version}: {series.policy_digest}"
