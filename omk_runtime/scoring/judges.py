"""What a plan's judges are asked. A judge is never told a target's name."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from omk_runtime import providers
from omk_runtime.core.ports import Reply
from omk_runtime.core.work import Output, Question
from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.metrics.side_by_side import ORDERS, planned
from omk_runtime.plan import Plan
from omk_runtime.plan import assertions as a
from omk_runtime.plan.design import id_order
from omk_runtime.plan.models import Message
from omk_runtime.plan.samples import Passage, Rubric, Sample
from omk_runtime.scoring import conversations, criterion_prompts, prompts, side_by_side, strict_json, traces
from omk_runtime.scoring.checks import observed
from omk_runtime.scoring.fingerprint import is_first_release
from omk_runtime.scoring.replies import PASS, SCORE, WINNER, Extent, Grade, read_reply
from omk_runtime.scoring.subject import Subject, missing


class Judges:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._judging = plan, plan.judging
        self._callers = {judge: providers.caller(model) for judge, model in plan.judging.judges.items()}
        self._guarded, self._first_release = plan.policy.lenient_readings, is_first_release(plan)

    def on_assertion(self, name: str, assertion: a.Judged, sample: Sample, subject: Subject) -> Question:
        """The first judge's to answer. Call it within `attempt`."""
        if isinstance(assertion, a.MeetsCriterion):
            references = a.listed(assertion.reference or ())
            criterion = Rubric(assertion.criterion, 1, references, assertion.prompt, assertion.examples)
            trace = traces.shown(self._plan, subject.output.trace)
            shown = conversations.as_judged(sample, subject.output)
            grade, messages = PASS, self._by_criterion(criterion, sample, shown, trace, pass_or_fail=True)
            messages = _completed(messages, sample, subject.output)
        else:
            given, shown = _material(assertion, sample, subject)
            grade, messages = SCORE, prompts.PROMPTS[assertion.type].messages([given], shown)
            if isinstance(assertion, a.AnswerRelevancy):  # the others are not shown the task
                messages = _completed(messages, sample, subject.output)
        judge = self._plan.design.judges[0]  # the design's order is sealed; a mapping's is not
        asked = self._question(name, judge, messages, grade, [shown], strictly="braces")

        def read(reply: Reply) -> Observed | Unobserved:
            result = asked.read(reply)
            if isinstance(result, Unobserved):
                return result
            if isinstance(assertion, a.MeetsCriterion):
                return observed(assertion, bool(result.value), result.note)
            return observed(assertion, result.value >= assertion.threshold, result.note, int(result.value))

        return asked._replace(judge=None, read=read)

    def on_rubric(self, sample: Sample, output: Output) -> Iterator[Question]:
        trace, shown = traces.shown(self._plan, output.trace), conversations.as_judged(sample, output)
        for name in sorted(sample.rubric, key=id_order):
            messages = _completed(
                self._by_criterion(sample.rubric[name], sample, shown, trace), sample, output
            )
            earlier = self._as_first_release_asked(sample.rubric[name], sample, output)
            for judge in self._plan.design.judges:
                asked = self._question(name, judge, messages, SCORE, [shown])
                asked = asked._replace(earlier=partial(self._callers[judge], earlier) if earlier else None)
                yield from (asked._replace(repeat=n) for n in range(self._plan.design.repeats))

    def on_pair(self, sample: Sample, control: Output, treatment: Output) -> Iterator[Question]:
        pair = conversations.as_judged(sample, control), conversations.as_judged(sample, treatment)
        shown = {
            order: side_by_side.messages(sample, *texts, length_debias=self._judging.length_debias)
            for order, texts in zip(ORDERS, (pair, pair[::-1]), strict=True)
        }
        for order, judge, repeat in planned(self._plan.design):
            messages = _completed(shown[order], sample, treatment)
            yield self._question(order, judge, messages, WINNER, pair)._replace(repeat=repeat)

    def _by_criterion(
        self, criterion: Rubric, sample: Sample, output: str, trace: str, *, pass_or_fail: bool = False
    ) -> tuple[Message, ...]:
        prompt = criterion_prompts.prompt_for(
            criterion,
            pass_or_fail=pass_or_fail,
            length_debias=self._judging.length_debias,
            whole_trace=self._guarded,
        )
        given = [prompts.transcript(sample.task.messages), criterion.criterion, *criterion.reference]
        return prompt.messages(given, output, trace)

    def _as_first_release_asked(self, criterion: Rubric, sample: Sample, output: Output) -> Sequence[Message]:
        """omk 0.1.0 showed a judge only a summary of the trace, and its recordings must still replay."""
        summary = traces.summary(output.trace) if self._judging.trace and output.trace else ""
        if not (summary and self._guarded and criterion_prompts.is_plain(criterion)):
            return ()
        prompt = prompts.PROMPTS[prompts.rubric_prompt(self._judging.length_debias)]
        return prompt.messages(
            [prompts.transcript(sample.task.messages), criterion.criterion], output.text, summary
        )

    def _question(
        self,
        name: str,
        judge: str,
        messages: Sequence[Message],
        grade: Grade,
        graded: Sequence[str],
        strictly: Extent = "whole",
    ) -> Question:
        """`strictly` is how much of the reply the RFC reads."""
        extent: Extent = "braces" if self._first_release else "own"
        read: Callable[[Reply], Observed | Unobserved] = partial(
            read_reply,
            judge=self._judging.judges[judge],
            grade=grade,
            extent=extent if self._guarded else strictly,
            thinking=not self._guarded,
            graded=graded,
        )
        enforced = partial(self._callers[judge], messages, schema=grade.schema())
        call = enforced() if judge in self._judging.structured else self._callers[judge](messages)
        again = enforced if self._guarded else None
        return Question(name, judge, 0, call, read, "judge-provider-failure", again)


def _completed(messages: tuple[Message, ...], sample: Sample, output: Output) -> tuple[Message, ...]:
    """A judge's prompt, with the files that the target was given and a word on how to read a conversation."""
    system, material = messages
    paragraphs, files = [system.content], sample.task.attachments
    if output.conversation:
        paragraphs.append(conversations.FOR_JUDGES)
    if files:
        paragraphs.append(prompts.ATTACHED)
    return Message("system", "\n\n".join(paragraphs)), Message("user", material.content, attachments=files)


def _material(assertion: a.Judged, sample: Sample, subject: Subject) -> tuple[str, str]:
    """What the judge is given to compare with, and what it grades."""
    text, retrieved = subject.output.text, subject.output.retrieved
    match assertion:
        case a.SemanticSimilarity():
            return assertion.reference, text
        case a.Faithfulness() if assertion.reference or (retrieved is None and sample.task.context):
            return assertion.reference or sample.task.context or "", text
        case a.Faithfulness():
            return _passages(subject.retrieved), text
        case a.ContextRecall():
            facts = assertion.reference or sample.task.context
            if facts and retrieved is None:
                return facts, text
            return facts or _as_text(sample.expected), _passages(subject.retrieved)
        case _:
            return prompts.transcript(sample.task.messages), text


def _passages(retrieved: Sequence[Passage]) -> str:
    if retrieved and not any(each.text.strip() for each in retrieved):
        raise missing("retrieved-unavailable", "the target gave the ids of its passages, and not their texts")
    return (
        "\n\n".join(f"[{n}] {each.text}" for n, each in enumerate(retrieved, 1)) or "(nothing was retrieved)"
    )


def _as_text(expected: object) -> str:
    return expected if isinstance(expected, str) else strict_json.compact(expected)
