"""What any release stored opens whole. See each fixtures/format-*/README.md, and never edit those files."""

import json
import re
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

import omk_runtime
from omk_runtime import cli
from omk_runtime.store.runfile import RunFile
from tests.conftest import ROOT
from tests.store.tampering import edit

COMMON = [
    *("fixed", "sequential", "side-by-side", "side-by-side-assertions", "ratings-pending", "ratings"),
    *("worst-case", "reference", "non-inferiority", "solo", "reused", "clusters", "tools", "python"),
]
OWN = {1: ["first", "epoch"], 2: ["protocols", "reanalysis", "guardrails"]}
STOPPED = ["cancelled", "out-of-budget"]  # each needs 40 calls in all
FINISHED = [(version, name) for version, own in OWN.items() for name in COMMON + own]
UNFINISHED = [(version, name) for version in OWN for name in STOPPED]


def stored(version):
    return ROOT / f"fixtures/format-{version}"


def printed(version, name):
    return json.loads((stored(version) / f"runs/{name}.json").read_text())


def unpack(omk, version, name):
    """Put a run where omk wrote it, below its suite. Nothing opens the stored file itself."""
    shutil.copytree(stored(version) / "suites" / name, omk.folder, dirs_exist_ok=True)
    if (version, name) == (1, "non-inferiority"):  # the upgrade step: a margin on a rate is written with %
        shutil.copy(stored(2) / "suites" / name / "omk.yaml", omk.folder)
    (omk.folder / ".omk/runs").mkdir(parents=True)
    shutil.copy(stored(version) / f"runs/{name}.omk", omk.folder / ".omk/runs")
    return f".omk/runs/{name}.omk"


def untouched(omk, version, run):
    return (omk.folder / run).read_bytes() == (stored(version) / run.removeprefix(".omk/")).read_bytes()


def within(new, old):
    """`new`, less the fields that `old` lacks."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: within(value, old[name]) for name, value in new.items() if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(within, new, old))
    return new


def offered(refusal):
    """The arguments of each command in a refusal's fix."""
    return [shlex.split(each) for each in re.findall(r"`omk ([^`]+)`", refusal.stderr.split("fix:")[1])]


@pytest.fixture
def server(provider, monkeypatch):
    """Keys hold the address in `base_url`, so each suite reaches this server as its proxy."""
    started = provider()
    monkeypatch.setenv("SCRIPTED_PROXY", started.url.removesuffix("/v1"))
    return started


def unbroken(omk):
    """The digest of the unfinished runs' suite, when it runs to its end."""
    return omk.json("run", "--set", "budget.calls=99", exits=0)["result_digest"]


def test_every_stored_run_is_tested():
    found = {(version, path.stem) for version in OWN for path in stored(version).glob("runs/*")}
    assert found == {*FINISHED, *UNFINISHED}


@pytest.mark.parametrize(("version", "name"), FINISHED + UNFINISHED)
def test_a_run_opens_verifies_and_exports(omk, version, name):
    run, old = unpack(omk, version, name), printed(version, name)
    assert within(omk.json("show", run, exits=0), old) == old
    verified = omk.json("verify", run, exits=0)
    assert (verified["result_digest"], verified["format"]) == (old["result_digest"], version)
    assert verified["only_checked"] == (["statistics", "verdict"] if version == 1 else [])
    assert omk_runtime.read(omk.folder / run).verdict == old["decision"]["verdict"]
    path = str(omk.folder / run)
    for kind in ("html", "markdown", "junit", "csv", "jsonl", "recording"):
        done = CliRunner().invoke(cli.omk, ["export", path, "--format", kind], catch_exceptions=False)
        assert done.exit_code == 0 and all(target in done.stdout for target in old["targets"]), kind
    shown = CliRunner().invoke(cli.omk, ["show", path], catch_exceptions=False)
    assert shown.exit_code == 0 and ("0.1.0" in shown.stdout) == (version == 1)
    assert "Over 0 " not in shown.stdout
    page = omk.folder / "report.html"
    CliRunner().invoke(cli.omk, ["view", path, "--no-open", "-o", str(page)], catch_exceptions=False)
    assert old["run_id"] in page.read_text()
    assert untouched(omk, version, run)


@pytest.mark.parametrize("version", OWN)
def test_every_run_is_listed(omk, version):
    (omk.folder / ".omk/runs").mkdir(parents=True)
    verdicts = {}
    for path in stored(version).glob("runs/*.omk"):
        old = printed(version, path.stem)
        shutil.copy(path, omk.folder / f".omk/runs/{old['run_id']}.omk")
        verdicts[old["run_id"]] = old["decision"]["verdict"]
    assert {each["run_id"]: each["verdict"] for each in omk.json("list", exits=0)["runs"]} == verdicts


