"""What changed between two runs: in the suite, in the metrics and in the samples. It gives no verdict."""

import difflib
from collections.abc import Iterator
from typing import Any

import click
import msgspec

from omk_runtime.report import figures, rules, terminal
from omk_runtime.report.terminal import one_line
from omk_runtime.runs import changes
from omk_runtime.runs.differences import ABSENT, Difference
from omk_runtime.runs.failures import sample_means
from omk_runtime.runs.result import read_result
from omk_runtime.scoring import describe
from omk_runtime.scoring.scheme import clip
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite.values import as_text
from omk_runtime.text import printable

MOST_LINES = 40  # of one text's difference


class Moved(msgspec.Struct):
    """One target's samples, by how the metric went from the first run to the second."""

    metric: str
    better: list[str]
    worse: list[str]
    same: int


class RunDiff(msgspec.Struct):
    runs: list[str]
    suite: list[dict[str, Any]]  # each with `key`, `old` and `new`
    dataset: changes.SampleChanges
    metrics: dict[str, dict[str, list[float | None]]]  # by target and metric: each run's, on shared samples
    samples: dict[str, Moved]  # by target


def diff_of(old: RunFile, new: RunFile) -> RunDiff:
    dataset = changes.sample_changes(old, new)
    found = [*changes.target_changes(old, new), *_sample_texts(old, new, dataset)]
    found += [*changes.grading_changes(old, new), *changes.rule_changes(old, new)]
    shared = set(old.samples) & set(new.samples)
    before, after = (_values(run, shared) for run in (old, new))
    metrics = {
        target: {
            name: [before[target].get(name), after[target].get(name)]
            for name in dict.fromkeys([*_listed(new), *_listed(old)])
            if name in before[target] or name in after[target]
        }
        for target in after
        if target in before and shared
    }
    suite = [{"key": each.path, "old": each.old, "new": each.new} for each in found]
    return RunDiff([old.origin.id, new.origin.id], suite, dataset, metrics, _moved(old, new, dataset))


def lines(old: RunFile, new: RunFile) -> Iterator[str]:
    diff = diff_of(old, new)
    yield from terminal.table((), [("first", *_about(old)), ("second", *_about(new))])
    yield _title("The suite")
    said = [*_dataset_lines(diff.dataset, old, new)]
    said += (line for each in diff.suite for line in _change_lines(**each))
    yield from said or ["Nothing differs."]
    shared = figures.count(len(old.samples) - len(diff.dataset.removed), "sample")
    differ = diff.dataset.added or diff.dataset.removed
    yield _title(f"The metrics, on the {shared} that both have" if differ else "The metrics")
    rows = [*_metric_rows(diff, old, new)]
    yield from (
        terminal.table(("target", "metric", "first", "second", "change"), rows)
        if rows
        else ["No target and sample is in both."]
    )
    for target, moved in diff.samples.items():
        yield _title(f"The samples of {target}, by {moved.metric}")
        for word, ids in ("worse", moved.worse), ("better", moved.better):
            yield one_line(f"{len(ids):,} {word}" + (f": {figures.joined(ids, most=10)}" if ids else ""))
        yield f"{moved.same:,} the same"
    if rows:
        yield click.style(
            "\nTwo runs also differ by chance. For a verdict, make both targets of one run.", dim=True
        )


def _title(text: str) -> str:
    return "\n" + click.style(one_line(text), bold=True)


def _about(run: RunFile) -> tuple[str, ...]:
    origin, result = run.origin, read_result(run)
    verdict = "quick try" if result.is_quick_try else result.verdict or "no verdict"
    return origin.id, origin.label or "", figures.commit(origin.commit), verdict


def _values(run: RunFile, shared: set[str]) -> dict[str, dict[str, float | None]]:
    """Figures from different rows differ even where nothing has changed."""
    whole = {
        target: {name: each.value for name, each in arm.metrics.items()}
        for target, arm in read_result(run).targets.items()
    }
    if len(shared) == len(run.samples):
        return whole
    part = changes.values_on(run, shared)
    return {target: {name: part[target][name] for name in own} for target, own in whole.items()}


def _listed(run: RunFile) -> Iterator[str]:
    for name, rule in run.plan.policy.rules.items():
        if not rule.same_as and (run.plan.policy.metrics[name].kind != "composite" or rule.role != "shown"):
            yield name


