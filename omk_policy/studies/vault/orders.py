"""What each `/org` command may do to an epoch."""

from typing import Any

from omk_policy.studies.events import each
from omk_policy.studies.registry.lifecycle import HIDDEN_EPOCH, Refused, move
from omk_policy.studies.vault import grammar, ledger
from omk_policy.studies.vault.grammar import AUTHORIZE, CLOSE, GRANT, LEAK, LIMITS, REVIEW, SEAL, Intent
from omk_policy.studies.vault.ledger import Draft, Log, Order, Submitted
from omk_policy.studies.vault.roster import Roster
from omk_stats.records import digest

MOVES = {REVIEW: "independently_reviewed", AUTHORIZE: "human_authorized", SEAL: "active", CLOSE: "closed"}
NEXT = {"draft": REVIEW, "independently_reviewed": AUTHORIZE, "human_authorized": SEAL}


def repeat(log: Log, by: str, intent: Intent) -> Order | None:
    """The first outcome of the command, if this is a retry."""
    first = next((o for o in each(log, Order) if o.intent["operation_key"] == intent["operation_key"]), None)
    if first and (first.by, first.intent) != (by, intent):
        raise Refused("the operation key belongs to another command or principal", "use a new one")
    return first


def register(log: Log, roster: Roster, by: str, name: str, draft: Draft) -> tuple[str, int, Draft]:
    """A new draft. It takes the place of an unsealed one, whose review and authorization lapse."""
    known = ledger.epochs(log)
    ledger.permit(roster, draft, by, grammar.REGISTER)
    if name in known and known[name].state not in NEXT:
        raise Refused(f"`{name}` is {known[name].state}, and cannot change or reopen", "start a new epoch")
    for other in (one for one in known.values() if one.draft.split == draft.split):
        if other.void or (other.name != name and other.state != "closed"):
            raise Refused(f"`{other.name}` is open on this split, or it leaked", "close that, or use another")
    held = {(key, role == "proposer") for o in each(log, Order) for role, key in o.draft.seats.values()}
    for who, (role, key) in draft.seats.items():
        if (key, role != "proposer") in held:
            raise Refused(f"the key of `{who}` was on the other side of an earlier draft", "use another")
    return "draft", known[name].last.version + 1 if name in known else 1, draft


def decide(log: Log, roster: Roster, by: str, intent: Intent, now: float) -> tuple[str, int, Draft]:
    """The epoch's state, version and draft after any other command. Raises Refused."""
    action, epoch = intent["action"], ledger.epoch(log, intent["epoch"])
    draft, version = epoch.draft, epoch.last.version
    ledger.permit(roster, draft, by, action)
    if action == GRANT:
        found = each(log, Submitted, epoch=epoch.name, receipt=intent["receipt"])
        if epoch.state != "active" or not found:
            raise Refused("no active epoch has that receipt", f"see `omk org show {epoch.name}`")
        if now >= found[0].release_at:
            fix = "have its proposer submit it again, and grant the new receipt"
            raise Refused("its release time has passed, so it can no longer run", fix)
        return epoch.state, version, draft
    state = "closed" if action == LEAK else move(HIDDEN_EPOCH, epoch.state, MOVES[action])
    if state == "closed":
        return state, version + 1, draft
    if roster.policy(draft.plan) != draft.policy:
        raise Refused("the plan or its principals have changed since the draft", "register it again")
    for name, value in bound(epoch.last).items():
        given = intent.get(name, value)
        if name in LIMITS and given > value:
            raise Refused(f"{name} is wider than the {value} allowed", "ask for no more than that")
        if name not in (*LIMITS, "public_commit") and given != value:
            raise Refused(f"{name} is stale or altered", f"see `omk org show {epoch.name} --next`")
    if action != REVIEW and min(intent[LIMITS[0]], intent[LIMITS[1]], intent[LIMITS[2]] // draft.micros) < 1:
        raise Refused("these ceilings allow no look", f"allow one, and its {draft.micros} micros")
    if action != REVIEW and (gaps := [*draft.development_gaps, *draft.hidden_gaps]):
        raise Refused(f"coverage blocks {draft.claim}, with {len(gaps)} gaps", "see `omk org show`")
    return state, version + 1, draft


def bound(order: Order) -> dict[str, Any]:
    """What the command after `order` must name, and the most that it may ask for."""
    draft = order.draft
    most = zip(LIMITS, (draft.looks, draft.disclosures or draft.looks, draft.ceiling), strict=True)
    return {
        "public_commit": draft.commit,
        "private_manifest": draft.manifest,
        "private_manifest_digest": draft.digest,
        "expected_version": order.version,
        "independence_plan": draft.plan,
        "authorization": digest(order),
        **{name: order.intent.get(name, limit) for name, limit in most},
    }


def receipt(order: Order) -> dict[str, Any]:
    """The same for every retry. `next` is the following command, up to its reason."""
    found = {"id": digest(order), "epoch": order.epoch, "state": order.state, "version": order.version}
    if action := NEXT.get(order.state):
        own = {"action": action, "epoch": order.epoch, "operation_key": digest(order)[7:39], "reason": ""}
        found["next"] = grammar.spell(bound(order) | own).strip()
    return found
