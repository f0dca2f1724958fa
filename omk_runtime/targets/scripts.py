"""Each kind of target as a script: the calls that it makes for a sample, and the output it gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from omk_runtime.core.ports import Call
from omk_runtime.core.work import Output, Producer, Script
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
from omk_stats.records import Record, fingerprint


class CodeRequest(Record, frozen=True):
    """The request to a port that runs code."""

    payload: msgspec.Raw  # JSON, which the port hands on unread
    workspace: Workspace | None = None


def target_port(name: str) -> str:
    return f"target:{name}"


def function_port(code: Code) -> str:
    return f"function:{code.ref}@{code.digest[-12:]}"


def function_call(code: Code, args: Sequence[Any] | Mapping[str, Any]) -> Call:
    """The function gets all of a list, or what it names of a mapping. The reply is its result as JSON."""
    return Call(function_port(code), fingerprint(code), job(args))


def producer(name: str, target: Target) -> Producer:
    if isinstance(target, ModelTarget):
        from omk_runtime.targets.chat import chat

        return chat(name, target)

    def recorded(sample: Sample) -> Script:
        yield from ()
        return Output(sample.recorded[name], retrieved=sample.retrieved.get(name))

    if isinstance(target, ColumnTarget):
        return recorded
    port, identity = target_port(name), _identity(target)

    def called(sample: Sample) -> Script:
        reply = yield Call(port, identity, _request(target, sample.task_for(name)))
        return Output(reply.text, reply.stop, reply.trace, retrieved=reply.retrieved)

    return called


def _identity(target: CommandTarget | PythonTarget | AppTarget) -> str:
    if isinstance(target, AppTarget) and target.identity:
        more = [target.version, target.values, target.whole, *filter(None, [target.retrieved])]
        return fingerprint([target.identity, *more]) if any(more) else target.identity
    return fingerprint(target)


def job(payload: Any, workspace: Workspace | None = None) -> bytes:
    return msgspec.json.encode(CodeRequest(msgspec.Raw(msgspec.json.encode(payload)), workspace))


def _request(target: CommandTarget | PythonTarget | AppTarget, task: Task) -> bytes:
    if isinstance(target, AppTarget):
        return msgspec.json.encode(_fields(task, None, None) if task.body is None else task.body)
    fields = _fields(task, target.model, target.system)
    workspace = task.workspace or target.workspace
    if isinstance(target, CommandTarget) and target.reader != "omk":
        return job("\n\n".join(filter(None, [fields["system"], fields["prompt"]])), workspace)
    return job(fields, workspace)


def _fields(task: Task, model: str | None, system: str | None) -> dict[str, Any]:
    """What code is told of a sample. `prompt` is the conversation as one text."""
    systems = [system, *(message.content for message in task.messages if message.role == "system")]
    messages = [message for message in task.messages if message.role != "system"]
    lines = [m.content if len(messages) == 1 else f"{m.role}: {m.content}" for m in messages]
    return {
        "model": model,
        "system": "\n\n".join(filter(None, systems)),
        "prompt": "\n\n".join(lines),
        "input": task.input,
        "context": task.context,
        "messages": messages,
        "data": task.data,
    }
