"""What each target is given of a row."""

import re
from collections.abc import Mapping
from functools import cache
from itertools import dropwhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from omk_runtime.errors import InputError, Key
from omk_runtime.plan.models import Attachment, Message
from omk_runtime.plan.samples import Task
from omk_runtime.plan.targets import ColumnTarget, ModelTarget, Target
from omk_runtime.suite.attachments import Attachments
from omk_runtime.suite.dataset import Dataset
from omk_runtime.suite.messages import is_chat, read_messages
from omk_runtime.suite.migration_hints import refuse_path
from omk_runtime.suite.mocks import MockConfig, seal_mock
from omk_runtime.suite.paths import opened
from omk_runtime.suite.readers.chats import looks_like_parts, read_parts
from omk_runtime.suite.readers.rows import Row
from omk_runtime.suite.readers.upstream import PREAMBLE, Note
from omk_runtime.suite.row_chats import without_closing_replies
from omk_runtime.suite.row_checks import (
    check_json_input,
    check_sent,
    check_unsent,
    note_unsent,
    refuse_file_url,
)
from omk_runtime.suite.source import Source
from omk_runtime.suite.targets import provides
from omk_runtime.suite.templates import Template
from omk_runtime.suite.turns import UserTurn, turns_of
from omk_runtime.suite.typed import build
from omk_runtime.suite.values import as_text, column_name, plain
from omk_runtime.targets.bodies import LATE, blank
from omk_runtime.targets.nested import within
from omk_runtime.user_code.workspaces import seal_workspace

_INPUT = re.compile(r"\{\{\s*input\s*\}\}")
_VARIABLE = re.compile(r"\{\{-?\s*(\w+)")


class PromptTemplate:
    def __init__(self, source: Any, key: Key, note: Note) -> None:
        refuse_path(source, key, "write `prompt_file: PATH`")
        written = [{"role": "user", "content": source}] if isinstance(source, str) else source
        with within(*key):
            self._written = read_messages(written)
        self._templates = [
            Template(message.content, key if isinstance(source, str) else (*key, index, "content"))
            for index, message in enumerate(self._written)
        ]
        self.uses = {name: at for template in self._templates for name, at in template.uses.items()}
        self._has_system = any(message.role == "system" for message in self._written)
        contents = [message.content for message in self._written]
        self._quotes_input = any(
            _INPUT.search(text) and not _INPUT.fullmatch(text.strip()) for text in contents
        )
        self._note = note
        if not self.uses:
            if found := re.search(r"\{(\w+)\}", as_text(source)):
                raise InputError(f"`{found[0]}` is not filled in", f"write {{{found[0]}}}", key=key)
            note("a `prompt` names no column, so it is the same for every sample; write {{ input }} in it")

    def render(self, fields: Mapping[str, Any], chat: tuple[Message, ...]) -> tuple[Message, ...]:
        """An input that is a chat takes the place of a message that is just `{{ input }}`.

        Amid other words, `{{ input }}` is the user's message if the chat has no other.
        """
        messages: list[Message] = []
        rest = _without_system(chat)
        if chat and self._quotes_input:
            if [message.role for message in rest] == ["user"]:
                fields = {**fields, "input": rest[0].content}
                messages += () if self._has_system else chat[:-1]
                chat = rest
            else:
                self._note("a prompt has {{ input }} amid other words, so a chat goes into it as JSON text")
        for message, template in zip(self._written, self._templates, strict=True):
            if chat and _INPUT.fullmatch(message.content.strip()):
                messages += rest if self._has_system else chat
            else:
                messages.append(replace(message, content=template.render(fields)))
        return tuple(messages)


def _refuse_closing_reply(
    prompt: PromptTemplate, row: Mapping[str, Any], fields: Mapping[str, Any], chat: tuple[Message, ...]
) -> None:
    for name, blanked in without_closing_replies(row, prompt.uses).items():
        whole = {**fields, name: opened(fields[name])}
        if prompt.render(whole, chat) != prompt.render({**fields, name: blanked}, chat):
            cause = f"`{name}` ends with the assistant's answer, and the prompt would show it to the target"
            fix = (
                "write {{ input }}, which leaves it out; to send the whole chat, give its column another name"
            )
            raise InputError(cause, fix, key=(name,))


