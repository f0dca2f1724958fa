"""The evaluator: it takes each waiting candidate's look, and runs it inside the vault."""

import dataclasses
import fcntl
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import trio
from msgspec.structs import replace

from omk_policy.hidden import exposure, grammar, ledger
from omk_policy.hidden import roster as rosters
from omk_policy.hidden.ledger import Concluded, Denied, Log, Looked, Signed, Submitted, each
from omk_policy.registry.lifecycle import Refused
from omk_policy.release import Registration
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.errors import InputError
from omk_runtime.hidden import ingress, manifests
from omk_runtime.hidden.signing import sign, verify
from omk_runtime.hidden.vault import Vault
from omk_runtime.plan.targets import ModelTarget
from omk_runtime.registry import splits
from omk_runtime.runs import launch
from omk_runtime.runs.binding import connect
from omk_runtime.store.folder import list_runs
from omk_runtime.suite import Suite

POLL_S = 0.05


def work(vault: Vault, key: Path) -> Iterator[tuple[str, str, str]]:
    """Each waiting receipt, oldest first, with `decided`, `denied`, `busy` or `unfinished`, and details."""
    by, _ = verify(sign(key, vault.id, "run", ""), vault.id, vault.roster.keys(), str)
    rosters.permit(vault.roster, by, "run")
    shut = splits.closed(vault.public())
    for epoch in ledger.epochs(vault.log()).values():
        if epoch.draft.split in shut and not epoch.void:
            why = f"--operation-key {secrets.token_hex(16)} --reason The public registry closed its split."
            ingress.order(vault, sign(key, vault.id, grammar.LEAK, f"/org {grammar.LEAK} {epoch.name} {why}"))
    for entry in each(vault.log(), Submitted):
        epoch = ledger.epoch(vault.log(), entry.epoch)
        if epoch.state == "active" and time.time() < entry.release_at and by in epoch.draft.seats:
            try:
                ledger.permit(vault.roster, epoch, by, "run")
                if outcome := _evaluate(vault, epoch, entry, sign(key, vault.id, "run", entry.receipt)):
                    yield entry.receipt, *outcome
            except (Refused, InputError) as error:
                yield entry.receipt, "unfinished", error.args[0]


def admit(vault: Vault, entry: Submitted, proof: Signed) -> Looked | Denied:
    def step(log: Log) -> Looked | Denied:
        new = exposure.admit(log, entry, proof, time.time(), secrets.token_hex(16))
        same = each(log, Denied, receipt=entry.receipt, cause=new.cause) if isinstance(new, Denied) else []
        return same[0] if same else new

    return vault.change(step)


def _evaluate(vault: Vault, epoch: ledger.Epoch, entry: Submitted, proof: Signed) -> tuple[str, str] | None:
    folder = vault.root / "runs" / entry.receipt
    with folder.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return "busy", "another runner has it"
        if each(log := vault.log(), Concluded, receipt=entry.receipt):
            return None
        if isinstance(exposure.admit(log, entry, proof, time.time(), ""), Looked):
            with manifests.opened(vault, epoch.draft) as suite:
                connect(suite)  # drift or a missing key must not cost a look
        if isinstance(look := admit(vault, entry, proof), Denied):
            return "denied", look.cause
        with manifests.opened(vault, epoch.draft) as suite:
            suite, begun = _with_candidate(suite, epoch, entry.candidate.text), list_runs(folder)
            with launch.resume(begun[0], suite=suite) if begun else launch.start(suite, folder=folder) as run:
                if stop := _stop(vault.log(), entry):
                    return "unfinished", stop
                result = trio.run(run.go, lambda pipeline: _watch(vault, entry, pipeline))
        if result.verdict is None:  # the next pass resumes it
            return "unfinished", f"{result.message or 'the evidence is incomplete'}: {result.path}"
        found = result.passed, result.run_id, result.result_digest
        vault.change(lambda _: Concluded(time.time(), entry.epoch, entry.receipt, *found))
        return "decided", f"{result.verdict}: {result.path}"


def _with_candidate(suite: Suite, epoch: ledger.Epoch, text: str) -> Suite:
    """The text goes straight into the sealed plan, past all that reads templates, paths or options."""
    plan, target = suite.plan, suite.plan.targets[manifests.CANDIDATE]
    assert isinstance(target, ModelTarget)
    targets = plan.targets | {manifests.CANDIDATE: replace(target, system=text)}
    policy = replace(plan.policy, epoch=Registration(epoch.name, epoch.draft.digest, "confirmatory"))
    return dataclasses.replace(suite, plan=replace(plan, targets=targets, policy=policy))


def _stop(log: Log, entry: Submitted) -> str | None:
    if ledger.epoch(log, entry.epoch).state != "active":
        return "its epoch was closed"
    return "its release time passed" if time.time() >= entry.release_at else None


async def _watch(vault: Vault, entry: Submitted, pipeline: Pipeline) -> None:
    log = vault.log()
    while not (stop := _stop(log, entry)):
        await trio.sleep(POLL_S)
        log += vault.log(len(log))
    pipeline.halt.stop("cancelled", stop, grace_s=0)
