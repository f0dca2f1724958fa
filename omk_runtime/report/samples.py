"""The view of one sample: every output, reading and attempt behind its scores."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec

from omk_runtime.core.ports import Failure, Trace
from omk_runtime.core.records import Answer, Delivery, Scored
from omk_runtime.evaluators import criteria, describe
from omk_runtime.evaluators.prompts import transcript
from omk_runtime.store.runfile import RunFile
from omk_stats.numbers import mean, round4
from omk_stats.readings import Observed, Reading
from omk_stats.records import Record

T = TypeVar("T")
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
        reported = reply.usage.cost_usd
        usd = reply.usage.estimated_usd if reported is None else reported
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
    result: str  # "pass", "fail", a judge's score, or the status of what was not observed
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


class SampleView(msgspec.Struct, frozen=True):
    id: str
    input: str
    expected: Any
    columns: dict[str, Any]
    scores: Scores
    units: list[UnitView]  # every planned one, by target and then trial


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
    for case in design.cases:
        old, *new = scores = [_mean(seen.get((case.id, target), [])) for target in design.targets]
        changes = [round4(each - old) for each in new if each is not None and old is not None]
        ranked.append(Ranked(min(changes, default=None), case.id, scores))
    return sorted(ranked, key=lambda each: (each.change or 0, each.scores[-1] or 0))


class Samples:
    """Reads a run one sample at a time."""

    def __init__(self, run: RunFile) -> None:
        self._run = run
        self._places: dict[str, dict[str, list[int]]] = {}
        if run.conclusion() is None:  # a killed run has no index, and a scan for each sample is quadratic
            for table in ("units", "outputs", "answers"):
                places = self._places[table] = {}
                for row, _checked in zip(run.rows(table), run.read(table, msgspec.Raw), strict=True):
                    places.setdefault(row.name.decode(), []).append(row.seq)

    def __iter__(self) -> Iterator[SampleView]:
        return (self[name] for name in self._run.samples)

    def __getitem__(self, name: str) -> SampleView:
        sample, design = self._run.samples[name], self._run.plan.design
        names = {key: describe(assertion) for key, assertion in criteria(sample).items()}
        scored = {(each.unit.target, each.unit.trial): each for each in self._read("units", Scored, name)}
        outputs = {(each.at.target, each.at.trial): each for each in self._read("outputs", Delivery, name)}
        answers: dict[tuple[str, int], list[Answer]] = {}
        for answer in self._read("answers", Answer, name):
            answers.setdefault((answer.at.target, answer.at.trial), []).append(answer)
        units: list[UnitView] = []
        scores = []
        for target in design.targets:
            places = [(target, trial) for trial in range(design.trials)]
            own = [_unit(*at, scored.get(at), outputs.get(at), answers.get(at, []), names) for at in places]
            scores.append(_mean([unit.score for unit in own if unit.score is not None]))
            units += own
        prompt = transcript(sample.task.messages)
        return SampleView(name, prompt, sample.expected, sample.columns, scores, units)

    def _read(self, table: str, kind: type[T], name: str) -> Iterator[T]:
        if not self._places:
            return self._run.read(table, kind, name)
        rows = (self._run.row(table, seq) for seq in self._places[table].get(name, ()))
        return (msgspec.json.decode(row.body, type=kind) for row in rows)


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
        readings=[_reading(each, names) for each in scored.unit.readings] if scored and output else [],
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


def _attempt(answer: Answer, names: dict[str, str]) -> AttemptView:
    at, outcome = answer.at, answer.outcome
    party = "target" if at.evaluator is None else _joined(names.get(at.evaluator, at.evaluator), at.member)
    if isinstance(outcome, Failure):
        return AttemptView(party, outcome.cause, outcome.message, reused=answer.reused)
    text = "" if at.evaluator is None else outcome.text
    return AttemptView(party, outcome.stop, text, outcome.latency_ms, answer.reused)


def _joined(*parts: str | None) -> str:
    return ": ".join(filter(None, parts))
