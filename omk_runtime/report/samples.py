"""A figure is believed once its samples can be read. This is one: every output, reading and attempt."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from omk_policy.release import Metric
from omk_policy.release.policy import SIDE_BY_SIDE
from omk_runtime.analysis.metric_values import chance_of_passing
from omk_runtime.core.ports import Failure, Trace
from omk_runtime.core.records import Answer, Delivery
from omk_runtime.metrics import Measurer
from omk_runtime.metrics.readings import Graded, Observed, Reading, Use
from omk_runtime.metrics.scores import Score
from omk_runtime.plan.models import Attachment
from omk_runtime.plan.samples import Passage, Sample
from omk_runtime.report import figures, picks
from omk_runtime.scoring import criteria, describe
from omk_runtime.scoring.conversations import messages_after_prompt
from omk_runtime.scoring.prompts import transcript
from omk_runtime.store.runfile import RunFile
from omk_stats.estimate import finite
from omk_stats.numbers import mean
from omk_stats.records import Record

Means = list[float | None]  # one sample's mean over its trials, for each target in the plan's order


class ReadingView(Record, frozen=True):
    name: str  # the assertion in words, or the dimension
    result: str  # "pass", "fail", a score, a preference, or the status of what was not observed
    note: str = ""
    judge: str | None = None


class AttemptView(Record, frozen=True):
    party: str  # "target", "simulated user", or the evaluator that called
    outcome: str
    text: str = ""  # why it failed, or an evaluator's reply
    latency_ms: float | None = None
    reused: bool = False


class MessageView(Record, frozen=True):
    role: str
    content: str
    attachments: tuple[Attachment, ...] = ()


class OutputView(msgspec.Struct, frozen=True):
    target: str
    trial: int
    status: str  # how the output ended, or why there is none
    score: float | None  # its value of the primary
    metrics: dict[str, float | None]  # those that apply to it
    layers: dict[str, float | None]
    dimensions: dict[str, float | None]
    output: str | None
    error: str | None
    cost_usd: float | None
    cost_basis: str | None
    latency_ms: float | None
    reused: bool
    readings: list[ReadingView]
    trace: Trace | None
    attempts: list[AttemptView]
    win_rate: float | None  # side by side, over the judges
    retrieved: tuple[Passage, ...] | None
    conversation: list[MessageView]  # all that follows the input, if there is more than one reply to come


class SampleView(msgspec.Struct, frozen=True):
    id: str
    input: str
    expected: Any
    columns: dict[str, Any]
    scores: Means  # of the primary
    outputs: list[OutputView] = msgspec.field(name="units")  # every planned one, by target and then trial
    win_rates: Means = []  # empty unless side by side
    attachments: tuple[Attachment, ...] = ()  # of the input


class StoredOutput(NamedTuple):
    """All that is stored of one planned output."""

    target: str
    trial: int
    graded: Graded | None
    delivery: Delivery | None
    answers: list[Answer]

    @property
    def is_reused(self) -> bool:
        """Whether another run paid for any of the target's own answers."""
        return any(each.reused for each in self.answers if each.at.evaluator is None and not each.at.by_user)


class Ranked(NamedTuple):
    gain: float | None  # of the treatment that fares worst; a loss is negative
    id: str
    means: Means


