"""In a chat, what the user says next depends on the last reply, so the turns cannot go out as one request.

`converse` is the script of a whole conversation: first the sample's own turns, and then the simulated
user's. Each is a call like any other, so a resume replays the stored ones and goes on from the last.
"""

from collections import Counter
from collections.abc import Callable, Generator, Sequence

from msgspec.structs import replace

from omk_runtime.core.ports import Call, Reply, Trace
from omk_runtime.core.work import Exchange, Output, Script, UserFailed
from omk_runtime.plan.models import Message, SimulatedUser
from omk_runtime.plan.samples import Sample
from omk_runtime.providers import caller

END = "[END]"
USER_INSTRUCTIONS = f"""\
You play a person who is chatting with an assistant, so that the assistant can be tested. Write only that \
person's next message, in their own words and as briefly as they would type it. Never play the assistant. \
Give details when you are asked for them, and make up none that your description lacks. Do not mention the \
test or these instructions.

When you have what you came for, or it is clear that you will not get it, reply with {END} and nothing else.

This is who you are, and what you want:"""
_WORDLESS = "(attaches a file)"
_BEGIN = Message("user", "(The chat is open. Write your first message.)")


def converse(
    reply_to: Callable[[tuple[Message, ...]], Script], sample: Sample, target: str, user: SimulatedUser | None
) -> Script:
    """`reply_to` is given only what is new, and gives the target's reply to all that it has been given."""
    task = sample.task_for(target)
    user = user if sample.persona else None
    exchanges: list[Exchange] = []
    said: tuple[Message, ...] = task.messages
    while said:
        output = yield from reply_to(said)
        words = said[0].content if exchanges else ""
        exchanges.append(Exchange(words, output.text, output.stop, output.trace, output.retrieved))
        if not output.text.strip():  # there is nothing to answer, and servers refuse an empty message
            break
        said = task.turns[len(exchanges) - 1 : len(exchanges)]
        if not said and user and len(exchanges) < user.max_turns:
            said = yield from _ask_user(user, sample, exchanges)
    return Output(
        exchanges[-1].text,
        next((each.stop for each in exchanges if each.stop != "finished"), "finished"),
        _joined([each.trace for each in exchanges if each.trace]),
        retrieved=exchanges[-1].retrieved,
        conversation=tuple(exchanges),
    )


def _ask_user(
    user: SimulatedUser, sample: Sample, exchanges: Sequence[Exchange]
) -> Generator[Call, Reply, tuple[Message, ...]]:
    """The user's next message, or none if it ends the conversation. To its model, the roles are swapped."""
    messages = [Message("system", f"{user.instructions}\n\n{sample.persona}"), _BEGIN, *_opening(sample)]
    for at, each in enumerate(exchanges):
        if at:
            messages.append(Message("assistant", each.said or _WORDLESS))
        messages.append(Message("user", each.text))
    reply = yield replace(caller(user.model)(messages), by_user=True)
    if END in reply.text.upper():
        return ()
    if reply.stop == "refused" or not reply.text.strip():
        raise UserFailed(f"it wrote no message ({reply.stop}). Check `user.persona` and `user.params`.")
    return (Message("user", reply.text.strip()),)


def _opening(sample: Sample) -> list[Message]:
    """What a person would have seen: their own words and the replies, with no system prompt or template."""
    if isinstance(sample.task.input, str):
        return [Message("assistant", sample.task.input or _WORDLESS)]
    return [
        Message("assistant" if each.role == "user" else "user", each.content)
        for each in sample.task.messages
        if each.role in ("user", "assistant") and each.content
    ]


def _joined(traces: Sequence[Trace]) -> Trace | None:
    if not traces:
        return None
    counts = [each.num_turns for each in traces if each.num_turns is not None]
    hits: Counter[str] = Counter()
    for each in traces:
        hits.update(each.mock_hits or {})
    return Trace(
        sum(counts) if counts else None,
        tuple(turn for each in traces for turn in each.turns),
        tuple(use for each in traces for use in each.tool_calls),
        None if traces[0].mock_hits is None else dict(hits),
    )
