"""What omk 0.1.0 stored opens whole. See fixtures/format-1/README.md, and never regenerate those files."""

import json
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from omk_runtime import cli
from tests.conftest import ROOT

STORED = ROOT / "fixtures/format-1"
FINISHED = [
    *("first", "fixed", "sequential", "side-by-side", "side-by-side-assertions", "ratings-pending"),
    *("ratings", "worst-case", "reference", "non-inferiority", "solo", "epoch", "reused", "clusters"),
    *("tools", "python"),
]
UNFINISHED = ["cancelled", "out-of-budget"]
UNBROKEN = "sha256:ccc17397f91254716dc48dcd9392315593f93f3bc3cfd56266f12c6247cc3022"  # of their suite


def printed(name):
    return json.loads((STORED / f"runs/{name}.json").read_text())


def unpack(omk, name):
    """Put a run where omk wrote it, below its suite. Nothing opens the stored file itself."""
    shutil.copytree(STORED / "suites" / name, omk.folder, dirs_exist_ok=True)
    (omk.folder / ".omk/runs").mkdir(parents=True)
    shutil.copy(STORED / f"runs/{name}.omk", omk.folder / ".omk/runs")
    return f".omk/runs/{name}.omk"


@pytest.fixture
def server(provider, monkeypatch):
    """Keys hold the address in `base_url`, so each suite reaches this server as its proxy."""
    started = provider()
    monkeypatch.setenv("SCRIPTED_PROXY", started.url.removesuffix("/v1"))
    return started


