"""The view of one sample: every output, reading and attempt behind its scores."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from omk_runtime.core.ports import Failure, Trace
from omk_runtime.core.records import Answer, Delivery, Scored
from omk_runtime.evaluators import criteria, describe
from omk_runtime.evaluators.prompts import transcript
from omk_runtime.report import side_by_side
from omk_runtime.store.runfile import RunFile
from omk_stats.design import Design
from omk_stats.numbers import mean, round4
from omk_stats.readings import Observed, Reading, Unit
from omk_stats.records import Record

Scores = list[float | None]  # one sample's mean over its trials, for each target in the plan's order


class Use(msgspec.Struct, gc=False):
    """What a target's own calls took for one output. A reused answer counts as it did when it was made."""

    cost_usd: float | None = None
    cost_basis: str | None = None  # "estimated" if any part is
    latency_ms: float | None = None
    reused: bool = False
    replies: int = 0
    delivered: bool = False

    def add(self, answer: Answer) -> None:
        reply = answer.outcome
        self.delivered = not isinstance(reply, Failure)
        if isinstance(reply, Failure):
            return
        reported, usd = reply.usage.cost_usd, reply.usage.usd
        if usd is None or (self.replies and self.cost_usd is None):
            self.cost_usd = self.cost_basis = None
        else:
            self.cost_usd = round((self.cost_usd or 0) + usd, 12)
            self.cost_basis = "estimated" if reported is None else self.cost_basis or "reported"
        if reply.latency_ms is not None:
            self.latency_ms = round((self.latency_ms or 0) + reply.latency_ms, 1)
        self.reused |= answer.reused
        self.replies += 1


class ReadingView(Record, frozen=True):
    name: str  # the assertion in words, or the dimension
    result: str  # "pass", "fail", a judge's score or preference, or the status of what was not observed
    note: str = ""
    judge: str | None = None


class AttemptView(Record, frozen=True):
    party: str  # "target", or the evaluator that called
    outcome: str
    text: str = ""  # why it failed, or an evaluator's reply
    latency_ms: float | None = None
    reused: bool = False


class UnitView(msgspec.Struct, frozen=True):
    target: str
    trial: int
    status: str  # how the output ended, or why there is none
    score: float | None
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


class SampleView(msgspec.Struct, frozen=True):
    id: str
    input: str
    expected: Any
    columns: dict[str, Any]
    scores: Scores
    units: list[UnitView]  # every planned one, by target and then trial
    win_rates: Scores  # empty unless side by side


class Ranked(NamedTuple):
    change: float | None  # of the treatment that fares worst
    id: str
    scores: Scores


def ranking(run: RunFile) -> list[Ranked]:
    """Every sample: the worst regression first, and among equals the lowest score."""
    design = run.plan.design
    seen: dict[tuple[str, str], list[float]] = {}
    for scored in run.units():
        if (score := _score(scored)) is not None:
            seen.setdefault((scored.unit.sample, scored.unit.target), []).append(score)
    ranked = []
    unread = run.unread()
    for case in (case for case in design.cases if case.id not in unread):
        old, *new = scores = [_mean(seen.get((case.id, target), [])) for target in design.targets]
        changes = [round4(each - old) for each in new if each is not None and old is not None]
        ranked.append(Ranked(min(changes, default=None), case.id, scores))
    return sorted(ranked, key=lambda each: (each.change or 0, each.scores[-1] or 0))


