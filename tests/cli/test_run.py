"""From a suite to a verdict, through the `omk` command."""

import json
import re
import shutil

import pytest

from tests.conftest import ROOT
from tests.suites import questions, quiz


def test_init_writes_a_suite_that_runs_and_goes_live_with_one_edit(omk, provider):
    omk("init", exits=0)
    rows = len((omk.folder / "samples.jsonl").read_text().splitlines())
    assert "PROGRESS" in omk("run", exits=0).stdout
    assert "already exists" in omk("init", exits=2).stderr

    suite = omk.folder / "omk.yaml"
    text = re.sub(r"(?m)^targets:\n(  .*\n)+", "", suite.read_text())
    suite.write_text(re.sub(r"(?m)^# (targets:|  \w+: \{model)", r"\1", text))
    assert "OPENAI_API_KEY" in omk("run", env={"OPENAI_API_KEY": ""}, exits=2).stderr
    server = provider()
    result = omk.json("run", env={"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "k"})
    assert result["usage"]["calls"] == server.stats()["served"] == 2 * rows


def test_the_recorded_example_replays_with_no_key_and_verifies(omk):
    shutil.copytree(ROOT / "examples/short-answers", omk.folder, dirs_exist_ok=True)
    result = omk.json("run", "--replay", "recording.jsonl", exits=1)
    assert result["decision"]["verdict"] == "CAUTIOUS"
    assert (result["usage"]["calls"], result["usage"]["reused"]) == (0, 96)
    assert omk.json("verify", exits=0)["result_digest"] == result["result_digest"]
    again = omk("export", "--format", "recording", "-o", "-", exits=0).stdout
    assert again.splitlines()[1:] == (omk.folder / "recording.jsonl").read_text().splitlines()[1:]


def test_calls_match_the_providers_count_and_concurrency_changes_nothing(omk, provider):
    server = provider()
    omk.write(quiz(server, judges=2), questions(200))
    assert omk.json("plan", exits=0)["calls"] == 1200
    assert server.stats()["requests"] == 0
    one = omk.json("run", "--set", "run.concurrency=1", exits=0)
    assert one["usage"]["calls"] == server.stats()["requests"] == 1200
    assert server.stats()["connections"] <= 4
    many = omk.json("run", "--set", "run.concurrency=64", exits=0)
    assert (one["result_digest"], one["plan_digest"]) == (many["result_digest"], many["plan_digest"])
    assert (
        many["usage"] | {"cost_usd": 1.2, "cost_basis": "reported", "input_tokens": 24_000} == many["usage"]
    )
    assert omk.json("show") == many
    assert sorted(path.suffix for path in (omk.folder / ".omk/runs").iterdir()) == [".omk", ".omk"]


@pytest.mark.parametrize(
    ("old", "new", "n", "verdict", "codes"),
    [
        (0.4, 0.9, 40, "PROGRESS", (0, 0, 0)),
        (0.9, 0.4, 40, "REGRESSION", (1, 1, 0)),
        (0.7, 0.7, 40, "NOISE", (1, 0, 0)),
        (0, 1, 3, "UNDERPOWERED", (1, 0, 0)),
        (0.4, 0.9, 40, "CAUTIOUS", (1, 0, 0)),
    ],
)
def test_each_verdict_has_its_exit_code(omk, provider, old, new, n, verdict, codes):
    too_tight = {"guardrails": {"refusals": {"margin": "1%"}}} if verdict == "CAUTIOUS" else {}
    omk.write(quiz(provider(), old=old, new=new, decision=too_tight), questions(n))
    said = omk("run", exits=codes[0]).stdout
    assert said.startswith(verdict) and "Next:" in said
    omk("run", "--fail-on", "regression", exits=codes[1])
    omk("run", "--fail-on", "never", exits=codes[2])


@pytest.mark.parametrize(("accuracy", "code"), [(0.9, 0), (0.1, 1)])
def test_one_target_passes_or_fails_its_limit(omk, provider, accuracy, code):
    targets = {"only": {"model": "p/quiz", "system": f"accuracy={accuracy}"}}
    omk.write(quiz(provider(), targets=targets), questions(20))
    assert omk.json("run", exits=code)["decision"]["verdict"] == "SOLO"


@pytest.mark.parametrize(
    ("change", "rows", "says"),
    [
        ({"trails": 2}, [], [r"omk\.yaml:\d+", "did you mean `trials`"]),
        ({}, [{"id": "q000", "input": "again"}], [r"samples\.jsonl:3", r"samples\.jsonl:1|line 1", "q000"]),
        ({}, [{"id": 1, "input": "a"}, {"id": "1", "input": "b"}], [r"samples\.jsonl:4", r":3|line 3"]),
        ({"dataset": "gone.jsonl"}, [], [r"omk\.yaml:\d+", "gone.jsonl", "fix:"]),
        ({"judges": ["openai/x"], "rubric": "Good."}, [], ["OPENAI_API_KEY is not set", "export"]),
    ],
)
def test_bad_input_exits_2_before_any_call(omk, provider, change, rows, says):
    server = provider()
    omk.write(quiz(server) | change, questions(2) + rows)
    error = omk("run", env={"OPENAI_API_KEY": ""}, exits=2).stderr
    assert all(re.search(pattern, error) for pattern in says), error
    assert server.stats()["requests"] == 0
    assert not (omk.folder / ".omk").exists()


def test_plan_shows_the_cost_and_what_blocks_progress(omk, provider):
    prices = {name: {"input": 1, "output": 4} for name in ("p/quiz", "p/judge-0")}
    decision = {"gates": {"single_judge": "caution"}}
    omk.write(quiz(provider(), judges=1, prices=prices, budget={"usd": 5}, decision=decision), questions(3))
    said = omk("plan", "--effect", "0.5", exits=0).stdout
    assert "4,096 tokens" in said and "single_judge" in said and "could be chance" in said
    planned = omk.json("plan")
    assert 0 < planned["expected_usd"] < planned["worst_usd"]
    assert "single_judge" in omk("run", exits=1).stderr


def test_two_skills_are_compared_with_flags_alone_and_resume(omk, provider):
    (omk.folder / "skills").mkdir()
    (omk.folder / "skills/sharp.md").write_text("accuracy=1")
    samples = [{"sample_id": f"s{n}", "prompt": f"Q{n}", "rubric": "Right."} for n in range(30)]
    (omk.folder / "samples.json").write_text(json.dumps(samples))
    env = {"OPENAI_BASE_URL": provider().url, "OPENAI_API_KEY": "k"}
    flags = "--samples samples.json --control baseline --treatment sharp --model openai/quiz"
    judges = "--judge openai/judge-a --judge openai/judge-b"
    omk("run", *flags.split(), *judges.split(), "--set", "budget.calls=60", env=env, exits=3)
    result = omk.json("resume", "--set", "budget.calls=180", env=env, exits=0)
    assert list(result["targets"]) == ["baseline", "sharp"]


def test_awkward_text_survives_the_store_and_the_terminal(omk):
    text = "a\ud800b\x00\x1b[2Jc"
    rows = [{"id": f"\x1b[31m{n}", "input": f"q{n}", "a": text, "b": text} for n in range(3)]
    targets = {"\x1b]0;x\x07": {"column": "a"}, "[bold]b": {"column": "b"}}
    omk.write({"targets": targets, "assertions": [{"type": "contains", "value": "c"}]}, rows)
    done = omk("run", exits=1, env={"PYTHONIOENCODING": "ascii"})
    assert "\x1b" not in done.stdout + done.stderr and "[bold]b" in done.stdout
    omk("verify", exits=0)
