"""A vault's folder: a private registry, a roster, and a ledger to which each change is one transaction."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from omk_policy.studies.registry import log as logs
from omk_policy.studies.vault import ledger
from omk_policy.studies.vault import roster as rosters
from omk_policy.studies.vault.ledger import Event, Log, Signed
from omk_runtime.errors import InputError
from omk_runtime.studies.event_log import EventLog
from omk_runtime.studies.registry.folder import Registry, read_yaml, refusing
from omk_runtime.studies.vault import database, signing

E = TypeVar("E", bound=Event)


def create(root: Path) -> None:
    if root.exists() and any(root.iterdir()):
        raise InputError("is not empty", "name a new folder", place=str(root))
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    root.chmod(0o700)
    for folder in ("suites", "tasks", "rubrics", "manifests", "runs"):
        (root / folder).mkdir()
    (root / "registry.yaml").write_text("branch: main\n")
    (root / ".gitignore").write_text("*\n")
    signing.make_key(root.resolve() / "attestor")
    database.create(root / "ledger.db")


class Vault:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        if not (self.root / "ledger.db").exists():
            raise InputError("is no vault", "make one with `omk org init`", place=str(root))
        if (stat := self.root.stat()).st_mode & 0o077 or stat.st_uid != os.geteuid():
            fix = "work as its owner, with its mode at 700; if others could read it, report a leak"
            raise InputError("the vault is not this account's alone", fix, place=str(root))
        self.id = signing.identity(self.root / "attestor.pub")
        self.roster = roster = read_yaml(self.root / "roster.yaml", rosters.Roster)
        with refusing(self.root / "roster.yaml"):
            rosters.check(roster)
        if any(roster.keys()[plan.attestor] != self.id for plan in roster.plans.values()):
            raise InputError("the attestor's key is not this vault's", "give it the key in attestor.pub")

    def public(self) -> Registry:
        return Registry(self.root / self.roster.registry)

    def epoch(self, log: Log, name: str) -> ledger.Epoch:
        """As the ledger and the public log have it together, so that the two never disagree."""
        epoch, public = ledger.epoch(log, name), self.public().log(name)
        if logs.state(public) != "closed":
            return epoch
        return epoch._replace(state="closed", void=epoch.void or bool(logs.invalidated(public)))

    def attest(self, action: str, body: object) -> Signed:
        return signing.sign(self.root / "attestor", self.id, action, body)

    def log(self, start: int = 0) -> list[Event]:
        return self._events().read(start)

    def change(self, step: Callable[[Log], E]) -> E:
        return self._events().change(step)

    def _events(self) -> EventLog[Event]:
        return EventLog(Event, database.LedgerLines(self.root / "ledger.db"))
