"""A copy of a row may have another id, column name or prompt. So a row is known by its words."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from omk_runtime.plan.samples import Sample
from omk_runtime.suite import Suite
from omk_runtime.suite.row_chats import split_chat
from omk_runtime.suite.tasks import PromptTemplate
from omk_runtime.suite.values import plain
from omk_stats.records import fingerprint

FEWEST_WORDS = 3  # a shorter text may be a label


def said(value: object) -> str:
    """What a value says, without the keys and roles that every row repeats."""
    if isinstance(value, dict):
        value = [each for name, each in value.items() if name != "role"]
    return " ".join(map(said, value)) if isinstance(value, list) else "" if value is None else str(value)


def words(text: str) -> list[str]:
    """Whatever their case and punctuation."""
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())


def print_of(text: str) -> str:
    return fingerprint(words(text) or text.split())[:16]


def as_read(cell: Any) -> Any:
    """A cell as a suite has it for `input`: a chat is without the reply that ends it."""
    return plain(split_chat({"input": cell}, ["input"]).get("input", cell))


def print_of_cell(cell: Any) -> str:
    """That of a sample whose input the cell is."""
    return print_of(said(_without_system(as_read(cell))))


def content_columns(suite: Suite) -> tuple[str, ...]:
    """Where a prompt names no `input`, a sample's input is the filled prompt, which every edit changes."""
    if (prompt := suite.source.tree.get("prompt")) is None:
        return ()
    uses = PromptTemplate(prompt, ("prompt",), lambda _: None).uses
    return () if "input" in uses else tuple(sorted(uses))


def content(sample: Sample, columns: Sequence[str]) -> str:
    own = [sample.columns[name] for name in columns if name in sample.columns]
    # As one word, a file's digest would leave two pictures with one question near duplicates.
    files = [textwrap.wrap(each.digest, 8) for each in sample.task.attachments]
    return said([own or _asked(sample), sample.task.context, sample.beyond_input(), files]).strip()


def part_prints(sample: Sample, columns: Sequence[str]) -> set[str]:
    """Those of its texts, such as a question beside a passage, that are long enough to know it by."""
    own = [said(sample.columns[name]) for name in columns if name in sample.columns] or [said(_asked(sample))]
    prints = {print_of(text) for text in own if len(words(text)) >= FEWEST_WORDS}
    return prints - {print_of(content(sample, columns))}


def possible_prints(sample: Sample, columns: Sequence[str]) -> Iterator[str]:
    """The fingerprint of its content, and then those that it has in a suite that reads other columns."""
    yield print_of(content(sample, columns))
    for value in (_asked(sample), *sample.columns.values()):
        if isinstance(value, str | list):
            yield print_of(said([value, sample.task.context]))
            if sample.task.context:
                yield print_of(said(value))


def _asked(sample: Sample) -> object:
    return _without_system(sample.task.input)


def _without_system(given: object) -> object:
    """A chat may share its system message with every other."""
    if not isinstance(given, list):
        return given
    return [each for each in given if not (isinstance(each, dict) and each.get("role") == "system")]
