"""A vault's rows prove nothing once a plain run has scored them, or a commit has published them.

The registry may keep nothing that is derived from them. So they are known in three ways: by the mark in the
hidden file, by fingerprints that stay in the clone that dealt them, and as the rest of the source file.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from omk_policy.studies.registry.splits import MARK, SplitDataset
from omk_runtime.core.records import Answer
from omk_runtime.errors import InputError
from omk_runtime.plan.samples import Sample
from omk_runtime.store.recording import Recording
from omk_runtime.store.runfile import RunFile
from omk_runtime.studies.registry.contents import possible_prints, print_of_cell
from omk_runtime.studies.registry.folder import Registry, git
from omk_runtime.suite import read_rows
from omk_runtime.suite.readers.rows import FORMATS
from omk_runtime.suite.values import as_text
from omk_stats.records import Record


class DealtHere(Record, frozen=True):
    """What the clone that dealt a split keeps of it, outside its work tree."""

    prints: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()  # a recording names its samples, and holds no input


class RowSigns(NamedTuple):
    mark: str
    prints: set[str]


class HiddenSplit:
    def __init__(self, registry: Registry, entry: SplitDataset) -> None:
        self.id, self.field = entry.confirmatory_hidden.id, entry.field
        path = record_path(registry, self.id)
        self._dealt = msgspec.json.decode(path.read_bytes(), type=DealtHere) if path.exists() else DealtHere()
        self._public: dict[str, str] = {}  # fingerprints, by id
        for split in (entry.development, entry.calibration):
            for row in read_rows(registry.path(split.file), ("id", entry.field)):
                self._public[as_text(row.fields.get("id"))] = print_of_cell(row.fields.get(entry.field))

    def among(self, rows: Mapping[str, RowSigns]) -> set[str]:
        """The rows of one dataset that are hidden."""
        hidden, public = {*self._dealt.prints}, {*self._public.values()}
        found = {name for name, row in rows.items() if row.mark == self.id or row.prints & hidden}
        unmarked = {each for row in rows.values() if not row.mark for each in row.prints}
        if public and public <= unmarked and not hidden:  # a copy of a public split would carry its mark
            found |= {name for name, row in rows.items() if not row.prints & public}
        return found

    def is_recorded_in(self, ids: Collection[str]) -> bool:
        hidden = {*self._dealt.ids}
        return bool(hidden) and {*ids} - self._public.keys() == hidden


def record_path(registry: Registry, split: str) -> Path:
    return registry.private() / f"{split}.hidden.json"


def hidden_splits(registry: Registry) -> Iterator[HiddenSplit]:
    for name in registry.names("datasets"):
        with suppress(InputError):  # which `omk registry check` reports, and must not stop a plain run
            yield HiddenSplit(registry, registry.get("datasets", name, SplitDataset))


def signs_of(samples: Mapping[str, Sample]) -> dict[str, RowSigns]:
    return {
        name: RowSigns(as_text(each.columns.get(MARK, "")), {*possible_prints(each, ())})
        for name, each in samples.items()
    }


def committed(registry: Registry) -> Iterator[InputError]:
    """Each dataset, run or recording that git tracks, and that has hidden rows."""
    splits = [*hidden_splits(registry)]
    epochs = {name for name in registry.names("epochs") if _is_hidden(registry, name)}
    for path in _tracked(registry) if splits or epochs else ():
        with suppress(InputError, OSError):  # most files are no datasets
            if whose := _whose_rows(path, splits, epochs):
                fix = f"remove it. If it was shared: omk registry incident {whose} --reason ..."
                yield InputError(f"is in git, with the hidden rows of `{whose}`", fix, place=str(path))


def tracked_with(registry: Registry, prints: set[str]) -> Iterator[Path]:
    """Each dataset or run that git tracks, and that has a row with one of these fingerprints."""
    for path in _tracked(registry):
        rows: Mapping[str, RowSigns] = {}
        with suppress(InputError, OSError):
            if path.suffix == ".omk":
                with RunFile.open(path) as run:
                    rows = signs_of(run.samples)
            elif path.suffix.lower() in FORMATS:
                rows = _signs_in(path, "input")
        if any(row.prints & prints for row in rows.values()):
            yield path


def _tracked(registry: Registry) -> list[Path]:
    listed = git(registry.root, "ls-files", "-z", ":/") or ""
    return [registry.path(name) for name in listed.split("\0") if name]


def _is_hidden(registry: Registry, epoch: str) -> bool:
    try:
        return bool(registry.protocol(epoch).hidden_split)
    except InputError:
        return False


def _whose_rows(path: Path, splits: list[HiddenSplit], epochs: set[str]) -> str | None:
    if path.suffix == ".omk":
        with RunFile.open(path) as run:
            epoch, rows = run.plan.policy.epoch, signs_of(run.samples)
        found = [each.id for each in splits if each.among(rows)]
    elif path.suffix.lower() not in FORMATS:
        return None
    elif _is_recording(path):
        with closing(Recording(path)) as recording:
            epoch, lines = recording.header.epoch, path.read_bytes().splitlines()[1:]
        ids = {msgspec.json.decode(line, type=Answer).at.sample for line in lines if line.strip()}
        found = [each.id for each in splits if each.is_recorded_in(ids)]
    else:
        epoch, found = None, [each.id for each in splits if each.among(_signs_in(path, each.field))]
    return epoch.id if epoch and epoch.id in epochs else next(iter(found), None)


def _is_recording(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"omk-recording"' in file.read(100)


def _signs_in(path: Path, field: str) -> dict[str, RowSigns]:
    return {
        str(at): RowSigns(as_text(row.fields.get(MARK, "")), {*map(print_of_cell, row.fields.values())})
        for at, row in enumerate(read_rows(path, ("id", field)))
    }
