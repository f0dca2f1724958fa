"""A vault is set up from its registry, and the two never disagree."""

import json
import shlex
import sqlite3
from contextlib import closing

import pytest

import omk_runtime
from omk_policy.studies.vault.ledger import Looked
from tests.conftest import ROOT
from tests.studies.registry.test_improve import Model
from tests.studies.vault.conftest import BAD, GOOD

PRICES = {name: {"input": 1, "output": 1} for name in ("p/quiz", "p/writer")}


@pytest.fixture
def published(lab, serve, keys, tmp_path_factory):
    """A merged epoch on a split, and the flags that set its vault up."""
    outside, model = tmp_path_factory.mktemp("outside"), Model(serve, "accuracy=1")
    lab.write(model.suite(dataset="registry/datasets/d-development.jsonl", prices=PRICES), lab.rows(90))
    source = (lab.folder / "samples.jsonl").rename(outside / "d.jsonl")
    lab("registry", "split", source, "--hidden", outside / "hidden.jsonl")
    lab.freeze("e", "hidden_split=d-hidden")
    lab.commit()
    return outside / "vault", "--epoch", "e", "--hidden", outside / "hidden.jsonl"


def test_one_command_makes_a_trial_vault_and_improve_submits_to_it(lab, published, later):
    root = published[0]
    assert "budget.usd" in lab.refused("org", "setup", *published, "--trial") and not root.exists()
    lab("org", "setup", *published, "--trial", "--set", "budget.usd=1")
    proposer = "--vault", root, "--key", root / "keys/proposer"
    assert "improved-prompt.md, unconfirmed" in lab("improve", "--epoch", "f", *proposer, exits=3).stderr
    step = lab("improve", "--epoch", "e", *proposer, exits=3).stdout.partition("Next: omk ")[2]
    assert "pending" in lab(*shlex.split(step.replace("--wait", "")), exits=3).stdout
    receipt = lab.json("improve", "--epoch", "e", *proposer, exits=3)["receipt"]
    assert "PROGRESS" in lab("org", "work", "--vault", root, "--key", root / "keys/runner").stdout
    later()
    (lab.folder / "decision.json").write_text(lab("org", "fetch", receipt, *proposer).stdout)
    said = lab(
        "org", "check", "decision.json", "improved-prompt.md", "--attestor", root / "attestor.pub"
    ).stdout
    assert said.startswith("pass") and "limited" in said


def test_with_the_teams_keys_the_set_up_gives_the_designers_command(lab, published, keys):
    said = lab("org", "setup", *published, "--keys", keys, "--set", "budget.usd=1").stdout
    sent = lab("org", "send", said.split("'")[-2], "--vault", published[0], "--key", keys / "designer")
    assert json.loads(sent.stdout)["state"] == "draft"


def test_a_seal_in_the_vault_is_a_seal_in_public(org, monkeypatch):
    org.reach()
    assert org.lab.json("epoch", "show", "e")["state"] == "active"
    assert "cannot change" in org.lab.refused("epoch", "freeze", "e")
    assert "only its vault" in org.lab.refused("run", "--epoch", "e")
    org.lab.commit()
    monkeypatch.setattr(omk_runtime, "__version__", "99.0")
    org.lab("registry", "check")


def test_an_incident_on_the_public_rows_voids_the_epoch_in_the_vault_too(org, later):
    org.reach()
    receipt = org.submit()
    org.work()
    (split,) = org.lab.manifest()["population"]["unsplit"]
    org.lab("registry", "incident", split, "--reason", "Its answers were wrong.")
    assert org.submit(BAD) is None
    later()
    assert (org.status()["status"], org.decision(receipt)["decision"]) == ("invalidated", "void")


def test_a_late_grant_is_refused_and_the_candidate_can_come_again(org, later):
    org.reach()
    org.submit(BAD)
    missed = org.submit()
    org.work()
    later()
    assert "submit it again" in org.order("analyzer", f"grant-fresh-family e --receipt {missed}", exits=2)
    org.grant(again := org.submit())
    assert again != missed and "PROGRESS" in org.work()
    later()
    assert org.decision(again)["decision"] == "pass" and org.submit() == again


def test_the_candidates_model_is_the_one_that_was_sealed(org):
    org.hide(candidate={"model": "p/writer"}, prices=PRICES)
    assert "the public epoch sealed another" in org.register(exits=2)


def test_a_released_denial_is_a_disclosure_and_no_execution(vaults, later):
    org = vaults()
    org.publish("e", "disclosures=2")
    org.reach()
    org.submit()
    sibling = org.submit(GOOD + " ")
    assert "has had its look" in org.work()
    later()
    assert org.decision(sibling)["decision"] == "fail"
    org.grant(org.submit(BAD))
    assert "max_disclosure_looks is spent" in org.work() and len(org.entries(Looked)) == 1


def test_a_pass_is_against_the_prompt_that_was_in_production(org, later):
    org.reach()
    receipt, production = org.submit(), org.lab.folder / "production.md"
    org.work()
    later()
    for text, exits in ("accuracy=0.2", 0), ("accuracy=0.95", 2):
        production.write_text(text)
        org.check(org.ask("fetch", receipt), "--production", production, exits=exits)


def test_no_row_is_read_without_the_grant_that_the_sealer_signed(org):
    org.reach(max_execution_looks=1)
    org.submit()
    with closing(sqlite3.connect(org.root / "ledger.db")) as db, db:
        db.execute("DROP TRIGGER no_update")
        db.execute("UPDATE ledger SET body = json_set(body, '$.intent.max_execution_looks', 3) WHERE seq = 3")
    assert "not what the sealer signed" in org.work(exits=3) and org.lab.calls() == 0


def test_the_vault_takes_no_look_once_any_of_its_rows_is_in_git(org):
    org.reach()
    org.submit()
    (org.lab.folder / "examples.csv").write_text(f"question\nHello there\n{org.rows[7]['input'].upper()}?\n")
    org.lab.commit()
    assert "is in git" in org.work(exits=3) and not org.entries(Looked)
    org.order("maintainer", "close-hidden-epoch e")
    org.publish("f")
    assert "examples.csv: is in git" in org.register("f", exits=2)


def test_a_hidden_epochs_ceiling_in_calls_holds(vaults):
    org = vaults()
    org.publish("e", "ceiling={calls: 300}")
    assert "`budget.calls` to 100 or less" in org.register(exits=2)
    org.hide(budget={"usd": 1, "calls": 100})
    org.reach()
    org.hide(budget={"usd": 1, "calls": 101})
    org.submit()
    assert "could pass the epoch's ceiling" in org.work(exits=3) and not org.entries(Looked)


def test_a_candidate_that_breaks_the_hidden_tasks_output_schema_fails(org, later):
    task = (ROOT / "examples/registry/tasks/effectiveness.yaml").read_text()
    task = task.replace("r2", "q2").replace("effectiveness.yaml", "s.yaml")
    (org.root / "tasks/s.yaml").write_text(
        task.replace("output_schema: {type: string}", "output_schema: {type: object}")
    )
    org.reach()
    receipt = org.submit()
    assert "PROGRESS, but an output does not fit" in org.work()
    later()
    assert org.decision(receipt)["decision"] == "fail"
