"""A target with a `ref` runs as of that commit, whatever the working tree and the environment hold."""

import json
import sys
from pathlib import Path

import pytest

from tests.repositories import commit, git, set_app, start_app
from tests.suites import questions

APP = "from acme.words import WORD\ndef answer(input): return WORD + open('system.md').read()"


def outputs(omk, *options, **keys):
    omk("run", *options, exits=0, **keys)
    rows = map(json.loads, omk("export", "--format", "jsonl").stdout.splitlines())
    return {row["target"]: row["output"] for row in rows}


def write_files(folder, word):
    files = {
        "evals/prompt.txt": word + " {{ input }}",
        "evals/system.md": word,
        "evals/skills/review/SKILL.md": word,
        "src/acme/__init__.py": "",
        "src/acme/words.py": f"WORD = {word!r}",
        "src/acme/app.py": APP,
        "src/acme/__main__.py": "from acme.words import WORD; print(WORD)",
        ".gitattributes": "evals/** export-ignore",
        ".gitignore": "__pycache__",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ({"python": "acme.app:answer"}, "{0}{0}"),
        ({"python": "../src/acme/app.py:answer"}, "{0}{0}"),
        ({"command": [sys.executable, "-m", "acme"]}, "{0}"),
        ({"command": ["cat", "ROOT/evals/system.md"]}, "{0}"),
        ({"model": "p/echo", "system_file": "system.md"}, "{0} {0} Question 0?"),
        ({"model": "p/echo", "skill": "review"}, "{0} {0} Question 0?"),
    ],
)
def test_code_imports_prompts_and_skills_come_from_the_commit(omk, serve, target, said):
    server = serve(
        lambda r: {"choices": [{"message": {"content": " ".join(m["content"] for m in r.body["messages"])}}]}
    )
    top, target = omk.folder, json.loads(json.dumps(target).replace("ROOT", str(omk.folder)))
    write_files(top, "old")
    commit(top)
    write_files(top, "new")
    omk.folder, scratch = top / "evals", top.with_name(f"{top.name}-scratch")
    scratch.mkdir()
    targets = {"main": target | {"ref": "main"}, "pr": target}
    omk.write(
        {"targets": targets, "prompt_file": "prompt.txt", "providers": {"p": {"base_url": server.url}}},
        questions(1),
    )
    before = git(top, "status", "--porcelain"), (top / ".git/index").read_bytes()
    found = outputs(omk, env={"PYTHONPATH": str(top / "src"), "TMPDIR": str(scratch)})
    assert found == {"main": said.format("old"), "pr": said.format("new")}
    assert (top / ".git/index").read_bytes() == before[1] and git(top, "status", "--porcelain") == before[0]
    assert not [*scratch.iterdir()]


def test_a_commits_answers_are_cached_and_a_resume_keeps_to_it(omk):
    start_app(omk, rows=10)
    set_app(omk.folder, accuracy=1)
    omk("run", "--set", "cache=7d", "--set", "budget.calls=8", exits=3)
    git(omk.folder, "update-ref", "refs/remotes/origin/main", commit(omk.folder))
    assert omk.json("resume", "--set", "budget.calls=99")["targets"]["main"]["mean"] < 1
    assert omk.json("run", "--set", "cache=7d")["targets"]["main"]["mean"] == 1
    used = omk.json("run", "--set", "cache=7d", "--set", "targets.main.ref=HEAD~1")["usage"]["targets"]
    assert (used["main"]["cached"], used["pr"]["cached"]) == (10, 0)


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("targets.main.ref=origin/mian", "git knows no commit `origin/mian`"),
        ("targets.main.ref=--all", "git knows no commit"),
        ("targets.main.python=later.py:answer", "there is no file origin/main:./later.py"),
        ("targets.main={column: input, ref: main}", "`ref` does not go with `column`"),
    ],
)
def test_a_ref_that_cannot_be_used_is_a_clear_error(omk, override, says):
    start_app(omk, rows=2)
    Path(omk.folder, "later.py").write_text("def answer(input): ...")
    assert says in omk("run", "--set", override, exits=2).stderr


def test_keys_come_from_a_file_beside_the_suite_unless_they_are_set(omk, serve):
    server = serve(lambda request: "RIGHT")
    headers = {"X-One": "${ONE}", "X-Two": "${TWO}"}
    omk.write({"targets": {"app": {"url": server.url, "headers": headers}}}, questions(1))
    (omk.folder / ".env").write_text('\ufeffONE="from the file"\r\nexport TWO=also\r\n', newline="")
    suite, omk.folder = omk.folder / "omk.yaml", omk.folder / "elsewhere"
    omk.folder.mkdir()
    omk("run", suite, exits=0, env={"TWO": "real"})
    assert [server.requests[0].headers[name] for name in headers] == ["from the file", "real"]
    (suite.parent / ".env").write_text("ONE=1", "utf-16")
    assert "save it as UTF-8" in omk("run", suite, exits=2).stderr


HOOK = """
import importlib.machinery, os, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "shop":
            return importlib.machinery.PathFinder.find_spec(name, [os.environ["INSTALLED"]])
sys.meta_path.append(Finder)
def answer(input): return __import__("shop").WORD
"""


@pytest.mark.parametrize(("folder", "said"), [("backend", "old"), ("a/b/c", None)])
def test_an_import_hook_brings_in_nothing_of_the_working_tree(omk, folder, said):
    (project := omk.folder / folder).mkdir(parents=True)
    (omk.folder / "app.py").write_text(HOOK)
    (project / "pyproject.toml").touch()
    (project / "shop.py").write_text("WORD = 'old'")
    commit(omk.folder)
    (project / "shop.py").write_text("WORD = 'newer'")
    targets = {"main": {"python": "app.py:answer", "ref": "main"}, "pr": {"python": "app.py:answer"}}
    omk.write({"targets": targets, "run": {"retries": 0}}, questions(1))
    assert outputs(omk, env={"INSTALLED": str(project)}) == {"main": said, "pr": "newer"}


def test_a_workspaces_own_package_comes_from_the_commit(omk):
    (core := omk.folder / "packages/core").mkdir(parents=True)
    (core / "word").write_text("old")
    commit(omk.folder)
    (core / "word").write_text("new")
    (omk.folder / "node_modules/@acme").mkdir(parents=True)
    (omk.folder / "node_modules/@acme/core").symlink_to("../../packages/core")
    target = {"command": ["sh", "-c", "cat node_modules/@acme/core/word"]}
    omk.write({"targets": {"main": target | {"ref": "main"}, "pr": target}}, questions(1))
    assert outputs(omk) == {"main": "old", "pr": "new"}
