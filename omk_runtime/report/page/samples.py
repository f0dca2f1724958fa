"""A page must open quickly on 10,000 samples, so each is a small row for the list, and its texts apart."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from omk_policy.release.classes import NO_LABEL
from omk_runtime.core.ports import Failure
from omk_runtime.core.work import Output
from omk_runtime.metrics.readings import Graded, Observed, Reading, Unobserved, Use
from omk_runtime.plan.design import Scheme
from omk_runtime.plan.samples import Sample
from omk_runtime.report import figures, unobserved
from omk_runtime.report.page import checks
from omk_runtime.report.page.setup import shared_start
from omk_runtime.report.page.timeline import Step, formatted, last_said, reply_steps, sent_steps
from omk_runtime.report.samples import (
    AttemptView,
    Samples,
    StoredOutput,
    attempt_view,
    over_trials,
    preferences,
)
from omk_runtime.scoring import criteria
from omk_runtime.scoring.scheme import clip
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite.slices import LONGEST
from omk_runtime.suite.values import as_text
from omk_stats.records import Record

PREVIEW = 160  # characters of the input, in the list
PREAMBLE = 40  # a start that all inputs share is left out of the list if it is longer than this
SHORTEST = 64  # characters that are kept of any text
FAR_APART = 2  # points between two judges' scores that count as disagreement

MISSING = "missing"


class LabelPicks(Record, frozen=True):
    """Of a classifier."""

    metric: str
    expected: str
    picked: list[list[str]]  # by target, and then by trial


class ListRow(Record, frozen=True):
    id: str
    input: str
    values: list[dict[int, float]]  # by target, and then by the metric's place among the page's
    flags: list[list[str]]  # by target: what the list can be narrowed to
    slices: tuple[int, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()  # the columns that are short enough to group by
    picks: tuple[LabelPicks, ...] = ()
    cut: bool = False


class Check(Record, frozen=True):
    metric: str
    result: str  # "pass", "fail", "missing", a preference, or a value
    asks: str = ""
    reason: str = ""
    judge: str | None = None


class Trial(Record, frozen=True):
    """What one target gave, on one try of a sample."""

    steps: tuple[Step, ...] = ()
    checks: tuple[Check, ...] = ()
    facts: tuple[str, ...] = ()  # its time and cost, and how it ended
    problem: str = ""  # why there is no output
    attempts: tuple[AttemptView, ...] = ()


class Texts(Record, frozen=True):
    sent: list[Step]
    replies: list[list[Trial]]  # by target, and then by trial
    sent_to: dict[int, list[Step]] = {}  # by the place of each target that was sent something else
    fields: tuple[tuple[str, str], ...] = ()


class SampleReader:
    def __init__(self, run: RunFile, metrics: Sequence[str]) -> None:
        self._run, self._samples, self._policy = run, Samples(run), run.plan.policy
        self._places = {name: at for at, name in enumerate(metrics)}
        self._entries = {each.id: each for each in run.plan.design.samples}
        self.ranked = [each.id for each in self._samples.ranked(self._policy.primary)]
        inputs = [_own_input(each) for each in islice(run.samples.values(), 100)]
        shared = shared_start(inputs) if len({*inputs}) > 1 else ""
        self._preamble = shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]

    def read(self, name: str) -> tuple[ListRow, Texts]:
        sample, entry = self._run.samples[name], self._entries[name]
        scheme, stored = self._run.plan.design.schemes[entry.scheme], self._samples.stored(name)
        replies = [[self._reply(sample, scheme, each) for each in own] for own in stored.values()]
        columns = [(column, as_text(value).strip()) for column, value in sample.columns.items()]
        row = ListRow(
            name,
            self._preview(sample),
            values=[self._values(own) for own in stored.values()],
            flags=[sorted(_flags(*each)) for each in zip(stored.values(), replies, strict=True)],
            slices=entry.slices,
            labels=tuple(each for each in columns if len(each[1]) <= LONGEST),
            picks=tuple(self._picks(scheme, [*stored.values()])),
        )
        own = {at: sent_steps(sample.tasks[name]) for at, name in enumerate(stored) if name in sample.tasks}
        return row, Texts(sent_steps(sample.task), replies, own, tuple(_fields(sample)))

    def _preview(self, sample: Sample) -> str:
        text = _own_input(sample)
        if len(self._preamble) > PREAMBLE and text.startswith(self._preamble):
            text = "… " + text.removeprefix(self._preamble)
        return clip(" ".join(text[: 10 * PREVIEW].split()), PREVIEW)

    def _values(self, trials: Sequence[StoredOutput]) -> dict[int, float]:
        seen: dict[str, list[float | None]] = {}
        for graded in (each.graded for each in trials if each.graded):
            for name, value in self._samples.measure(graded)[0].items():
                if name in self._places:
                    seen.setdefault(name, []).append(value)
        means = {name: over_trials(self._policy.metrics[name], own) for name, own in seen.items()}
        return {self._places[name]: float(f"{x:.7g}") for name, x in means.items() if x is not None}

    def _picks(self, scheme: Scheme, stored: Sequence[Sequence[StoredOutput]]) -> Iterator[LabelPicks]:
        for each in scheme.measurements:
            metric = self._policy.metrics.get(each.metric)
            if metric and metric.figure and metric.source == metric.name:
                picked = [[x for trial in own for x in _picked(trial.graded, each.metric)] for own in stored]
                yield LabelPicks(each.metric, each.label, picked)

    def _reply(self, sample: Sample, scheme: Scheme, stored: StoredOutput) -> Trial:
        target, _, graded, delivery, answers = stored
        output = delivery.output if delivery else None
        cut_short = sample.is_conversation and not output  # so only its attempts show what was said
        names = self._samples.evaluator_names(sample) if answers else {}
        attempts = tuple(attempt_view(answer, names, cut_short) for answer in answers)
        if not any(each.text for each in attempts) and not any(
            isinstance(x.outcome, Failure) for x in answers
        ):
            attempts = ()  # they would say only that all went well
        if output is None:
            return Trial(problem=_problem(delivery.failure if delivery else None), attempts=attempts)
        found = [self._check(each, sample, scheme, output) for each in graded.readings] if graded else []
        found += _preferences(graded) if graded else ()
        return Trial(
            tuple(reply_steps(sample, output, target)),
            tuple(found),
            tuple(_facts(output, stored)),
            attempts=attempts,
        )

    def _check(self, reading: Reading, sample: Sample, scheme: Scheme, output: Output) -> Check:
        name, result = reading.evaluator, reading.result
        assertion = criteria(sample).get(name) if reading.judge is None else None
        if assertion:
            name = next(each.metric for each in scheme.criteria if each.id == reading.evaluator)
            asks = checks.asks(assertion)
        else:
            asks = sample.rubric[name].criterion if reading.judge and name in sample.rubric else ""
        if isinstance(result, Unobserved):
            why = ": ".join(filter(None, [unobserved.in_words(result.reason), result.note]))
            return Check(name, MISSING, asks, why, reading.judge)
        if assertion:
            return Check(
                name, "pass" if result.value else "fail", asks, checks.reason(assertion, result, output)
            )
        seen = self._samples.reading(reading, {})
        return Check(
            name, f"{seen.result} of 5" if reading.judge else seen.result, asks, seen.note, seen.judge
        )


def _own_input(sample: Sample) -> str:
    """Of a chat, the last that the user said."""
    given = sample.task.input
    is_chat = isinstance(given, list) and all(isinstance(each, dict) and "role" in each for each in given)
    return last_said(sample.task.messages) if is_chat else as_text(given)


def _fields(sample: Sample) -> Iterator[tuple[str, str]]:
    """The input is among them if a template or a target made something else of it."""
    task, given = sample.task, _own_input(sample)
    is_sent_as_it_is = given == last_said(task.messages) and task.body is None and not sample.tasks
    fields = [
        ("input", None if is_sent_as_it_is else given),
        ("expected", sample.expected),
        ("context", task.context),
        ("data", task.data),
        ("simulated user", sample.persona or None),
    ]
    columns = [(name, value) for name, value in sample.columns.items() if value != sample.persona]
    return ((name, formatted(value)) for name, value in (*fields, *columns) if value is not None)


def _facts(output: Output, stored: StoredOutput) -> Iterator[str]:
    use = (stored.graded and stored.graded.use) or Use()
    if output.stop != "finished":
        yield "cut off" if output.stop == "truncated" else output.stop.replace("-", " ")
    if use.latency_ms is not None:
        yield figures.latency(use.latency_ms)
    if use.cost_usd is not None:
        yield f"{figures.usd(use.cost_usd)} ({use.cost_basis})"
    if stored.is_reused:
        yield "reused"


def _problem(failure: Failure | None) -> str:
    if failure is None:
        return "the run stopped before this sample"
    return ": ".join(filter(None, [unobserved.in_words(f"call-{failure.cause}"), failure.message]))


def _preferences(graded: Graded) -> Iterator[Check]:
    for each in preferences(graded):
        was_observed = each.result in ("won", "lost", "tie", "flip") or ": picked " in each.name
        result = each.result if was_observed and each.result != "unobserved" else MISSING
        yield Check("side_by_side", result, each.name.removeprefix("side by side, "), each.note, each.judge)


def _picked(graded: Graded | None, metric: str) -> Iterator[str]:
    for each in graded.readings if graded else ():
        if each.evaluator == metric and isinstance(each.result, Observed):
            yield each.result.label or NO_LABEL


def _flags(trials: Sequence[StoredOutput], replies: Sequence[Trial]) -> set[str]:
    flags = set()
    for stored, reply in zip(trials, replies, strict=True):
        results = {each.result for each in reply.checks}
        flags |= results & {"fail", "flip", MISSING}
        if stored.delivery and stored.delivery.output:
            flags |= {stored.delivery.output.stop} & {"truncated", "refused"}
        else:
            flags.add(MISSING)
        if {"won", "lost"} <= results or (stored.graded and _judges_disagree(stored.graded)):
            flags.add("disputed")
    return flags


def _judges_disagree(graded: Graded) -> bool:
    scores: dict[str, list[float]] = {}
    for each in graded.readings:
        if each.judge is not None and isinstance(each.result, Observed):
            scores.setdefault(each.evaluator, []).append(each.result.value)
    return any(max(own) - min(own) >= FAR_APART for own in scores.values())


def fitted(texts: Texts, room: int, encode: Callable[[object], bytes]) -> tuple[bytes, bool]:
    """The texts whole; or else cut short; or else none of them. Also returns whether they were cut."""
    if len(data := encode(texts)) <= room:
        return data, False
    fields, limit = msgspec.to_builtins(texts), room
    while limit > SHORTEST:
        limit = max(limit // 3, SHORTEST)
        if len(data := encode(fields := _clipped(fields, limit))) <= room:
            return data, True
    return encode(Texts([], [[] for _ in texts.replies])), True


def _clipped(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _clipped(each, limit) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_clipped(each, limit) for each in value]
    return clip(value, limit) if isinstance(value, str) else value
