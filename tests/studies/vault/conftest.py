import json
import os
import shutil
import signal
import subprocess
import time
import traceback
import uuid

import msgspec
import pytest

from omk_policy.studies import events
from omk_policy.studies.vault import grammar
from omk_policy.studies.vault.roster import AUTHORITIES, CAPABILITIES
from omk_runtime.studies.vault import ingress, signing
from omk_runtime.studies.vault.vault import Vault
from tests.studies.registry.conftest import lab, person  # noqa: F401
from tests.suites import quiz

PEOPLE = [*(role for role in CAPABILITIES if role != "attestor"), "rival"]
STEPS = {"draft": "analyzer", "independently_reviewed": "maintainer", "human_authorized": "sealer"}
GOOD, BAD = "Think, then answer. accuracy=1", "Guess at once, whatever is asked. accuracy=0.1"


class Org:
    """A vault beside a merged public epoch `e`. Each principal is named for its role, but `rival`."""

    def __init__(self, lab, keys, root):  # noqa: F811
        self.lab, self.keys, self.root = lab, keys, root
        lab("org", "init", root)
        self.attestor = root / "attestor.pub"
        public = {name: (keys / f"{name}.pub").read_text() for name in PEOPLE}
        people = {
            name: {"key": key, "workspace": f"/home/{name}", "context": name}
            for name, key in (public | {"attestor": self.attestor.read_text()}).items()
        }
        people["maintainer"] |= {"human": True, "authorities": [AUTHORITIES[grammar.AUTHORIZE]]}
        people["sealer"] |= {"authorities": [AUTHORITIES[grammar.SEAL]]}
        plan = {role: role for role in CAPABILITIES} | {"proposer": ["proposer", "rival"]}
        self.roster = {"registry": str(lab.folder / "registry"), "principals": people, "plans": {"p": plan}}
        self.save()
        self.hide()

    def save(self):
        (self.root / "roster.yaml").write_text(json.dumps(self.roster))

    def hide(self, rows=None, server=None, candidate=(), **more):
        suite = quiz(server or self.lab.server, old=0.2)
        suite["targets"]["candidate"] = {"model": suite["targets"].pop("new")["model"]} | dict(candidate)
        suite |= {"dataset": "s.jsonl", "budget": {"usd": 1}, "prices": {"p/quiz": {"input": 1, "output": 1}}}
        self.rows = rows or self.lab.rows(30, seed=1)
        (self.root / "suites/s.yaml").write_text(json.dumps(suite | more))
        (self.root / "suites/s.jsonl").write_text("".join(json.dumps(row) + "\n" for row in self.rows))

    @property
    def vault(self):
        return Vault(self.root)

    def entries(self, kind, **fields):
        return events.each(self.vault.log(), kind, **fields)

    def __call__(self, *args, **options):
        return self.lab("org", *args, "--vault", self.root, **options)

    def send(self, who, line, exits=0):
        """The receipt, or the error."""
        done = self("send", line, "--key", self.keys / who, exits=exits)
        return done.stderr if exits else json.loads(done.stdout)

    def order(self, who, command, exits=0):
        reason = " --reason It is time." * ("register" not in command)
        return self.send(who, f"/org {command} --operation-key {uuid.uuid4().hex}{reason}", exits)

    def register(self, epoch="e", after=3600, exits=0):
        flags = f"--suite s --independence-plan p --release-after {after}"
        return self.order("designer", f"register-hidden-epoch {epoch} {flags}", exits)

    def next(self, epoch="e", **changes):
        line = self("show", epoch, "--next").stdout.strip()
        return grammar.spell(grammar.parse(line + " I read it." * line.endswith("--reason")) | changes)

    def reach(self, state="active", epoch="e", after=3600, **sealed):
        now = self.register(epoch, after)["state"]
        while now != state:
            now = self.send(STEPS[now], self.next(epoch, **sealed if STEPS[now] == "sealer" else {}))["state"]

    def signed(self, who, action, body):
        return signing.sign(self.keys / who, signing.identity(self.attestor), action, body)

    def ask(self, action, body, who="proposer", caller=None):
        """The bytes that the forced command prints."""
        request = msgspec.json.encode(self.signed(who, action, body))
        return ingress.serve_proposer(self.root, caller or who, request)

    def submit(self, text=GOOD, who="proposer", epoch="e", **evidence):
        return json.loads(self.ask("submit", {"epoch": epoch, "text": text, **evidence}, who))["receipt"]

    def grant(self, receipt, epoch="e"):
        self.order("analyzer", f"grant-fresh-family {epoch} --receipt {receipt}")

    def work(self, exits=0):
        return self("work", "--key", self.keys / "runner", exits=exits).stdout

    def decision(self, receipt, who="proposer"):
        return json.loads(json.loads(self.ask("fetch", receipt, who))["attestation"]["message"])[1]

    def check(self, reply, *options, text=GOOD, exits=0):
        (self.keys / "reply").write_bytes(reply)
        (self.keys / "candidate").write_text(text)
        files = self.keys / "reply", self.keys / "candidate"
        return self.lab("org", "check", *files, "--attestor", self.attestor, *options, exits=exits).output

    def status(self, epoch="e"):
        (self.keys / "status").write_text(signed := self("show", epoch, "--public").stdout)
        return json.loads(json.loads(signed)["message"])[1]

    def publish(self, epoch="e", *choices, split="secret"):
        self.lab.freeze(epoch, f"hidden_split={split}", "looks=3", *choices)
        self.lab.commit()


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs OpenSSH's `ssh-keygen` on PATH")
    folder = tmp_path_factory.mktemp("keys")
    for name in (*PEOPLE, "stranger"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    return folder


@pytest.fixture
def vaults(lab, keys, tmp_path_factory, monkeypatch):  # noqa: F811
    monkeypatch.setattr(ingress, "TICK_S", 0.001)
    lab.quiz("--record")
    return lambda: Org(lab, keys, tmp_path_factory.mktemp("vault"))


@pytest.fixture
def org(vaults):
    made = vaults()
    made.publish()
    return made


@pytest.fixture
def later(monkeypatch):
    """Move the clock on, by default past a release."""

    def move(seconds=3700):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return move


@pytest.fixture
def fork():
    """Run a function in a new process. Its `wait` gives the function's number, or minus the fatal signal."""
    alive = set()

    class Child:
        def __init__(self, function):
            if not (pid := os.fork()):
                try:
                    os._exit(function())
                except BaseException:
                    traceback.print_exc()
                    os._exit(99)
            self.pid = pid
            alive.add(pid)

        def wait(self):
            status = os.waitpid(self.pid, 0)[1]
            alive.remove(self.pid)
            return os.waitstatus_to_exitcode(status)

    yield Child
    for pid in alive:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
