"""Principals, their roles, and what keeps them independent."""

import re
from collections.abc import Collection
from itertools import permutations
from typing import Literal, get_args

from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.registry.tasks import Text, Texts
from omk_policy.studies.vault.grammar import AUTHORIZE, CLOSE, GRANT, ID, LEAK, REGISTER, REVIEW, SEAL
from omk_stats.records import Record, digest

CAPABILITIES = {
    "proposer": ("submit", "fetch"),
    "designer": (REGISTER, LEAK),
    "analyzer": (REVIEW, GRANT, LEAK),
    "maintainer": (AUTHORIZE, CLOSE, LEAK),
    "sealer": (SEAL, LEAK),
    "runner": ("run", LEAK),
    "attestor": ("decision", "status"),
}
Authority = Literal["authorize_hidden_evaluation/evaluation_epoch", "seal_hidden_evaluation/evaluation_epoch"]
AUTHORITIES = dict(zip((AUTHORIZE, SEAL), get_args(Authority), strict=True))
# Each of these keys has one spelling, so equal keys are equal text.
_KEY = re.compile(
    r"(ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[\w+/]{43}|sk-ssh-ed25519@openssh\.com [\w+/]{98}o=)( .*)?", re.A
)


class Principal(Record, frozen=True):
    key: Text  # a line of a .pub file
    workspace: Text  # the account, machine or folder that it works in
    context: Text  # the session or attempt whose memory it has
    human: bool = False
    authorities: tuple[Authority, ...] = ()


class Independence(Record, frozen=True):
    proposer: Texts | Text
    designer: Text
    analyzer: Text
    maintainer: Text
    sealer: Text
    runner: Text
    attestor: Text
    families: dict[str, Text] = {}  # by model name
    limitation: Text | None = None  # why no judge of another family is used, and how people calibrate it

    def seats(self) -> list[tuple[str, str]]:
        """Each principal and its role."""
        given = ((getattr(self, role), role) for role in CAPABILITIES)
        return [(name, role) for who, role in given for name in ([who] if isinstance(who, str) else who)]


class Roster(Record, frozen=True):
    registry: Text  # a clone of the public registry, relative to the vault
    principals: dict[str, Principal]
    plans: dict[str, Independence]

    def keys(self) -> dict[str, str]:
        return {name: public_key(each.key) for name, each in self.principals.items()}

    def roles(self) -> dict[str, str]:
        return dict(seat for plan in self.plans.values() for seat in plan.seats())

    def policy(self, plan: str) -> str:
        seats = self.plans[plan].seats() if plan in self.plans else []
        return digest([self.plans.get(plan), [self.principals[name] for name, _ in seats]])


def public_key(line: str) -> str:
    if not (found := _KEY.fullmatch(line.strip())):
        raise Refused("a key is not an Ed25519 public key", "give the .pub file of `ssh-keygen -t ed25519`")
    return found[1]


def check(roster: Roster) -> None:
    keys, roles = roster.keys(), roster.roles()
    for name, role in (seat for plan in roster.plans.values() for seat in plan.seats()):
        if name not in keys:
            raise Refused(f"the {role} `{name}` is no principal", "add it under `principals`")
        if roles[name] != role:
            raise Refused(f"`{name}` is both {role} and {roles[name]}", "give each role its own principal")
    for name, each in roster.principals.items():
        if not re.fullmatch(ID, name) or name[0] == "-":
            raise Refused(f"`{name}` is no id", "use letters, digits, dots, hyphens or underscores")
        for action, authority in AUTHORITIES.items():
            if authority in each.authorities and action not in CAPABILITIES.get(roles.get(name, ""), ()):
                raise Refused(f"the role of `{name}` cannot hold {authority}", "remove it")
    for (a, one), (b, other) in permutations(roster.principals.items(), 2):
        apart = roles.get(a) != roles.get(b)
        inside = f"{one.workspace.rstrip('/')}/".startswith(f"{other.workspace.rstrip('/')}/")
        shared = {"workspace": inside, "context": one.context == other.context} if apart else {}
        for what in (what for what, same in (shared | {"key": keys[a] == keys[b]}).items() if same):
            raise Refused(f"`{a}` and `{b}` share a {what}, so they are not independent", "separate them")


def permit(roster: Roster, name: str, action: str) -> None:
    role, principal = roster.roles().get(name, ""), roster.principals[name]
    if action not in CAPABILITIES.get(role, ()):
        able = " or ".join(each for each, actions in CAPABILITIES.items() if action in actions)
        raise Refused(f"`{name}` may not {action}", f"that is for the {able}")
    if action in AUTHORITIES and AUTHORITIES[action] not in principal.authorities:
        raise Refused(f"`{name}` lacks the authority {AUTHORITIES[action]}", "register it in the roster")
    if role == "maintainer" and not principal.human and action != LEAK:
        raise Refused(f"`{name}` is not registered as human", "only a person may do this")


def check_judges(plan: Independence, targets: Collection[str], judges: Collection[str]) -> None:
    if plan.limitation or not judges:
        return
    if unknown := {*targets, *judges} - plan.families.keys():
        raise Refused(f"the plan gives no family for the model `{min(unknown)}`", "add it under `families`")
    if shared := {plan.families[name] for name in targets} & {plan.families[name] for name in judges}:
        fix = "use a judge of another family, or preregister the plan's `limitation`"
        raise Refused(f"a judge and a target are both of the family `{min(shared)}`", fix)
