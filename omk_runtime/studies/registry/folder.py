"""A registry's folder: finding it, reading and writing its files, and asking git about them."""

import io
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from omk_policy.studies.registry.epochs import FORMAT, History, Manifest, Protocol
from omk_policy.studies.registry.holdouts import Holdout
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.registry.log import Event, Sealed
from omk_policy.studies.registry.tasks import RegistrySettings
from omk_runtime.errors import InputError, suggest
from omk_runtime.studies import format1
from omk_runtime.studies.event_log import EventLog, decoded
from omk_runtime.studies.registry.log_copies import LogCopies, lines_of
from omk_runtime.suite.readers.files import read_text
from omk_runtime.suite.source import Source
from omk_runtime.suite.typed import build
from omk_stats.records import digest

FOLDERS = ("tasks", "datasets", "rubrics", "epochs")
T = TypeVar("T")
_ATTRIBUTES = b"""\
# Digests cover these bytes.
epochs/*/original/** -text
*.omk binary
# Two clones may each add to a log.
epochs/*/log.jsonl merge=union
"""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def checked(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,63}", name):
        raise InputError(
            f"`{name}` is not an id", "use up to 64 letters, digits, dots, hyphens or underscores"
        )
    return name


def text_digest(path: Path) -> str:
    """Of the text, so that a checkout's line ends do not count."""
    total = sha256()
    with path.open("rb") as file:
        for line in file:
            total.update(line.replace(b"\r\n", b"\n"))
    return f"sha256:{total.hexdigest()}"


@contextmanager
def refusing(place: object) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise InputError(*refusal.args, place=str(place)) from None


def git(folder: Path, *args: str) -> str | None:
    """What git printed, or None if it failed."""
    try:
        done = subprocess.run(["git", "-C", folder, *args], capture_output=True, check=False)
    except FileNotFoundError:  # a holdout needs no git
        return None
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def read_yaml(given: Path | dict[str, Any], kind: type[T], overrides: Sequence[str] = ()) -> T:
    try:
        source = Source(given, overrides)
    except InputError as error:
        if "suite" in error.fix:
            error.fix = f"write it as YAML with the keys {', '.join(kind.__annotations__)}"
        raise
    with source.located():
        found: T = build(source.tree, kind)
    return found


def read_manifest(stored: str | bytes, place: str) -> Manifest:
    """A manifest of any format. Its digest is of the stored JSON, so no change to omk can break a seal."""
    fields = _decode(stored, dict[str, Any], place)
    if isinstance(later := fields.get("format"), int) and later > FORMAT:
        raise InputError(f"has format {later}, and this omk reads up to {FORMAT}", "upgrade omk", place=place)
    try:
        manifest = msgspec.convert(fields if "format" in fields else format1.upgraded(fields), Manifest)
        return replace(manifest, digest=digest(fields))
    except (msgspec.ValidationError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"is not as omk wrote it: {error}", "restore it from git", place=place) from None


