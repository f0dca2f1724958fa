"""A pull request is compared with main, but the working tree holds only one of the two.

So a target with a `ref` runs from a clean copy of that commit, in a temporary folder. The working tree, its
index and the repository's list of worktrees are never touched.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from omk_runtime.errors import InputError
from omk_runtime.user_code.sources import Home, is_local

_INSTALLED = (".venv", "venv", "node_modules", ".env")  # which no commit holds, and its code still needs


def commit_of(folder: Path) -> str | None:
    """The commit that is checked out, with `+` after it if a tracked file has changed since."""
    try:
        lines = _git(folder, "status", "--porcelain=v2", "--branch", "--untracked-files=no").splitlines()
    except InputError:
        return None
    commit = lines[0].removeprefix("# branch.oid ")
    changed = any(not line.startswith("#") for line in lines)
    return None if commit == "(initial)" else f"{commit}+" if changed else commit


class Checkouts:
    """One copy for each commit that a suite names. They last until `close`, or until omk exits."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._copies: dict[str, tempfile.TemporaryDirectory[str]] = {}

    def home(self, ref: str) -> Home:
        """The suite's folder as of that commit. Raises InputError."""
        top = Path(_git(self._root, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()
        try:
            commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
        except InputError:
            fix = "check the name, or fetch it, as with `git fetch origin main`"
            raise InputError(f"git knows no commit `{ref}` in {top}", fix) from None
        if commit not in self._copies:
            self._copies[commit] = tempfile.TemporaryDirectory(prefix="omk-ref-")
            self._copy(top, commit, Path(self._copies[commit].name))
        copy = Path(self._copies[commit].name).resolve() / top.name
        # An editable install, or PYTHONPATH, would otherwise bring in the working tree's modules.
        entries = [Path(each).resolve() for each in sys.path if each]
        own = [
            copy / each.relative_to(top) for each in entries if each.is_relative_to(top) and is_local(each)
        ]
        imports = tuple(
            dict.fromkeys([*own, *(each for at in (copy, *_projects(copy)) for each in (at, at / "src"))])
        )
        return Home(copy / self._root.relative_to(top), imports, commit, top, copy)

    def close(self) -> None:
        for copy in self._copies.values():
            copy.cleanup()

    def _copy(self, top: Path, commit: str, folder: Path) -> None:
        """Unlike `git archive`, this leaves out no file and rewrites none."""
        index, copy = {"GIT_INDEX_FILE": str(folder / ".index")}, folder / top.name
        _git(
            top,
            "-c",
            "core.sparseCheckout=false",
            "-c",
            "core.splitIndex=false",
            "read-tree",
            commit,
            **index,
        )
        _git(top, "checkout-index", "--all", f"--prefix={copy}/", **index)
        inner = self._root.relative_to(top)
        (copy / inner).mkdir(parents=True, exist_ok=True)
        for path in (each / name for each in (inner, *inner.parents) for name in _INSTALLED):
            if (top / path).exists() and not os.path.lexists(copy / path):
                _link(top / path, copy / path, top, copy)


def _projects(copy: Path) -> list[Path]:
    """The folders that may be installed as editable, which an import hook would find in the working tree."""
    found = (
        copy.glob(f"{depth}/{name}") for depth in ("*", "*/*") for name in ("pyproject.toml", "setup.py")
    )
    return sorted({path.parent for paths in found for path in paths if not {*path.parts} & {*_INSTALLED}})


def _link(source: Path, place: Path, top: Path, copy: Path) -> None:
    """npm installs a workspace's own packages as links into the working tree. Those must lead to the copy."""
    end = source.resolve()
    if source.is_dir() and (source.name == "node_modules" or source.name.startswith("@")):
        place.mkdir()
        for each in source.iterdir():
            _link(each, place / each.name, top, copy)
    elif source.name not in _INSTALLED and end.is_relative_to(top) and "node_modules" not in end.parts:
        place.symlink_to(copy / end.relative_to(top))
    else:
        place.symlink_to(source)


def _git(folder: Path, *words: str, **variables: str) -> str:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *words],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot run git: {error}", "install git") from error
    if done.returncode:
        said = os.fsdecode(done.stderr).strip()
        raise InputError(
            f"git cannot read the repository of {folder}: {said}", "`ref` needs a git repository"
        )
    return os.fsdecode(done.stdout)
