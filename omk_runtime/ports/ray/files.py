"""Code on another machine needs the suite's files, but the user's keys must not leave this one.

`pack` collects the files. It leaves out those named like credentials, and refuses any that holds a known
key. `unpack` writes them on a worker.
"""

import os
import re
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from omk_runtime.errors import InputError
from omk_runtime.secrets import Secrets
from omk_runtime.user_code.sources import GENERATED

Files = dict[Path, tuple[int, bytes]]  # by absolute path: the mode, and the contents or a link's text
MAX_BYTES = 256 * 2**20
_PRIVATE = re.compile(
    r"\.(git|git-credentials|ssh|aws|azure|gnupg|kube|docker|netrc|npmrc|pypirc|pgpass|envrc|env[._-].*)"
    r"|.*\.(env|pem|key|p12|pfx)|id_(rsa|ecdsa|ed25519)|\.?(credentials|secrets)(\.(json|ya?ml|toml))?"
)


def pack(
    root: Path, needed: Iterable[Path], cwds: Collection[Path], key_files: Collection[Path], secrets: Secrets
) -> Files:
    """The suite's folder, the `needed` files and folders wherever they are, and what links point at."""
    above = {root, *root.parents}

    def private(path: Path) -> bool:
        steps = [step for step in (path, *path.parents) if step not in above]
        named = any(step.name in GENERATED or _PRIVATE.fullmatch(step.name) for step in steps)
        marks = (step / mark for step in steps for mark in ("pyvenv.cfg", "conda-meta"))
        return named or path in key_files or any(map(os.path.lexists, marks))

    queue = [root, *cwds, *(path.parent.resolve() / path.name for path in needed)]
    for path in filter(private, queue):
        raise InputError(f"{path} is needed, but may hold keys or packages", "install it on the workers")
    files: Files = {}
    size = 0
    while queue:
        if (path := queue.pop()) in files or not path.exists():
            continue
        if private(path):
            if path.name not in GENERATED and any(map(path.is_relative_to, cwds)):
                cause = f"{path} may hold keys, and without it a `cwd` would differ on the cluster"
                raise InputError(cause, "move it out of that folder, or run without `run.ray`")
            continue
        status, data = path.lstat(), b""
        if (size := size + status.st_size + 512) > MAX_BYTES:
            raise InputError(f"{root} has over {MAX_BYTES >> 20} MiB to send", "move large files out of it")
        if path.is_symlink():
            queue.append(path.resolve())
            data = os.fsencode(os.path.relpath(queue[-1], path.parent))
        elif path.is_dir():
            queue += path.iterdir()
        elif path.is_file():
            data = refuse_keys(path.read_bytes(), path, secrets)
        files[path] = status.st_mode, data
    return files


def refuse_keys(data: bytes, source: object, secrets: Secrets) -> bytes:
    if secrets.found_in(data.decode("latin-1")):
        raise InputError(f"{source} holds a key, and would be sent to the workers", "move the key out of it")
    return data


def unpack(files: Files, base: Path) -> None:
    """Each path is kept whole under `base`, so that those which lead out of the suite's folder hold."""
    for path, (mode, data) in files.items():
        place = Path(f"{base}{path}")
        (place if stat.S_ISDIR(mode) else place.parent).mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            place.symlink_to(os.fsdecode(data))
        elif stat.S_ISREG(mode):
            place.write_bytes(data)
            place.chmod(stat.S_IMODE(mode))