@pytest.mark.parametrize(("version", "name"), FINISHED)
def test_a_run_lends_its_answers(omk, server, version, name):
    run, old = unpack(omk, version, name), printed(version, name)
    replayed = omk.json("run", "--replay", run)
    assert replayed["usage"]["calls"] == server.stats()["requests"] == 0
    assert replayed["status"] == "completed"
    if name == "ratings":  # ratings are not lent
        assert replayed["decision"]["reasons"] == ["human-ratings-pending"]
    elif version == 2:
        assert replayed["result_digest"] == old["result_digest"]
    elif name == "epoch":  # a look's answers give no second verdict
        assert replayed["decision"]["verdict"] is None
    if version == 1 and name not in ("sequential", "worst-case"):  # whose rules have changed
        for target, arm in replayed["targets"].items():  # the suite of `first` lacks one layer
            assert arm["layers"].items() <= old["targets"][target]["layers"].items()
            assert arm["coverage"]["observed"] == arm["coverage"]["planned"]

    reused = omk.json("run", "--reuse", run)
    # A call that failed is made again, and so is that of a judge who saw only a summary of the trace.
    again = {"worst-case": 1, "first": 16}.get(name, 0)
    assert server.stats()["requests"] == again
    assert (reused["usage"]["calls"] > again) == (name in ("python", "first", "protocols")), "code runs again"
    assert again or reused["result_digest"] == replayed["result_digest"]
    assert untouched(omk, version, run)


@pytest.mark.parametrize(("version", "name"), UNFINISHED)
def test_an_unfinished_run_lends_what_it_has(omk, server, version, name):
    run, old = unpack(omk, version, name), printed(version, name)
    has = sum(arm["coverage"]["observed"] for arm in old["targets"].values())
    arms = omk.json("run", "--replay", run, exits=3)["targets"].values()
    assert (sum(arm["coverage"]["observed"] for arm in arms), server.stats()["requests"]) == (has, 0)
    result = omk.json("run", "--reuse", run, "--set", "budget.calls=99", exits=0)
    assert server.stats()["requests"] == 40 - has
    assert result["result_digest"] == unbroken(omk)


@pytest.mark.parametrize(("version", "name"), UNFINISHED)
def test_an_unfinished_run_goes_on_and_loses_no_answer(omk, server, version, name):
    run, old = unpack(omk, version, name), printed(version, name)
    command = ["resume", run, "--set", "budget.calls=99"]
    if version == 1:
        (command,) = offered(omk(*command, exits=2))
        assert command == ["run", "--reuse", run, "--set", "budget.calls=99"]
    result = omk.json(*command, exits=0)
    has = sum(arm["coverage"]["observed"] for arm in old["targets"].values())
    assert server.stats()["requests"] == 40 - has
    assert result["result_digest"] == unbroken(omk)
    omk("verify", result["path"], exits=0)
    assert untouched(omk, version, run) == (version == 1)


@pytest.mark.parametrize("version", OWN)
def test_a_run_that_waits_for_ratings_takes_its_sheet(omk, version):
    run = unpack(omk, version, "ratings-pending")
    command = ["gold", run, stored(version) / "suites/ratings/scripted-ratings.csv"]
    if version == 1:
        replay, command = offered(omk(*command, exits=2))
        assert omk.json(*replay, exits=3)["usage"]["calls"] == 0
    assert omk.json(*command, exits=0)["result_digest"] == printed(2, "ratings")["result_digest"]
    assert untouched(omk, version, run)


@pytest.mark.parametrize("version", OWN)
def test_a_judge_is_checked_against_people(omk, version):
    run = unpack(omk, version, "ratings-pending")
    rows = [json.loads(line) for line in (omk.folder / "samples.jsonl").read_text().splitlines()]
    (omk.folder / "people.csv").write_text("id,score\n" + "".join(f"{row['id']},3\n" for row in rows))
    pairs = omk.json("gold", run, "people.csv", "--target", "old", exits=0)["rows"]
    mean = sum(each["judge"] for each in pairs) / len(rows)
    assert mean == pytest.approx(printed(version, "ratings-pending")["targets"]["old"]["mean"], abs=1e-3)


@pytest.mark.parametrize("version", OWN)
def test_a_recording_replays(omk, version):
    shutil.copytree(stored(version) / "recording", omk.folder, dirs_exist_ok=True)
    today = json.loads((stored(2) / "recording/result.json").read_text())  # of the same suite and replies
    result = omk.json("run", "--replay", "recording.jsonl")
    assert (result["result_digest"], result["usage"]["calls"]) == (today["result_digest"], 0)


def test_format_1_verifies_with_its_own_readings_and_replays_with_todays(omk):
    shutil.copytree(stored(1) / "readings", omk.folder, dirs_exist_ok=True)
    omk("verify", "run.omk", exits=0)
    assert omk.json("show", "run.omk")["targets"]["old"]["unobserved"] == {
        "judge-response-malformed-json": 1,  # the reply with braces before its object
        "judge-response-non-json": 1,
    }
    result = omk.json("run", "--replay", "recording.jsonl")
    arm = result["targets"]["old"]
    assert (result["status"], result["usage"]["calls"], arm["coverage"]["invalid"]) == ("completed", 0, 2)
    names = "not_contains", "contains", "tool_input_not_contains", "custom", "rubric"
    assert [arm["metrics"][name]["value"] for name in names] == [0, 0, 0, 1, 4]
    omk("verify", exits=0)


