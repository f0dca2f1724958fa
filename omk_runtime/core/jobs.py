"""One output may take many calls: its target's, and then its judges'. A job makes them, and grades it."""

from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import trio
from msgspec.structs import replace

from omk_runtime.core.answers import CallKeys, StoredAnswers, Validity
from omk_runtime.core.ports import Call, Failure, Reply
from omk_runtime.core.records import Answer, Coordinate, Delivery
from omk_runtime.core.supervisor import UNFINISHED, Block, Supervisor
from omk_runtime.core.tally import most_of, use_of
from omk_runtime.core.work import STAND_IN, Grading, Output, Producer, Question, Script, SlowCheck, UserFailed
from omk_runtime.metrics.readings import Fault, Graded, Observed, Reading, Unobserved, Use
from omk_runtime.metrics.side_by_side import planned
from omk_runtime.plan.design import Design, Scheme
from omk_runtime.plan.samples import Sample
from omk_stats.records import fingerprint

ENDED_BADLY: tuple[Fault, ...] = ("refused", "truncated", "empty", "bad-tool-call")


class PlannedCall(NamedTuple):
    call: Call
    stored: Answer | None
    evaluates: bool
    compares: bool = False  # it holds the control's output too


class Job:
    """One target's work on one sample and trial. Make jobs in the plan's order: `keys` numbers twins."""

    # Side by side, a treatment waits for its control's result.
    _control: "Job | None" = None
    _delivered: trio.Event | None = None
    _result: Output | Failure

    def __init__(
        self, at: Coordinate, sample: Sample, produce: Producer, grader: Grading, keys: CallKeys
    ) -> None:
        self.at, self._sample, self._produce, self._grader = at, sample, produce, grader
        self._script = produce(sample)
        self._first = first = _advance(self._script, None)
        assert not isinstance(first, Failure)
        if isinstance(first, Output):
            first = Call("", fingerprint((sample.task.messages, first.text)), b"")
        self._root = keys.name(first, at.trial)

    def set_as_control_of(self, treatments: Sequence["Job"]) -> None:
        """Have their outputs judged against this one's. This job must then run before or beside them."""
        self._delivered = trio.Event()
        for job in treatments:
            job._control = self

    def planned_calls(
        self, stored_answers: StoredAnswers, guess: Callable[[Call], Output] = lambda _: Output("")
    ) -> Iterator[PlannedCall]:
        """Each call that can be known now, with its stored reply. `guess` stands in for an output."""
        keys = CallKeys(self._root)
        output = yield from self._planned_output(stored_answers, guess, keys)
        if output is None:
            return
        try:
            found = self._grader.ask(self._sample, output)
        except SlowCheck:
            found = self._grader.ask(self._sample, replace(output, stop=STAND_IN))
        asked = [(each, False) for each in found if isinstance(each, Question)]
        if control := self._control:
            theirs = _returned(control._planned_output(stored_answers, guess, CallKeys(control._root)))
            if theirs:
                asked += [(each, True) for each in self._grader.compare(self._sample, theirs, output)]
        for question, compares in asked:
            key, valid = _key_of(question, keys, stored_answers), partial(_is_valid, question)
            stored = _stored_reply(stored_answers, key, question.call, None if question.again else valid)
            yield PlannedCall(question.call, stored, evaluates=True, compares=compares)
            if stored and question.again and _is_invalid(_read(question, stored.outcome)[0]):
                call = question.again()
                stored = _stored_reply(stored_answers, CallKeys(key).name(call), call, valid)
                yield PlannedCall(call, stored, evaluates=True, compares=compares)

    def _planned_output(
        self, stored_answers: StoredAnswers, guess: Callable[[Call], Output], keys: CallKeys
    ) -> Generator[PlannedCall, None, Output | None]:
        """None if a stored reply of the simulated user leaves nothing to grade."""
        script = self._produce(self._sample)
        step, key, guessed = _advance(script, None), self._root, None
        while isinstance(step, Call):
            stored = None if guessed else stored_answers.find(key, step, of_target=True)[0]
            if stored and isinstance(stored.outcome, Reply):
                yield PlannedCall(step, stored, evaluates=False)
                step = _advance(script, stored.outcome)
                key = keys.name(step) if isinstance(step, Call) else key
            else:  # a conversation goes on from a made-up reply, so that all its turns are counted
                yield PlannedCall(step, None, evaluates=False)
                guessed = guess(step)
                step = _advance(script, Reply(guessed.text or "x"))
        if isinstance(step, Failure):
            return None
        return replace(guessed, stop=STAND_IN, conversation=step.conversation) if guessed else step

    def was_opened(self, stored_answers: StoredAnswers) -> bool:
        """Whether an earlier pass of this run got as far as its target's first call."""
        return stored_answers.own(self._root) is not None

    async def run(self, supervisor: Supervisor, block: Block, design: Design, scheme: Scheme) -> Graded:
        at, keys = self.at, CallKeys(self._root)
        result, answers = await self._deliver(supervisor, block, keys)
        party = "user" if answers and answers[-1].at.by_user else "target"  # whose failure it would be
        answers = [answer for answer in answers if not answer.at.by_user]
        use, faults = use_of(answers), {fault for answer in answers for fault in answer.faults}
        most = most_of(answers)
        if party == "user" and isinstance(result, Failure):
            use, most = Use(), most or use  # half a conversation must not pass for a cheap one
            result = replace(result, message=f"the simulated user: {result.message}")
        if use and isinstance(result, Output):
            reported = use.cost_usd if use.cost_basis == "reported" else None
            result = replace(result, cost_usd=reported, latency_ms=use.latency_ms)
        if self._delivered is not None:
            self._result = result
            self._delivered.set()
        if isinstance(result, Failure):
            await supervisor.journal.write("outputs", at.sample, Delivery(at, failure=result))
            readings = _lost(design, scheme, _unobserved(result, f"{party}-{result.cause}"))
        else:
            await supervisor.journal.write("outputs", at.sample, Delivery(at, result))
            faults.update(fault for fault in ENDED_BADLY if fault == result.stop)
            readings = await self._grade(supervisor, block, keys, result)
        beside = await self._compare(supervisor, block, keys, design, result, party) if self._control else ()
        return Graded(
            *(at.target, at.sample, at.trial),
            readings=tuple(readings),
            faults=tuple(sorted(faults)),
            preferences=tuple(beside),
            use=use,
            most=most,
            delivered=isinstance(result, Output),
        )

    async def _deliver(
        self, supervisor: Supervisor, block: Block, keys: CallKeys
    ) -> tuple[Output | Failure, list[Answer]]:
        """The output or why there is none, and the last answer to each call that its script made."""
        at, step, key = self.at, self._first, self._root
        answers: list[Answer] = []
        while isinstance(step, Call):
            answers.append(await supervisor.answer(at, key, step, block))
            outcome = answers[-1].outcome
            if isinstance(outcome, Failure):
                return outcome, answers
            step = _advance(self._script, outcome)
            if isinstance(step, Call):
                at, key = replace(at, step=at.step + 1, by_user=step.by_user), keys.name(step)
        return step, answers

    async def _grade(
        self, supervisor: Supervisor, block: Block, keys: CallKeys, output: Output
    ) -> list[Reading]:
        def examine() -> list[Question | Reading]:
            return [*self._grader.check(self._sample, output), *self._grader.ask(self._sample, output)]

        try:
            found = examine()
        except SlowCheck:
            found = await trio.to_thread.run_sync(examine, limiter=supervisor.slow_checks)
        readings = [each for each in found if isinstance(each, Reading)]
        if readings:
            source = fingerprint((output.text, output.stop, output.trace, *output.conversation))
            readings = [Reading(each.evaluator, each.result, source=source) for each in readings]
        if questions := [each for each in found if isinstance(each, Question)]:
            readings += await self._ask(supervisor, block, keys, questions)
        return sorted(readings, key=_place)

    async def _compare(
        self,
        supervisor: Supervisor,
        block: Block,
        keys: CallKeys,
        design: Design,
        ours: Output | Failure,
        party: str,
    ) -> Sequence[Reading]:
        assert self._control and self._control._delivered is not None
        await self._control._delivered.wait()
        theirs = self._control._result
        if isinstance(ours, Failure):
            lost = _unobserved(ours, f"{party}-{ours.cause}")
        elif isinstance(theirs, Failure):
            lost = _unobserved(theirs, f"control-{theirs.cause}")
        else:
            questions = self._grader.compare(self._sample, theirs, ours)
            return sorted(await self._ask(supervisor, block, keys, questions), key=_place)
        return [Reading(order, lost, judge, n) for order, judge, n in planned(design)]

    async def _ask(
        self, supervisor: Supervisor, block: Block, keys: CallKeys, questions: Sequence[Question]
    ) -> list[Reading]:
        readings: list[Reading] = []

        async def ask(question: Question, key: str) -> None:
            evaluator, judge, repeat = question[:3]
            at = Coordinate(self.at.target, self.at.sample, self.at.trial, 0, evaluator, judge, repeat)
            result, source = await _settle(question, supervisor, at, key, block)
            readings.append(Reading(evaluator, result, judge, repeat, source))

        stored_answers = supervisor.stored_answers
        await together([partial(ask, each, _key_of(each, keys, stored_answers)) for each in questions])
        return readings