class Tasks:
    def __init__(
        self,
        source: Source,
        targets: dict[str, Target],
        dataset: Dataset,
        root: Path,
        note: Note,
        files: Attachments,
    ) -> None:
        self._files = files
        self._source, self._dataset, self._note = source, dataset, note
        self._live = {
            name: target for name, target in targets.items() if not isinstance(target, ColumnTarget)
        }
        self._workspace = cache(lambda cwd: seal_workspace(cwd, dataset.folder, root))
        shared, written = source.tree.get("prompt"), source.tree["targets"]
        self._prompt = None if shared is None else PromptTemplate(shared, ("prompt",), note)
        self._prompts, self._bodies = {}, {}
        for name in targets:
            refuse_path(written[name].get("system"), ("targets", name, "system"), "write `system_file: PATH`")
            if (prompt := written[name].get("prompt")) is not None:
                self._prompts[name] = PromptTemplate(prompt, ("targets", name, "prompt"), note)
            if (body := written[name].get("body")) is not None:
                self._bodies[name] = Template(body, ("targets", name, "body"), "data")
        templates = [self._prompt, *self._prompts.values()]
        self.uses = {name: key for one in templates if one for name, key in one.uses.items()}
        for body in self._bodies.values():
            self.uses |= {name: key for name, key in body.uses.items() if name not in LATE}
        self._refuse_hidden()
        self._with_system = [
            name for name, one in targets.items() if getattr(one, "system", None) is not None
        ]
        models = [name for name, one in targets.items() if isinstance(one, ModelTarget)]
        self._has_models = bool(models)
        prompts = [self._prompts.get(name, self._prompt) for name in models]
        self._sends_input = None in prompts  # whether some model gets the input as it is
        self._sent = {name for one in prompts for name in (one.uses if one else ["input"])}  # to some model

    def of(self, row: Row, *, simulated: bool) -> tuple[Task, dict[str, Task]]:
        """The task that judges and most targets see, and those of targets that have their own."""
        fields, given = self._dataset.visible(row.fields), row.fields.get("input", "")
        self._check(fields)
        with within("input"):
            if "input" in self._sent and looks_like_parts(parts := opened(given)):
                given = [message] if "attachments" in (message := read_parts(parts)) else given
            chat = read_messages(given, self._files.seal) if is_chat(given) else ()
        if any(message.attachments for message in chat):  # so that no template spells out their base64
            fields = fields | dict.fromkeys(copies_of_input(fields), _as_data(chat))
        first, *later = [self._message(turn) for turn in turns_of(fields)] or [Message("user", "")]
        attached = self._attached(fields) + first.attachments
        context = as_text(fields.get("context", "")) or None

        def prompted(prompt: PromptTemplate | None, chat: tuple[Message, ...]) -> tuple[Message, ...]:
            if prompt:
                with self._source.located(row=row.place):
                    messages = prompt.render(fields, chat)
                    _refuse_closing_reply(prompt, row.fields, fields, chat)
            else:
                messages = chat or (Message("user", _said(given)),)
                messages = _around(messages, "", f"\n\n```\n{context}\n```") if context else messages
            kept = {each for message in messages for each in message.attachments}
            files = tuple(each for one in chat for each in one.attachments if each not in kept) + attached
            messages = _around(messages, "", "", files) if files else messages
            if not any(message.content.strip() or message.attachments for message in messages):
                raise InputError("the prompt for this row is empty", "fill in the columns that it names")
            return _around(messages, fields[PREAMBLE] + "\n\n", "") if fields.get(PREAMBLE) else messages

        messages = prompted(self._prompt, chat)
        seen = _as_data(chat) if chat else plain(given)
        data = fields.get("data", "")
        task = Task(
            messages[-1].content if seen == "" else seen,
            messages,
            context,
            None if data == "" else plain(data),
            turns=tuple(later),
        )
        if data != "" and "data" not in self.uses and self._has_models:
            self._note("a model target is not sent a sample's `data`, unless its prompt names {{ data }}")
        task = self._with_tools_and_folder(task, fields)
        own = {name: replace(task, messages=prompted(prompt, chat)) for name, prompt in self._prompts.items()}
        if chat and chat[0].role == "system":  # a target's own system prompt replaces the row's
            rest = _without_system(chat)
            for name in self._with_system:
                prompt = self._prompts.get(name, self._prompt)
                own[name] = replace(task, input=_as_data(rest), messages=prompted(prompt, rest))
        for name, body in self._bodies.items():
            values = self._for_body(fields | {"input": seen} if chat else fields, task, simulated=simulated)
            with self._source.located(row=row.place):
                own[name] = replace(own.get(name, task), body=plain(body.render(values)))
        return task, {name: one for name, one in own.items() if one != task}

    def _for_body(self, fields: Mapping[str, Any], task: Task, *, simulated: bool) -> dict[str, Any]:
        """Some of an app's request is known only when it is sent, so those variables are left as blanks."""
        values = {name: blank(name) for name in LATE} | dict(fields)
        if task.turns or simulated:
            values |= {name: blank(name) for name in ("input", "messages", "conversation_id")}
        if self._dataset.reads_as_field("attachments"):
            values["attachments"] = blank("attachments")
        if task.attachments:
            values["messages"] = blank("messages")
        return values

    def _attached(self, fields: Mapping[str, Any]) -> tuple[Attachment, ...]:
        if "attachments" not in fields or not self._dataset.reads_as_field("attachments"):
            return ()
        with within(self._dataset.mapped.get("attachments", "attachments")):
            return self._files.seal(fields["attachments"])

    def _message(self, turn: UserTurn) -> Message:
        with within(*turn.key):
            check_sent("say", turn.say, self._dataset.folder)
            with within("attachments"):
                return Message("user", turn.say, attachments=self._files.seal(turn.attachments))

    def _refuse_hidden(self) -> None:
        for name, key in self.uses.items():
            if name in self._dataset.hidden:
                use = "is the simulated user's" if name == "persona" else "is used to grade the output"
                cause = f"`{name}` {use}, so no target may see it"
                raise self._source.locate(InputError(cause, "remove it from the template", key=key))

    def _check(self, fields: Mapping[str, Any]) -> None:
        dataset, given = self._dataset, fields.get("input", "")
        self._refuse_hidden()  # reading this row may have hidden `reply`
        if (
            as_text(given).strip() == ""
            and not turns_of(fields)
            and (not self._prompt or "input" in self._prompt.uses)
        ):
            if "input" not in dataset.columns:
                raise dataset.missing("input", "this row has no `input`")
            raise InputError("this row has no `input`", f"fill it in. The columns are: {dataset.listing()}")
        refuse_file_url("context", fields.get("context"))
        for name in self._sent:
            check_sent(name, fields.get(name), dataset.folder)
        if self._sends_input:
            check_json_input(opened(given), self._note)
        if self._live and not fields.get("attachments"):
            check_unsent(fields, dataset.used, dataset.folder)

    def note_unsent(self) -> None:
        """Note each column that looks like part of the question. Call it once all rows are read."""
        if self._live:
            shown = [self._dataset.mapped.get(field, field) for field in ("input", "context", "data")]
            note_unsent(self._dataset.columns, {*self.uses, *self._dataset.hidden, *shown}, self._note)

    def check_systems(self) -> None:
        """Refuse a system prompt that looks meant as a template. Call it once all rows are read."""
        for name, target in self._live.items():
            for field in {"system", "system_file"} & self._source.tree["targets"][name].keys():
                for variable in _VARIABLE.findall(getattr(target, "system", None) or ""):
                    if column_name(variable) in self._dataset.columns:
                        raise InputError(
                            f"{{{{ {variable} }}}} is not filled in here: a system prompt is sent as written",
                            "use `prompt`: a list of messages, the first with `role: system`",
                            key=("targets", name, field),
                        )

    def _with_tools_and_folder(self, task: Task, fields: Mapping[str, Any]) -> Task:
        if cwd := fields.get("cwd"):
            with within("cwd"):
                unable = self._lacking("workspace")
                if len(unable) < len(self._live):
                    if unable:
                        cause = f"the target `{unable[0]}` cannot work in a folder, and other targets would"
                        raise InputError(
                            cause, "compare like with like, or move `cwd` to the targets that take it"
                        )
                    task = replace(task, workspace=self._workspace(build(cwd, str)))
                elif unable:  # all arms go without, so the comparison is still fair
                    self._note(
                        f"samples have a `cwd`, but no target ({', '.join(unable)}) can read files, so all "
                        "answer without them; a `command` or `python` target gets a copy of the folder"
                    )
        for field in "mocks", "allowed_tools":
            if (
                fields.get(field, "") != ""
                and (field != "mocks" or fields[field])
                and (unable := self._lacking("mocks"))
            ):
                cause = (
                    f"the target `{unable[0]}` runs its own tools, which omk can neither mock nor restrict"
                )
                raise InputError(cause, f"use a `model` target, or remove `{field}`", key=(field,))
        if fields.get("allowed_tools", "") != "":
            with within("allowed_tools"):
                task = replace(task, allowed_tools=build(fields["allowed_tools"], tuple[str, ...]))
        if fields.get("mocks"):
            with within("mocks"):
                for index, mock in enumerate(build(fields["mocks"], tuple[MockConfig, ...])):
                    with within(index):
                        task = replace(task, mocks=(*task.mocks, seal_mock(mock, self._dataset.folder)))
        return task

    def _lacking(self, feature: str) -> list[str]:
        return [name for name, target in self._live.items() if feature not in provides(target)]


