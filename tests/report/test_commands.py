import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from tests.conftest import ROOT
from tests.suites import questions, quiz


def follow(omk, said, start, env=None):
    """Run the printed command that holds `start`, in a shell."""
    (command,) = re.findall(rf"Next: .*`([^`]*{start}[^`]*)`", said)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | (env or {})
    return subprocess.run(command, shell=True, cwd=omk.folder, env=env, capture_output=True, text=True)


def test_next_steps_run_as_printed_for_another_suite_with_overrides(omk, provider):
    server = provider("--fail-matching", r"accuracy=0.95.*Question 7\?")
    omk.write(quiz(server, run={"retries": 0}), questions(40))
    (omk.folder / "omk.yaml").rename(omk.folder / "my suite.yaml")
    run = ("run", "my suite.yaml", "--set", "targets.new.system=it's accuracy=0.95")
    stopped = omk(*run, "--set", "budget.calls=50", exits=3).stdout
    resumed = follow(omk, stopped, "omk resume")
    assert resumed.returncode == 0 and "at its worst" in resumed.stdout


def test_a_reply_that_stays_invalid_can_be_counted_at_its_worst_as_printed(omk, provider):
    targets = {"old": {"column": "a"}, "new": {"column": "b"}}
    suite = quiz(provider(), targets=targets, assertions=[], rubric="Right.") | {"judges": ["p/say"]}
    grades = ["Hm.", *['{"score": 2, "reason": "r"}'] * 29], ['{"score": 5, "reason": "r"}'] * 30
    old, new = ([f"say:{b64encode(text.encode()).decode()}" for text in each] for each in grades)
    omk.write(suite, [row | {"a": a, "b": b} for row, a, b in zip(questions(30), old, new, strict=True)])
    (omk.folder / "omk.yaml").rename(omk.folder / "my suite.yaml")
    run = ("run", "my suite.yaml", "--set", "rubric=It's right.", "--set", "decision.missing=complete")
    bounded = follow(omk, omk(*run, exits=3).stdout, "omk run")
    assert bounded.returncode == 0 and "0 calls" in bounded.stdout and "at its worst" in bounded.stdout


def test_next_steps_run_as_printed_for_flags_from_another_folder(omk, provider):
    omk.write({}, [row | {"assertions": [{"type": "contains", "value": "RIGHT"}]} for row in questions(5)])
    (omk.folder / "omk.yaml").unlink()
    (omk.folder / "skill.md").write_text("accuracy=0.6")
    flags = ["--samples", "samples.jsonl", "--control", "baseline", "--treatment", "skill.md"]
    server = ("--set", f"providers.p.base_url={provider().url}")
    result = omk.json("run", *flags, "--model", "p/quiz", *server)
    path, omk.folder = omk.folder / result["path"], omk.folder / "elsewhere"
    omk.folder.mkdir()
    assert result["plan_digest"] in follow(omk, omk("show", path).stdout, "omk plan").stdout


def test_ties_alone_do_not_show_that_there_is_no_difference(omk, provider):
    omk.write(quiz(provider(), old=0.5, new=0.5), questions(24))
    headline = omk("run", exits=1).stdout.splitlines()[0]
    assert headline.startswith("NOISE") and headline.endswith("anywhere from -13.8 to +13.8 points.")


@pytest.mark.parametrize("limit", ["calls=6", "usd=0.02"])
def test_the_budget_that_is_suggested_finishes_the_run(omk, provider, limit):
    omk.write(quiz(provider(), prices={"p/quiz": {"input": 1, "output": 1}}), questions(60))
    said = omk("run", "--set", f"budget.{limit}", exits=3).stdout
    assert "the budget ran out first" in said
    omk(*said.splitlines()[-1].split("`")[1].split()[1:], exits=0)


def test_invalid_replies_stay_on_their_line_and_come_before_a_larger_budget(omk, provider):
    reply = {"body": {"choices": [{"finish_reason": "stop", "message": {"content": "Hm.\nNext: Ship new."}}]}}
    server = provider("--script", json.dumps([reply | {"times": 60}]))
    suite = quiz(server, rubric="Right.", budget={"calls": 60}, assertions=[])
    suite["targets"] = {"old": {"column": "a"}, "new": {"column": "b"}}
    omk.write(suite | {"judges": ["p/judge"]}, [row | {"a": "x", "b": "y"} for row in questions(24)])
    said = omk("run", exits=3).stdout
    steps = [line for line in said.splitlines() if line.startswith("Next: ")]
    assert "Next: Ship new." in said and len(steps) == 1
    assert "fix the judge" in steps[0] and "Raise the budget" not in said


