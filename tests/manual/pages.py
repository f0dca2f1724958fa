"""The code blocks of the README and the docs, and what a reader is told to do with each."""

import re
import subprocess
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt

from tests.conftest import ROOT

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]


@dataclass
class Block:
    place: str  # page:line
    language: str
    text: str
    saved_as: str | None  # from the paragraph above it: "Save this as `FILE`"
    edits: str | None  # from a comment above it: <!-- edits FILE -->
    setup: list[str]  # from each comment above it: <!-- after: COMMAND -->


def blocks(page):
    found, paragraph, comments = [], "", ""
    for token in MarkdownIt().parse((ROOT / page).read_text("utf-8")):
        if token.type == "inline":
            paragraph, comments = " ".join(token.content.split()), ""
        elif token.type == "html_block":
            comments += token.content
        elif token.type in ("fence", "code_block"):
            block = Block(
                place=f"{page}:{token.map[0] + 1}",
                language=token.info,
                text=token.content,
                saved_as=_first(r"\b[Ss]ave (?:\w+ ){1,3}as `(\S+)`", paragraph),
                edits=_first(r"<!-- edits (\S+) -->", comments),
                setup=re.findall(r"(?s)<!-- after:\s(.*?)\s-->", comments),
            )
            found += _session(block) if block.language == "console" else [block]
            paragraph = comments = ""
    return found


def _session(block):
    """A `console` block holds commands after `$`, and then what they print."""
    lines = block.text.splitlines(keepends=True)
    script = "".join(line[2:] for line in lines if line.startswith("$ "))
    printed = "".join(line for line in lines if not line.startswith("$ "))
    return [
        replace(block, language="sh", text=script),
        replace(block, language="text", text=printed, setup=[]),
    ]


def _first(pattern, text):
    match = re.search(pattern, text)
    return match and match[1]


def commands(script):
    """Each command has an exit code to check, and may span lines. So ask bash where each one ends."""
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        parsed = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True)
        if not parsed.stderr and not line.endswith("\\\n"):
            yield command.strip()
            command = ""
    assert not command, f"bash cannot parse this:\n{command}"


VARYING = [
    (r"\d{8}-\d{6}-\d{6}", "RUN"),
    (r"(?<!\.)\b[0-9a-f]{6,}\b", "HASH"),
    (r"\b\d[\d.,]* (?:ms|s|seconds?|minutes?)\b", "TIME"),
    (r"(?m)^(latency\w* +\w+) .*", r"\1 FIGURES"),
    (r" +", " "),  # a timing's width moves the columns beside it
    (r"(?m) $", ""),
]


def shows(block, printed):
    """Whether the block is what was printed. A line of `...` stands for any number of lines."""
    for pattern, mask in VARYING:
        block, printed = re.sub(pattern, mask, block), re.sub(pattern, mask, printed)
    lines = (r"(?:.*\n)*?" if line == "..." else re.escape(line) + r"\n" for line in block.splitlines())
    return re.fullmatch("".join(lines), printed) is not None
