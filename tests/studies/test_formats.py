"""A registry or a vault that an earlier omk stored opens whole. Each fixture's README says what it holds."""

import json
import shutil
import time
from pathlib import Path

import msgspec
import pytest

import omk_runtime
from omk_policy.studies import events
from omk_policy.studies.vault import ledger, orders
from omk_policy.studies.vault.ledger import Order, Signed
from omk_runtime.studies.vault import ingress, signing
from omk_runtime.studies.vault.vault import Vault
from tests.conftest import ROOT
from tests.studies.registry.conftest import lab, person  # noqa: F401

FIRST, SECOND = ROOT / "fixtures/format-1", ROOT / "fixtures/format-2/studies"
either_format = pytest.mark.parametrize("stored", [FIRST, SECOND], ids=["format-1", "format-2"])


@pytest.fixture
def stored():
    return FIRST


@pytest.fixture
def old(lab, stored, monkeypatch):  # noqa: F811
    """Commands that run in a copy of the stored registry, over the history that its seals name."""
    shutil.rmtree("registry")
    lab.git("clone", "-q", stored / "registry.bundle", "registry")
    lab.folder /= "registry"
    lab.git("remote", "remove", "origin")
    shutil.copytree(stored / "registry", lab.folder, dirs_exist_ok=True)
    lab.git("diff", "--exit-code")
    monkeypatch.chdir(lab.folder)
    return lab


@pytest.fixture
def server(provider, monkeypatch):
    """Keys hold the address in `base_url`, so each suite reaches this server as its proxy."""
    started = provider()
    monkeypatch.setenv("SCRIPTED_PROXY", started.url.removesuffix("/v1"))
    return started


@pytest.fixture
def vault(old, stored, monkeypatch):
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs OpenSSH's `ssh-keygen` on PATH")
    root = shutil.copytree(stored / "vault", old.folder.parent / "vault")
    root.chmod(0o700)
    monkeypatch.setenv("OMK_VAULT", str(root))
    return root


def new_keys(vault, *names):
    """No private key was stored, so these principals get new ones. Returns their folder."""
    roster = (vault / "roster.yaml").read_text()
    for name, key in Vault(vault).roster.keys().items():
        if name in names:
            signing.keygen("-q", "-t", "ed25519", "-N", "", "-f", vault.parent / name)
            roster = roster.replace(key, signing.identity(vault.parent / f"{name}.pub"))
    (vault / "roster.yaml").write_text(roster)
    if "attestor" in names:
        for file in ("attestor", "attestor.pub"):
            shutil.copy(vault.parent / file, vault)
    return vault.parent


def seated(vault):
    return {role: name for name, role in Vault(vault).roster.roles().items()}


def as_proposer(vault, monkeypatch, action, body):
    """The seat's private key is gone, so its signature is taken as checked."""
    name = seated(vault)["proposer"]
    with monkeypatch.context() as patch:
        patch.setattr(ingress, "verify", lambda *_: (name, body))
        return ingress.serve_proposer(vault, name, msgspec.json.encode(Signed(action, "", "")))


@either_format
def test_a_registry_is_sound_under_any_later_omk_and_shows_its_epochs(old, stored, monkeypatch):
    monkeypatch.setattr(omk_runtime, "__version__", "99.0")
    old("registry", "check")
    epochs = old.json("registry", "report")["epochs"]
    looked = old.json("epoch", "show", "looked")
    assert (looked["state"], looked["looks"]) == ("active", "1 of 1")
    assert epochs["tuning"]["state"] == (
        "draft" if stored == FIRST else "active"
    )  # 0.1.0 sealed it in private
    assert [*looked["verdicts"].values()] == ["PROGRESS"]
    assert looked["primary"] == ("composite" if stored == FIRST else "correct")
    assert "looks: " in old("epoch", "diff", "looked", "tuning", exits=1).stdout


@either_format
def test_an_edit_to_a_stored_manifest_or_hidden_epoch_is_found(old, stored):
    old.edit("epochs/looked/manifest.json", '"seed": 0', '"seed": 1')
    old.edit("epochs/tuning/epoch.yaml", "looks: 2", "looks: 3")
    found = old("registry", "check", exits=1).stdout
    assert "`looked` was edited after its seal" in found
    assert ("`tuning` has changed" if stored == FIRST else "`tuning` was edited after its seal") in found


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"format": 3}', "upgrade omk"), ("{}", "restore it"), ('{"sensitivity": 1}', "restore it")],
)
def test_a_manifest_that_cannot_be_read_is_refused_with_its_fix(old, text, words):
    Path("epochs/looked/manifest.json").write_text(text)
    assert words in old.refused("epoch", "show", "looked")


@pytest.mark.parametrize("stored", [SECOND])
def test_stored_epochs_compare_over_their_bridge(old):
    compared = old.json("epoch", "compare", "looked", "bridged")
    assert compared["metric"] == "correct" and compared["bridged/old"]["value"] == pytest.approx(
        compared["looked/old"]["value"], abs=1e-5
    )


def test_diff_names_the_rule_once_and_then_what_else_changed(old):
    lines = old("epoch", "diff", "looked", exits=1).stdout.splitlines()
    assert lines[0].startswith("policy: omk 0.1.0's rule") and "harness.omk: '0.1.0'" in lines[-2]
    assert not [line for line in lines[1:] if line.startswith(("policy", "targets", "dataset"))]
    old.edit("omk.yaml", "accuracy=0.9", "accuracy=1")
    assert "targets.new.system" in old("epoch", "diff", "looked", exits=1).stdout


