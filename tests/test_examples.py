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


def test_the_suite_on_the_scoring_page_prints_its_table(omk):
    page = (ROOT / "docs/scoring.md").read_text("utf-8")
    suite, table = (re.search(rf"(?s)```{kind}\n(.*?)```", page)[1] for kind in ("yaml", "text"))
    (omk.folder / "omk.yaml").write_text(suite)
    assert table in omk("run", exits=1).stdout


def test_the_metrics_page_shows_what_the_examples_print(omk):
    omk("init", "--template", "classifier")
    omk("run", exits=0)
    printed = omk("show", "--full").stdout + omk("run", "examples/extractor", exits=0).stdout
    blocks = re.findall(r"(?s)```text\n(.*?)```", (ROOT / "docs/metrics.md").read_text("utf-8"))
    assert len(blocks) == 4 and all(line in printed for block in blocks for line in block.splitlines())


def test_the_conversations_page_shows_what_the_chat_example_prints(omk):
    omk("init", "--template", "chat")
    omk("run", exits=0)
    [block] = re.findall(r"(?s)```text\n(.*?)```", (ROOT / "docs/conversations.md").read_text("utf-8"))
    assert block in omk("show", "--sample", "change-1").stdout


def test_the_readme_shows_what_the_demo_and_the_starter_print(omk):
    omk("init")
    demo = "examples/short-answers/omk.yaml", "--replay", "examples/short-answers/recording.jsonl"
    printed = omk("run", *demo, exits=1).stdout, omk("run", exits=0).stdout
    shown = re.findall(r"(?s)```text\n(.*?)```", (ROOT / "README.md").read_text("utf-8"))
    for block, output in zip(shown, printed, strict=True):
        assert all(part in output for part in block.split("...\n"))
