"""From a sample and an output to its readings, and to the calls that the rest of them take."""

from collections.abc import Iterator
from functools import partial

import msgspec

from omk_runtime import providers, targets
from omk_runtime.core.ports import Reply
from omk_runtime.core.work import Output, Question
from omk_runtime.metrics.readings import Observed, Reading, Unobserved
from omk_runtime.plan import Plan
from omk_runtime.plan.assertions import AnswerRelevancy, Custom, Judged
from omk_runtime.plan.design import id_order
from omk_runtime.plan.samples import Sample
from omk_runtime.plan.targets import Code
from omk_runtime.scoring import prompts, side_by_side
from omk_runtime.scoring.checks import Subject, observed
from omk_runtime.scoring.replies import read_score
from omk_runtime.scoring.scheme import clip, criteria
from omk_stats.records import Record

_JUDGE_FAILED = "judge-provider-failure"
_Called = Judged | Custom


class Grader:
    """Grades by a plan. It is never told a target's name, so no judge can be."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._judging = plan, plan.judging
        self._judges = plan.design.judges
        self._repeats = plan.design.repeats
        self._lenient = plan.policy.lenient_readings
        self._callers = {judge: providers.caller(model) for judge, model in plan.judging.judges.items()}

    def check(self, sample: Sample, output: Output) -> list[Reading]:
        subject = Subject(output, absent_fails=self._lenient)
        return [
            Reading(name, subject.check(assertion))
            for name, assertion in criteria(sample).items()
            if not isinstance(assertion, _Called)
        ]

    def ask(self, sample: Sample, output: Output) -> list[Question]:
        questions = []
        for name, assertion in criteria(sample).items():
            if isinstance(assertion, Custom):
                questions.append(_ask_function(name, assertion, sample, output))
            elif isinstance(assertion, Judged):
                questions.append(self._ask_first_judge(name, assertion, sample, output))
        if sample.rubric:
            questions += self._ask_rubric(sample, output)
        return questions

    def compare(self, sample: Sample, control: Output, treatment: Output) -> list[Question]:
        return list(side_by_side.questions(self._plan, self._callers, sample, control, treatment))

    def _ask_first_judge(self, name: str, assertion: Judged, sample: Sample, output: Output) -> Question:
        judge = self._judges[0]  # the design's order is sealed; a mapping's is not
        model = self._judging.judges[judge]
        if isinstance(assertion, AnswerRelevancy):
            given = prompts.transcript(sample.task.messages)
        else:
            given = assertion.reference or sample.task.context or ""

        def read(reply: Reply) -> Observed | Unobserved:
            result = read_score(reply, model, rubric=False, wrapped=self._lenient)
            if isinstance(result, Unobserved):
                return result
            return observed(assertion, result.value >= assertion.threshold, result.note, result.value)

        call = self._callers[judge](prompts.PROMPTS[assertion.type].messages([given], output.text))
        return Question(name, None, 0, call, read, _JUDGE_FAILED)

    def _ask_rubric(self, sample: Sample, output: Output) -> Iterator[Question]:
        prompt = prompts.PROMPTS[prompts.rubric_prompt(self._judging.length_debias)]
        task = prompts.transcript(sample.task.messages)
        trace = prompts.summary(output.trace) if self._judging.trace and output.trace else ""
        for name in sorted(sample.rubric, key=id_order):
            messages = prompt.messages([task, sample.rubric[name].criterion], output.text, trace)
            for judge in self._judges:
                call = self._callers[judge](messages)
                model = self._judging.judges[judge]
                read = partial(read_score, judge=model, rubric=True, wrapped=self._lenient)
                for repeat in range(self._repeats):
                    yield Question(name, judge, repeat, call, read, _JUDGE_FAILED)


class _Result(Record, frozen=True):
    passed: bool = msgspec.field(name="pass")
    message: str | None = None


_decode_result = msgspec.json.Decoder(bool | _Result).decode


def _ask_function(name: str, assertion: Custom, sample: Sample, output: Output) -> Question:
    def read(reply: Reply) -> Observed | Unobserved:
        try:
            result = _decode_result(reply.text)
        except msgspec.DecodeError:
            wanted = 'return a bool, or {"pass": bool, "message": text}'
            note = f"{assertion.fn} returned {clip(reply.text, 200)}; {wanted}"
            return Unobserved("evaluation-failed", "custom-result-malformed", note=note)
        if isinstance(result, bool):
            return observed(assertion, result, "")
        return observed(assertion, result.passed, result.message or "")

    row = {
        "id": sample.id,
        "input": sample.task.input,
        "prompt": prompts.transcript(sample.task.messages),
        "context": sample.task.context,
        "expected": sample.expected,
        "columns": sample.columns,
    }
    # `weight` and `not` are omk's to apply, so a change to either reuses the function's stored results.
    fields = {
        key: getattr(assertion, key) for key in ("type", "fn", "value", "values", "reference", "threshold")
    }
    call = targets.function_call(Code(assertion.fn, assertion.digest), [output.text, row, fields])
    return Question(name, None, 0, call, read, "custom-function-failure")
