"""A principal's side: sending a signed request over SSH, and checking what a vault has attested."""

import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from omk_policy.hidden import public
from omk_policy.hidden.ledger import Signed
from omk_runtime.errors import InputError
from omk_runtime.hidden.signing import decode, identity, sign, verify
from omk_runtime.suite.files import read_text


class Remote(NamedTuple):
    vault: str
    key: Path
    attestor: Path | None
    ssh_config: Path | None

    def ask(self, action: str, body: object) -> bytes:
        if not self.vault.startswith("ssh://") or self.attestor is None:
            fix = "give --vault ssh://USER@HOST, and its public key as --attestor"
            raise InputError("this goes to a vault over SSH", fix)
        request = msgspec.json.encode(sign(self.key, identity(self.attestor), action, body))
        options: list[Any] = ["-F", self.ssh_config] if self.ssh_config else []
        command = ["ssh", *options, "-Tax", "-i", self.key, "-o", "IdentitiesOnly=yes", "--", self.vault]
        done = subprocess.run(command, input=request, stdout=subprocess.PIPE, check=False)
        if done.returncode:
            raise OSError(f"ssh to {self.vault} failed; it is safe to send the same request again")
        return done.stdout


def check(
    attestor: Path, reply: Path, candidate: Path, news: Sequence[Path], claim: str | None
) -> tuple[str, public.Decision]:
    """A decision and its standing, from the attestor's public key alone."""
    vault = identity(attestor)

    def opened(signed: Signed | None, action: str, kind: Any) -> Any:
        if signed is None or signed.action != action:
            raise InputError(f"the file holds no {action}", "fetch it again, after its release time")
        return verify(signed, vault, {"attestor": vault}, kind)[1]

    found = opened(decode(read_text(reply), public.Reply).attestation, "decision", public.Decision)
    later = [opened(decode(read_text(path), Signed), "status", public.Status) for path in news]
    return public.standing(found, later, read_text(candidate), claim, time.time()), found
