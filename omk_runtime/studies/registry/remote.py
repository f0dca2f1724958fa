"""A clone that is thrown away takes its log with it, so a CI job that is run again would get a new look.

So a look is first claimed on the registry's git remote, as a ref that only one push can create.
"""

import os
import secrets
import subprocess

from omk_runtime.errors import InputError
from omk_runtime.studies.registry.folder import Registry

REFS = "refs/omk/looks"
TIMEOUT_S = 60


def claimed(registry: Registry, name: str) -> int:
    """The number of the last look that any clone has claimed under this name."""
    if (remote := registry.settings.remote) is None:
        return 0
    lines = _git(registry, "ls-remote", "--", remote, f"{REFS}/{name}/*").splitlines()
    return max((int(last) for line in lines if (last := line.rpartition("/")[2]).isdecimal()), default=0)


def claim(registry: Registry, name: str, look: int) -> None:
    """Raises InputError unless this process is the one that gets the look."""
    if (remote := registry.settings.remote) is None:
        return
    ref, author = f"{REFS}/{name}/{look}", ("-c", "user.name=omk", "-c", "user.email=omk@localhost")
    # Two pushes of one commit would both succeed.
    message = f"Claim look {look} of {name}\n\n{secrets.token_hex(16)}"
    commit = _git(registry, *author, "commit-tree", "--no-gpg-sign", "-m", message, _git(registry, "mktree"))
    try:
        _git(registry, "push", "--no-verify", f"--force-with-lease={ref}:", "--", remote, f"{commit}:{ref}")
    except InputError:
        if claimed(registry, name) < look:
            raise
        raise InputError(
            f"another clone has just taken look {look}", "pull its log once it is done"
        ) from None


def give_up(registry: Registry, name: str, look: int) -> bool:
    """Withdraw a claim, and return whether it is gone."""
    if (remote := registry.settings.remote) is not None:
        try:
            _git(registry, "push", "--no-verify", "--", remote, f":{REFS}/{name}/{look}")
        except InputError:
            return False
    return True


def _git(registry: Registry, *words: str) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", registry.root, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        said = str(error)
    else:
        if not done.returncode:
            return os.fsdecode(done.stdout).strip()
        said = os.fsdecode(done.stderr).strip()
    raise InputError(
        f"a look must be claimed on the remote `{registry.settings.remote}`, and git failed: {said}",
        f"let this job push to {REFS}/, or remove `remote` to count looks in this clone alone",
        place=str(registry.root / "registry.yaml"),
    )