def _sample_texts(old: RunFile, new: RunFile, dataset: changes.SampleChanges) -> Iterator[Difference]:
    """A run stores each prompt and check as it was filled in, so the first sample stands for the rest."""
    for target, ids in dataset.prompted_otherwise.items():
        texts = (changes.sent(run.samples[ids[0]], target) for run in (old, new))
        yield Difference(f"the prompt of {target}, {_as_in(ids)}", *texts)
    if ids := dataset.checked_otherwise:
        yield Difference(f"the checks, {_as_in(ids)}", *(_checks(run, ids[0]) for run in (old, new)))


def _as_in(ids: list[str]) -> str:
    return f"as in sample {ids[0]}" + (f" and {len(ids) - 1:,} more" if ids[1:] else "")


def _checks(run: RunFile, name: str) -> str:
    sample = run.samples[name]
    said = [f"{each.name}: {describe(each)}" if each.name else describe(each) for each in sample.assertions]
    said += [f"{name}: {each.criterion} (weight {each.weight:.3g})" for name, each in sample.rubric.items()]
    said += [
        name if answer is None else f"{name}: {as_text(answer)}" for name, answer in sample.answers.items()
    ]
    return "\n".join(filter(None, [*said, sample.side_by_side])) + "\n"


def _dataset_lines(dataset: changes.SampleChanges, old: RunFile, new: RunFile) -> Iterator[str]:
    """A sample that a quick try left out was neither added nor removed."""
    named = {
        "added": [] if old.plan.policy.quick_try else dataset.added,
        "removed": [] if new.plan.policy.quick_try else dataset.removed,
        "edited": dataset.edited,
    }
    named |= {f"with another output of {name}": ids for name, ids in dataset.answered_otherwise.items()}
    for how, ids in named.items():
        if ids:
            yield one_line(f"{figures.count(len(ids), 'sample')} {how}: {figures.joined(ids)}")


def _change_lines(key: str, old: Any, new: Any) -> Iterator[str]:
    texts = [x if isinstance(x, str) else msgspec.json.encode(x).decode() for x in (old, new)]
    if key.endswith(("digest", ".files", ".values", ".variables", ".identity")):
        yield one_line(f"{key.removesuffix('.digest')}: changed")
    elif all(len(text) <= 40 and "\n" not in text for text in texts):
        yield one_line(f"{key}: {texts[0]} → {texts[1]}")
    else:
        yield one_line(f"{key}:")
        before, after = ([] if text == ABSENT else text.splitlines() for text in texts)
        found = [line for line in difflib.unified_diff(before, after, n=1) if not line.startswith("@@")][2:]
        for line in found[:MOST_LINES]:
            colour = {"+": "green", "-": "red"}.get(line[0])
            yield "  " + click.style(clip(printable(f"{line[0]} {line[1:]}"), 400), fg=colour)
        if rest := found[MOST_LINES:]:
            yield f"  and {figures.count(len(rest), 'more line')}"


def _metric_rows(diff: RunDiff, old: RunFile, new: RunFile) -> Iterator[tuple[str, ...]]:
    for target, values in diff.metrics.items():
        for name, (first, second) in values.items():
            before, after = (run.plan.policy.metrics.get(name) for run in (old, new))
            metric, change = after or before, None
            assert metric
            if metric.purpose == "faults" and not (first or second):
                continue
            if first is not None and second is not None and before and before.unit == metric.unit:
                change = (second / first - 1 if first else None) if metric.relative else second - first
            shown = figures.value(before or metric, first), figures.value(metric, second)
            yield target, rules.label(metric), *shown, figures.change(metric, change)


def _moved(old: RunFile, new: RunFile, dataset: changes.SampleChanges) -> dict[str, Moved]:
    metric, edited = new.plan.policy.primary, set(dataset.edited)
    if metric.name not in old.plan.policy.metrics:
        metric = old.plan.policy.primary
    before, after, found = sample_means(old), sample_means(new), {}
    for target in new.plan.design.targets:
        moved = Moved(metric.name, [], [], 0)
        for name in (each for each in new.samples if each not in edited):
            first, second = (each.get(name, {}).get(target, {}).get(metric.name) for each in (before, after))
            if first is None or second is None:
                continue
            if first == second:
                moved.same += 1
            else:
                (moved.better if metric.sign * (second - first) > 0 else moved.worse).append(name)
        if moved.same or moved.better or moved.worse:
            found[target] = moved
    return found
