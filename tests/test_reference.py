"""The reference pages name all that the code has, and their links lead somewhere."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from omk_runtime import cli
from omk_runtime.suite import json_schema
from tests.conftest import ROOT

DOCS = ROOT / "docs"
OPTION = re.compile(r"(?<![\w-])--?[a-z][\w-]*")
KEY_PAGES = (
    "suite datasets targets conversations attachments scoring metrics judges decision statistics sequential"
    " providers streaming clouds batch runs improve"
)


def text_of(page):
    return (DOCS / f"{page}.md").read_text("utf-8")


def tokens(text):
    for token in MarkdownIt().enable("table").parse(text):
        yield token
        yield from token.children or ()


def code_in(text):
    return [token.content for token in tokens(text) if token.type in ("code_inline", "fence")]


def sections(text, marks):
    """The text under each heading of this level, up to the next heading of any level."""
    return dict(re.findall(rf"(?ms)^{marks} (.*?)\n(.*?)(?=^#|\Z)", text))


def commands(command=cli.omk, name="omk"):
    """Each command that a user can run, with its options. A group that only lists others is none."""
    is_group = isinstance(command, click.Group)
    if not command.hidden and (not is_group or command.invoke_without_command):
        options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
        yield name, {flag for each in options for flag in (*each.opts, *each.secondary_opts)}
    if is_group:
        context = command.make_context(name, [], resilient_parsing=True)  # `omk org` loads its own here
        for child in command.list_commands(context):
            yield from commands(command.get_command(context, child), f"{name} {child}")


def options_in(text):
    return {flag for code in code_in(text) for flag in OPTION.findall(code)}


def explained_in(text):
    """The options that have a row in a table."""
    return options_in("\n".join(re.findall(r"(?m)^\| (.*?) \| ", text)))


def test_the_commands_page_has_every_command_and_option_and_no_other():
    documented = {name: options_in(text) for name, text in sections(text_of("commands"), "###").items()}
    assert documented == dict(commands())


def test_each_option_is_explained_under_its_command_or_as_a_shared_one():
    shared = explained_in(sections(text_of("commands"), "##")["Shared options"])
    for name, text in sections(text_of("commands"), "###").items():
        assert options_in(text) <= explained_in(text) | shared, name
    assert shared <= set().union(*dict(commands()).values())


def mentioned_commands():
    for page in ROOT / "README.md", *DOCS.rglob("*.md"):
        for token in tokens(page.read_text("utf-8")):
            if token.type == "code_inline" and re.match("omk [a-z]", token.content):
                yield page.name, token.content.removesuffix(" ...")


def test_a_command_that_any_page_mentions_exists_and_has_those_options():
    known = dict(commands())
    groups = {name.rpartition(" ")[0] for name in known}
    for page, written in mentioned_commands():
        if written not in groups:
            name = max((each for each in known if f"{written} ".startswith(f"{each} ")), key=len, default="")
            assert name and options_in(f"`{written}`") <= known[name] | {"--help"}, f"{page}: {written}"


def test_every_key_of_a_suite_is_in_the_table_of_keys_and_no_other():
    listed = re.findall(r"(?m)^\| `(\w+)` \|", sections(text_of("suite"), "##")["Keys"])
    assert sorted(listed) == sorted(json_schema()["properties"])


def test_every_nested_key_is_named():
    code = " ".join(each for page in KEY_PAGES.split() for each in code_in(text_of(page)))
    named = set(re.findall(r"\w+", code))
    definitions = json_schema()["$defs"].items()
    assert not [
        f"{name}.{key}"
        for name, each in definitions
        for key in each.get("properties", ())
        if key not in named
    ]


@pytest.mark.parametrize(
    ("key", "entry", "pages"),
    [
        ("assertions", "items", ["scoring", "judges", "metrics"]),
        ("metrics", "additionalProperties", ["metrics"]),
    ],
)
def test_every_type_is_named(key, entry, pages):
    types = set(json_schema()["properties"][key][entry]["discriminator"]["mapping"])
    assert len(types) > 10
    assert not types - {code for page in pages for code in code_in(text_of(page))}


@cache
def anchors(page):
    """As GitHub makes them: a heading that repeats gets a number."""
    found = []
    for token in (parsed := tokens(page.read_text("utf-8"))):
        if token.type == "heading_open":
            words = "".join(each.content for each in next(parsed).children)
            found.append(re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-"))
    return {f"{name}-{n}" if n else name for name in found for n in range(found.count(name))}


def broken_links(page):
    for token in tokens(page.read_text("utf-8")):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link is None or urlsplit(link).scheme:
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            yield f"{page.relative_to(ROOT)}: {link}"


def test_every_relative_link_and_anchor_resolves():
    assert not [link for page in (ROOT / "README.md", *DOCS.rglob("*.md")) for link in broken_links(page)]
