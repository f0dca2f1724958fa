"""The action's own shell steps, run as a runner would, in a scratch repository with a scripted `gh`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.conftest import ROOT
from tests.repositories import SUITE, commit, git, set_app, start_app
from tests.suites import questions, quiz

ACTION = YAML(typ="safe").load(ROOT / "action.yml")
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"] if "run" in step}
GH = """#!/bin/sh
echo "$@" >> "$RUNNER_TEMP/gh.log"
case "$*" in *--paginate*) cat "$RUNNER_TEMP/comment-id" 2>/dev/null || true;; esac
"""


class Runner:
    """Fills in what GitHub would, from `values`, by the names in each step's `env`."""

    def __init__(self, folder, temp):
        self.folder, self.temp = folder, temp
        (temp / "gh").write_text(GH)
        (temp / "gh").chmod(0o755)
        self.values = {
            name.upper().replace("-", "_"): each["default"] for name, each in ACTION["inputs"].items()
        }
        self.values |= {"BASE": "main", "LABEL": "omk-1-1", "MAY_SKIP": "false", "GH_TOKEN": "test"}
        self.values |= {"ISSUES": "repos/a/b/issues", "NUMBER": "7", "MARKER": "<!-- omk omk -->"}

    def step(self, name):
        outputs = self.temp / "outputs"
        outputs.touch()
        values = self.values | {"SKIPPED": "true" if "skipped=true" in outputs.read_text() else ""}
        env = os.environ | {each: values[each] for each in STEPS[name]["env"]}
        env |= {"RUNNER_TEMP": str(self.temp), "GITHUB_OUTPUT": str(outputs)}
        env |= {"GITHUB_STEP_SUMMARY": str(self.temp / "summary.md")}
        env["PATH"] = os.pathsep.join([str(self.temp), str(Path(sys.executable).parent), env["PATH"]])
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[name]["run"]]
        return subprocess.run(shell, cwd=self.folder, env=env, capture_output=True, text=True)

    def job(self):
        """The exit code of the run, and the comment."""
        assert self.step("Fetch the base branch").returncode == 0
        status = self.step("Run").returncode
        assert [self.step(name).returncode for name in ("Export", "Comment")] == [0, 0]
        return status, (self.temp / "omk-comment.md").read_text()


@pytest.fixture
def pull_request(omk, tmp_path_factory):
    """Commit the working tree on a branch, and check it out as GitHub does: with one commit and no main."""
    start_app(omk)
    git(omk.folder, "switch", "--create", "change")

    def check_out():
        commit(omk.folder)
        clone = tmp_path_factory.mktemp("checkout")
        git(clone, "clone", "--depth=1", "--branch=change", omk.folder.as_uri(), ".")
        return Runner(clone, tmp_path_factory.mktemp("runner"))

    return check_out


def test_a_gain_that_triples_the_cost_fails_and_is_told_in_one_comment(omk, pull_request):
    set_app(omk.folder, accuracy=0.9, cost=0.003)
    runner = pull_request()
    status, comment = runner.job()
    assert status == 1 and comment.startswith("<!-- omk omk -->") and "### omk: REGRESSION" in comment
    assert "| cost | guardrail |" in comment and "verdict=REGRESSION" in (runner.temp / "outputs").read_text()
    assert (runner.folder / ".omk/cache/answers.db").exists()
    assert omk.json("verify", runner.temp / "omk-report/run.omk")["verified"]
    (runner.temp / "comment-id").write_text("41\n")
    runner.step("Comment")
    posted = [line for line in (runner.temp / "gh.log").read_text().splitlines() if "body=@" in line]
    assert "issues/7/comments" in posted[0] and "PATCH repos/a/b/issues/comments/41" in posted[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "status", "says"),
    [
        ("\n# Tidied.\n", 0, "NOISE"),
        ("\nimport absent\n", 3, "NO VERDICT"),
        ("\ndef (\n", 2, "did not start"),
    ],
)
def test_a_refactor_passes_and_a_breakage_fails(omk, pull_request, code, status, says):
    with (omk.folder / "app.py").open("a") as file:
        file.write(code)
    found, comment = pull_request().job()
    assert found == status and says in comment


@pytest.mark.slow
def test_one_target_that_breaks_its_limits_fails(omk, pull_request):
    set_app(omk.folder, accuracy=0)
    omk.write(SUITE | {"targets": {"pr": SUITE["targets"]["pr"]}, "decision": {}}, questions(5))
    assert pull_request().step("Run").returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("untrusted", "status", "says"), [("true", 0, "NOT RUN"), ("false", 2, "did not start")]
)
def test_a_missing_key_skips_only_a_fork(omk, provider, pull_request, untrusted, status, says):
    server = provider()
    omk.write(
        quiz(server, providers={"p": {"base_url": server.url, "api_key_env": "ABSENT_KEY"}}), questions(5)
    )
    runner = pull_request()
    runner.values["MAY_SKIP"] = untrusted
    found, comment = runner.job()
    assert found == status and says in comment


@pytest.mark.slow
def test_actionlint_passes_the_documented_workflow_and_the_actions_steps(tmp_path):
    programs = ROOT / ".venv/actionlint/bin"
    if not programs.exists():
        pytest.skip("`make .venv/actionlint` installs it")
    git(tmp_path, "init")
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / "action.yml").write_bytes((ROOT / "action.yml").read_bytes())
    documented = re.search(r"```yaml\n(on:.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]
    (workflows / "documented.yml").write_text(documented.replace("OWNER/omk@COMMIT", "./"))
    template = (ROOT / "omk_runtime/starter/ci/.github/workflows/omk.yml").read_text()
    (workflows / "template.yml").write_text(template.replace("OWNER/omk@COMMIT", "./"))
    # actionlint reads no action's steps, so they are given to it as a workflow with the same inputs.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    (workflows / "steps.yml").write_text(
        json.dumps({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}})
    )
    command = [programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
