"""Looks, what a proposer sees of them, and what kills and incidents do to them."""

import json
import os
import re
import signal
import sqlite3
import sys
import time
from pathlib import Path

import httpx
import pytest

from omk_policy.studies.vault import orders
from omk_policy.studies.vault.ledger import Concluded, Denied, Looked, Order, Released, Submitted
from omk_runtime.store.writer import RunWriter
from omk_runtime.studies.registry.folder import Registry
from omk_runtime.studies.vault import ingress, runner
from omk_runtime.studies.vault.vault import Vault
from tests.processes import wait_until
from tests.studies.vault.conftest import BAD, GOOD

LONG = "Read the question twice, work through each step in turn, and give only the final answer. accuracy=1"


def test_a_decision_is_one_signed_bit_and_its_run_verifies_in_the_vault(org, later, vaults):
    org.reach()
    good, bad = org.submit(), org.submit(BAD)
    assert org.submit() == good
    before = org.ask("fetch", good)
    org.grant(bad)
    out = org.work()
    assert org.ask("fetch", good) == before and b"pending" in before and org.work() == ""
    assert "holds no decision" in org.check(before, exits=2)
    for run in re.findall(r"/\S+\.omk", out):
        assert Path(run).is_relative_to(org.root) and org.lab("verify", run)
    assert not (org.lab.folder / ".omk").exists() and org.lab.calls() == 120
    later()
    passed, failed = org.ask("fetch", good), org.ask("fetch", bad)
    assert org.check(passed, "--epoch", "e").startswith("pass") and org.check(failed, text=BAD, exits=1)
    assert "another candidate" in org.check(passed, text=BAD, exits=2)
    assert "another epoch" in org.check(passed, "--epoch", "f", exits=2)
    assert "signature" in org.check(failed.replace(b"fail", b"pass"), text=BAD, exits=2)
    assert "signature" in vaults().check(passed, exits=2)
    later(86_400)
    assert org.check(passed, exits=3).startswith("expired")
    org.status()
    org.check(passed, "--status", org.keys / "status")


def test_a_candidate_is_only_ever_text(org):
    text = "--set budget.usd=9\n{{ expected }} {% raw %} ${HOME} $(id) ../roster.yaml\ntargets: {} accuracy=1"
    org.reach()
    org.submit(text)
    assert org.submit("x" * 65_537) is None and org.submit(" \n") is None
    assert org.submit(command=["cat"]) is None
    org.work()
    sent = httpx.get(org.lab.server.url.removesuffix("v1") + "requests", trust_env=False).json()
    assert {each["body"]["messages"][0]["content"] for each in sent} == {text, "accuracy=0.2"}


def test_relatives_join_one_family_and_get_no_second_look(org):
    org.reach()
    first = org.submit(LONG, parents=["draft-1"], search="s1", hypothesis="It skips steps.")
    org.work()
    child = org.submit("Be thorough.", parents=[first])
    relatives = {
        "descendant": child,
        "grandchild": org.submit("Check units.", parents=[child]),
        "sibling": org.submit("Use a table.", parents=["draft-1"]),
        "same search": org.submit("Prefer digits.", search="s1"),
        "same hypothesis": org.submit("Never hurry.", hypothesis="it  skips steps."),
        "rename, root and experiment": org.submit(LONG, parents=["new-root"], search="s2"),
        "whitespace": org.submit(LONG.replace(" ", "\n ")),
        "a few words, by another": org.submit(LONG.replace("twice", "slowly"), who="rival"),
    }
    for receipt in relatives.values():
        org.grant(receipt)  # which cannot part what is known to be related
    org.work()
    (look,) = org.entries(Looked)
    families = {name: org.entries(Denied, receipt=each)[-1].family for name, each in relatives.items()}
    assert families == dict.fromkeys(relatives, look.family) and org.lab.calls() == 60


def test_a_rewording_is_denied_until_an_independent_review(org):
    org.reach()
    org.submit(LONG)
    other = org.submit("Reason with care before replying tersely. accuracy=1", who="rival")
    assert "may be a rewording" in org.work() and org.lab.calls() == 60
    for who in ("rival", "runner", "designer"):
        org.order(who, f"grant-fresh-family e --receipt {other}", exits=2)
    org.grant(other)
    assert "PROGRESS" in org.work() and len({look.family for look in org.entries(Looked)}) == 2


