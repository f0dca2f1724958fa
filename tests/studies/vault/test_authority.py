"""Who may do what to a hidden epoch, and what a hidden suite must be."""

import copy
import json
import sqlite3
from contextlib import closing

import msgspec
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from omk_policy.studies.vault.ledger import Order
from omk_runtime.cli import omk
from omk_runtime.studies.vault import ingress, signing
from tests.conftest import ROOT
from tests.studies.vault.conftest import GOOD, PEOPLE, STEPS

GOLDENS = [json.loads(line) for line in (ROOT / "fixtures/hidden/commands.jsonl").read_text().splitlines()]
ZEROS = "sha256:" + "0" * 64


def test_commands_parse_as_the_goldens_say():
    for golden in GOLDENS:
        done = CliRunner().invoke(omk, ["org", "parse", golden["command"]])
        intent = json.dumps(golden["intent"], sort_keys=True, separators=(",", ":")) + "\n"
        assert (done.exit_code, done.stdout) == ((0, intent) if golden["intent"] else (2, "")), golden["case"]


def test_principals_that_are_not_independent_are_refused(org):
    sound, key = copy.deepcopy(org.roster), org.roster["principals"]["proposer"]["key"]
    for field, value, cause in [
        ("key", " ".join([*key.split()[:2], "another comment"]), "share a key"),
        ("key", f'command="sh" {key}', "not an Ed25519"),
        ("context", "proposer", "share a context"),
        ("workspace", "/home/proposer/sub", "share a workspace"),
        ("authorities", ["authorize_hidden_evaluation/evaluation_epoch"], "cannot hold"),
    ]:
        org.roster = copy.deepcopy(sound)
        org.roster["principals"]["sealer"][field] = value
        org.save()
        assert cause in org("keys", exits=2).stderr
    plan = sound["plans"]["p"]
    for plans in ({"p": plan | {"runner": "proposer"}}, {"p": plan, "q": plan | {"proposer": "designer"}}):
        org.roster = sound | {"plans": plans}
        org.save()
        assert "is both" in org.register(exits=2)


def test_nobody_changes_sides_or_acts_on_a_revoked_key(org):
    org.reach()
    people = org.roster["principals"]
    people["proposer"]["key"], people["designer"]["key"] = (
        people["designer"]["key"],
        people["proposer"]["key"],
    )
    org.save()
    assert org.submit() is None and b"refused" in org.ask(
        "submit", {"epoch": "e", "text": GOOD}, "designer", caller="proposer"
    )
    org.order("maintainer", "close-hidden-epoch e")
    org.publish("f")
    line = "/org register-hidden-epoch f --suite s --independence-plan p --release-after 9 --operation-key k"
    assert "other side" in org.send("proposer", line, exits=2)


def test_each_step_takes_its_own_principal_and_none_is_skipped(org):
    org.register()
    lines = []
    for state, owner in STEPS.items():
        lines.append(line := org.next())
        for who in {*PEOPLE, "stranger"} - {owner}:
            assert ("unknown key" if who == "stranger" else "may not") in org.send(who, line, exits=2)
        assert org.status()["status"] == state and org.submit() is None
        org.send(owner, line)
    assert org.submit() and [order.by for order in org.entries(Order)] == ["designer", *STEPS.values()]
    for command in ("close-hidden-epoch e", "report-leak e", "grant-fresh-family e --receipt r"):
        assert "may not" in org.order("proposer", command, exits=2)
    assert "may not" in org("work", "--key", org.keys / "proposer", exits=2).stderr

    org.publish("f", split="other")
    org.hide(org.lab.rows(30, seed=2))
    org.register("f")
    for who, line in zip(("maintainer", "sealer"), lines[1:], strict=True):
        early = line.replace(" e ", " f ", 1).replace("--operation-key ", "--operation-key f")
        assert "it is `draft`" in org.send(who, early, exits=2)


