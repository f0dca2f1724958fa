"""A dataset row once it is sealed: templates rendered, files read, assertions checked."""

from typing import Any

from omk_runtime.plan.assertions import Assertion, GradedExample
from omk_runtime.plan.models import Attachment, Message
from omk_runtime.plan.targets import Mock, Workspace
from omk_stats.records import Record


class Task(Record, frozen=True):
    """All that a target may see of a sample."""

    input: Any  # as the dataset has it: text, chat messages or JSON data
    messages: tuple[Message, ...]  # the rendered prompt
    context: str | None = None
    data: Any = None  # further data for a code target
    body: Any = None  # a deployed app's request, filled in
    workspace: Workspace | None = None
    allowed_tools: tuple[str, ...] | None = None
    mocks: tuple[Mock, ...] = ()
    turns: tuple[Message, ...] = ()  # what the user goes on to say, each after the target has replied

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return tuple(each for message in (*self.messages, *self.turns) for each in message.attachments)


class Passage(Record, frozen=True):
    """One thing that a target retrieved."""

    text: str
    id: str | None = None


class Rubric(Record, frozen=True):
    criterion: str
    weight: float
    reference: tuple[str, ...] = ()  # right answers, for the judge to compare with
    prompt: str | None = None  # the team's own instructions
    examples: tuple[GradedExample, ...] = ()


class Sample(Record, frozen=True):
    id: str
    task: Task  # what judges see, and every target without a task of its own
    tasks: dict[str, Task] = {}  # by target
    recorded: dict[str, str] = {}  # the output of each `column` target, by target
    expected: Any = None
    assertions: tuple[Assertion, ...] = ()  # the suite's, then the row's
    rubric: dict[str, Rubric] = {}
    columns: dict[str, Any] = {}  # the row's other columns
    side_by_side: str = ""  # the criterion by which judges compare two outputs
    # By the name of each entry under `metrics` that applies to the sample: what is right, if it reads that.
    answers: dict[str, Any] = {}
    retrieved: dict[str, tuple[Passage, ...]] = {}  # by each `column` target that has them
    persona: str = ""  # whom the simulated user plays. It is no part of the task, so no target sees it

    @property
    def is_conversation(self) -> bool:
        return bool(self.task.turns or self.persona)

    def beyond_input(self) -> list[Any]:
        """What else tells this sample from one with the same input. Of most samples, nothing."""
        files = [each.digest for each in self.task.attachments]
        return [each for each in (files, [turn.content for turn in self.task.turns], self.persona) if each]

    def task_for(self, target: str) -> Task:
        return self.tasks.get(target, self.task)
