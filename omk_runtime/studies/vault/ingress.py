"""The two ways into a vault: signed `/org` commands, and a proposer's submit and fetch."""

import secrets
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from omk_policy.studies.events import each
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.vault import grammar, ledger, orders, public
from omk_policy.studies.vault.ledger import Candidate, Draft, Log, Order, Signed, Submitted
from omk_policy.studies.vault.public import ProposerReply
from omk_policy.studies.vault.roster import permit
from omk_runtime.errors import InputError
from omk_runtime.studies import format1
from omk_runtime.studies.registry import archive, epochs
from omk_runtime.studies.registry.folder import read_manifest
from omk_runtime.studies.vault import manifests
from omk_runtime.studies.vault.signing import decode, sign, verify
from omk_runtime.studies.vault.vault import Vault

MAX_SUBMISSIONS = 100  # of one proposer to one epoch
MAX_REQUEST, REPLY_BYTES, TICK_S = 1 << 20, 2048, 0.5


def order(vault: Vault, signed: Signed, caller: str | None = None) -> dict[str, Any]:
    """Apply a command once, and give its receipt. `caller` is whom sshd authenticated, if anyone."""
    roster, log = vault.roster, vault.log()
    by, line = verify(signed, vault.id, roster.keys(), str)
    intent = grammar.parse(line)
    action, name, draft = intent["action"], intent["epoch"], None
    if signed.action != action or caller not in (None, by):
        raise Refused("the signature is for another action or principal", "sign it with your own key")
    permit(roster, by, action)
    # What reads files is slow, so it comes after the rules, and before the ledger is locked.
    if not orders.repeat(log, by, intent):
        if action == grammar.REGISTER:
            draft = manifests.freeze(vault, log, intent)
        else:
            state, _, current = orders.decide(log, roster, by, intent, time.time())
            if state != "closed" and action != grammar.GRANT:
                _check_current(vault, name, current, intent.get("public_commit"))

    def step(now: Log) -> Order:
        if first := orders.repeat(now, by, intent):
            return first
        if draft and ledger.epochs(now) != ledger.epochs(log):
            raise Refused("an epoch changed while this one was being frozen", "send it again")
        new = draft and orders.register(now, roster, by, name, draft)
        return Order(
            time.time(),
            name,
            by,
            signed,
            intent,
            *(new or orders.decide(now, roster, by, intent, time.time())),
        )

    done = vault.change(step)
    if action == grammar.LEAK:
        _replace(vault, done.draft.split)
    if action == grammar.SEAL:
        epochs.seal_hidden(vault.public(), name, done.draft.public, ledger.epoch(vault.log(), name).commit)
    return orders.receipt(done)


def _check_current(vault: Vault, name: str, draft: Draft, commit: str | None) -> None:
    format1.refuse_draft(name, draft)
    registry = vault.public()
    tip, path = registry.branch(), registry.of(name, "manifest.json")
    merged = registry.as_of(tip, path)
    if commit not in (None, tip):
        raise Refused(f"the current accepted commit is {tip}", "review that one, and name it")
    same = merged and read_manifest(merged, str(path)).digest == draft.public
    if not same or not registry.merged(draft.commit):
        raise Refused("the public epoch has changed since the draft", "register it again")
    manifests.check_open(registry, name, draft.split)
    try:
        with manifests.opened(vault, draft):
            pass
    except InputError:  # which may quote a row
        raise Refused("the hidden suite was altered, and cannot be read", "tell the designer") from None


def _replace(vault: Vault, split: str) -> None:
    """Put the incident and its replacement drafts in the public registry. The reason stays private."""
    try:
        archive.incident(vault.public(), split, "A hidden split may have leaked.")
    except InputError as error:
        raise Refused(f"the split is void, but has no replacement: {error.cause}", "send it again") from None


def serve_operator(root: Path, caller: str, request: bytes) -> bytes:
    try:
        return msgspec.json.encode(order(Vault(root), decode(request, Signed), caller))
    except (Refused, InputError) as error:
        cause, fix = error.args if isinstance(error, Refused) else (str(error), "")
        return msgspec.json.encode({"error": cause, "fix": fix})