def test_authorizing_takes_a_human_and_each_authority_is_registered(org):
    org.reach("independently_reviewed")
    own = org.roster["principals"]["maintainer"]
    for change, cause in (({"human": False}, "human"), ({"authorities": []}, "lacks the authority")):
        org.roster["principals"]["maintainer"] = own | change
        org.save()
        assert cause in org.send("maintainer", org.next(), exits=2)


def test_a_signature_serves_one_action_vault_request_and_caller(org, vaults):
    org.reach("independently_reviewed")
    line = org.next()
    sound, other = org.signed("maintainer", "authorize-hidden-epoch", line), vaults()
    closing_ = org.signed("maintainer", "close-hidden-epoch", line)
    for caller, signed in [
        ("maintainer", replace(sound, message=sound.message.replace("looks 3", "looks 2"))),
        ("maintainer", closing_),
        ("maintainer", replace(closing_, action=sound.action)),
        ("maintainer", other.signed("maintainer", sound.action, line)),
        ("sealer", sound),
    ]:
        assert "error" in json.loads(ingress.serve_operator(org.root, caller, msgspec.json.encode(signed)))
    assert b"refused" in ingress.serve_proposer(org.root, "maintainer", msgspec.json.encode(sound))
    assert b"human_authorized" in ingress.serve_operator(org.root, "maintainer", msgspec.json.encode(sound))


def test_stale_widened_altered_and_reopening_requests_fail_and_retries_apply_once(org):
    org.reach("independently_reviewed")
    wider = [{"max_execution_looks": 4}, {"max_disclosure_looks": 4}, {"max_budget_micros": 3_000_001}]
    bound = [{"private_manifest": "m"}, {"private_manifest_digest": ZEROS}, {"independence_plan": "q"}]
    for change in (*wider, *bound, {"expected_version": 1}, {"public_commit": "0" * 40}):
        org.send("maintainer", org.next(**change), exits=2)
    old = org.next()
    org.lab.commit()
    assert "current accepted commit" in org.send("maintainer", old, exits=2)
    line = org.next(public_commit=org.vault.public().branch(), max_execution_looks=2)
    first = org.send("maintainer", line)
    assert org.send("maintainer", line) == first
    assert "another command" in org.send("maintainer", line + " Twice.", exits=2)

    for change in ({"max_execution_looks": 3}, *wider, {"authorization": ZEROS}, {"expected_version": 2}):
        org.send("sealer", org.next(**change), exits=2)
    rows = org.rows
    org.hide(rows[1:])
    assert "altered" in org.send("sealer", seal := org.next(), exits=2)
    org.hide(rows)
    assert org.send("sealer", seal) == org.send("sealer", seal) and org.send("maintainer", line) == first
    assert [order.state for order in org.entries(Order)] == [*STEPS, "active"]
    assert org.status()["commit"] == org.vault.public().branch()

    org.order("maintainer", "close-hidden-epoch e")
    assert "it is `closed`" in org.send("sealer", seal + "2", exits=2)
    assert "reopen" in org.register(exits=2)
    assert org.lab.calls() == 0 and not [*(org.root / "runs").iterdir()]


def test_an_authorization_lapses_with_its_draft_plan_or_public_epoch(org):
    org.reach("human_authorized")
    seal = org.next()
    org.reach("human_authorized")
    assert "stale" in org.send("sealer", seal, exits=2)
    org.roster["plans"]["p"]["limitation"] = "Added later."
    org.save()
    assert "plan or its principals have changed" in org.send("sealer", org.next(), exits=2)
    org.reach("human_authorized")
    org.lab.edit("registry/epochs/e/epoch.yaml", "looks: 3", "looks: 9")
    org.lab("epoch", "freeze", "e")
    assert "not as it was merged" in org.register(exits=2)
    org.lab.commit()
    assert "public epoch has changed" in org.send("sealer", org.next(), exits=2)


