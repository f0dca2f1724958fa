"""What the vault's own account sees of an epoch."""

from datetime import UTC, datetime
from typing import Any

from omk_policy.hidden import ledger
from omk_policy.hidden.grammar import LIMITS, SEAL, spell
from omk_policy.hidden.ledger import Concluded, Denied, Looked, Order, Released, Submitted, each
from omk_runtime.hidden import manifests
from omk_runtime.hidden.vault import Vault


def when(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def report(vault: Vault, name: str) -> dict[str, Any]:
    epoch = ledger.epoch(log := vault.log(), name)
    draft, seal = epoch.draft, epoch.orders.get(SEAL)
    manifest, looks = manifests.read(vault, draft).manifest, each(log, Looked, split=draft.split)
    used = len(looks), len(looks), sum(look.micros for look in looks if look.epoch == name)
    receipts = {
        e.receipt: {"by": e.by, "release_at": when(e.release_at), "text": e.candidate.text}
        | {"parents": " ".join(e.candidate.parents), "search": e.candidate.search}
        | {"hypothesis": e.candidate.hypothesis}
        for e in each(log, Submitted, epoch=name)
    }
    for event in (event for event in log if event.epoch == name):
        match event:
            case Denied():
                receipts[event.receipt] |= {"look": f"denied: {event.cause}", "family": event.family or ""}
            case Looked():
                receipts[event.receipt] |= {"look": "taken", "family": event.family}
            case Concluded():
                receipts[event.receipt]["run"] = f"{vault.root}/runs/{event.receipt}/{event.run}.omk"
            case Released():
                receipts[event.receipt]["released"] = "pass" if event.passed else "fail"
    return {
        "state": epoch.state + " (invalidated)" * epoch.void,
        "split": draft.split,
        "manifest": f"{vault.root}/manifests/{draft.manifest}.json",
        "coverage": {
            "claim": draft.claim,
            "task": manifest.protocol.task,
            "units": manifest.components.units,
            "excluded": len(manifest.population.excluded),
            "detectable": manifest.sensitivity.detectable,
            "blocks_a_pass": list(manifest.sensitivity.blockers),
            "development_gaps": list(draft.development_gaps),
            "hidden_gaps": list(draft.hidden_gaps),
        },
        "used": {k: f"{n} of {seal.intent[k]}" for k, n in zip(LIMITS, used, strict=True) if seal},
        "orders": {
            order.intent["operation_key"]: f"{when(order.at)} {order.by}: {spell(order.intent)}"
            for order in each(log, Order, epoch=name)
        },
        "receipts": receipts,
    }
