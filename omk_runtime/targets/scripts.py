"""Each kind of target as a script: the calls that it makes for a sample, and the output it gives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from omk_runtime.core.ports import Call
from omk_runtime.core.work import Output, Producer, Script
from omk_runtime.plan import Plan
from omk_runtime.plan.models import Message, SimulatedUser
from omk_runtime.plan.samples import Sample, Task
from omk_runtime.plan.targets import (
    AppTarget,
    Code,
    ColumnTarget,
    CommandTarget,
    ModelTarget,
    PythonTarget,
    Target,
    Workspace,
)
from omk_runtime.providers import caller, port_name
from omk_runtime.providers.attachments import Form, reference
from omk_runtime.targets.bodies import fill_blanks
from omk_runtime.targets.chat import Chat
from omk_runtime.targets.conversation import converse
from omk_stats.records import Record, fingerprint

NEW_CONVERSATION = "omk-new-conversation-7c1e94b2"  # `ports.conversations` puts a fresh id in its place


class CodeRequest(Record, frozen=True):
    """The request to a port that runs code."""

    payload: msgspec.Raw  # JSON, which the port hands on unread
    workspace: Workspace | None = None


def target_port(name: str) -> str:
    return f"target:{name}"


def streamed_ports(plan: Plan) -> frozenset[str]:
    """The ports of the targets whose first token is timed."""
    targets = {name: plan.targets[name] for name in plan.design.streamed}
    return frozenset(
        port_name(target.model) if isinstance(target, ModelTarget) else target_port(name)
        for name, target in targets.items()
    )


def function_port(code: Code) -> str:
    return f"function:{code.ref}@{code.digest[-12:]}"


def function_call(code: Code, args: Sequence[Any] | Mapping[str, Any]) -> Call:
    """The function gets all of a list, or what it names of a mapping. The reply is its result as JSON."""
    return Call(function_port(code), fingerprint(code), job(args))


def producer(name: str, target: Target, user: SimulatedUser | None = None) -> Producer:
    def recorded(sample: Sample) -> Script:
        yield from ()
        return Output(sample.recorded[name], retrieved=sample.retrieved.get(name))

    if isinstance(target, ColumnTarget):
        return recorded
    begin: Callable[[Sample], Callable[[tuple[Message, ...]], Script]]
    if isinstance(target, ModelTarget):
        call = caller(target.model)

        def begin(sample: Sample) -> Callable[[tuple[Message, ...]], Script]:
            return Chat(call, target, sample.task_for(name)).reply
    else:
        identity = _identity(target)

        def begin(sample: Sample) -> Callable[[tuple[Message, ...]], Script]:
            # Code may keep a conversation's history, so it takes no stored turn from one that goes otherwise.
            whole = fingerprint([identity, sample.beyond_input(), user]) if sample.is_conversation else None
            return _CodeChat(name, target, whole or identity, sample).reply

    def script(sample: Sample) -> Script:
        if sample.is_conversation:
            return converse(begin(sample), sample, name, user)
        return begin(sample)(sample.task_for(name).messages)

    return script


class _CodeChat:
    """The side of a command, function or app in one sample."""

    def __init__(
        self, name: str, target: CommandTarget | PythonTarget | AppTarget, identity: str, sample: Sample
    ) -> None:
        self._port, self._target, self._identity = target_port(name), target, identity
        self._task, self._messages = sample.task_for(name), tuple[Message, ...]()
        self._id = NEW_CONVERSATION if sample.is_conversation else None

    def reply(self, said: tuple[Message, ...]) -> Script:
        given = said[0].content if self._messages else self._task.input
        task = replace(self._task, input=given, messages=self._messages + said, turns=())
        reply = yield Call(self._port, self._identity, _request(self._target, task, self._id))
        self._messages = (*task.messages, Message("assistant", reply.text))
        self._id = reply.conversation_id or self._id
        return Output(reply.text, reply.stop, reply.trace, retrieved=reply.retrieved)


def _identity(target: CommandTarget | PythonTarget | AppTarget) -> str:
    if isinstance(target, AppTarget) and target.identity:
        more = [target.version, target.values, target.whole, *filter(None, [target.retrieved, target.events])]
        return fingerprint([target.identity, *more]) if any(more) else target.identity
    return fingerprint(target)


def job(payload: Any, workspace: Workspace | None = None) -> bytes:
    return msgspec.json.encode(CodeRequest(msgspec.Raw(msgspec.json.encode(payload)), workspace))


def _request(
    target: CommandTarget | PythonTarget | AppTarget, task: Task, conversation_id: str | None
) -> bytes:
    more = {"conversation_id": conversation_id} if conversation_id else {}
    if isinstance(target, AppTarget):
        fields = _fields(task, None, None, "url") | more
        absent = {"attachments": [], "conversation_id": NEW_CONVERSATION}
        return msgspec.json.encode(fields if task.body is None else fill_blanks(task.body, absent | fields))
    fields = _fields(task, target.model, target.system, "path") | more
    workspace = task.workspace or target.workspace
    if isinstance(target, CommandTarget) and target.reader != "omk":
        return job("\n\n".join(filter(None, [fields["system"], fields["prompt"]])), workspace)
    return job(fields, workspace)


def _fields(task: Task, model: str | None, system: str | None, form: Form) -> dict[str, Any]:
    """What code is told of a sample. `prompt` is the conversation as one text."""
    systems = [system, *(message.content for message in task.messages if message.role == "system")]
    messages = [message for message in task.messages if message.role != "system"]
    lines = [m.content if len(messages) == 1 else f"{m.role}: {m.content}" for m in messages]
    fields = {
        "model": model,
        "system": "\n\n".join(filter(None, systems)),
        "prompt": "\n\n".join(lines),
        "input": task.input,
        "context": task.context,
        "messages": messages,
        "data": task.data,
    }
    if task.attachments:
        fields["attachments"] = [reference(each, form) for each in task.attachments]
        fields["messages"] = [_with_references(message, form) for message in messages]
    return fields


def _with_references(message: Message, form: Form) -> Any:
    if not message.attachments:
        return message
    files = [reference(each, form) for each in message.attachments]
    return {"role": message.role, "content": message.content, "attachments": files}