async def _settle(
    question: Question, supervisor: Supervisor, at: Coordinate, key: str, block: Block
) -> tuple[Observed | Unobserved, str]:
    """The reading and its source. A reply that is invalid is asked for once more."""
    valid = partial(_is_valid, question)
    first = await supervisor.answer(at, key, question.call, block, valid=None if question.again else valid)
    result, source = _read(question, first.outcome)
    if question.again is None or not _is_invalid(result):
        return result, source
    call = question.again()
    key = CallKeys(key).name(call)
    if not (supervisor.stored_answers.live or supervisor.stored_answers.holds(key, call)):
        return result, source  # as in a recording of omk 0.1.0
    outcome = (await supervisor.answer(at, key, call, block, optional=True, valid=valid)).outcome
    refused = isinstance(outcome, Failure) and outcome.cause == "rejected"
    return (result, source) if refused else _read(question, outcome)


def _key_of(question: Question, keys: CallKeys, stored_answers: StoredAnswers) -> str:
    """A replay that lacks the answer to today's call may hold that to the call which omk 0.1.0 made."""
    key = keys.name(question.call, question.repeat)
    if stored_answers.live or question.earlier is None:
        return key
    call = question.earlier()
    earlier = keys.name(call, question.repeat)
    return earlier if stored_answers.holds(earlier, call) and not stored_answers.holds(key, call) else key