def serve_proposer(root: Path, caller: str, request: bytes) -> bytes:
    """Whatever happens, a reply of one size, on the next tick. The cause of a refusal stays in the vault."""
    start = time.monotonic()
    try:
        reply = answer(Vault(root), caller, decode(request, Signed))
    except Exception as error:
        reply = ProposerReply()
        with suppress(OSError):
            (root / f"refused-{caller}.txt").write_text(f"{error!a:.2000}\n")
    time.sleep(-(time.monotonic() - start) % TICK_S)
    return msgspec.json.encode(reply).ljust(REPLY_BYTES - 1) + b"\n"


def ask_in_folder(vault: Vault, key: Path, action: str, body: object) -> bytes:
    """What sshd would answer. Only the vault's own account can do this, so it isolates nothing."""
    signed = sign(key, vault.id, action, body)
    caller, _ = verify(signed, vault.id, vault.roster.keys(), object)
    return serve_proposer(vault.root, caller, msgspec.json.encode(signed))


def answer(vault: Vault, caller: str, signed: Signed) -> ProposerReply:
    permit(vault.roster, caller, "submit")
    own = {caller: vault.roster.keys()[caller]}
    if signed.action == "submit":
        _, candidate = verify(signed, vault.id, own, Candidate)
        entry = vault.change(lambda log: _submit(vault, log, caller, candidate, signed.signature))
        return ProposerReply("pending", entry.receipt, entry.release_at)
    _, receipt = verify(signed, vault.id, own, str)
    found = each(log := vault.log(), Submitted, by=caller, receipt=receipt)
    if signed.action != "fetch" or not found:
        raise Refused("a proposer can only submit, and fetch its own receipts")
    ledger.permit(vault.roster, ledger.epoch(log, (entry := found[0]).epoch).draft, caller, "fetch")
    if time.time() < entry.release_at:
        return ProposerReply("pending", receipt, entry.release_at)
    bit = vault.change(lambda now: public.release(now, entry, time.time()))
    decision = public.decision(vault.epoch(vault.log(), entry.epoch), entry, bit.passed, time.time())
    return ProposerReply("decided", receipt, entry.release_at, vault.attest("decision", decision))


def _submit(vault: Vault, log: Log, by: str, candidate: Candidate, signature: str) -> Submitted:
    """It depends on nothing but the epoch's public state and this proposer's own decisions."""
    epoch = vault.epoch(log, candidate.epoch)
    ledger.permit(vault.roster, epoch.draft, by, "submit")
    earlier = each(log, Submitted, epoch=epoch.name, by=by)
    # One that was released as a fail may never have run, so it may come again.
    for same in each(earlier, Submitted, candidate=candidate):
        if time.time() < same.release_at or public.release(log, same, time.time()).passed:
            return same
    format1.refuse_draft(epoch.name, epoch.draft)
    if epoch.state != "active" or len(earlier) >= MAX_SUBMISSIONS:
        raise Refused("the epoch is not active, or the proposer has made too many submissions")
    release_at = int(now := time.time()) + 1 + epoch.draft.release_after
    return Submitted(now, epoch.name, secrets.token_hex(16), by, signature, candidate, release_at)


def authorized_keys(vault: Vault) -> list[str]:
    """A line for each principal, by which sshd gives its key one command and nothing else."""
    lines = []
    for name, role in vault.roster.roles().items():
        words = [sys.executable, "-I", "-m", "omk_runtime", "org", "serve", str(vault.root), name]
        command = shlex.join(words if role == "proposer" else [*words, "--private"])
        if not command.isprintable() or {*command} & {'"', "\\"}:
            raise InputError("sshd cannot be given this path", "move the vault", place=str(vault.root))
        if role != "attestor":
            lines.append(f'restrict,command="{command}" {vault.roster.keys()[name]} {name}')
    return lines