class Registry:
    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.relpath(root.resolve()))
        self.settings = read_yaml(self.root / "registry.yaml", RegistrySettings)
        self._has_lock = False

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), self.root.resolve())).as_posix()

    def path(self, relative: str) -> Path:
        return Path(os.path.relpath((self.root / relative).resolve()))

    def names(self, folder: str) -> list[str]:
        if folder == "epochs":
            return sorted(path.name for path in self.root.glob("epochs/*") if path.is_dir())
        return sorted(path.stem for path in self.root.glob(f"{folder}/*{_suffix(folder)}"))

    def get(self, folder: str, name: str, kind: type[T]) -> T:
        if name not in (known := self.names(folder)):
            first = (
                f"omk epoch freeze {name} --hypothesis ..." if folder == "epochs" else f"write {name}.yaml"
            )
            fix = suggest(name, known) if known else first
            raise InputError(f"there is no `{name}`", fix, place=str(self.root / folder))
        return read_yaml(self.of(name, "epoch.yaml") if folder == "epochs" else self.file(folder, name), kind)

    def all(self, folder: str, kind: type[T]) -> dict[str, T]:
        return {name: self.get(folder, name, kind) for name in self.names(folder)}

    def file(self, folder: str, name: str) -> Path:
        return self.root / folder / f"{checked(name)}{_suffix(folder)}"

    def holdout(self, name: str) -> Holdout:
        path = self.file("holdouts", name)
        found: Holdout = _decode(read_text(path), Holdout, str(path))
        return found

    def of(self, epoch: str, file: str) -> Path:
        return self.root / "epochs" / checked(epoch) / file

    def history(self, epoch: str) -> History | None:
        return read_yaml(path, History) if (path := self.of(epoch, "history.yaml")).exists() else None

    def protocol(self, epoch: str) -> Protocol:
        if self.history(epoch):
            raise InputError(f"`{epoch}` is an imported report, and is closed", "freeze a new epoch")
        return self.get("epochs", epoch, Protocol)

    def manifest(self, epoch: str) -> Manifest:
        if not (path := self.of(epoch, "manifest.json")).exists():
            self.protocol(epoch)
            raise InputError(f"`{epoch}` is not frozen", f"omk epoch freeze {epoch}")
        return read_manifest(read_text(path), str(path))

    def manifests(self) -> dict[str, Manifest]:
        frozen = (name for name in self.names("epochs") if self.of(name, "manifest.json").exists())
        return {name: self.manifest(name) for name in frozen}

    def ever_sealed(self) -> Iterator[tuple[Manifest, list[Event]]]:
        """Each epoch that has a log, and that log. Deleting its folder takes no epoch off this list."""
        stored = {
            path.name.removesuffix(".manifest.json"): read_text(path)
            for path in self.private().glob("*.manifest.json")
        }
        logs = {}
        listing = ("log", "--diff-filter=D", "--no-renames", "--format=%x00%H", "--name-only", "--relative")
        for entry in (git(self.root, *listing, "--", "epochs/*/log.jsonl") or "").split("\0")[1:]:
            commit, *paths = entry.split()
            for name in (Path(each).parent.name for each in paths):
                if frozen := self.as_of(f"{commit}^", self.of(name, "manifest.json")):
                    stored.setdefault(name, frozen)
                    logs[name] = self.as_of(f"{commit}^", self.of(name, "log.jsonl")) or ""
        manifests = {name: read_manifest(text, f"epoch {name}") for name, text in stored.items()}
        for name, manifest in (manifests | self.manifests()).items():
            deleted = decoded(Event, lines_of(logs.get(name, "")), f"epoch {name}", LogCopies.repair)
            if log := self.log(name) or deleted:
                yield manifest, log

    def writable(self) -> None:
        if self.settings.read_only:
            fix = "a plain `omk run` still works; to write, remove `read_only`"
            raise InputError("the registry is read-only", fix, place=str(self.root / "registry.yaml"))

    def write(self, path: Path, content: object) -> None:
        """Whole or not at all: bytes as they are, and anything else in the format that the name gives."""
        self.writable()
        if not isinstance(content, bytes | Iterator):
            content = msgspec.json.format(msgspec.json.encode(content)) + b"\n"
            if path.suffix == ".yaml":
                content = _yaml(msgspec.json.decode(content))
        _replace(path, content)

    def branch(self) -> str | None:
        """The tip of the registry's branch. Where `origin` has the branch, only what reached it is merged."""
        refs = (f"refs/{kind}/{self.settings.branch}" for kind in ("remotes/origin", "heads", "remotes"))
        return next(filter(None, (git(self.root, "rev-parse", "-q", "--verify", ref) for ref in refs)), None)

    def merged(self, commit: str) -> bool:
        tip = self.branch()
        return tip is not None and git(self.root, "merge-base", "--is-ancestor", commit, tip) is not None

    def as_of(self, commit: str | None, path: Path) -> str | None:
        return commit and git(self.root, "show", f"{commit}:./{self.relative(path)}")

    def private(self) -> Path:
        """A folder that all work trees of the repository share, and that no checkout changes."""
        found = git(self.root, "rev-parse", "--git-common-dir", "--show-prefix")
        common, _, prefix = (found or "").partition("\n")
        return self.root / common / "omk" / prefix if found else self.root / ".omk"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this from reading any log to appending to one. It may nest, and ends with the process."""
        import fcntl  # POSIX only, and a plain `omk resume` imports this module

        if self._has_lock:
            yield
            return
        self.writable()
        (private := self.private()).mkdir(parents=True, exist_ok=True)
        (private / ".gitignore").write_text("*\n")
        with (private / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._has_lock = True
            try:
                yield
            finally:
                self._has_lock = False

    def log(self, epoch: str) -> list[Event]:
        return self._events(epoch).read()

    def append(self, epoch: str, event: Event) -> None:
        if isinstance(event, Sealed):
            self.write(
                self.private() / f"{epoch}.manifest.json", self.of(epoch, "manifest.json").read_bytes()
            )
        self._events(epoch).change(lambda _: event)

    def _events(self, epoch: str) -> EventLog[Event]:
        return EventLog(Event, LogCopies(self, epoch))


def find(given: Path | None = None, start: Path = Path(), epoch: str = "") -> Registry:
    """The registry that is named, or the nearest above `start`, or the only one in its repository."""
    if named := given or os.environ.get("OMK_REGISTRY"):
        return Registry(Path(named))
    near, far = roots_above(start), _roots_in_repository(start)
    holding = [[root for root in roots if (root / "epochs" / epoch).is_dir()] for roots in (near, far)]
    roots = holding[0][:1] or holding[1] or near[:1] or far
    if len(roots) != 1:
        cause = f"there are {len(roots)} registries here" if roots else "there is no registry here"
        raise InputError(cause, "name one with --registry or OMK_REGISTRY, or make one: omk registry init")
    return Registry(roots[0])


def roots_above(start: Path) -> list[Path]:
    """Nearest first, after any that OMK_REGISTRY names."""
    start, named = start.resolve(), os.environ.get("OMK_REGISTRY")
    found = [root for up in (start, *start.parents) for root in (up, up / "registry") if _is_registry(root)]
    return [Path(named).resolve(), *found] if named else found


def roots_near(start: Path) -> list[Path]:
    """Of every registry that could know the rows of a suite in `start`."""
    return [*roots_above(start), *_roots_in_repository(start)]


def is_found_from(root: Path, start: Path) -> bool:
    """Whether `roots_near(start)` has `root`, or will once it is made."""
    root, start = root.resolve(), start.resolve()
    if root in roots_near(start) or any(root in (up, up / "registry") for up in (start, *start.parents)):
        return True
    top = git(start, "rev-parse", "--show-toplevel")
    is_in_repository = top is not None and root.is_relative_to(top)
    return is_in_repository and not git(start, "check-ignore", str(root / "registry.yaml"))


def _roots_in_repository(start: Path) -> list[Path]:
    listed = git(start, "ls-files", "-zco", "--exclude-standard", ":(top,glob)**/registry.yaml") or ""
    roots = {(start / name).parent.resolve() for name in listed.split("\0") if name}
    return sorted(filter(_is_registry, roots))


def create(root: Path, branch: str | None) -> Registry:
    if (root / "registry.yaml").exists():
        raise InputError("there is a registry here already", "name another folder", place=str(root))
    for folder in FOLDERS:
        _replace(root / folder / ".gitkeep", b"")
    default = git(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    known = (name for name in ("main", "master") if git(root, "rev-parse", "--verify", f"refs/heads/{name}"))
    branch = branch or (default or "").removeprefix("origin/") or next(known, None)
    settings = {"branch": branch or git(root, "branch", "--show-current") or "main", "read_only": False}
    if git(root, "remote", "get-url", "origin"):
        settings["remote"] = "origin"
    _replace(root / "registry.yaml", _yaml(settings))
    _replace(root / ".gitattributes", _ATTRIBUTES)
    return Registry(root)


def _is_registry(root: Path) -> bool:
    return (root / "registry.yaml").is_file() and any(
        (root / folder).is_dir() for folder in (*FOLDERS, "holdouts")
    )


def _suffix(folder: str) -> str:
    return ".json" if folder == "holdouts" else ".yaml"


def _decode(text: str | bytes, kind: Any, place: str) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"is not as omk wrote it: {error}", "restore it from git", place=place) from None


def _yaml(value: object) -> bytes:
    from ruamel.yaml import YAML

    yaml, out = YAML(), io.BytesIO()
    yaml.width = 110
    yaml.dump(value, out)
    return out.getvalue()


def _replace(path: Path, content: bytes | Iterator[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (draft := path.with_name(f".{path.name}.{os.getpid()}")).open("wb") as file:
        file.writelines([content] if isinstance(content, bytes) else content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