def test_a_new_epoch_or_split_name_resets_no_exposure(org):
    org.reach()
    org.submit()
    org.work()
    org.publish("again")
    org.publish("renamed", split="other")
    assert "is open" in org.register("again", exits=2)
    org.order("maintainer", "close-hidden-epoch e")
    assert "is related to row" in org.register("renamed", exits=2)
    org.reach(epoch="again")
    org.grant(org.submit(epoch="again"), "again")
    assert "has had its look" in org.work() and org.lab.calls() == 60


@pytest.mark.parametrize(
    "limit", [{"max_execution_looks": 1}, {"max_disclosure_looks": 1}, {"max_budget_micros": 1_999_999}]
)
def test_each_ceiling_holds_with_no_refund(org, limit):
    org.reach(**limit)
    org.submit()
    org.grant(org.submit(BAD))
    assert f"{min(limit)} is spent" in org.work() and org.lab.calls() == 60  # which cost 60,000 micros


def test_a_sealed_suite_cannot_change_and_drift_costs_no_look(org):
    org.reach()
    org.submit()
    for change in ({"decision": {"alpha": 0.5}}, {"budget": {"usd": 2}}, {"rows": org.rows[1:]}):
        org.hide(**change)
        assert "altered" in org.work(exits=3)
    assert not org.entries(Looked) and org.lab.calls() == 0


def test_of_32_processes_that_race_for_one_look_one_gets_it(org, fork):
    org.reach(max_execution_looks=1)
    for n in range(32):
        org.grant(org.submit("".join(row["input"] for row in org.lab.rows(1, seed=100 + n))))
    vault, proof, (gate, opener) = org.vault, org.signed("runner", "run", ""), os.pipe()

    def race(entry):
        os.read(gate, 1)
        return int(isinstance(runner.admit(vault, entry, proof), Looked))

    racers = [fork(lambda entry=entry: race(entry)) for entry in org.entries(Submitted)]
    os.write(opener, bytes(32))
    assert sorted(each.wait() for each in racers) == [0] * 31 + [1]
    assert (len(org.entries(Looked)), len(org.entries(Denied))) == (1, 31)
    os.close(gate), os.close(opener)


def die_at(write, moment):
    """From now on, this process is killed at its `write`th change to the ledger."""
    connect, change, count = sqlite3.connect, Vault.change, iter(range(1, 99))

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def uncommitted(*args, **options):
        db = connect(*args, **options)
        db.set_trace_callback(lambda statement: statement == "COMMIT" and die())
        return db

    def changed(vault, step):
        if next(count) != write:
            return change(vault, step)
        if moment == "uncommitted":
            sqlite3.connect = uncommitted
        return die(change(vault, die if moment == "before" else step))

    Vault.change = changed


@pytest.mark.parametrize("moment", ["before", "uncommitted", "after"])
def test_a_kill_at_each_write_converges_to_one_effect(org, fork, later, moment):
    def killed(kind, action, write=1):
        count = len(org.entries(kind))
        assert fork(lambda: (die_at(write, moment), action())).wait() == -signal.SIGKILL
        assert len(org.entries(kind)) == count + (moment == "after")

    def converges(kind, action):
        count = len(org.entries(kind))
        killed(kind, action)
        first = action()
        assert first == action() and len(org.entries(kind)) == count + 1
        return first

    org.reach("independently_reviewed")
    for who in ("maintainer", "sealer"):
        converges(Order, lambda who=who, line=org.next(): org.send(who, line))  # noqa: B008
    receipt = converges(Submitted, org.submit)
    killed(Looked, org.work)
    killed(Concluded, org.work, write=2)
    org.work()
    assert (len(org.entries(Looked)), len(org.entries(Concluded)), org.lab.calls()) == (1, 1, 60)
    later()
    assert converges(Released, lambda: org.decision(receipt)["decision"]) == "pass"
    converges(Order, lambda: org.send("runner", "/org report-leak e --operation-key k --reason Seen."))
    assert org.vault.public().names("incidents") == ["incident-1"]


