"""From a sample and an output to its readings, and to the calls that the rest of them take."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

from msgspec.structs import replace

from omk_runtime import providers
from omk_runtime.core.work import STAND_IN, Output, Question
from omk_runtime.metrics.readings import Observed, Reading, Unobserved
from omk_runtime.plan import Plan
from omk_runtime.plan.assertions import Assertion, Called, Custom, MeetsCriterion, SimilarityMin, listed
from omk_runtime.plan.metrics import Scorer, Similarity
from omk_runtime.plan.samples import Sample
from omk_runtime.scoring import checks, conversations, functions, measurements, similarity
from omk_runtime.scoring.fingerprint import is_first_release
from omk_runtime.scoring.judges import Judges
from omk_runtime.scoring.labels import Labels
from omk_runtime.scoring.scheme import criteria
from omk_runtime.scoring.subject import Conventions, Subject, attempt

_CalledMetric = Scorer | Similarity
_CALLED = frozenset(get_args(Called))


class Grader:
    """Grades by a plan. It is never told a target's name, so no judge can be."""

    def __init__(self, plan: Plan) -> None:
        self._judges = Judges(plan)
        self._metrics = {each.name: each for each in plan.design.metrics}
        self._embed = providers.caller(plan.judging.embeddings) if plan.judging.embeddings else None
        first_release = is_first_release(plan)
        labels = {name: Labels(each) for name, each in plan.design.labels.items()}
        self._conventions = Conventions(
            plan.policy.lenient_readings and not first_release, first_release, labels
        )

    def check(self, sample: Sample, output: Output) -> list[Reading]:
        subject = Subject(output, self._conventions)
        readings = [
            Reading(name, self._check(assertion, subject))
            for name, assertion in criteria(sample).items()
            if not isinstance(assertion, Called)
        ]
        for name, answer in sample.answers.items():
            if not isinstance(self._metrics[name], _CalledMetric):
                readings.append(Reading(name, measurements.measure(self._metrics[name], answer, subject)))
        return readings

    def ask(self, sample: Sample, output: Output) -> list[Question | Reading]:
        asked: list[Question | Reading] = []
        for name, ask, when_absent in self._calls(sample, output) if _may_call(sample) else ():
            found = attempt(ask, when_absent)
            asked.append(found if isinstance(found, Question) else Reading(name, found))
        if sample.rubric:
            asked += self._judges.on_rubric(sample, output)
        return asked

    def compare(self, sample: Sample, control: Output, treatment: Output) -> list[Question]:
        return list(self._judges.on_pair(sample, control, treatment))

    def _check(self, assertion: Assertion, whole: Subject) -> Observed | Unobserved:
        if assertion.turn is None:
            return checks.check(assertion, whole)
        check = partial(self._check_turn, assertion, whole.output)
        if isinstance(assertion.turn, int):
            return attempt(partial(check, assertion.turn), checks.failed)
        results = [check(at + 1) for at in range(len(whole.output.conversation) or 1)]
        return conversations.over_turns(results, every=assertion.turn == "every")

    def _check_turn(self, assertion: Assertion, output: Output, turn: int) -> Observed | Unobserved:
        return checks.check(assertion, Subject(conversations.reply_at(output, turn), self._conventions))

    def _calls(
        self, sample: Sample, output: Output
    ) -> Iterator[tuple[str, Callable[[], Question | Observed], Callable[[str], Observed | Unobserved]]]:
        for name, assertion in criteria(sample).items():
            if isinstance(assertion, Called):
                yield name, partial(self._ask_assertion, name, assertion, sample, output), checks.failed
        for name in sorted(sample.answers):
            if isinstance(metric := self._metrics[name], _CalledMetric):
                at_worst = partial(measurements.at_worst, metric, None)
                yield name, partial(self._ask_metric, metric, sample, output), at_worst

    def _ask_assertion(
        self, name: str, assertion: Called, sample: Sample, output: Output
    ) -> Question | Observed:
        assert not isinstance(assertion.turn, str)
        reads_a_part = assertion.turn or assertion.extract or assertion.pointer
        if output.conversation and isinstance(assertion, MeetsCriterion) and not reads_a_part:
            return self._judges.on_assertion(name, assertion, sample, Subject(output, self._conventions))
        sample = conversations.up_to(sample, output, assertion.turn)
        reply = conversations.reply_at(output, assertion.turn) if assertion.turn else output
        subject = self._part(replace(reply, conversation=()), assertion)
        if isinstance(assertion, Custom):
            return functions.ask_assertion(name, assertion, sample, subject.output)
        if not isinstance(assertion, SimilarityMin):
            return self._judges.on_assertion(name, assertion, sample, subject)

        def grade(cosine: float) -> Observed:
            return checks.observed(assertion, cosine >= assertion.threshold, f"cosine: {cosine:.3f}")

        assert self._embed
        return similarity.ask(name, self._embed, subject.text, listed(assertion.reference), grade)

    def _ask_metric(self, metric: _CalledMetric, sample: Sample, output: Output) -> Question | Observed:
        subject = self._part(output, metric)
        if isinstance(metric, Scorer):
            return functions.ask_scorer(metric, conversations.up_to(sample, output, None), subject.output)
        assert self._embed
        return similarity.ask(metric.name, self._embed, subject.text, sample.answers[metric.name], Observed)

    def _part(self, output: Output, reader: Called | _CalledMetric) -> Subject:
        """A stand-in has no parts, and its calls must be counted all the same."""
        whole = Subject(output, self._conventions)
        if output.stop != STAND_IN:
            return whole.part(reader.extract, reader.pointer)
        return Subject(Output(output.text or "x", retrieved=()), self._conventions)


def _may_call(sample: Sample) -> bool:
    return bool(sample.answers) or not _CALLED.isdisjoint(map(type, sample.assertions))