def test_the_ledger_is_append_only(org):
    org.register()
    with closing(sqlite3.connect(org.root / "ledger.db")) as db:
        for change in (
            "DELETE FROM ledger",
            "UPDATE ledger SET body = ''",
            "REPLACE INTO ledger VALUES (0, '')",
        ):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                db.execute(change)
    (order,) = org.entries(Order)
    assert signing.verify(order.proof, org.vault.id, org.vault.roster.keys(), str)[0] == "designer"


def test_a_hidden_target_is_a_model_with_mocked_tools_only(org):
    for change, cause in [
        ({"candidate": {"command": ["cat"], "max_usd": 1}}, "mocked tools only"),
        ({"candidate": {"params": {"web_search_options": {}}}}, "do not browse"),
        ({"candidate": {"model": "p/quiz:online"}, "budget": {}}, "do not browse"),
        ({"budget": {}}, "budget.usd"),
        ({"rows": org.rows[:3]}, "no candidate could pass"),
        ({"dataset": str(org.lab.folder / "samples.jsonl")}, "inside the vault"),
        ({"targets": {"old": {"model": "p/quiz"}}}, "two targets"),
        ({"targets": dict.fromkeys(["old", "candidate"], {"model": "p/quiz"})}, "public epoch's"),  # noqa: RUF024
    ]:
        org.hide(**change)
        assert cause in org.register(exits=2)
    org.hide(candidate={"mocks": [{"tool": "look_up", "return": "Nothing."}]})
    org.register()


def test_judges_are_of_another_family_or_the_limitation_is_preregistered(org, later):
    prices = {model: {"input": 1, "output": 1} for model in ("p/quiz", "p/judge")}
    judged = {"rubric": "It is right.", "judges": ["p/judge"], "prices": prices}
    org.hide(**judged, decision={"gates": {"single_judge": "accept"}})
    assert "no family" in org.register(exits=2)
    plan = org.roster["plans"]["p"]
    for family, exits in (("b", 0), ("a", 2)):
        plan["families"] = {"quiz": "a", "judge": family}
        org.save()
        org.register(exits=exits)
    plan["limitation"] = "We have one provider. People rate a sample of its scores."
    org.save()
    org.reach()
    receipt = org.submit()
    later()
    assert "independence is limited" in org.check(org.ask("fetch", receipt), exits=1)


def test_hidden_rows_are_apart_from_development_and_calibration(org, tmp_path_factory):
    lab, source = org.lab, tmp_path_factory.mktemp("source") / "d.jsonl"
    source.write_text("".join(json.dumps(row) + "\n" for row in lab.rows(100, seed=3)))
    lab("registry", "split", source, "--hidden", source.with_name("h.jsonl"))
    org.publish("f", split="d-hidden")
    hidden, development, calibration = (
        [json.loads(line) for line in path.read_text().splitlines()]
        for path in (
            source.with_name("h.jsonl"),
            *(lab.folder / f"registry/datasets/d-{name}.jsonl" for name in ("development", "calibration")),
        )
    )
    for row in (development[0], lab.rows(1)[0]):
        org.hide([*hidden, {"id": "copy", "input": row["input"].upper()}])
        assert "hidden row copy is related" in org.register("f", exits=2)
    tuned = {"id": "tuned", "input": calibration[0]["input"] + " now", "group": "g"}
    org.hide([*hidden, tuned, lab.rows(1, seed=4)[0] | {"id": "kin", "group": "g"}])
    org.reach(epoch="f")
    org.submit(epoch="f")
    org.work()
    assert lab.calls() == 2 * len(hidden)


def test_failures_enter_only_a_later_epoch_after_the_search_closes(org):
    org.reach()
    org.publish("f", split="other")
    org.hide([row | {"failure_of": "e"} for row in org.lab.rows(30, seed=2)])
    org.register(exits=2)
    assert "search has not closed" in org.register("f", exits=2)
    org.order("maintainer", "close-hidden-epoch e")
    org.register("f")