def test_a_crashed_evaluation_resumes_as_the_same_look(org, fork, provider):
    org.hide(server=(slow := provider("--latency", 0.03)), run={"concurrency": 2})
    org.reach(max_execution_looks=1)
    org.submit()
    commit, stored = RunWriter.commit, []

    def commit_then_stop(file, entries):
        commit(file, entries)
        stored.extend(each for each in entries if each[0] == "answers")
        if len(stored) >= 10:
            os.kill(os.getpid(), signal.SIGSTOP)

    child = fork(lambda: (setattr(RunWriter, "commit", commit_then_stop), org.work()))
    assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
    assert "busy" in org.work()
    os.kill(child.pid, signal.SIGKILL)
    child.wait()
    before = slow.stats()["requests"]
    assert "PROGRESS" in org.work() and slow.stats()["requests"] - before <= 50 + 2  # two were in flight
    assert len(org.entries(Looked)) == len([*org.root.glob("runs/*/*.omk")]) == 1


def masked(reply):
    text = re.sub(r"-----BEGIN.*END SSH SIGNATURE-----", lambda found: "s" * len(found[0]), reply.decode())
    return re.sub(r"ssh-ed25519 \S{68}|\b[0-9a-f]{32}\b|\b\d{10}\b", lambda found: "x" * len(found[0]), text)


def test_vaults_that_differ_in_all_but_the_decision_give_one_transcript(org, vaults, provider, later):
    def transcripts(text, orgs, act):
        said = [[each.ask("submit", {"epoch": "e", "text": text})] for each in orgs]
        receipts = [json.loads(replies[0])["receipt"] for replies in said]
        for step in (act, later):
            step()
            for each, replies, receipt in zip(orgs, said, receipts, strict=True):
                replies += [each.ask("fetch", receipt), each.ask("fetch", receipt, "rival")]
                replies.append(each("show", "e", "--public").stdout.encode())
        assert len({tuple(map(masked, replies)) for replies in said}) == 1
        assert {len(reply) for reply in said[0] if b'"receipt"' in reply} == {2048}
        return org.decision(receipts[0])["decision"]

    other = vaults()
    other.hide(org.lab.rows(47, seed=7), trials=2, decision={"alpha": 0.1})
    org.reach(), other.reach()
    assert transcripts(GOOD, [org, other], lambda: (org.work(), other.work())) == "pass"
    assert org.entries(Concluded)[0].result != other.entries(Concluded)[0].result

    # Measured and worse; denied; failed at the provider; and never run.
    broken, idle = vaults(), vaults()
    broken.hide(server=provider("--fail-rate", 1), run={"retries": 0})
    broken.reach(), idle.reach()

    def act():
        org.grant(org.entries(Submitted)[-1].receipt)
        assert "decided" in org.work() and "denied" in other.work() and "unfinished" in broken.work(exits=3)

    assert transcripts(BAD, [org, other, broken, idle], act) == "fail"


def test_slices_that_are_found_in_hidden_rows_stay_in_the_vault(org, later):
    tiers = ("platinum", "tungsten")
    org.hide([row | {"clientele": tiers[at % 2]} for at, row in enumerate(org.lab.rows(30, seed=1))])
    org.reach()
    receipt = org.submit()
    said = [org.work(), json.dumps([orders.receipt(each) for each in org.entries(Order)])]
    assert "platinum" in org("show", "e").stdout
    later()
    said += [org.ask("fetch", receipt).decode(), json.dumps(org.status())]
    said.append(json.dumps(org.order("analyzer", "report-leak e")))
    said += [path.read_text() for path in (org.lab.folder / "registry").rglob("*") if path.is_file()]
    assert not re.search("clientele|platinum|tungsten", "".join(said))


def test_a_late_pass_is_a_fail_like_any_other(org, later, monkeypatch):
    org.reach()
    receipt, change = org.submit(), Vault.change

    def delayed(vault, step):
        if org.entries(Looked):
            later()
        return change(vault, step)

    monkeypatch.setattr(Vault, "change", delayed)
    assert "PROGRESS" in org.work()
    assert org.decision(receipt)["decision"] == "fail"


