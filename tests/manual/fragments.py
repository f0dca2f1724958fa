"""A few lines of YAML are no suite by themselves, so they are laid over a project that has all they name."""

import re

from ruamel.yaml import YAML

import omk_runtime
from omk_policy.studies.registry.epochs import Protocol
from omk_policy.studies.registry.tasks import RegistrySettings
from omk_runtime.studies.registry.folder import read_yaml
from tests.repositories import commit, git

COLUMNS = {  # a row gets those that the fragment names
    **dict.fromkeys(["city", "language", "old_answer", "order", "persona", "policy", "relevant"], "1"),
    "image": "receipt.pdf",
    "request": {"messages": [{"role": "user", "content": "Hello."}]},
    "response": {"choices": [{"message": {"content": "Hello."}}]},
    "review": {"answer": "Hello."},
}
FILES = {
    "app.py": "def answer(input): ...",
    "checks.py": "def cites(output): ...",
    "gateway.py": "def complete(request): ...",
    "score.py": "def padding(output): ...",
    "receipt.pdf": "%PDF-1.4",
    "prompt.md": "Be brief.",
    "../scans/receipt.pdf": "%PDF-1.4",
}
FUNCTION = {"python": "app.py:answer", "max_usd": 0.01}
MODEL = {"model": "openai/gpt-4.1-mini"}
STREAM = {"url": "http://127.0.0.1/chat", "pointer": "/text", "stream": True}
SUITE = {
    "targets": {"old": FUNCTION, "new": FUNCTION},
    "assertions": [{"name": "correct", "type": "contains", "value": "1"}],
    "judges": ["openai/gpt-4.1"],
    "providers": {"scripted": {"python": "gateway.py:complete"}},
}


def write_project(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "update-ref", "refs/remotes/origin/main", commit(folder))


def parse(text):
    return YAML(typ="safe").load(text) or {}


def is_whole_suite(block):
    return block.language == "yaml" and {"dataset", "targets"} <= set(map(str, parse(block.text)))


def load(text):
    """Have omk check the fragment, as part of the file that it is from. A list is of samples."""
    fragment = parse(text)
    if isinstance(fragment, list):
        return omk_runtime.load(SUITE | {"dataset": fragment, "targets": {"old": MODEL, "new": MODEL}})
    if "hypotheses" in fragment:
        return read_yaml(fragment, Protocol)
    if "surfaces" in fragment:
        return read_yaml({"branch": "main"} | fragment, RegistrySettings)
    if "first_token" in text:
        fragment = {"targets": {"old": STREAM, "new": STREAM}} | fragment
    named = {name: COLUMNS[name] for name in re.findall(r"\w+", text) if name in COLUMNS}
    rows = [{"input": f"Question {n}?", "expected": n, **named} for n in (1, 2)]
    return omk_runtime.load(SUITE | {"dataset": rows} | fragment)


def edit(path, text):
    """As a reader would, replace each top-level key that the block has, and keep the others."""
    YAML().dump(parse(path.read_text("utf-8")) | parse(text), path)