def test_coverage_of_both_halves_decides_eligibility(vaults, later):
    org, claim = vaults(), {"stage": 3, "effect": "37.5%", "failure_modes": ["stale-fact"]}
    lab, text = org.lab, (ROOT / "examples/registry/tasks/effectiveness.yaml").read_text()
    text = text.replace("r2", "q2").replace("{calls: 100}", "{calls: 500}")
    (lab.folder / "registry/tasks/t.yaml").write_text(text.replace("suites/effectiveness", "../omk"))
    settings = {"branch": "main", "surfaces": {"desk-skills": {"helps": claim}}}
    (lab.folder / "registry/registry.yaml").write_text(json.dumps(settings))
    org.publish("e", "claim=desk-skills/helps")
    text = text.replace("effectiveness.yaml", "s.yaml")
    (org.root / "tasks/s.yaml").write_text(text.replace("stale-fact", "typo"))
    org.hide(lab.rows(90, seed=1))
    org.reach("independently_reviewed")
    assert "coverage blocks" in org.send("maintainer", org.next(), exits=2)
    assert json.loads(org("show", "e").stdout)["draft"]["hidden_gaps"] == ["no failure mode `stale-fact`"]
    shown = {"claim": "desk-skills/helps", "development_gaps": [], "hidden_ready": False, "eligible": False}
    assert org.status()["coverage"] == shown

    (org.root / "tasks/s.yaml").write_text(text)
    org.reach()
    assert org.status()["coverage"] == shown | {"hidden_ready": True, "eligible": True}
    receipt = org.submit()
    org.work()
    later()
    org.check(reply := org.ask("fetch", receipt), "--claim", "desk-skills/helps")
    assert "another claim" in org.check(reply, "--claim", "desk-skills/routes", exits=2)


def test_a_margin_that_the_hidden_rows_cannot_show_is_a_gap(vaults):
    org, claim = vaults(), {"stage": 3, "effect": "50%", "failure_modes": ["stale-fact"]}
    settings = {"branch": "main", "surfaces": {"desk-skills": {"helps": claim}}}
    (org.lab.folder / "registry/registry.yaml").write_text(json.dumps(settings))
    for name, margin, blind in ("tight", "15%", True), ("loose", "45%", False):
        org.publish(name, "claim=desk-skills/helps", f"margins.faults={margin}", split=name)
        org.hide(org.lab.rows(90, seed=margin))
        org.register(name)
        gaps = json.loads(org("show", name).stdout)["draft"]["hidden_gaps"]
        assert ("no power to show the margin of `faults`" in gaps) == blind


def test_the_public_practical_effect_applies_to_the_same_primary_only(org):
    org.publish("f", "practical_effect=10%", split="other")
    org.hide(decision={"primary": "composite"})
    assert "set `decision.primary: assertions`" in org.register("f", exits=2)
    for own, stricter in ("5%", 0.1), ("20%", 0.2):
        org.hide(decision={"least_gain": own})
        org.register("f")
        policy = json.loads(org("show", "f").stdout)["manifest"]["components"]["policy"]
        assert policy["rules"]["assertions"]["least_gain"] == stricter


def test_an_epoch_that_the_registry_closed_goes_no_further(org):
    org.reach("human_authorized")
    seal = org.next()
    org.lab("epoch", "close", "e")
    org.lab.commit()
    assert "is closed" in org.send("sealer", seal, exits=2)
    assert "is closed" in org.register(exits=2)


def test_a_hidden_suite_cannot_wait_for_human_ratings(org):
    org.roster["plans"]["p"]["limitation"] = "We have one provider."
    org.save()
    prices = {model: {"input": 1, "output": 1} for model in ("p/quiz", "p/judge")}
    org.hide(rubric="It is right.", judges=["p/judge"], prices=prices, decision={"human_ratings": 20})
    assert "human_ratings" in org.register(exits=2)
