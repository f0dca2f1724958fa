"""A conversation has several replies, and each check must be given the ones that it is about.

An assertion reads one reply, with all that came before it as the prompt. A criterion is judged on them all.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from omk_runtime.core.work import STAND_IN, Output
from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.plan.models import Message
from omk_runtime.plan.samples import Sample
from omk_runtime.scoring.extraction import NotFound
from omk_runtime.scoring.prompts import fence

FOR_JUDGES = """\
The task opened a conversation, so each output holds the rest of it, turn by turn. The assistant blocks are \
what you judge, all of them together. The user blocks between them show what it was answering, and earn \
neither credit nor blame."""


def reply_at(output: Output, turn: int) -> Output:
    """Turns count from 1. Call it within `attempt`."""
    if not output.conversation and (turn == 1 or output.stop == STAND_IN):
        return output
    if turn > len(output.conversation):
        raise NotFound(f"the conversation ended before turn {turn}")
    one = output.conversation[turn - 1]
    stop = STAND_IN if output.stop == STAND_IN else one.stop
    return Output(one.text, stop, one.trace, retrieved=one.retrieved)


def up_to(sample: Sample, output: Output, turn: int | None) -> Sample:
    """The sample with the whole conversation before that reply, or before the last, as its prompt."""
    if not output.conversation:
        return sample
    messages = sample.task.messages + messages_after_prompt(sample, output, turn)[:-1]
    return replace(sample, task=replace(sample.task, messages=messages, turns=()))


def messages_after_prompt(sample: Sample, output: Output, turn: int | None = None) -> tuple[Message, ...]:
    messages: list[Message] = []
    for at, each in enumerate(output.conversation[:turn]):
        if at:
            messages += sample.task.turns[at - 1 : at] or [Message("user", each.said)]
        messages.append(Message("assistant", each.text))
    return tuple(messages)


def as_judged(sample: Sample, output: Output) -> str:
    """Each turn is fenced, so that no reply can put words in the user's mouth."""
    if not output.conversation:
        return output.text
    return "\n\n".join(fence(each.role, each.content) for each in messages_after_prompt(sample, output))


def over_turns(results: Sequence[Observed | Unobserved], *, every: bool) -> Observed | Unobserved:
    """The result of the first turn that settles it. Failing that, one that is unobserved, or the last."""
    for turn, result in enumerate(results, 1):
        if isinstance(result, Observed) and bool(result.value) != every:
            return replace(result, note=f"turn {turn}: {result.note}" if result.note else f"turn {turn}")
    return next((result for result in results if isinstance(result, Unobserved)), results[-1])
