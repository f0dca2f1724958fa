"""One unit, from its target's first call to its last reading."""

from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import trio

from omk_runtime.core.answers import Keys, Recall
from omk_runtime.core.ports import Call, Failure, Reply
from omk_runtime.core.records import Answer, Coordinate, Delivery
from omk_runtime.core.supervisor import UNFINISHED, Block, Supervisor
from omk_runtime.core.work import Grader, Output, Producer, Question, Script
from omk_runtime.plan.samples import Sample
from omk_stats.design import Design, Scheme
from omk_stats.picks import planned
from omk_stats.readings import Fault, Reading, Unit, Unobserved
from omk_stats.records import fingerprint

ENDED_BADLY: tuple[Fault, ...] = ("refused", "truncated")


class Foreseen(NamedTuple):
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

    def __init__(self, at: Coordinate, sample: Sample, produce: Producer, grader: Grader, keys: Keys) -> None:
        self.at, self._sample, self._produce, self._grader = at, sample, produce, grader
        self._script = produce(sample)
        self._first = first = _advance(self._script, None)
        if isinstance(first, Output):
            first = Call("", fingerprint((sample.task.messages, first.text)), b"")
        self._root = keys.name(first, at.trial)

    def stand_beside(self, treatments: Sequence["Job"]) -> None:
        """Have their outputs judged against this one's. All of them must then run at once."""
        self._delivered = trio.Event()
        for job in treatments:
            job._control = self

    def foresee(
        self, recall: Recall, guess: Callable[[Call], Output] = lambda _: Output("")
    ) -> Iterator[Foreseen]:
        """Each call that can be known now, with its stored reply. `guess` stands in for an output."""
        keys = Keys(self._root)
        output = yield from self._foresee_output(recall, guess, keys)
        asked = [(each, False) for each in self._grader.ask(self._sample, output)]
        if control := self._control:
            theirs = _returned(control._foresee_output(recall, guess, Keys(control._root)))
            asked += [(each, True) for each in self._grader.compare(self._sample, theirs, output)]
        for question, compares in asked:
            stored, _ = recall.find(keys.name(question.call, question.replicate))
            replied = stored and isinstance(stored.outcome, Reply)
            yield Foreseen(question.call, stored if replied else None, evaluates=True, compares=compares)

    def _foresee_output(
        self, recall: Recall, guess: Callable[[Call], Output], keys: Keys
    ) -> Generator[Foreseen, None, Output]:
        script = self._produce(self._sample)
        step, key = _advance(script, None), self._root
        while isinstance(step, Call):
            stored, _ = recall.find(key)
            if stored and isinstance(stored.outcome, Reply):
                yield Foreseen(step, stored, evaluates=False)
                step = _advance(script, stored.outcome)
                key = keys.name(step) if isinstance(step, Call) else key
            else:
                yield Foreseen(step, None, evaluates=False)
                step = guess(step)
        return step

    def was_opened(self, recall: Recall) -> bool:
        """Whether an earlier pass of this run got as far as its target's first call."""
        return recall.own(self._root) is not None

    async def run(self, supervisor: Supervisor, block: Block, design: Design, scheme: Scheme) -> Unit:
        at, keys = self.at, Keys(self._root)
        result, faults = await self._deliver(supervisor, block, keys)
        if self._delivered is not None:
            self._result = result
            self._delivered.set()
        if isinstance(result, Failure):
            await supervisor.journal.write("outputs", at.sample, Delivery(at, failure=result))
            readings = _lost(design, scheme, _unobserved(result, f"target-{result.cause}"))
        else:
            await supervisor.journal.write("outputs", at.sample, Delivery(at, result))
            faults.update(fault for fault in ENDED_BADLY if fault == result.stop)
            readings = await self._grade(supervisor, block, keys, result)
        beside = await self._compare(supervisor, block, keys, design, result) if self._control else ()
        return Unit(at.target, at.sample, at.trial, tuple(readings), tuple(sorted(faults)), tuple(beside))

    async def _deliver(
        self, supervisor: Supervisor, block: Block, keys: Keys
    ) -> tuple[Output | Failure, set[Fault]]:
        at, step, key = self.at, self._first, self._root
        faults: set[Fault] = set()
        while isinstance(step, Call):
            answer = await supervisor.answer(at, key, step, block)
            faults.update(answer.faults)
            if isinstance(answer.outcome, Failure):
                return answer.outcome, faults
            step = _advance(self._script, answer.outcome)
            if isinstance(step, Call):
                at, key = Coordinate(at.target, at.sample, at.trial, at.step + 1), keys.name(step)
        return step, faults

    async def _grade(self, supervisor: Supervisor, block: Block, keys: Keys, output: Output) -> list[Reading]:
        readings = []
        if checked := self._grader.check(self._sample, output):
            source = fingerprint((output.text, output.stop, output.trace))
            readings = [Reading(each.evaluator, each.result, source=source) for each in checked]
        if questions := self._grader.ask(self._sample, output):
            readings += await self._ask(supervisor, block, keys, questions)
        return sorted(readings, key=_place)

    async def _compare(
        self, supervisor: Supervisor, block: Block, keys: Keys, design: Design, ours: Output | Failure
    ) -> Sequence[Reading]:
        assert self._control and self._control._delivered is not None
        await self._control._delivered.wait()
        theirs = self._control._result
        if isinstance(ours, Failure):
            lost = _unobserved(ours, f"target-{ours.cause}")
        elif isinstance(theirs, Failure):
            lost = _unobserved(theirs, f"control-{theirs.cause}")
        else:
            questions = self._grader.compare(self._sample, theirs, ours)
            return sorted(await self._ask(supervisor, block, keys, questions), key=_place)
        return [Reading(order, lost, member, n) for order, member, n in planned(design)]

    async def _ask(
        self, supervisor: Supervisor, block: Block, keys: Keys, questions: Sequence[Question]
    ) -> list[Reading]:
        readings = []

        async def ask(question: Question, key: str) -> None:
            evaluator, member, replicate = question[:3]
            at = Coordinate(self.at.target, self.at.sample, self.at.trial, 0, evaluator, member, replicate)
            outcome = (await supervisor.answer(at, key, question.call, block)).outcome
            if isinstance(outcome, Reply):
                result, source = question.read(outcome), fingerprint((outcome.text, outcome.stop))
            else:
                result, source = _unobserved(outcome, question.failure), ""
            readings.append(Reading(evaluator, result, member, replicate, source))

        await together([partial(ask, each, keys.name(each.call, each.replicate)) for each in questions])
        return readings