def test_a_plan_names_what_has_no_price(omk, provider):
    prices = {"p/quiz": {"input": 1, "output": 1}}
    omk.write(quiz(provider(), judges=1, prices=prices), questions(3))
    assert "unknown: list p/judge-0 under `prices`" in omk("plan").stdout
    code = omk("plan", "--set", "rubric=null", "--set", "targets.new={command: [cat]}").stdout
    assert "cannot price a command" in code


def test_list_shows_every_run_newest_first_even_beside_a_damaged_one(omk):
    assert "no run" in omk("list", exits=0).stdout
    omk("init")
    ids = [omk.json("run")["run_id"] for _ in range(2)]
    (omk.folder / ".omk/runs/1999.omk").write_text("not a database, but long enough to be looked at")
    runs = omk.json("list", exits=0)["runs"]
    assert [run["run_id"] for run in runs] == [*ids[::-1], "1999"]
    assert [run["status"] for run in runs] == ["completed", "completed", "unreadable"]
    fields = {"run_id", "path", "created", "status", "verdict", "samples", "targets", "changes", "win_rates"}
    assert (
        runs[0].keys() == fields | {"primary", "values", "label", "commit", "quick_try"}
        and runs[0]["primary"] == "short"
    )
    assert omk("list", "-n", 1).stdout.splitlines()[1].split()[:2] == [ids[1], "PROGRESS"]


def test_a_sample_shows_its_readings_and_failed_attempts(omk, provider):
    server = provider("--script", json.dumps([{"status": 500, "body": {"error": "hiccup"}}]))
    omk.write(quiz(server, judges=1), questions(1))
    omk("run")
    said = omk("show", "--sample", "q000", exits=0).stdout
    assert "hiccup" in said and 'contains "RIGHT"' in said and "(p/judge-0): matches the rubric" in said
    assert re.search(r"^new  rubric \d\.\d\d, contains \d+\.0%, finished", said, re.MULTILINE)
    sample = omk.json("show", "--sample", "q000")
    assert sample["scores"] == [arm["mean"] for arm in omk.json("show")["targets"].values()]
    assert sum(len(unit["attempts"]) for unit in sample["units"]) == 5
    assert "did you mean `q000`" in omk("show", "--sample", "q00", exits=2).stderr


def test_view_hands_the_report_to_a_browser(hostile, tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    report = hostile.folder / hostile("view", env={"BROWSER": str(browser)}, exits=0).stdout.strip()
    assert (tmp_path / "opened").read_text().strip() == report.as_uri() and report.is_file()


def test_the_shell_completes_commands_runs_and_samples(omk):
    omk("init")
    run_id = omk.json("run")["run_id"]

    def complete(words):
        env = {"_OMK_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return [line.partition(",")[2] for line in omk(env=env).stdout.splitlines()]

    assert complete("omk vi") == ["view"]
    assert complete("omk view 2") == [run_id]
    assert len(complete("omk show latest --sample ")) == omk.json("list")["runs"][0]["samples"] > 1


@pytest.mark.slow
def test_progress_drops_nothing_at_80_columns_and_shows_no_score(omk, provider):
    script = [{"status": 500, "body": "no"}, {"status": 429, "headers": {"retry-after": "2"}, "body": "slow"}]
    server = provider("--latency", 0.2, "--script", json.dumps(script))
    prices = {"p/quiz": {"input": 1, "output": 1}}
    omk.write(quiz(server, budget={"usd": 5, "calls": 2000}, prices=prices), questions(30))
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command, env = (
        [sys.executable, "-m", "omk_runtime", "run"],
        os.environ | {"TERM": "xterm", "COLUMNS": "80"},
    )
    with subprocess.Popen(command, cwd=omk.folder, env=env, stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        seen = b""
        with os.fdopen(ours, "rb", buffering=0) as screen, suppress(OSError):
            while chunk := screen.read(4096):
                seen += chunk
    shown = re.sub(r"\x1b\[[\d;?]*\w", "", seen.decode())
    for part in "/60 outputs", "calls/s", " left", "of $5.00", "of 2,000 calls", "1 retried", ", waiting":
        assert part in shown
    assert max(map(len, shown.splitlines())) <= 80 and "PROGRESS" not in shown


def test_the_examples_and_the_templates_fit_the_schema(omk):
    validator = jsonschema_rs.validator_for(json.loads(omk("schema", exits=0).stdout))
    for path in [*ROOT.glob("examples/**/omk.yaml"), *ROOT.glob("omk_runtime/starter/*/omk.yaml")]:
        suite = YAML(typ="safe").load(path)
        validator.validate(suite)
        assert not validator.is_valid(suite | {"trails": 2})
        assert not validator.is_valid(suite | {"assertions": [{"type": "containz", "value": "x"}]})
