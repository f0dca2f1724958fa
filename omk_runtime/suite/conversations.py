"""A conversation or an attachment that some target cannot take would be scored as if it had.

`Conversations` gives each row its persona, and refuses what would not reach every target whole.
"""

from collections.abc import Iterable, Mapping

from omk_runtime.errors import InputError
from omk_runtime.plan.models import Model
from omk_runtime.plan.samples import Sample
from omk_runtime.plan.targets import ColumnTarget, CommandTarget, Target
from omk_runtime.suite.config import UserConfig
from omk_runtime.suite.migration_hints import refuse_path
from omk_runtime.suite.paths import steps
from omk_runtime.suite.readers.rows import Row
from omk_runtime.suite.source import Source
from omk_runtime.suite.templates import Template
from omk_runtime.suite.turns import turns_of
from omk_runtime.targets.bodies import blanks_in


class Conversations:
    def __init__(self, user: UserConfig | None, source: Source, targets: Mapping[str, Target]) -> None:
        self._user, self._source, self._targets = user, source, targets
        refuse_path(user and user.persona, ("user", "persona"))
        self._persona = Template(user.persona if user else "", ("user", "persona"))
        self.uses = self._persona.uses
        for name, key in self.uses.items():
            if steps(name)[0] in ("data", "context"):
                cause = f"the targets are given `{steps(name)[0]}`, and must not see the persona"
                raise InputError(cause, "move what the user knows to a column of its own", key=key)
        self.features: set[str] = set()  # "conversation" and "attachments", if any sample has them
        self.has_persona = self._has_pdf = False

    def persona(self, row: Row) -> str:
        """Empty for a row that has only its own turns."""
        if self._user is None:
            return ""
        with self._source.located(row=row.place):
            persona: str = self._persona.render(row.fields).strip()
        if not (persona or turns_of(row.fields)):
            raise InputError("this row gives the simulated user no persona", "fill it in, or give it `turns`")
        self.has_persona |= bool(persona)
        return persona

    def check(self, sample: Sample) -> None:
        replies = max(
            len(sample.task.turns) + 1, self._user.max_turns if self._user and sample.persona else 1
        )
        for each in sample.assertions:
            if isinstance(each.turn, int) and each.turn > replies:
                cause = f"`{each.type}` reads turn {each.turn}, and this row has no more than {replies}"
                raise InputError(cause, "correct `turn`, or move the assertion to the rows that have it")
        if sample.is_conversation:
            self.features.add("conversation")
            self._check_conversation(sample)
        if sample.task.attachments:
            self.features.add("attachments")
            self._has_pdf |= any(each.is_pdf for each in sample.task.attachments)
            self._check_attachments(sample)

    def check_models(self, models: Iterable[Model]) -> None:
        """Other servers refuse a PDF that they cannot read. llama.cpp may drop it, and answer regardless."""
        for model in models if self._has_pdf else ():
            if model.provider in ("llamacpp", "ollama"):
                cause = f"samples have PDFs, which `{model.provider}/{model.name}` cannot read"
                raise InputError(cause, "attach each page as an image, or put its text in `context`")

    def _check_conversation(self, sample: Sample) -> None:
        for name, target in self._targets.items():
            if isinstance(target, ColumnTarget):
                cause = f"this row is a conversation, and the column `{target.column}` cannot hold one"
                raise InputError(cause, f"remove the target `{name}`, or write the row as a chat")
            body = sample.task_for(name).body
            blanks = blanks_in(body)
            if body is not None and "messages" not in blanks and not {"input", "conversation_id"} <= blanks:
                cause = f"this row is a conversation, and the `body` of `{name}` does not carry one"
                raise InputError(cause, "name {{ messages }} in it, or {{ input }} and {{ conversation_id }}")

    def _check_attachments(self, sample: Sample) -> None:
        for name, target in self._targets.items():
            task = sample.task_for(name)
            if isinstance(target, CommandTarget) and target.reader != "omk":
                cause = f"this row has attachments, and `{name}` is given only text"
                raise InputError(cause, "put the files in the row's `cwd`, and name them in its input")
            if task.body is not None and not blanks_in(task.body) & {"attachments", "messages"}:
                cause = f"this row has attachments, and the `body` of `{name}` leaves them out"
                raise InputError(cause, "name {{ attachments }} in it")