async def together(tasks: Sequence[Callable[[], Awaitable[None]]]) -> None:
    """Run `tasks` at once. The calling task runs the first itself, which saves starting one."""
    if len(tasks) == 1:
        return await tasks[0]()
    async with trio.open_nursery() as nursery:
        for task in tasks[1:]:
            nursery.start_soon(task)
        await tasks[0]()
    return None


def _advance(script: Script, reply: Reply | None) -> Call | Output:
    try:
        return next(script) if reply is None else script.send(reply)
    except StopIteration as done:
        output: Output = done.value
        return output


def _returned(steps: Generator[Foreseen, None, Output]) -> Output:
    try:
        while True:
            next(steps)
    except StopIteration as done:
        output: Output = done.value
        return output


def _place(reading: Reading) -> tuple[str, str, int]:
    return reading.evaluator, reading.member or "", reading.replicate


def _unobserved(failure: Failure, reason: str) -> Unobserved:
    if failure.cause in UNFINISHED:
        return Unobserved("not-started", f"call-{failure.cause}", censored=failure.cause == "censored")
    return Unobserved("evaluation-failed", reason, note=failure.message)


def _lost(design: Design, scheme: Scheme, result: Unobserved) -> list[Reading]:
    """Every reading of a unit that has no output."""
    return [Reading(criterion.id, result) for criterion in scheme.criteria] + [
        Reading(dimension.id, result, member, replicate)
        for dimension in scheme.dimensions
        for member in design.members
        for replicate in range(design.replicates)
    ]
