"""A model as a target: one call, or a loop in which mocks answer its tool calls."""

from collections.abc import Callable, Sequence

from omk_runtime.core.ports import Call, Reply, ToolUse, Trace, Turn
from omk_runtime.core.work import Output, Script
from omk_runtime.plan.models import Message, Tool, ToolCall
from omk_runtime.plan.samples import Task
from omk_runtime.plan.targets import ModelTarget
from omk_runtime.targets.mocks import Mocks

_ONE_TURN = Trace(num_turns=1)
_ANY_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": True}


class Chat:
    """The model's side of one sample. Its tool calls and their results stay in what it is sent."""

    def __init__(self, call: Callable[..., Call], target: ModelTarget, task: Task) -> None:
        self._call, self._target, self._task = call, target, task
        self._messages: tuple[Message, ...] = (Message("system", target.system),) if target.system else ()
        has_tools = target.tools or target.mocks or target.allowed_tools or task.mocks or task.allowed_tools
        self._mocks = Mocks(task.mocks + target.mocks) if has_tools else None

    def reply(self, said: tuple[Message, ...]) -> Script:
        self._messages += said
        if self._mocks is not None:
            return (yield from self._loop(self._mocks))
        reply = yield self._call(self._messages, (), self._target.output_schema)
        self._messages += (Message("assistant", reply.text),)
        if reply.tool_calls:  # of tools that `params` or the server offers, which nothing here can answer
            uses = tuple(ToolUse(each.name, each.arguments, success=False) for each in reply.tool_calls)
            return Output(reply.text, _stop(reply), Trace(1, tool_calls=uses))
        return Output(reply.text, _stop(reply), _ONE_TURN)

    def _loop(self, mocks: Mocks) -> Script:
        target, task = self._target, self._task
        tools, earlier_hits = _offered(target, task), dict(mocks.hits)
        replies: list[Reply] = []
        turns: list[Turn] = []
        uses: list[ToolUse] = []
        for _ in range(target.max_turns):
            reply = yield self._call(self._messages, tools, target.output_schema)
            replies.append(reply)
            turns.append(Turn("assistant", reply.text))
            stop = _stop(reply)
            if stop != "finished" or not reply.tool_calls:  # a call that was cut short is never run
                self._messages += (Message("assistant", reply.text),)
                break
            self._messages += (Message("assistant", reply.text, reply.tool_calls, native=reply.native),)
            for asked in reply.tool_calls:
                result, success = _run(asked, tools, mocks)
                uses.append(ToolUse(asked.name, asked.arguments, result, success))
                turns.append(Turn("tool", result))
                self._messages += (Message("tool", result, tool_call_id=asked.id, is_error=not success),)
        else:
            stop = "truncated"
        hits = None
        if task.mocks or target.mocks:
            hits = {mock: count - earlier_hits.get(mock, 0) for mock, count in mocks.hits.items()}
        # With no tool call the only turn is the output, and the trace reads as that of a plain call.
        return Output(
            replies[-1].text, stop, Trace(len(replies), tuple(turns) if uses else (), tuple(uses), hits)
        )


def _offered(target: ModelTarget, task: Task) -> tuple[Tool, ...]:
    lists = [names for names in (task.allowed_tools, target.allowed_tools) if names is not None]
    named = [*(name for names in lists for name in names), *(mock.tool for mock in task.mocks + target.mocks)]
    tools = target.tools or [Tool(name, "", _ANY_ARGUMENTS) for name in dict.fromkeys(named) if name != "*"]
    return tuple(tool for tool in tools if all(tool.name in names or "*" in names for names in lists))


def _run(asked: ToolCall, tools: Sequence[Tool], mocks: Mocks) -> tuple[str, bool]:
    if all(tool.name != asked.name for tool in tools):
        return f"Denied: the tool {asked.name} is not available.", False
    if not isinstance(asked.arguments, dict):
        return "Error: the arguments must be a JSON object.", False
    result = mocks.answer(asked.name, asked.arguments)
    return ("Denied: this call is not permitted.", False) if result is None else (result, True)


def _stop(reply: Reply) -> str:
    return "finished" if reply.stop == "tool-calls" else reply.stop
