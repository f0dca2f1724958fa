"""A vault's folder: a private registry, a roster, and a ledger to which each change is one transaction."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import msgspec

from omk_policy.studies.registry import log as logs
from omk_policy.studies.vault import ledger
from omk_policy.studies.vault import roster as rosters
from omk_policy.studies.vault.ledger import Event, Log, Signed
from omk_runtime.errors import InputError
from omk_runtime.studies.registry.folder import Registry, read_yaml, refusing
from omk_runtime.studies.vault import signing

E = TypeVar("E", bound=Event)
_REFUSE = "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE ledger (seq INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TRIGGER no_update BEFORE UPDATE ON ledger {_REFUSE};
CREATE TRIGGER no_delete BEFORE DELETE ON ledger {_REFUSE};
CREATE TRIGGER in_order BEFORE INSERT ON ledger WHEN NEW.seq != (SELECT count(*) FROM ledger) {_REFUSE};
"""
_encode, _decode = msgspec.json.encode, msgspec.json.Decoder(Event).decode


def create(root: Path) -> None:
    if root.exists() and any(root.iterdir()):
        raise InputError("is not empty", "name a new folder", place=str(root))
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    root.chmod(0o700)
    for folder in ("suites", "tasks", "rubrics", "manifests", "runs"):
        (root / folder).mkdir()
    (root / "registry.yaml").write_text("branch: main\n")
    (root / ".gitignore").write_text("*\n")
    signing.keygen("-q", "-t", "ed25519", "-N", "", "-C", "attestor", "-f", root.resolve() / "attestor")
    with closing(sqlite3.connect(root / "ledger.db")) as db:
        db.executescript(_SCHEMA)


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

    def connect(self) -> "closing[sqlite3.Connection]":
        return closing(sqlite3.connect(self.root / "ledger.db", timeout=60, isolation_level=None))

    def log(self, start: int = 0) -> list[Event]:
        try:
            with self.connect() as db:
                return _read(db, start)
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            fix = "restore it; a copy that lacks a look gives that look back"
            raise InputError(f"cannot be read: {error}", fix, place=str(self.root / "ledger.db")) from None

    def change(self, step: Callable[[Log], E]) -> E:
        """Append what `step` makes of the log, unless it is an old entry. A kill leaves all or none."""
        with self.connect() as db, db:
            db.execute("PRAGMA synchronous = FULL")
            db.execute("BEGIN IMMEDIATE")
            entry = step(log := _read(db, 0))
            if not any(entry is old for old in log):
                db.execute("INSERT INTO ledger VALUES (?, ?)", (len(log), _encode(entry).decode()))
        return entry


def _read(db: sqlite3.Connection, start: int) -> list[Event]:
    return [_decode(body) for (body,) in db.execute("SELECT body FROM ledger WHERE seq >= ?", (start,))]