class Samples:
    """Reads a run one sample at a time."""

    def __init__(self, run: RunFile) -> None:
        self._run = run

    def __iter__(self) -> Iterator[SampleView]:
        unread = self._run.unread()
        return (self[name] for name in self._run.samples if name not in unread)

    def __getitem__(self, name: str) -> SampleView:
        sample, design = self._run.samples[name], self._run.plan.design
        names = {key: describe(assertion) for key, assertion in criteria(sample).items()}
        names |= side_by_side.NAMES if design.side_by_side else {}
        scored = {(each.unit.target, each.unit.trial): each for each in self._run.units(name)}
        outputs = {(each.at.target, each.at.trial): each for each in self._run.outputs(name)}
        answers: dict[tuple[str, int], list[Answer]] = {}
        for answer in self._run.answers(name):
            answers.setdefault((answer.at.target, answer.at.trial), []).append(answer)
        units: list[UnitView] = []
        scores, rates = [], []
        for target in design.targets:
            places = [(target, trial) for trial in range(design.trials)]
            own = [
                _unit(*at, scored.get(at), outputs.get(at), answers.get(at, []), names, design)
                for at in places
            ]
            scores.append(_mean([unit.score for unit in own if unit.score is not None]))
            rates.append(_mean([unit.win_rate for unit in own if unit.win_rate is not None]))
            units += own
        prompt = transcript(sample.task.messages)
        return SampleView(
            name, prompt, sample.expected, sample.columns, scores, units, rates * design.side_by_side
        )


def _mean(scores: list[float]) -> float | None:
    return round4(mean(scores)) if scores else None


def _score(scored: Scored | None) -> float | None:
    return scored.rows.composite.score if scored and scored.rows.composite else None


def _unit(
    target: str,
    trial: int,
    scored: Scored | None,
    delivery: Delivery | None,
    answers: list[Answer],
    names: dict[str, str],
    design: Design,
) -> UnitView:
    output, failure = (delivery.output, delivery.failure) if delivery else (None, None)
    use = Use()
    for answer in answers:
        if answer.at.evaluator is None:
            use.add(answer)
    return UnitView(
        target,
        trial,
        status=output.stop if output else failure.cause if failure else "not-started",
        score=_score(scored),
        layers=scored.rows.composite.layers if scored and scored.rows.composite else {},
        dimensions={row.dimension: row.consensus for row in scored.rows.ensemble} if scored else {},
        output=output.text if output else None,
        error=failure.message if failure else None,
        cost_usd=use.cost_usd,
        cost_basis=use.cost_basis,
        latency_ms=use.latency_ms,
        reused=use.reused,
        readings=[*(_reading(each, names) for each in scored.unit.readings), *_preferences(scored.unit)]
        if scored and output
        else [],
        win_rate=side_by_side.unit_rate(scored.unit, design) if scored else None,
        trace=output.trace
        if output and output.trace and output.trace.tool_calls + output.trace.turns
        else None,
        attempts=[_attempt(answer, names) for answer in answers],
    )


def _reading(reading: Reading, names: dict[str, str]) -> ReadingView:
    name, result = names.get(reading.evaluator, reading.evaluator), reading.result
    if not isinstance(result, Observed):
        return ReadingView(name, result.status, _joined(result.reason, result.note), reading.member)
    if reading.member is not None:
        return ReadingView(name, str(result.value), result.note, reading.member)
    note = _joined(f"judged {result.score}" if result.score else "", result.note)
    return ReadingView(name, "pass" if result.value else "fail", note)


def _preferences(unit: Unit) -> Iterator[ReadingView]:
    for reading, name, outcome in side_by_side.picks(unit):
        seen = _reading(reading, side_by_side.NAMES)
        yield ReadingView(name, outcome, seen.note, seen.judge) if name else seen


def _attempt(answer: Answer, names: dict[str, str]) -> AttemptView:
    at, outcome = answer.at, answer.outcome
    party = "target" if at.evaluator is None else _joined(names.get(at.evaluator, at.evaluator), at.member)
    if isinstance(outcome, Failure):
        return AttemptView(party, outcome.cause, outcome.message, reused=answer.reused)
    text = "" if at.evaluator is None else outcome.text
    return AttemptView(party, outcome.stop, text, outcome.latency_ms, answer.reused)


def _joined(*parts: str | None) -> str:
    return ": ".join(filter(None, parts))
