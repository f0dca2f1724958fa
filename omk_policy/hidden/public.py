"""All that may leave a vault, and how anyone reads it. No field is derived from a hidden row, but the bit."""

from collections.abc import Sequence
from typing import Literal

from omk_policy.hidden.exposure import text_digest
from omk_policy.hidden.grammar import SEAL
from omk_policy.hidden.ledger import Concluded, Epoch, Log, Released, Signed, Submitted, each
from omk_policy.registry.lifecycle import Refused
from omk_stats.records import Record

LIFETIME_S = 86_400  # of a signed statement, so that withholding news of an incident gains a day at most


class Reply(Record, frozen=True, omit_defaults=False):
    """The one answer that a proposer gets."""

    status: Literal["refused", "pending", "decided"] = "refused"
    receipt: str | None = None
    release_at: int | None = None
    attestation: Signed | None = None


class Decision(Record, frozen=True, omit_defaults=False):
    receipt: str
    epoch: str
    commit: str
    claim: str | None
    candidate: str
    independence: Literal["planned", "limited"]
    decision: Literal["pass", "fail", "void"]
    released: int
    expires: int


class Coverage(Record, frozen=True):
    claim: str
    development_gaps: tuple[str, ...]
    hidden_ready: bool
    eligible: bool


class Status(Record, frozen=True, omit_defaults=False):
    id: str
    epoch: str
    status: str
    activated: int | None
    commit: str
    coverage: Coverage | None
    expires: int


def release(log: Log, entry: Submitted, now: float) -> Released:
    """Denied, failed, late and never run are all the same as not passed."""
    done = each(log, Concluded, receipt=entry.receipt, passed=True)
    return Released(now, entry.epoch, entry.receipt, any(e.at < entry.release_at for e in done))


def decision(epoch: Epoch, entry: Submitted, passed: bool, now: float) -> Decision:
    about = entry.receipt, epoch.name, epoch.commit, epoch.draft.claim, text_digest(entry.candidate.text)
    return Decision(
        *about,
        "limited" if epoch.draft.limited else "planned",
        "void" if epoch.void else "pass" if passed else "fail",
        entry.release_at,
        int(now) + LIFETIME_S,
    )


def status(epoch: Epoch, fresh: str, now: float) -> Status:
    draft, seal, coverage = epoch.draft, epoch.orders.get(SEAL), None
    if draft.claim:  # a gap blocks the seal
        ready = not (draft.hidden_gaps or epoch.void)
        coverage = Coverage(draft.claim, draft.development_gaps, ready, ready and epoch.state == "active")
    state, activated = "invalidated" if epoch.void else epoch.state, int(seal.at) if seal else None
    return Status(fresh, epoch.name, state, activated, epoch.commit, coverage, int(now) + LIFETIME_S)


def standing(found: Decision, news: Sequence[Status], text: str, claim: str | None, now: float) -> str:
    """`pass`, `fail`, `void` or `expired`. Raises Refused if the statements are about something else."""
    if found.candidate != text_digest(text):
        raise Refused("the decision is about another candidate", "name the file that was submitted")
    if claim is not None and claim != found.claim:
        raise Refused(f"the epoch `{found.epoch}` does not cover {claim}", "submit it to one that does")
    if any(each.epoch != found.epoch for each in news):
        raise Refused("the status is of another epoch", f"give that of `{found.epoch}`")
    if found.decision == "void" or any(each.status == "invalidated" for each in news):
        return "void"
    return found.decision if now < max([found.expires, *(each.expires for each in news)]) else "expired"
