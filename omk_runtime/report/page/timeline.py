"""A run stores a prompt, a conversation, its turns and its tool calls apart. A reader wants one timeline."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from omk_runtime.core.ports import ToolUse, Trace
from omk_runtime.core.work import Exchange, Output
from omk_runtime.plan.models import Attachment, Message
from omk_runtime.plan.samples import Passage, Sample, Task
from omk_runtime.scoring.conversations import messages_after_prompt
from omk_stats.records import Record

_UNORDERED = "The target did not report where its tool calls came among its messages."


class Step(Record, frozen=True):
    role: str  # a message's, or "call", "retrieved", "request" or "note"
    text: str = ""  # of a call, its result
    attachments: tuple[Attachment, ...] = ()
    tool: str = ""
    input: str = ""
    failed: bool = False
    passages: tuple[Passage, ...] = ()


def sent_steps(task: Task) -> list[Step]:
    """Without the target's own system prompt, which is the same for every sample."""
    if task.body is not None:
        files = tuple(each for message in task.messages for each in message.attachments)
        return [Step("request", formatted(task.body), files)]
    results = {each.tool_call_id: each for each in task.messages if each.role == "tool"}
    called = {call.id for each in task.messages for call in each.tool_calls}
    steps = []
    for message in task.messages:
        is_result = message.role == "tool" and message.tool_call_id in called
        if (message.content.strip() or message.attachments) and not is_result:
            steps.append(_message(message))
        for call in message.tool_calls:
            result = results.get(call.id, Message("tool", ""))
            steps.append(_call(ToolUse(call.name, call.arguments, result.content, not result.is_error)))
    return steps


def reply_steps(sample: Sample, output: Output, target: str) -> Iterator[Step]:
    """All that follows the prompt. The last step is the output."""
    exchanges = output.conversation or [
        Exchange("", output.text, output.stop, output.trace, output.retrieved)
    ]
    users = [each for each in messages_after_prompt(sample, output) if each.role == "user"]
    known = {each.content for each in (*sample.task_for(target).messages, *users)}
    for at, exchange in enumerate(exchanges):
        if at:
            yield _message(users[at - 1])
        if exchange.retrieved is not None:
            yield Step("retrieved", passages=exchange.retrieved)
        if exchange.trace:
            yield from _work(exchange.trace, exchange.text, known)
        yield Step("assistant", exchange.text)


def _work(trace: Trace, reply: str, known: set[str]) -> Iterator[Step]:
    """What led to a reply. A tool's turn stands for the next call, and what is `known` is not repeated."""
    turns, calls, has_spoken = list(trace.turns), list(reversed(trace.tool_calls)), False
    if turns and turns[-1].role == "assistant" and turns[-1].content.strip() == reply.strip():
        turns.pop()
    for turn in turns:
        if turn.role == "tool" and calls:
            yield _call(calls.pop(), turn.content)
        elif turn.content.strip() and (turn.role == "assistant" or turn.content not in known):
            has_spoken = True
            yield Step(turn.role, turn.content)
    if calls and has_spoken:
        yield Step("note", _UNORDERED)
    yield from map(_call, reversed(calls))


def _message(message: Message) -> Step:
    return Step(message.role, message.content, message.attachments)


def _call(use: ToolUse, said: str = "") -> Step:
    result = said if use.output is None else formatted(use.output)
    given = "" if use.input is None else formatted(use.input)
    return Step("call", result, tool=use.tool, input=given, failed=not use.success)


def formatted(value: Any) -> str:
    """Text as it is, and data as JSON, which is indented if it would not fit a line."""
    if isinstance(value, str):
        return value
    data = msgspec.json.encode(value)
    return msgspec.json.format(data, indent=2 if len(data) > 80 else 0).decode()


def last_said(messages: Sequence[Message]) -> str:
    return next((each.content for each in reversed(messages) if each.role == "user"), "")
