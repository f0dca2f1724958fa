"""A prompt should stay a template that its owner can edit, and yet send what promptfoo would have sent.

So each is rewritten as omk's template, and both are filled in for every test. Where they differ, the
text that promptfoo would send goes into a column of the dataset, and the template names that column.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from omk_runtime.errors import InputError
from omk_runtime.suite.importers.promptfoo import nunjucks
from omk_runtime.suite.importers.promptfoo.cases import Case
from omk_runtime.suite.importers.promptfoo.grading import unused
from omk_runtime.suite.importers.promptfoo.project import NotCarried, Project, is_file, listed
from omk_runtime.suite.readers.chats import Chat, looks_like_chat, read_chat
from omk_runtime.suite.readers.files import read_text
from omk_runtime.suite.readers.rows import make_row
from omk_runtime.suite.readers.yaml_file import YamlReader
from omk_runtime.suite.templates import Template
from omk_runtime.suite.values import as_text, plain, spelled

_PATH = re.compile(r"(exec:|\w+://).*|[^{}\n]+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?")


class ImportedPrompt(NamedTuple):
    name: str
    source: str
    aliases: tuple[str, ...]  # by which a provider may pick it

    def variables(self) -> set[str]:
        return {name for text in _texts(self.source) for name in nunjucks.variables(text)}

    def text_for(self, case: Case) -> str:
        """What promptfoo hands to the provider."""
        source = case.prefix + self.source + case.suffix
        try:
            data = json.loads(source)
        except (ValueError, RecursionError):
            return nunjucks.render(source, case.vars)
        return nunjucks.dumped(_rendered(data, case.vars), indent=2)


def read_prompts(project: Project) -> list[ImportedPrompt]:
    given = project.config.get("prompts")
    if isinstance(given, dict) and not given.keys() & {"id", "raw"}:
        given = [{"id": path, "label": label} for path, label in given.items()]
    prompts: list[ImportedPrompt] = []
    for position, written in enumerate(listed(given), 1):
        entry = {"id": written} if isinstance(written, str) else project.mapping(written, "a prompt")
        label = as_text(entry.get("label", ""))
        for key in sorted(entry.keys() - {"id", "raw", "label"}):
            project.lose(f"the `{key}` of prompt {position}")
        try:
            for stem, source in _sources(project, as_text(entry.get("raw") or entry.get("id", ""))):
                name = unused(label or stem or f"prompt_{position}", [one.name for one in prompts])
                prompt = ImportedPrompt(name, source, (label, as_text(entry.get("id", ""))))
                if special := sorted(prompt.variables() & {"env", "_conversation"}):
                    project.lose(f"`{special[0]}` in the prompt `{name}`, which is left empty")
                prompts.append(prompt)
        except NotCarried as error:
            project.lose(f"prompt {position}: {error}")
    return prompts


def _sources(project: Project, text: str) -> Iterator[tuple[str, str]]:
    """Each prompt that the text is or names, with a name from its file."""
    if not (is_file(text) or _PATH.fullmatch(text)):
        yield "", text
        return
    for path in project.files(text):
        sources = _in_file(project, path)
        for number, source in enumerate(sources, 1):
            yield f"{path.stem}_{number}" if len(sources) > 1 else path.stem, source


def _in_file(project: Project, path: Path) -> list[str]:
    text, suffix = read_text(path), path.suffix.lower()
    if suffix == ".csv":
        raise NotCarried("omk reads no prompts from CSV; save them as a .txt file, with `---` between them")
    if suffix in (".txt", ".jsonl"):
        parts = re.split(r"(?m)^[^\S\n]*---[^\S\n]*$" if suffix == ".txt" else "\n", text)
        return [part.strip() for part in parts if part.strip()]
    data = None
    with suppress(InputError, ValueError):  # it may be JSON or YAML only once it is filled in
        if suffix in (".json", ".yaml", ".yml"):
            data = json.loads(text) if suffix == ".json" else project.data(path)
    return [text if data is None else nunjucks.dumped(project.loaded(data))]


def carry_over(
    project: Project,
    prompt: ImportedPrompt,
    cases: Sequence[Case],
    rows: list[dict[str, Any]],
    columns: Mapping[str, str],
    *,
    as_chat: bool,
) -> str | Chat:
    """The prompt as omk's template, which may need further columns in `rows`.

    A model gets a list of messages `as_chat`, but `echo` returns it as the text that it is.
    """
    texts = [prompt.text_for(case) for case in cases]
    sent = [(_chat(text) if as_chat else None) or [{"role": "user", "content": text}] for text in texts]
    shapes = {as_text([message | {"content": ""} for message in chat]) for chat in sent}
    if len(shapes) > 1:
        if any("input" in row for row in rows):
            raise NotCarried("its messages differ in number from test to test; put each chat in `input`")
        for row, chat in zip(rows, sent, strict=True):
            row["input"] = chat
        project.change(f"the prompt `{prompt.name}` is written out for each sample, in the column `input`")
        return "{{ input }}"

    sources = [prompt.source]
    with suppress(NotCarried):
        sources = [message["content"] for message in _chat(prompt.source) or ()] or sources
    messages = []
    for index, message in enumerate(sent[0]):
        wanted = [chat[index]["content"] for chat in sent]
        source = sources[index] if len(sources) == len(sent[0]) else ""
        template = nunjucks.as_jinja(cases[0].prefix + source + cases[0].suffix, columns)
        if not _gives(template, rows, wanted):
            column = unused(f"prompt_text_{index + 1}" if sent[0][1:] else "prompt_text", rows[0])
            for row, text in zip(rows, wanted, strict=True):
                row[column] = text
            template = f"{{{{ {column} }}}}"
            project.change(
                f"the prompt `{prompt.name}` is written out for each sample, in the column `{column}`"
            )
        messages.append(message | {"content": template})
    return messages[0]["content"] if [one["role"] for one in messages] == ["user"] else messages


def _gives(source: str, rows: Sequence[dict[str, Any]], wanted: Sequence[str]) -> bool:
    try:
        template = Template(source, ())
        read = (make_row(spelled(row), "") for row in rows)
        same = all(
            row and template.render(row.fields) == text for row, text in zip(read, wanted, strict=True)
        )
    except InputError:
        return False
    return same and all(any(name in row for row in rows) for name in template.uses)


def _chat(text: str) -> Chat | None:
    data = None
    with suppress(ValueError, InputError, RecursionError):
        is_yaml = text.lstrip().startswith("- role:")
        data = plain(YamlReader(text, "").document()) if is_yaml else json.loads(text)
    try:
        return read_chat(data) if isinstance(data, list) and looks_like_chat(data) else None
    except InputError as error:
        raise NotCarried(error.cause.replace("this row", "it")) from error


def _texts(source: str) -> list[str]:
    """The templates in a prompt. In one that is JSON, each string is a template of its own."""
    try:
        json.loads(source)
    except (ValueError, RecursionError):
        return [source]
    return [json.loads(string) for string in re.findall(r'"(?:\\.|[^"\\])*"', source)]


def _rendered(data: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(data, dict):
        return {name: _rendered(item, values) for name, item in data.items()}
    if isinstance(data, list):
        return [_rendered(item, values) for item in data]
    return nunjucks.render(data, values) if isinstance(data, str) else data
