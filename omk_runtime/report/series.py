"""A series of runs, for a terminal."""

from collections.abc import Iterable, Iterator

import click

from omk_policy.release import Metric
from omk_policy.release.amounts import spell
from omk_policy.release.series import SeriesReason, SeriesResult
from omk_runtime.report import figures
from omk_runtime.report.terminal import COLOURS, table

REASONS: dict[SeriesReason, str] = {
    "series-coverage-incomplete": "The series stopped before all {runs} runs were made.",
    "series-run-mean-evidence-incomplete": "Not every planned run has a mean.",
    "series-member-not-decided": "A run has no verdict. `omk show RUN` says why, and how to go on.",
    "series-member-blocked": "Not every run passes. `omk show RUN` says why.",
    "series-verdicts-differ": "The runs' verdicts differ, so no single one of them can be relied on.",
    "series-unstable": "Unstable: a target's `{primary}` has a standard deviation over {sd} (`--max-sd`).",
    "series-stable": "Stable: each target's `{primary}` has a standard deviation of at most {sd}.",
}


def summary(series: SeriesResult, primary: Metric) -> Iterator[str]:
    label, policy = series.verdict or "NO VERDICT", series.policy
    meaning = f"The series of {policy.runs} runs {'passes' if series.passed else 'does not pass'}."
    yield f"{click.style(label, fg=COLOURS.get(label), bold=True)}  {meaning}"
    limit = (
        f"{spell(policy.max_sd, '%')} of its mean" if policy.relative else spell(policy.max_sd, primary.unit)
    )
    for code in series.reasons:
        yield f"  - {REASONS[code].format(runs=policy.runs, primary=primary.name, sd=limit)}"

    def row(name: str, values: Iterable[float | None], verdict: str = "") -> tuple[str, ...]:
        return name, *(figures.value(primary, each) for each in values), verdict

    rows = [row(run.run_id, run.means.values(), run.decision.verdict or "none") for run in series.runs]
    if spreads := series.targets.values():
        rows.append(row("grand mean", (each.grand_mean for each in spreads)))
        rows.append(row("standard deviation", (each.sample_variance**0.5 for each in spreads)))
    yield from ("", *table(("run", *series.runs[0].means, "verdict"), rows), "")
    yield f"Series policy {policy.version}: {series.policy_digest}"
