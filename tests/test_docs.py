"""The README and the docs run as written. Each page is followed from top to bottom, as a reader would.

| A block | Is |
|---|---|
| `sh` | Run in a scratch folder. A command must exit 0, or 1 with a verdict, or as `# exits N` says |
| `text` | In a lesson, all that the last command printed. Elsewhere, right after commands, a part of it |
| `yaml` | Loaded by omk: in the page's folder if it is a whole suite or an edit, else in `manual.fragments` |
| Any, after "Save this as `FILE`" | Written to that file. A whole suite is always saved, as omk.yaml |

A comment above a block says what its prose leaves to the reader. `<!-- edits FILE -->` puts the block's keys
into that suite, and `<!-- after: COMMAND -->` runs a command first. All that is not run here is
listed in NOT_RUN and RUN_ELSEWHERE.
"""

import ast
import json
import os
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests import fake_provider
from tests.conftest import ROOT
from tests.manual import fragments
from tests.manual.pages import PAGES, blocks, commands, shows
from tests.manual.shell import Shell

NOT_RUN = {  # how a command or a YAML block starts, and why it is left out
    "make demo": "CI runs it. The command that it ends in is run here, under STAND_INS",
    "make test": "CI runs it",
    "python3 -m venv": "these tests run in an environment that has omk already",
    "source .venv/bin/activate": "that environment is on the PATH",
    "pip install": "it needs a package index. test_templates.py runs omk from a wheel",
    "on: {pull_request": "it is a GitHub workflow. test_action.py gives it to actionlint",
}
RUN_ELSEWHERE = {  # pages, and why
    "docs/hidden.md": "it needs sshd and a clock that is set back, so studies/vault/test_ssh.py runs it",
}
STAND_INS = {"make demo": re.search(r"\$\(BIN\)/(omk run .*)", (ROOT / "Makefile").read_text())[1]}

LANGUAGES = {"sh", "text", "yaml", "python", "json", "jsonl", "csv", "markdown"}
VERDICT = r"(?m)^(CAUTIOUS|REGRESSION|NOISE|UNDERPOWERED|SOLO|NOTHING FOUND)  "
BLOCKS = [block for page in PAGES for block in blocks(page)]


def is_lesson(page):
    """The tutorial and the how-tos are for someone who has no checkout and no key."""
    return page == "docs/tutorial.md" or page.startswith("docs/how-to/")


def left_out(text):
    return next((start for start in NOT_RUN if text.startswith(start)), None)


def saved_as(block):
    if block.saved_as or block.edits or left_out(block.text):
        return block.saved_as
    return "omk.yaml" if fragments.is_whole_suite(block) else None


def is_followed(page):
    if page in RUN_ELSEWHERE:
        return False
    return any(each.language == "sh" or each.setup or each.edits or saved_as(each) for each in blocks(page))


def scripted(request):
    """Whatever model a page names, it grades if it is asked for a grade, and otherwise echoes."""
    asks_for_a_grade = "Reply with one JSON object" in json.dumps(request.body)
    model = "judge" if asks_for_a_grade else "echo"
    text, calls = fake_provider.answer(request.body | {"model": model})
    wire = fake_provider.anthropic if request.path.endswith("/messages") else fake_provider.chat
    return wire(model, text, calls, cached=False, cost=0.001)


@pytest.fixture
def shell(tmp_path, serve):
    """The scripted server is also the proxy for every address, so no call gets past it."""
    server = serve(scripted).url
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "BROWSER": "true",
        "OPENAI_BASE_URL": f"{server}/v1",
        "ANTHROPIC_BASE_URL": server,
        "ALL_PROXY": server,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")},
    }
    (folder := tmp_path / "reader").mkdir()
    with closing(Shell(folder, env, log=tmp_path / "printed.txt")) as shell:
        yield shell


def run(shell, script, place):
    """What each command printed."""
    printed = []
    for command in commands(script):
        if start := left_out(command):
            command = STAND_INS.get(start, "")
        code, output = shell.run(command)
        if said := re.search(r"#.*\bexits (\d)", command):
            allowed = {int(said[1])}
        else:
            allowed = {0, 1} if re.search(VERDICT, output) else {0}
        assert code in allowed and "Traceback" not in output, f"{place}: `{command}` exits {code}:\n{output}"
        printed.append(output)
    return printed


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if is_followed(page)])
def test_a_reader_can_follow_the_page(page, shell):
    if not is_lesson(page):
        shutil.copytree(ROOT / "examples", shell.folder / "examples")
        shell.run("export OPENAI_API_KEY=scripted ANTHROPIC_API_KEY=scripted")
    printed, follows_a_command = [], False
    for block in blocks(page):
        for command in block.setup:
            printed, follows_a_command = run(shell, command, block.place), True
        if name := saved_as(block):
            (shell.folder / name).write_text(block.text, "utf-8")
        elif name := block.edits:
            fragments.edit(shell.folder / name, block.text)
        elif block.language == "sh":
            printed = run(shell, block.text, block.place)
        elif block.language == "text" and is_lesson(page):
            assert shows(block.text, printed[-1]), f"{block.place}: omk prints:\n{printed[-1]}"
        elif block.language == "text" and follows_a_command:
            whole = "".join(printed)
            assert shows(f"...\n{block.text}...\n", whole), f"{block.place}: omk prints:\n{whole}"
        if name and name.endswith("omk.yaml"):
            run(shell, f"omk plan {name}", block.place)
        follows_a_command = block.language == "sh"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual") / "project"
    fragments.write_project(folder)
    return folder


@pytest.mark.parametrize(
    "block",
    [
        each
        for each in BLOCKS
        if each.language == "yaml" and not (saved_as(each) or each.edits or left_out(each.text))
    ],
    ids=lambda block: block.place,
)
def test_omk_accepts_the_fragment(block, project, monkeypatch):
    monkeypatch.chdir(project)
    fragments.load(block.text)  # which raises InputError for what omk would refuse


def test_every_block_has_a_language_and_parses():
    for block in BLOCKS:
        assert block.language in LANGUAGES, f"{block.place}: no test would read this block"
        if block.language == "python":
            ast.parse(block.text, block.place)
        elif block.language == "json":
            json.loads(block.text)


def test_all_that_is_left_out_is_still_in_the_docs():
    texts = [each.text for each in BLOCKS if each.language == "yaml"]
    texts += [command for each in BLOCKS if each.language == "sh" for command in commands(each.text)]
    assert {left_out(text) for text in texts} >= NOT_RUN.keys()


def test_output_must_match_but_for_what_varies():
    printed = "PROGRESS  Ship it.\n\ncorrect    50.0%\nStored in 20270101-050851-252364.omk after 12 ms.\n"
    assert shows("PROGRESS  Ship it.\n...\nStored in 20280202-000000-000001.omk after 1.50 s.\n", printed)
    assert shows("...\ncorrect  50.0%\n...\n", printed)
    assert not shows("...\ncorrect  50.1%\n...\n", printed)
    assert not shows("PROGRESS  Ship it.\ncorrect  50.0%\n...\n", printed)
    assert not shows("PROGRESS  Ship it.\n", printed)
