"""OpenSSH: signatures that bind an action, a vault and a body, and the connection that carries one."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from omk_policy.studies.vault.ledger import Signed
from omk_policy.studies.vault.roster import public_key
from omk_runtime.errors import InputError
from omk_runtime.studies.registry.folder import refusing
from omk_runtime.suite.readers.files import read_text
from omk_runtime.text import well_formed

T = TypeVar("T")


def keygen(*args: object, message: str = "") -> str:
    done = subprocess.run(["ssh-keygen", *map(str, args)], input=message.encode(), capture_output=True)
    if done.returncode:
        raise InputError(f"ssh-keygen: {done.stderr.decode(errors='replace').strip()}", "check the key")
    return done.stdout.decode()


def make_key(path: Path) -> None:
    """With no passphrase, and its public half beside it."""
    keygen("-q", "-t", "ed25519", "-N", "", "-C", path.name, "-f", path)


def identity(attestor: Path) -> str:
    """A vault is known by its attestor's public key."""
    with refusing(attestor):
        return public_key(read_text(attestor))


def sign(key: Path, vault: str, action: str, body: object) -> Signed:
    """`key` is a private key, or the public half of one that an agent holds."""
    message = msgspec.json.encode([vault, well_formed(body) if isinstance(body, str) else body]).decode()
    return Signed(action, message, keygen("-Y", "sign", "-f", key, "-n", f"omk-{action}", message=message))


def verify(signed: Signed, vault: str, keys: dict[str, str], kind: type[T]) -> tuple[str, T]:
    """Who signed it, and its body. Raises InputError unless one of `keys` signed it for this vault."""
    with tempfile.TemporaryDirectory() as folder:
        signers, signature = Path(folder, "signers"), Path(folder, "signature")
        signers.write_text("".join(f"{name} {key}\n" for name, key in keys.items()))
        signature.write_text(signed.signature, "utf-8")
        files = "-f", signers, "-s", signature
        try:
            name = keygen("-Y", "find-principals", *files).strip()
            keygen("-Y", "verify", *files, "-I", name, "-n", f"omk-{signed.action}", message=signed.message)
        except (InputError, ValueError):
            raise InputError("the signature is by an unknown key, or for something else") from None
    meant, body = decode(signed.message, tuple[str, msgspec.Raw])
    if meant != vault:
        raise InputError("it was signed for another vault", "check --attestor")
    return name, decode(body, kind)


def attested(attestor: Path, signed: Signed | None, action: str, kind: type[T]) -> T:
    """What a vault has stated, by its public key alone."""
    if signed is None or signed.action != action:
        raise InputError(f"the file holds no {action}", "get it again, once it is released")
    return verify(signed, vault := identity(attestor), {"attestor": vault}, kind)[1]


def ask(action: str, body: object, vault: str, key: Path, attestor: Path | None, ssh_config: Any) -> bytes:
    if not vault.startswith("ssh://") or attestor is None:
        raise InputError("this goes over SSH", "give --vault ssh://USER@HOST, and its key as --attestor")
    request = msgspec.json.encode(sign(key, identity(attestor), action, body))
    options = ["-Tax", f"-i{key}", "-oIdentitiesOnly=yes", *([f"-F{ssh_config}"] if ssh_config else [])]
    done = subprocess.run(["ssh", *options, "--", vault], input=request, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise OSError(f"ssh to {vault} failed; it is safe to send the same request again")
    return done.stdout


def decode(data: Any, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"this is not as omk writes it: {error}", "use the original") from None
