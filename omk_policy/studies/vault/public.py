"""All that may leave a vault, and how anyone reads it. No field is derived from a hidden row, but the bit."""

from typing import Any, Literal

from omk_policy.studies.events import each
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.vault.exposure import text_digest
from omk_policy.studies.vault.grammar import SEAL
from omk_policy.studies.vault.ledger import Concluded, Epoch, Log, Released, Signed, Submitted
from omk_stats.records import Record

Bit = Literal["pass", "fail", "void"]
LIFETIME_S = 86_400  # of a signed statement, so that withholding news of an incident gains a day at most


class ProposerReply(Record, frozen=True, omit_defaults=False):
    """The one answer that a proposer gets."""

    status: Literal["refused", "pending", "decided"] = "refused"
    receipt: str | None = None
    release_at: int | None = None
    attestation: Signed | None = None


class HiddenDecision(Record, frozen=True, omit_defaults=False):
    receipt: str
    epoch: str
    commit: str
    claim: str | None
    candidate: str
    independence: str
    decision: Bit
    released: int
    expires: int
    production: str | None = None  # the digest of the control's system prompt


class Status(Record, frozen=True, omit_defaults=False):
    id: str
    epoch: str
    status: str
    activated: int | None
    commit: str
    coverage: dict[str, Any] | None
    expires: int


def release(log: Log, entry: Submitted, now: float) -> Released:
    """Denied, failed, late and never run are all the same as not passed."""
    passed = any(e.at < entry.release_at for e in each(log, Concluded, receipt=entry.receipt, passed=True))
    first = each(log, Released, receipt=entry.receipt)
    return first[0] if first else Released(now, entry.epoch, entry.receipt, passed)


def decision(epoch: Epoch, entry: Submitted, passed: bool, now: float) -> HiddenDecision:
    about = entry.receipt, epoch.name, epoch.commit, epoch.draft.claim, text_digest(entry.candidate.text)
    bit: Bit = "void" if epoch.void else "pass" if passed else "fail"
    times = entry.release_at, int(now) + LIFETIME_S
    return HiddenDecision(*about, epoch.draft.independence, bit, *times, epoch.draft.production)


def status(epoch: Epoch, fresh: str, now: float) -> Status:
    draft, seal, ready = epoch.draft, epoch.orders.get(SEAL), not (epoch.draft.hidden_gaps or epoch.void)
    shown = {"claim": draft.claim, "development_gaps": draft.development_gaps, "hidden_ready": ready}
    coverage = shown | {"eligible": epoch.state == "active"} if draft.claim else None  # a gap blocks the seal
    state, activated = "invalidated" if epoch.void else epoch.state, int(seal.at) if seal else None
    return Status(fresh, epoch.name, state, activated, epoch.commit, coverage, int(now) + LIFETIME_S)


def standing(found: HiddenDecision, news: Status | None, text: str, now: float, **wanted: str | None) -> str:
    """`pass`, `fail`, `void` or `expired`. Raises Refused if the statements are about something else."""
    for name, value in (*wanted.items(), ("candidate", text_digest(text)), ("epoch", news and news.epoch)):
        if value not in (None, actual := getattr(found, name)):
            raise Refused(f"the decision is about another {name}: {actual}, not {value}", "check the files")
    if found.decision == "void" or (news and news.status == "invalidated"):
        return "void"
    return found.decision if now < max(found.expires, news.expires if news else 0) else "expired"
