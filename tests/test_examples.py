"""The examples run as written, and earn the verdicts that their table gives."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

EXAMPLES = ROOT / "examples"
TABLE = re.findall(r"\| `omk (run [^`]+)` \| ([A-Z]+) \|", (EXAMPLES / "README.md").read_text("utf-8"))


@pytest.fixture(autouse=True)
def a_copy_and_no_key(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)


def test_the_table_lists_every_example():
    listed = {name for command, _ in TABLE for name in re.findall(r" examples/([\w-]+)", command)}
    assert listed | {"improve"} == {
        path.name for path in EXAMPLES.iterdir() if path.is_dir() and path.name[0] != "."
    }


@pytest.mark.parametrize(("command", "verdict"), TABLE)
def test_each_command_gives_its_verdict(omk, command, verdict):
    assert omk(*shlex.split(command), exits=int(verdict != "PROGRESS")).stdout.startswith(verdict)


def test_the_recorded_search_replays(omk):
    omk("holdout", "examples/improve", exits=0)
    command = re.search(r"`omk (improve [^`]+)`", (EXAMPLES / "README.md").read_text("utf-8"))[1]
    assert omk(*shlex.split(command), exits=1).stdout.startswith(
        "NOTHING FOUND  Keep the prompt. 2 proposals"
    )


@pytest.mark.parametrize("name", ["skill", "spreadsheet", "cheaper-model"])
def test_naming_a_model_takes_an_example_live(omk, provider, name):
    suite, server = omk.folder / "examples" / name / "omk.yaml", provider()
    suite.write_text(re.sub(r"(llamacpp|second)/[\w-]+", "openai/echo", suite.read_text("utf-8")), "utf-8")
    result = omk.json("run", suite, env={"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "k"})
    assert result["decision"]["status"] == "decided" and server.stats()["served"] >= 20


def test_the_generated_samples_are_their_scripts():
    folder = EXAMPLES / "cheaper-model"
    printed = subprocess.check_output([sys.executable, folder / "generate.py"], text=True)
    assert printed == (folder / "samples.jsonl").read_text()


def test_the_python_example_runs(tmp_path):
    code = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"))[1]
    (tmp_path / "example.py").write_text(code)
    printed = subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path, text=True)
    assert printed == "PROGRESS correct 1.0\n"
