"""What a vault's append-only ledger holds, and the epochs that it adds up to."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta

from omk_policy.studies.events import Entry, each
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.vault import roster as rosters
from omk_policy.studies.vault.grammar import AUTHORIZE, CLOSE, LEAK, Intent
from omk_stats.records import Record

Label = Annotated[str, Meta(max_length=500)]


class Signed(Record, frozen=True):
    action: str  # the signature's namespace, so that it serves for no other
    message: str
    signature: str


class Candidate(Record, frozen=True):
    """A system prompt or skill, and its author's evidence, which can join families but never part them."""

    epoch: Label
    text: Annotated[str, Meta(max_length=65_536, pattern=r"\S")]
    parents: Annotated[tuple[Label, ...], Meta(max_length=64)] = ()  # receipts, digests or names
    search: Label = ""
    hypothesis: Label = ""  # the failure that it targets, and the mechanism


class Draft(Record, frozen=True):
    manifest: str  # the id of the private manifest, of which the rules need only these fields
    digest: str
    split: str
    commit: str
    public: str  # the digest of the public manifest
    root: str  # the digest of the control
    plan: str
    policy: str  # the digest of the plan and of its principals
    seats: dict[str, tuple[str, str]]  # the role and key of each
    independence: str  # of the judges: `planned`, or `limited` as the plan preregisters
    looks: int  # that share the error rate
    micros: int  # charged for each look
    ceiling: int  # in micros
    release_after: int
    claim: str | None
    development_gaps: tuple[str, ...]
    hidden_gaps: tuple[str, ...]
    format: int = 1  # of its manifests, so that a proposer's request need not open them
    disclosures: int | None = None  # if they are not as many as the looks
    production: str | None = None  # the digest of the control's system prompt


class LedgerEntry(Entry, frozen=True):
    at: float
    epoch: str


class Order(LedgerEntry, frozen=True, tag="order"):
    """An accepted `/org` command. The one that makes an epoch active is its seal."""

    by: str
    proof: Signed
    intent: Intent
    state: str
    version: int
    draft: Draft


class Submitted(LedgerEntry, frozen=True, tag="submitted"):
    receipt: str
    by: str
    proof: str  # the signature
    candidate: Candidate
    release_at: int


class Looked(LedgerEntry, frozen=True, tag="looked"):
    """One execution look, one disclosure look and the look's whole budget, none of which comes back."""

    receipt: str
    proof: Signed
    split: str
    family: str
    root: str
    lineage: tuple[str, ...]
    micros: int


class Denied(LedgerEntry, frozen=True, tag="denied"):
    receipt: str
    cause: str
    family: str | None


class Concluded(LedgerEntry, frozen=True, tag="concluded"):
    receipt: str
    passed: bool
    run: str
    result: str


class Released(LedgerEntry, frozen=True, tag="released"):
    receipt: str
    passed: bool


Event = Order | Submitted | Looked | Denied | Concluded | Released
Log = Sequence[Event]


class Epoch(NamedTuple):
    name: str
    draft: Draft
    state: str
    commit: str
    last: Order
    orders: dict[str, Order]  # by action, of its current draft
    void: bool  # its split may have leaked


def epochs(log: Log) -> dict[str, Epoch]:
    found, shut = {}, {order.draft.split for order in each(log, Order) if order.intent["action"] == LEAK}
    for name, last in {order.epoch: order for order in each(log, Order)}.items():
        orders = {order.intent["action"]: order for order in each(log, Order, epoch=name, draft=last.draft)}
        commit = orders.get(AUTHORIZE, last).intent.get("public_commit", last.draft.commit)
        void = last.draft.split in shut
        found[name] = Epoch(name, last.draft, "closed" if void else last.state, commit, last, orders, void)
    return found


def epoch(log: Log, name: str) -> Epoch:
    if found := epochs(log).get(name):
        return found
    raise Refused(f"the vault has no epoch `{name}`", "the designer registers it first")


def permit(roster: rosters.Roster, draft: Draft, name: str, action: str) -> None:
    """A principal needs its seat both in the roster as it is now and in the plan that the epoch bound."""
    rosters.permit(roster, name, action)
    seat = roster.roles()[name], roster.keys()[name]
    if action not in (LEAK, CLOSE) and draft.seats.get(name) != seat:  # a new key can still stop it
        raise Refused(f"`{name}` is not the {seat[0]} of this epoch", "use the key that its plan bound")