def _stored_reply(
    stored_answers: StoredAnswers, key: str, call: Call, valid: Validity | None
) -> Answer | None:
    stored, _ = stored_answers.find(key, call, of_target=False, valid=valid)
    return stored if stored and isinstance(stored.outcome, Reply) else None


def _is_valid(question: Question, reply: Reply) -> bool:
    return not _is_invalid(question.read(reply))


def _is_invalid(result: Observed | Unobserved) -> bool:
    return isinstance(result, Unobserved) and result.status == "invalid"


def _read(question: Question, outcome: Reply | Failure) -> tuple[Observed | Unobserved, str]:
    if isinstance(outcome, Failure):
        return _unobserved(outcome, question.failure), ""
    return question.read(outcome), fingerprint((outcome.text, outcome.stop))


async def together(tasks: Sequence[Callable[[], Awaitable[None]]]) -> None:
    """Run `tasks` at once. The calling task runs the first itself, which saves starting one."""
    if len(tasks) == 1:
        return await tasks[0]()
    async with trio.open_nursery() as nursery:
        for task in tasks[1:]:
            nursery.start_soon(task)
        await tasks[0]()
    return None


def _advance(script: Script, reply: Reply | None) -> Call | Output | Failure:
    try:
        return next(script) if reply is None else script.send(reply)
    except StopIteration as done:
        output: Output = done.value
        return output
    except UserFailed as failed:
        return Failure("rejected", str(failed))


def _returned(steps: Generator[PlannedCall, None, Output | None]) -> Output | None:
    try:
        while True:
            next(steps)
    except StopIteration as done:
        output: Output | None = done.value
        return output


def _place(reading: Reading) -> tuple[str, str, int]:
    return reading.evaluator, reading.judge or "", reading.repeat


def _unobserved(failure: Failure, reason: str) -> Unobserved:
    if failure.cause in UNFINISHED:
        return Unobserved("not-started", f"call-{failure.cause}", censored=failure.cause == "censored")
    return Unobserved("evaluation-failed", reason, note=failure.message)


def _lost(design: Design, scheme: Scheme, result: Unobserved) -> list[Reading]:
    """Every reading of an output that never came."""
    names = [each.id for each in scheme.criteria] + [each.metric for each in scheme.measurements]
    return [Reading(name, result) for name in names] + [
        Reading(dimension.id, result, judge, repeat)
        for dimension in scheme.dimensions
        for judge in design.judges
        for repeat in range(design.repeats)
    ]
