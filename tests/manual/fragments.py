"""A few lines of YAML are no suite by themselves. So they are laid over a project that has all they name."""

import json

from ruamel.yaml import YAML

from tests.repositories import commit, git

ROW = {
    **dict.fromkeys(["input", "Question", "expected", "Correct answer", "old_answer"], "1"),
    **dict.fromkeys(["city", "language", "order", "persona", "policy", "relevant"], "1"),
    "request": {"messages": [{"role": "user", "content": "Hello."}]},
    "response": {"choices": [{"message": {"content": "Hello."}}]},
    "review": {"answer": "Hello."},
}
ROWS = [ROW, ROW | {"expected": "safety"}]
FILES = {
    "samples.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS),
    "app.py": "def answer(input): ...",
    "checks.py": "def cites(output): ...",
    "gateway.py": "def complete(request): ...",
    "score.py": "def padding(output): ...",
    "receipt.pdf": "%PDF-1.4",
    **dict.fromkeys(["prompt.md", "prompts/v1.md", "../scans/notes.txt"], "Be brief."),
}
FUNCTION = {"python": "app.py:answer", "max_usd": 0.01}
MODEL = {"model": "openai/gpt-4.1-mini"}
SUITE = {
    "dataset": "samples.jsonl",
    "targets": {"old": FUNCTION, "new": FUNCTION},
    "assertions": [{"name": "correct", "type": "contains", "value": "1"}],
    "judges": ["openai/gpt-4.1"],
    "providers": {name: {"python": "gateway.py:complete"} for name in ("local", "scripted")},
}


def write_project(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "update-ref", "refs/remotes/origin/main", commit(folder))


def parse(text):
    return YAML(typ="safe").load(text)


def is_whole_suite(block):
    return block.language == "yaml" and {"dataset", "targets"} <= set(map(str, parse(block.text) or ()))


def completed(text):
    """The suite that a fragment stands for. A list is of samples."""
    fragment = parse(text)
    if isinstance(fragment, list):
        return SUITE | {"dataset": fragment, "targets": {"old": MODEL, "new": MODEL}}
    return SUITE | (fragment or {})


def edit(path, text):
    """As a reader would, replace each top-level key that the block has, and keep the others."""
    YAML().dump(parse(path.read_text("utf-8")) | parse(text), path)