def test_format_1_is_given_in_the_types_of_today(omk):
    old = printed(1, "fixed")
    with RunFile.open(omk.folder / unpack(omk, 1, "fixed")) as run:
        policy, end, graded = run.plan.policy, run.conclusion(), [each.graded for each in run.graded()]
        assert (run.format, policy.primary.name) == (1, "composite")
    assert {"contains", "word_count_max", "rubric", "cost"} <= policy.metrics.keys()
    change, was = end.analysis.comparisons[0].metrics["composite"], old["comparisons"][0]
    assert (change.role, change.estimate, change.low) == ("primary", was["estimate"], was["low"])
    assert end.analysis.targets["new"].metrics["composite"].value == old["targets"]["new"]["mean"]
    cost = sum(each.use.cost_usd for each in graded if each.target == "new")
    assert cost == pytest.approx(old["usage"]["targets"]["new"]["cost_usd"])


def test_a_reason_that_no_rule_gives_any_more_is_kept(omk):
    result = omk_runtime.read(omk.folder / unpack(omk, 1, "ratings"))
    assert "human-ratings-confirm" in result.decision.reasons


@pytest.mark.parametrize("name", ["side-by-side", "side-by-side-assertions"])
def test_a_win_rate_that_decided_is_the_primary(omk, name):
    result, old = omk_runtime.read(omk.folder / unpack(omk, 1, name)), printed(1, name)["comparisons"][0]
    rate, change = (
        result.targets["new"].metrics["side_by_side"],
        result.comparisons[0].metrics["side_by_side"],
    )
    assert (result.decision.primary, change.role) == ("side_by_side", "primary")
    assert (rate.value, rate.low) == (old["side_by_side"]["win_rate"], old["side_by_side"]["low"])
    assert change.estimate == pytest.approx(rate.value - 0.5)


def test_verify_says_what_it_only_checked(omk):
    said = omk("verify", unpack(omk, 1, "solo"), exits=0).stdout
    assert "Only checked against their digests: the statistics and the verdict (SOLO)" in said


@pytest.mark.parametrize(
    ("table", "old", "new", "says"),
    [
        ("answers", "WRONG", "RIGHT", "output.text is stored as 'WRONG"),
        ("answers", '"input_tokens":20', '"input_tokens":2', "the usage"),
        ("outputs", "WRONG", "RIGHT", "the output of target"),
        ("units", '"value":false', '"value":true', "result.value is stored as True"),
        ("units", '"consensus":5.0', '"consensus":4.0', "consensus is stored as 4.0"),
        ("units", ',"stddev":0.0', "", "stddev is stored as '(absent)'"),
        ("samples", "Question", "Puzzle", "not those that the plan sealed"),
        ("meta", '"exact_test":true', '"exact_test":false', "sealed digest"),
        ("meta", '"verdict":"PROGRESS"', '"verdict":"NOISE"', "the result does not have its stored digest"),
        ("meta", '"p_exact":true,', "", "the result does not have its stored digest"),
        ("meta", '"judge-agreement","version":1', '"judge-agreement","version":2', "`judge-agreement`"),
        ("meta", '"basis":"', '"basis":"0', "the analysis"),
        ("meta", '"analysis":', '"other":', "not as omk 0.1.0 wrote it"),
    ],
)
@pytest.mark.parametrize("forge", [False, True])
def test_a_change_to_format_1_is_found(omk, table, old, new, says, forge):
    edit(run := omk.folder / unpack(omk, 1, "fixed"), table, old, new, forge)
    with pytest.raises(omk_runtime.Mismatch, match=re.escape(says) if forge else None):
        omk_runtime.verify(run)


@pytest.mark.parametrize("table", ["meta", "samples", "attempts", "answers", "outputs", "units"])
def test_a_row_that_is_gone_from_format_1_is_found(omk, table):
    with closing(sqlite3.connect(omk.folder / (run := unpack(omk, 1, "solo")))) as db, db:
        db.execute(f"DELETE FROM {table} WHERE seq = 3")
    assert omk.json("verify", run, exits=1)["verified"] is False


def test_a_killed_run_of_format_1_is_never_written_to(omk, server):
    """Its last commits, which here take away its conclusion, are only in the log beside it."""
    source, killed = omk.folder / unpack(omk, 1, "out-of-budget"), ".omk/runs/killed.omk"
    with closing(sqlite3.connect(source, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; DELETE FROM meta WHERE name NOT IN ('plan', 'origin')")
        files = [shutil.copy(f"{source}{end}", omk.folder / f"{killed}{end}") for end in ("", "-wal")]
    before = [path.read_bytes() for path in files]
    assert "killed" in omk.json("show", killed, exits=0)["message"]
    omk("show", killed, exits=0)
    assert "no conclusion" in omk("verify", killed, exits=1).stdout
    with pytest.raises(omk_runtime.InputError, match="--reuse"):
        omk_runtime.resume(omk.folder / killed)
    (command,) = offered(omk("resume", killed, "--set", "budget.calls=99", exits=2))
    assert omk.json(*command, exits=0)["usage"]["reused"] == 16
    assert [path.read_bytes() for path in files] == before
