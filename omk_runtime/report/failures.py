"""The samples to read next: those that fail or, where nothing is checked yet, the first few."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import click

from omk_runtime.metrics.readings import Unobserved
from omk_runtime.report import figures
from omk_runtime.report.samples import OutputView, Samples, SampleView
from omk_runtime.report.terminal import one_line
from omk_runtime.runs.failures import NO_OUTPUT, Failing, failing_samples
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite.values import as_text

FIRST, WIDTH = 3, 160  # samples in a quick try's summary; characters of a text
END = 50  # of those characters, from the end of a longer text
MOST_CAUSES = 5


def failure_lines(run: RunFile, failing: Sequence[Failing], metric: str | None = None) -> Iterator[str]:
    what = f" {metric}" if metric else ""
    if not failing:
        unchecked = "The suite checks nothing yet, so no sample can fail. `omk view` shows the outputs."
        yield one_line(f"No sample fails{what}.") if run.plan.design.has_checks else unchecked
        if missing := sum(
            isinstance(x.result, Unobserved) for each in run.graded() for x in each.graded.readings
        ):
            yield f"The run lacks {figures.count(missing, 'reading')}, though. `omk show` says why."
        return
    verb, worse = "fails" if len(failing) == 1 else "fail", sum(each.worse for each in failing)
    said = f"{figures.count(len(failing), 'sample')} {verb}{what}"
    control = run.plan.design.targets[0]
    yield one_line(f"{said}, and {worse:,} of them did better under {control}." if worse else f"{said}.")
    yield from _samples(run, failing)


def first_samples(run: RunFile) -> Iterator[str]:
    """What the summary of a quick try shows below its table."""
    if not run.plan.design.has_checks:
        for sample in islice(Samples(run), FIRST):
            yield from _sample(run, sample, None)
        return
    failing = failing_samples(run)
    yield from _samples(run, failing[:FIRST])
    if rest := failing[FIRST:]:
        yield f"\n{figures.count(len(rest), 'more sample')} failed."


def _samples(run: RunFile, failing: Sequence[Failing]) -> Iterator[str]:
    samples = Samples(run)
    for each in failing:
        yield from _sample(run, samples[each.id], each)


def _sample(run: RunFile, sample: SampleView, failing: Failing | None) -> Iterator[str]:
    mark = click.style("  got worse", fg="red") if failing and failing.worse else ""
    yield f"\n{click.style(one_line(sample.id), bold=True)}{mark}"
    rows = [("input", sample.input)]
    if sample.expected is not None:
        rows.append(("expected", as_text(sample.expected)))
    for target in dict.fromkeys(each.target for each in sample.outputs):
        # Of several trials, the one that failed most.
        failed = failing.failed.get(target, []) if failing else []
        own = (each for each in sample.outputs if each.target == target)
        output = max(own, key=lambda each: len(_causes(each, failed)))
        rows.append((target, output.error or output.status if output.output is None else output.output))
        if failed:
            causes = _causes(output, failed)[:MOST_CAUSES] or [*_values(run, sample, output, failed)]
            rows += [("", f"fails {cause}") for cause in causes]
            rows += [("", "gave no output")] if NO_OUTPUT in failed else []
    width = max(len(one_line(name)) for name, _ in rows)
    for name, text in rows:
        line = _both_ends(text)
        line = f"| {line}" if name else click.style(line, fg="red")  # no output can pass for omk's words
        yield f"  {click.style(one_line(name).ljust(width), dim=True)}  {line}"


def _values(run: RunFile, sample: SampleView, output: OutputView, failed: Sequence[str]) -> Iterator[str]:
    """For the metrics that have no reading to say why, such as a cost or a time."""
    control = sample.outputs[0]
    for metric in (run.plan.policy.metrics[name] for name in failed if name != NO_OUTPUT):
        own, other = (figures.value(metric, each.metrics.get(metric.name)) for each in (output, control))
        beside = "" if control.target == output.target else f", and {control.target} has {other}"
        yield f"{metric.name}: {own}{beside}"


def _both_ends(text: str) -> str:
    """The answer of a worked solution is at its end."""
    line = one_line(text if len(text) <= 20 * WIDTH else text[: 10 * WIDTH] + text[-10 * WIDTH :])
    return line if len(line) <= WIDTH else f"{line[: WIDTH - END - 3]} … {line[-END:]}"


def _causes(output: OutputView, failed: Collection[str]) -> list[str]:
    poor = (
        each
        for each in output.readings
        if each.result in ("fail", "lost", "1", "2", "3") or each.name.partition(":")[0] in failed
        if each.result != "pass"
    )
    return [f"{each.name}: {each.note}" if each.note else each.name for each in poor]