def test_a_look_that_0_1_0_sealed_is_refused_and_a_new_epoch_takes_its_place(old, server):
    assert "look is taken" in old.refused("run", "--epoch", "looked")
    for flags in (), ("--exploratory",):
        error = old.refused("run", "--epoch", "waiting", *flags)
        assert "no longer exists" in error and "omk epoch close waiting" in error
    assert server.stats()["requests"] == 0 and old.json("epoch", "show", "waiting")["looks"] == "0 of 1"

    old("epoch", "close", "waiting")
    Path("epochs/new").mkdir()
    shutil.copy("epochs/waiting/epoch.yaml", "epochs/new")
    old.edit("epochs/new/epoch.yaml", "0.5", "1.5")
    old("epoch", "freeze", "new")
    old.commit()
    old("epoch", "seal", "new")
    result = old.json("run", "--epoch", "new")
    assert "epoch-confirmatory" in result["decision"]["reasons"]
    assert result["comparisons"][0]["metrics"]["correct"]["role"] == "guardrail"
    old("registry", "check")


def test_an_upgrade_gives_no_look_back_and_old_bare_numbers_close_nothing(old):
    old("epoch", "close", "looked")
    with Path("registry.yaml").open("a") as file:
        file.write("surfaces: {quiz: {helps: {stage: 3, effect: 1.5, failure_modes: [wrong-answer]}}}\n")
    old("registry", "check")
    old("registry", "report")
    Path("epochs/again").mkdir()
    shutil.copy("epochs/looked/epoch.yaml", "epochs/again")
    assert "write `6.25%`" in old.refused("epoch", "freeze", "again")
    old.edit("epochs/again/epoch.yaml", "0.25", "6.25%")
    old("epoch", "freeze", "again")
    old.commit()
    assert "`looked` has run" in old.refused("epoch", "seal", "again")


def test_an_epoch_of_0_1_0_bridges_to_one_that_decides_on_the_composite(old, server):
    old.edit("omk.yaml", "scripted/quiz,", "scripted/quiz, params: {temperature: 0},")
    bridge = "bridge={epoch: looked, target: old}"
    assert "set `decision.primary: composite`" in old.freeze("new", bridge, exits=2).stderr
    old.edit("omk.yaml", "assertions:", "decision: {primary: composite}\nassertions:")
    old.seal("new", bridge)
    old("epoch", "bridge", "new", "--from", shutil.copy(FIRST / "runs/epoch.omk", old.folder.parent))
    old("run", "--epoch", "new")
    compared = old.json("epoch", "compare", "looked", "new")
    assert (compared["metric"], compared["looked/old"]["value"]) == ("composite", 1.6667)
    assert compared["new/old"]["value"] == pytest.approx(1.6667, abs=1e-4)


@either_format
def test_a_vault_opens_and_its_ledger_and_run_verify(old, stored, vault):
    shown = json.loads(old("org", "show", "tuning").stdout)
    assert shown == json.loads((stored / "vault.json").read_text())
    own = Vault(vault)
    *_, authorized, sealed = given = events.each(own.log(), Order)
    for order in given:
        assert signing.verify(order.proof, own.id, own.roster.keys(), str)[0] == order.by
    assert sealed.intent["authorization"] == orders.receipt(authorized)["id"]
    (run,) = vault.glob("runs/*/*.omk")
    assert old.json("verify", run)["result_digest"] in json.dumps(shown["ledger"])
    (path,) = vault.glob("manifests/*.json")
    path.write_text(path.read_text().replace('"seed": 0', '"seed": 1'))
    assert "was altered" in old.refused("org", "show", "tuning")


@either_format
def test_a_signed_decision_verifies_and_can_be_fetched_again(old, stored, vault, monkeypatch):
    signed = stored / "signed"
    reply = json.loads((signed / "decision.json").read_text())
    options = signed / "candidate.md", "--attestor", vault / "attestor.pub", "--epoch", "tuning"
    monkeypatch.setattr(time, "time", lambda: reply["release_at"])  # a statement lasts a day
    old("org", "check", signed / "decision.json", *options, "--status", signed / "status.json")
    again = new_keys(vault, seated(vault)["attestor"]) / "again.json"
    again.write_bytes(as_proposer(vault, monkeypatch, "fetch", reply["receipt"]))
    assert old("org", "check", again, *options).stdout.startswith("pass: ")


def test_a_hidden_epoch_of_0_1_0_takes_no_candidate_and_a_new_one_keeps_its_exposure(
    old, vault, server, monkeypatch
):
    candidate = ledger.Candidate("tuning", (FIRST / "signed/candidate.md").read_text() + "Please.")
    assert b"refused" in as_proposer(vault, monkeypatch, "submit", candidate)
    assert "no longer exists" in next(vault.glob("refused-*")).read_text()

    names = seated(vault)
    keys = new_keys(vault, *names.values())

    def send(role, line):
        line += " I have read it." if line.endswith("--reason") else ""
        return json.loads(old("org", "send", line, "--key", keys / names[role]).stdout).get("next")

    send("maintainer", "/org close-hidden-epoch tuning --operation-key close --reason")
    old.freeze("new", "suite=suites/tuning.yaml", "looks=2", "hidden_split=questions-hidden")
    old.commit()
    flags = "--suite quiz --independence-plan main --release-after 3600 --operation-key again"
    line = f"/org register-hidden-epoch new {flags}"
    for role in ("designer", "analyzer", "maintainer", "sealer"):
        line = send(role, line)
    as_proposer(vault, monkeypatch, "submit", ledger.Candidate("new", candidate.text))
    other = as_proposer(vault, monkeypatch, "submit", ledger.Candidate("new", "Check each step. accuracy=1"))
    receipt = json.loads(other)["receipt"]
    send("analyzer", f"/org grant-fresh-family new --receipt {receipt} --operation-key grant --reason")
    first, second = old("org", "work", "--key", keys / names["runner"]).stdout.splitlines()
    assert "denied" in first and "PROGRESS" in second