@pytest.fixture
def registry(omk, monkeypatch):
    """The stored files, over the history that their seals name."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("OMK_REGISTRY", str(root := omk.folder / "registry"))
    subprocess.run(["git", "clone", "-q", STORED / "registry.bundle", root], check=True)
    shutil.copytree(STORED / "registry", root, dirs_exist_ok=True)
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=root)


@pytest.fixture
def vault(omk, registry):
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs OpenSSH's `ssh-keygen` on PATH")
    root = shutil.copytree(STORED / "vault", omk.folder / "vault")
    root.chmod(0o700)
    return root


def test_every_stored_run_is_tested():
    assert {path.stem for path in STORED.glob("runs/*")} == {*FINISHED, *UNFINISHED}


@pytest.mark.parametrize("name", FINISHED + UNFINISHED)
def test_a_run_opens_verifies_and_exports(omk, name):
    run, old = unpack(omk, name), printed(name)
    assert omk.json("show", run, exits=0) == old
    assert omk.json("verify", run, exits=0)["result_digest"] == old["result_digest"]
    for kind in ("html", "markdown", "junit", "csv", "jsonl", "recording"):
        done = CliRunner().invoke(cli.omk, ["export", str(omk.folder / run), "--format", kind])  # quicker
        assert done.exit_code == 0 and all(target in done.stdout for target in old["targets"]), kind
    assert (omk.folder / run).read_bytes() == (STORED / f"runs/{name}.omk").read_bytes()


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_lends_its_answers(omk, server, name):
    run, old = unpack(omk, name), printed(name)
    replayed = omk.json("run", "--replay", run)
    assert replayed["status"] == "completed"
    assert replayed["usage"]["calls"] == server.stats()["requests"] == 0
    if name == "first":  # its suite lacks the one assertion of the behavior layer
        for target, arm in replayed["targets"].items():
            assert arm["layers"].items() <= old["targets"][target]["layers"].items()
            assert arm["coverage"]["observed"] == arm["coverage"]["planned"]
    elif name == "epoch":  # a look's answers give no second verdict
        assert (replayed["targets"], replayed["decision"]["verdict"]) == (old["targets"], None)
    elif name == "ratings":  # ratings are not lent
        assert replayed["result_digest"] == printed("ratings-pending")["result_digest"]
    else:
        assert replayed["result_digest"] == old["result_digest"]

    reused = omk.json("run", "--reuse", run)
    failed = 1 if name == "worst-case" else 0  # which `--reuse` calls for again
    assert reused["usage"]["calls"] == server.stats()["requests"] == failed
    assert failed or reused["result_digest"] == replayed["result_digest"]


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_lends_what_it_has(omk, server, name):
    run, has = unpack(omk, name), printed(name)["usage"]["calls"]
    arms = omk.json("run", "--replay", run, exits=3)["targets"].values()
    assert (sum(arm["coverage"]["observed"] for arm in arms), server.stats()["requests"]) == (has, 0)
    result = omk.json("run", "--reuse", run, "--set", "budget.calls=99", exits=0)
    assert (result["result_digest"], server.stats()["requests"]) == (UNBROKEN, 40 - has)


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_resumes(omk, server, name):
    run, has = unpack(omk, name), printed(name)["usage"]["calls"]
    result = omk.json("resume", run, "--set", "budget.calls=99", exits=0)
    assert (result["result_digest"], server.stats()["requests"]) == (UNBROKEN, 40 - has)
    omk("verify", run, exits=0)


def test_a_run_that_waits_for_ratings_takes_its_sheet(omk):
    run = unpack(omk, "ratings-pending")
    result = omk.json("gold", run, STORED / "suites/ratings/scripted-ratings.csv", exits=0)
    assert result["result_digest"] == printed("ratings")["result_digest"]


def test_a_recording_replays(omk):
    shutil.copytree(STORED / "recording", omk.folder, dirs_exist_ok=True)
    old = json.loads((omk.folder / "result.json").read_text())
    result = omk.json("run", "--replay", "recording.jsonl")
    assert (result["result_digest"], result["usage"]["calls"]) == (old["result_digest"], 0)


def test_a_registry_is_sound_and_shows_its_epochs(omk, registry):
    omk("registry", "check", exits=0)
    looked, waiting, tuning = (omk.json("epoch", "show", e, exits=0) for e in ("looked", "waiting", "tuning"))
    assert (looked["state"], looked["looks"]) == ("active", "1 of 1")
    assert looked["verdicts"] == {printed("epoch")["run_id"]: "PROGRESS"}
    assert (waiting["state"], waiting["looks"], tuning["state"]) == ("active", "0 of 1", "draft")


def test_an_epoch_gives_only_the_look_that_it_has_left(omk, registry, server):
    assert "look" in omk("run", "--epoch", "looked", exits=2).stderr
    assert server.stats()["requests"] == 0
    result = omk.json("run", "--epoch", "waiting", exits=0)
    assert "epoch-confirmatory" in result["decision"]["reasons"]
    assert "correct" in result["comparisons"][0]["critical"]
    assert omk.json("epoch", "show", "waiting")["verdicts"] == {result["run_id"]: "PROGRESS"}
    omk("registry", "check", exits=0)


def test_a_vault_opens_and_its_run_verifies(omk, vault):
    shown = json.loads(omk("org", "show", "tuning", "--vault", vault, exits=0).stdout)
    assert shown == json.loads((STORED / "vault.json").read_text())
    (run,) = vault.glob("runs/*/*.omk")
    assert omk.json("verify", run, exits=0)["result_digest"] in json.dumps(shown["ledger"])


def test_a_signed_decision_verifies(vault):
    signed = STORED / "signed"
    released = json.loads((signed / "decision.json").read_text())["release_at"]
    # A statement lasts a day, so the command runs with its clock at the release.
    then = f"import runpy, time; time.time = lambda: {released}; runpy.run_module('omk_runtime')"
    command = [sys.executable, "-c", then, "org", "check", signed / "decision.json", signed / "candidate.md"]
    options = ["--attestor", vault / "attestor.pub", "--epoch", "tuning", "--status", signed / "status.json"]
    assert subprocess.check_output([*command, *options], cwd=vault, text=True).startswith("pass: ")