def copies_of_input(fields: Mapping[str, Any]) -> list[str]:
    """The names under which a row holds its input, such as `input` and `messages`."""
    return [name for name, value in fields.items() if value == fields.get("input")]


def _said(given: Any) -> str:
    """An input that is no chat, as the text of the user's message."""
    parts = opened(given)
    if looks_like_parts(parts) and all(part["type"].endswith("text") for part in parts):
        return str(read_parts(parts)["content"])
    return as_text(given)


def _as_data(chat: tuple[Message, ...]) -> Any:
    """Without its attachments, which code is given apart from the input."""
    return msgspec.json.decode(msgspec.json.encode([replace(message, attachments=()) for message in chat]))


def _without_system(chat: tuple[Message, ...]) -> tuple[Message, ...]:
    return tuple(dropwhile(lambda message: message.role == "system", chat))


def _around(
    messages: tuple[Message, ...], before: str, after: str, files: tuple[Attachment, ...] = ()
) -> tuple[Message, ...]:
    """Add to the last thing that the user says."""
    at = max((index for index, message in enumerate(messages) if message.role == "user"), default=-1)
    if at < 0:
        return (*messages, Message("user", (before + after).strip(), attachments=files))
    return (
        *messages[:at],
        replace(
            messages[at],
            content=before + messages[at].content + after,
            attachments=messages[at].attachments + files,
        ),
        *messages[at + 1 :],
    )
