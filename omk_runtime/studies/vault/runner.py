"""The evaluator: it takes each waiting candidate's look, and runs it inside the vault."""

import fcntl
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import trio

from omk_policy.release import Registration
from omk_policy.studies.events import each
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.vault import exposure, grammar, ledger, roster
from omk_policy.studies.vault.ledger import Concluded, Denied, Log, Looked, Signed, Submitted
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.errors import InputError
from omk_runtime.runs import launch, resuming
from omk_runtime.runs.binding import connect
from omk_runtime.store.folder import list_runs
from omk_runtime.studies import format1
from omk_runtime.studies.registry import freezing, splits
from omk_runtime.studies.vault import ingress
from omk_runtime.studies.vault.manifests import check_grant, check_unpublished, fits_its_task, opened, read
from omk_runtime.studies.vault.signing import sign, verify
from omk_runtime.studies.vault.vault import Vault
from omk_runtime.suite import Suite
from omk_runtime.suite.derive import derive


def work(vault: Vault, key: Path) -> Iterator[tuple[str, str, str]]:
    """Each waiting receipt, oldest first, with `decided`, `denied`, `busy` or `unfinished`, and details."""
    by, _ = verify(sign(key, vault.id, "run", ""), vault.id, vault.roster.keys(), str)
    roster.permit(vault.roster, by, "run")
    shut = splits.closed(vault.public())
    for epoch in ledger.epochs(vault.log()).values():
        if epoch.draft.split in shut and not epoch.void:
            why = f"--operation-key {secrets.token_hex(16)} --reason The public registry closed its split."
            ingress.order(vault, sign(key, vault.id, grammar.LEAK, f"/org {grammar.LEAK} {epoch.name} {why}"))
    for entry in each(log := vault.log(), Submitted):
        epoch, receipt = vault.epoch(log, entry.epoch), entry.receipt
        is_over = epoch.state != "active" or _stop(log, entry) or each(log, Concluded, receipt=receipt)
        if by in epoch.draft.seats and not is_over:
            try:
                ledger.permit(vault.roster, epoch.draft, by, "run")
                format1.refuse_draft(epoch.name, epoch.draft)
                check_grant(vault, epoch)
                yield receipt, *_evaluate(vault, epoch, entry, sign(key, vault.id, "run", receipt))
            except Refused as refusal:
                yield receipt, "unfinished", "; ".join(refusal.args)
            except InputError as error:
                yield receipt, "unfinished", error.args[0]


def admit(vault: Vault, entry: Submitted, proof: Signed) -> Looked | Denied:
    return vault.change(lambda log: exposure.admit(log, entry, proof, time.time(), secrets.token_hex(16)))


def _evaluate(vault: Vault, epoch: ledger.Epoch, entry: Submitted, proof: Signed) -> tuple[str, str]:
    folder = vault.root / "runs" / entry.receipt
    with folder.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return "busy", "another runner has it"
        if each(log := vault.log(), Concluded, receipt=entry.receipt):
            return "busy", "another runner has finished it"
        if isinstance(exposure.admit(log, entry, proof, time.time(), ""), Looked):
            with opened(vault, epoch.draft) as suite:
                connect(suite)  # drift or a missing key must not cost a look
            check_unpublished(vault.public(), epoch.draft.split, read(vault, epoch.draft))
        if isinstance(look := admit(vault, entry, proof), Denied):
            return "denied", look.cause
        with opened(vault, epoch.draft) as suite:
            suite, begun = _with_candidate(suite, epoch, entry.candidate.text), list_runs(folder)
            with (
                resuming.resume(begun[0], suite=suite) if begun else launch.start(suite, folder=folder) as run
            ):
                if stop := _stop(vault.log(), entry):
                    return "unfinished", stop
                result = trio.run(run.go, lambda pipeline: _watch(vault, entry, pipeline))
                fits = fits_its_task(vault, epoch.draft, run.file)
        if result.verdict is None:  # the next pass resumes it
            return "unfinished", f"{result.message or 'the evidence is incomplete'}: {result.path}"
        found = result.passed and fits, result.run_id, result.result_digest
        vault.change(lambda _: Concluded(time.time(), entry.epoch, entry.receipt, *found))
        but = "" if fits else ", but an output does not fit the task's `output_schema`"
        return "decided", f"{result.verdict}{but}: {result.path}"


def _with_candidate(suite: Suite, epoch: ledger.Epoch, text: str) -> Suite:
    label = Registration(epoch.name, epoch.draft.digest, "confirmatory")
    return derive(freezing.with_candidate(suite, text), registration=label)


def _stop(log: Log, entry: Submitted) -> str | None:
    if ledger.epoch(log, entry.epoch).state != "active":
        return "its epoch was closed"
    return "its release time passed" if time.time() >= entry.release_at else None


async def _watch(vault: Vault, entry: Submitted, pipeline: Pipeline) -> None:
    log = vault.log()
    while not (stop := _stop(log, entry)):
        await trio.sleep(0.05)
        log += vault.log(len(log))
    pipeline.halt.stop("cancelled", stop, grace_s=0)
