"""Exposure families, and whether a candidate gets a look."""

from hashlib import sha256

from omk_policy.studies.events import each
from omk_policy.studies.registry.splits import SplitRow, groups
from omk_policy.studies.vault import ledger
from omk_policy.studies.vault.grammar import GRANT, LIMITS, SEAL
from omk_policy.studies.vault.ledger import Denied, Log, Looked, Order, Released, Signed, Submitted


def text_digest(text: str) -> str:
    return f"sha256:{sha256(text.encode()).hexdigest()}"


def relatives(log: Log, receipt: str) -> list[str]:
    """The receipts, of any epoch or proposer, that a chain of texts, ancestors or labels joins to this."""
    families = [(e.receipt, e.family) for e in log if isinstance(e, Looked | Denied) and e.family]
    items = []
    for entry in each(log, Submitted):
        given = entry.candidate
        links = [("kin", name) for name in (entry.receipt, text_digest(given.text), *given.parents)]
        links += [("search", given.search), ("hypothesis", given.hypothesis), ("text", given.text)]
        links += [("family", family) for name, family in families if name == entry.receipt]
        plain = ((kind, "".join(value.casefold().split())) for kind, value in links)
        items.append(SplitRow(entry.receipt, given.text, tuple(link for link in plain if link[1])))
    return next(ids for group in groups(items) if receipt in (ids := [item.id for item in group]))


def disclosures(log: Log, split: str) -> set[str]:
    """The receipts whose bit tells of a split: each look, and each released denial to a look's family."""
    looks = each(log, Looked, split=split)
    epochs = {name for name, epoch in ledger.epochs(log).items() if epoch.draft.split == split}
    denied = {entry.receipt for entry in each(log, Denied) if entry.family and entry.epoch in epochs}
    return {look.receipt for look in looks} | denied & {entry.receipt for entry in each(log, Released)}


def admit(log: Log, entry: Submitted, proof: Signed, now: float, fresh: str) -> Looked | Denied:
    """Check and count a look. `fresh` names the family if it is new. A retry is the same look."""
    draft, receipt = (epoch := ledger.epoch(log, entry.epoch)).draft, entry.receipt

    def deny(cause: str, family: str | None = None) -> Denied:
        same = each(log, Denied, receipt=receipt, cause=cause)
        return same[0] if same else Denied(now, epoch.name, receipt, cause, family)

    if epoch.state != "active" or now >= entry.release_at:
        return deny("its epoch is closed, or its release time has passed")
    if taken := each(log, Looked, receipt=receipt):
        return taken[0]
    looks, seal = each(log, Looked, split=draft.split), epoch.orders[SEAL].intent  # of every epoch
    spent = sum(look.micros for look in looks if look.epoch == epoch.name)
    told = len(disclosures(log, draft.split))
    for name, wanted in zip(LIMITS, (len(looks) + 1, told + 1, spent + draft.micros), strict=True):
        if wanted > seal[name]:
            return deny(f"{name} is spent")
    kin = relatives(log, receipt)
    if exposed := [look.family for look in looks if look.receipt in kin]:
        return deny("its family has had its look at this split", exposed[0])
    # No measure of similarity can show that a text is not an earlier one, reworded.
    grants = [order.intent["receipt"] for order in each(log, Order) if order.intent["action"] == GRANT]
    if looks and receipt not in grants:
        return deny(f"it may be a rewording of an earlier candidate, and needs the analyzer's {GRANT}")
    family = next((look.family for look in each(log, Looked) if look.receipt in kin), fresh)
    return Looked(now, epoch.name, receipt, proof, draft.split, family, draft.root, tuple(kin), draft.micros)