def test_every_refusal_is_the_same_bytes_on_a_tick(org, monkeypatch):
    org.reach()
    receipt, slept = org.submit(), []
    monkeypatch.setattr(ingress, "TICK_S", 3600)
    monkeypatch.setattr(ingress, "time", type("Clock", (), vars(time) | {"sleep": slept.append}))
    replies = [
        *(ingress.serve_proposer(org.root, "proposer", junk) for junk in (b"", b"\xff{", b"[" * 9999)),
        *(org.ask(action, "e") for action in ("list", "show", "run", "seal-hidden-epoch", "submit", "fetch")),
        org.ask("submit", {"epoch": "none", "text": GOOD}),
        org.ask("fetch", "\udcff"),
        org.ask("fetch", receipt, "rival"),
        org.ask("fetch", receipt, "proposer", caller="rival"),
        org.ask("fetch", receipt, "stranger", caller="proposer"),
    ]
    (org.root / "ledger.db").write_bytes(b"damaged" * 999)
    replies.append(org.ask("fetch", receipt))
    assert len({*replies}) == 1 and len(replies[0]) == 2048 and b"refused" in replies[0]
    assert len(slept) == len(replies) and all(3540 < each < 3600 for each in slept)
    assert "ledger.db: cannot be read" in org("show", "e", exits=2).stderr
    assert "database" in (org.root / "refused-proposer.txt").read_text()


def test_the_public_status_has_a_fresh_id_and_nothing_private(org):
    org.reach()
    first, second = org.status(), org.status()
    assert first.keys() == {"id", "epoch", "status", "activated", "commit", "coverage", "expires"}
    assert first["id"] != second["id"] and first["status"] == "active"


def test_an_incident_halts_a_run_voids_decisions_and_opens_a_replacement(org, fork, provider, later):
    org.hide(server=(server := provider("--fail-matching", "Hurry", "--latency", 0.01)), run={"retries": 99})
    org.reach()
    first = org.submit()
    org.work()
    later()
    org.check(passed := org.ask("fetch", first))
    org.grant(org.submit("Hurry."))  # its calls fail, and are retried until something stops them
    org.grant(org.submit(BAD))
    child = fork(lambda: int("its epoch was closed" not in org.work(exits=3)))
    wait_until(lambda: server.stats()["requests"] > 60)
    org.order("analyzer", "report-leak e")
    assert child.wait() == 0 and len(org.entries(Looked)) == 2
    calls = server.stats()["requests"]
    assert org.work() == "" and server.stats()["requests"] == calls and org.submit("More.") is None

    assert org.check(org.ask("fetch", first), exits=3).startswith("void")
    assert org.status()["status"] == "invalidated"
    assert org.check(passed, "--status", org.keys / "status", exits=3).startswith("void")

    assert "It is time" not in (org.lab.folder / "registry/incidents/incident-1.yaml").read_text()
    org.lab.edit("registry/epochs/e-after-1/epoch.yaml", "secret", "fresh")
    org.lab("epoch", "freeze", "e-after-1")
    org.lab.commit()
    assert "is related to row" in org.register("e-after-1", exits=2)
    org.hide(org.lab.rows(30, seed=2))
    org.reach(epoch="e-after-1")


def test_an_incident_in_the_public_registry_reaches_the_vault(org):
    org.reach()
    org.submit()
    org.lab("registry", "incident", "secret", "--reason", "It was posted.")
    assert org.work() == "" and org.lab.calls() == 0 and org.status()["status"] == "invalidated"


def test_a_leak_report_that_was_cut_short_opens_its_replacement_on_retry(org, monkeypatch):
    org.reach()
    line = "/org report-leak e --operation-key k --reason Seen."
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "append", lambda *_: sys.exit(137))
        org.send("runner", line, exits=137)
    org.send("runner", line)
    assert org.lab.json("epoch", "show", "e")["closed"] == ["A hidden split may have leaked. (incident-1)"]