class Samples:
    """Reads a run one sample at a time."""

    def __init__(self, run: RunFile) -> None:
        self._run, self._measurer = run, Measurer(run.plan.design, run.plan.policy)
        self._schemes = {each.id: each.scheme for each in run.plan.design.samples}

    def __iter__(self) -> Iterator[SampleView]:
        unread = self._run.unread()
        return (self[name] for name in self._run.samples if name not in unread)

    def __getitem__(self, name: str) -> SampleView:
        sample, design = self._run.samples[name], self._run.plan.design
        names, stored = self.evaluator_names(sample), self.stored(name)
        outputs: list[OutputView] = []
        scores, rates = [], []
        for target in design.targets:
            own = [self._output(sample, each, names) for each in stored[target]]
            scores.append(over_trials(self._run.plan.policy.primary, [each.score for each in own]))
            rates.append(_mean([each.win_rate for each in own]))
            outputs += own
        prompt = transcript(sample.task.messages)
        return SampleView(
            name,
            prompt,
            sample.expected,
            sample.columns,
            scores,
            outputs,
            rates if design.side_by_side else [],
            tuple(each for message in sample.task.messages for each in message.attachments),
        )

    def stored(self, name: str) -> dict[str, list[StoredOutput]]:
        """By target, and then by trial."""
        design = self._run.plan.design
        graded = {(each.graded.target, each.graded.trial): each.graded for each in self._run.graded(name)}
        delivered = {(each.at.target, each.at.trial): each for each in self._run.outputs(name)}
        answers: dict[tuple[str, int], list[Answer]] = {}
        for answer in self._run.answers(name):
            answers.setdefault((answer.at.target, answer.at.trial), []).append(answer)

        def of(target: str, trial: int) -> StoredOutput:
            at = target, trial
            return StoredOutput(*at, graded.get(at), delivered.get(at), answers.get(at, []))

        return {target: [of(target, trial) for trial in range(design.trials)] for target in design.targets}

    def evaluator_names(self, sample: Sample) -> dict[str, str]:
        names = picks.NAMES if self._run.plan.design.side_by_side else {}
        return names | {key: _joined(each.name, describe(each)) for key, each in criteria(sample).items()}

    def ranked(self, metric: Metric) -> list[Ranked]:
        """Every sample by one metric: the worst loss first, and among equals the worst value."""
        seen: dict[tuple[str, str], list[float | None]] = {}
        for graded in (each.graded for each in self._run.graded()):
            seen.setdefault((graded.sample, graded.target), []).append(
                self.measure(graded)[0].get(metric.name)
            )
        ranked, unread = [], self._run.unread()
        for name in (each for each in self._schemes if each not in unread):
            old, *new = means = [
                over_trials(metric, seen.get((name, target), [])) for target in self._run.plan.design.targets
            ]
            gains = [
                round(metric.sign * (each - old), 9) for each in new if each is not None and old is not None
            ]
            ranked.append(Ranked(min(gains, default=None), name, means))
        return sorted(ranked, key=lambda each: (each.gain or 0, metric.sign * (each.means[-1] or 0)))

    def measure(self, graded: Graded) -> tuple[dict[str, float | None], Score]:
        scored = self._measurer.score(graded, self._schemes[graded.sample])
        values = self._measurer.own_values(scored)
        return {name: x and finite(x) for name, x in values.items()}, scored.scores.seen

    def reading(self, reading: Reading, names: dict[str, str]) -> ReadingView:
        view, result = _reading(reading, names), reading.result
        if self._measurer.scorer.is_measurement(reading) and isinstance(result, Observed):
            metric = self._run.plan.policy.metrics.get(reading.evaluator)
            if metric and not metric.figure:  # a classifier is right or wrong
                return ReadingView(view.name, figures.value(metric, result.value), result.note)
        return view

    def _output(self, sample: Sample, stored: StoredOutput, names: dict[str, str]) -> OutputView:
        target, trial, graded, delivery, answers = stored
        output, failure = (delivery.output, delivery.failure) if delivery else (None, None)
        metrics, score = self.measure(graded) if graded else ({}, Score(None, {}, {}))
        use, readings = (graded and graded.use) or Use(), []
        if graded and output:
            # A wrong label fails the reading of every label's metric, but counts only in those it concerns.
            declared = self._run.plan.policy.metrics
            others = {name for name, each in declared.items() if each.label and name not in metrics}
            own = (each for each in graded.readings if each.evaluator not in others)
            readings = [*(self.reading(each, names) for each in own), *preferences(graded)]
        trace = output.trace if output else None
        said = messages_after_prompt(sample, output) if output else ()
        cut_short = sample.is_conversation and not output  # so only its attempts show what was said
        return OutputView(
            target,
            trial,
            status=output.stop if output else failure.cause if failure else "not-started",
            score=metrics.get(self._run.plan.policy.primary.name),
            metrics=metrics,
            layers=score.layers,
            dimensions={name: each.consensus for name, each in score.dimensions.items()},
            output=output.text if output else None,
            error=failure.message if failure else None,
            cost_usd=None if use.cost_usd is None else round(use.cost_usd, 12),
            cost_basis=use.cost_basis,
            latency_ms=None if use.latency_ms is None else round(use.latency_ms, 1),
            reused=stored.is_reused,
            readings=readings,
            trace=trace if trace and (trace.tool_calls or trace.turns) else None,
            attempts=[attempt_view(answer, names, cut_short) for answer in answers],
            win_rate=metrics.get(SIDE_BY_SIDE) if graded and graded.preferences else None,
            retrieved=output.retrieved if output else None,
            conversation=[MessageView(each.role, each.content, each.attachments) for each in said],
        )


def over_trials(metric: Metric, values: list[float | None]) -> float | None:
    if not metric.passes:
        return _mean(values)
    seen = [each for each in values if each is not None]
    return finite(chance_of_passing(metric, round(sum(seen)), len(seen)))


def _mean(values: list[float | None]) -> float | None:
    seen = [each for each in values if each is not None]
    return finite(mean(seen)) if seen else None


def _reading(reading: Reading, names: dict[str, str]) -> ReadingView:
    name, result = names.get(reading.evaluator, reading.evaluator), reading.result
    if not isinstance(result, Observed):
        return ReadingView(name, result.status, _joined(result.reason, result.note), reading.judge)
    if reading.judge is not None:
        return ReadingView(name, str(result.value), result.note, reading.judge)
    note = _joined(f"judged {result.score}" if result.score else "", result.note)
    return ReadingView(name, "pass" if result.value else "fail", note)


def preferences(graded: Graded) -> Iterator[ReadingView]:
    for reading, name, outcome in picks.picks(graded):
        seen = _reading(reading, picks.NAMES)
        yield ReadingView(name, outcome, seen.note, seen.judge) if name else seen


def attempt_view(answer: Answer, names: dict[str, str], with_text: bool) -> AttemptView:
    at, outcome = answer.at, answer.outcome
    party = "target" if at.evaluator is None else _joined(names.get(at.evaluator, at.evaluator), at.judge)
    if at.by_user:
        party = "simulated user"
    if isinstance(outcome, Failure):
        return AttemptView(party, outcome.cause, outcome.message, reused=answer.reused)
    text = outcome.text if with_text or at.evaluator is not None else ""
    return AttemptView(party, outcome.stop, text, outcome.latency_ms, answer.reused)


def _joined(*parts: str | None) -> str:
    return ": ".join(filter(None, parts))
