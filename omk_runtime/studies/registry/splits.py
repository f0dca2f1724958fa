"""Making splits, and finding where a suite's samples stand among them."""

import os
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from omk_policy.studies.registry.epochs import Population, Protocol
from omk_policy.studies.registry.splits import (
    LINKS,
    MARK,
    Hidden,
    Incident,
    Split,
    SplitDataset,
    SplitRow,
    deal,
    groups,
)
from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.design import id_order
from omk_runtime.studies.registry import hidden_rows, holdouts
from omk_runtime.studies.registry.contents import as_read, print_of_cell, said
from omk_runtime.studies.registry.folder import Registry, git, refusing, text_digest
from omk_runtime.suite import Suite, dataset, read_rows
from omk_runtime.suite.values import as_text, column_name, plain
from omk_stats.duplicates import near_duplicates
from omk_stats.records import fingerprint


def item(name: str, text: Any, fields: Mapping[str, Any], split: str = "") -> SplitRow:
    labels = [(link, as_text(fields.get(link, "")).strip()) for link in LINKS]
    if fields.get(MARK):  # so a split's row is known whichever of its columns a suite reads
        labels.append((MARK, f"{fields[MARK]}/{fields.get('id')}"))
    return SplitRow(name, said(text), tuple(each for each in labels if each[1]), split)


def _print(row: SplitRow) -> str:
    return fingerprint(row.text.casefold().split())[:12]


def _rows(path: Path, field: str) -> Iterator[dict[str, Any]]:
    for position, row in enumerate(read_rows(path, ("id", field)), 1):
        if not row.fields.get(field):
            fix = f"fill it in, or give another --field; {suggest(field, row.fields)}"
            raise InputError(f"this row has no `{field}`", fix, place=row.place)
        yield plain(row.fields) | {"id": as_text(row.fields.get("id") or str(position))}


def items(registry: Registry, entry: SplitDataset) -> list[SplitRow]:
    """The rows of a dataset's public splits, which must be as they were registered."""
    found = []
    for split in (entry.development, entry.calibration):
        path = registry.path(split.file)
        found += [
            item(row["id"], as_read(row[entry.field]), row, split.id) for row in _rows(path, entry.field)
        ]
        if (actual := text_digest(path)) != split.digest:
            fix = f"restore it, or register the new content as a new split, with the digest {actual}"
            raise InputError(f"the split `{split.id}` has changed", fix, place=str(path))
    return found


def split(
    registry: Registry, name: str, source: Path, hidden: Path, field: str, shares: tuple[float, ...]
) -> dict[str, int]:
    """Deal a file's rows into three splits, by a seed that is kept nowhere. Returns the size of each."""
    registry.writable()
    if registry.file("datasets", name).exists() or hidden.exists():
        cause = f"{hidden} exists" if hidden.exists() else f"there is a dataset `{name}` already"
        raise InputError(cause, "give another name: a split is never dealt again")
    top = git(registry.root, "rev-parse", "--show-toplevel") or registry.root
    if hidden.resolve().is_relative_to(Path(top).resolve()) or hidden.suffix != ".jsonl":
        fix = "name a .jsonl file outside the repository"
        raise InputError("the hidden split cannot be kept here", fix, place=str(hidden))
    field, rows = column_name(field), dict[str, dict[str, Any]]()
    for row in _rows(source, field):
        if rows.setdefault(row["id"], row) is not row:
            raise InputError(
                f"the id `{row['id']}` is used twice", "give each row its own", place=str(source)
            )
    found = [item(key, as_read(row[field]), row) for key, row in rows.items()]
    known = [
        each for entry in registry.all("datasets", SplitDataset).values() for each in items(registry, entry)
    ]
    for a, b, _ in near_duplicates([each.text for each in found], [each.text for each in known]):
        cause = f"row {found[a].id} is public already, as row {known[b].id} of {known[b].split}"
        raise InputError(cause, "remove the rows that `omk registry leaks` finds", place=str(source))
    ids = [f"{name}-{kind}" for kind in ("development", "calibration", "hidden")]
    with refusing(source):
        dealt = deal(found, dict(zip(ids, shares, strict=True)), secrets.randbits(128))

    def content(split: str) -> bytes:
        return msgspec.json.Encoder().encode_lines([rows[each.id] | {MARK: split} for each in dealt[split]])

    hidden.parent.mkdir(parents=True, exist_ok=True)
    with open(hidden, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as private:
        private.write(content(ids[2]))
    names = tuple(each.id for each in dealt[ids[2]])
    prints = tuple(print_of_cell(rows[each][field]) for each in names)
    with registry.locked():
        registry.write(hidden_rows.record_path(registry, ids[2]), hidden_rows.DealtHere(prints, names))
    public = []
    for each in ids[:2]:
        registry.write(path := registry.root / "datasets" / f"{each}.jsonl", content(each))
        public.append(Split(each, registry.relative(path), text_digest(path)))
    registry.write(registry.file("datasets", name), SplitDataset(field, public[0], public[1], Hidden(ids[2])))
    return {each: len(dealt[each]) for each in ids}


def closed(registry: Registry) -> set[str]:
    return {name for incident in registry.all("incidents", Incident).values() for name in incident.splits}


def population(registry: Registry, protocol: Protocol, suite: Suite, private: bool = False) -> Population:
    """The suite's splits, the samples that may not count, and the samples that count as one."""
    datasets, shut = registry.all("datasets", SplitDataset).values(), closed(registry)
    barred = {
        each.calibration.id: f"related to the calibration split {each.calibration.id}" for each in datasets
    }
    barred |= {name: f"related to the closed split {name}" for name in shut}
    hidden = {each.confirmatory_hidden.id for each in datasets}
    own = samples(suite, hidden - {protocol.hidden_split} if private else hidden)
    left_out = dict[str, str]()
    if protocol.holdout:
        own, left_out = _held_rows(registry, protocol.holdout.name, suite)
    elif not private:
        left_out = dict.fromkeys(holdouts.held_out(suite, registry.root), "held out")
    if unknown := protocol.exclude.keys() - {each.id for each in own}:
        raise InputError(f"`exclude` names {min(unknown)}, which is no sample", "correct the id")

    lists = (each.unsplit for each in registry.all("incidents", Incident).values())
    leaked = {row: name for each in lists for name, rows in each.items() for row in rows.split()}
    excluded, merged, splits, loose = left_out | protocol.exclude, dict[str, str](), set[str](), set[str]()
    for group in groups(
        [
            *(each for each in own if each.id not in left_out),
            *(each for entry in datasets for each in items(registry, entry)),
        ]
    ):
        ids = sorted((each.id for each in group if not each.split), key=id_order)
        prints = {_print(each) for each in group if not each.split}
        among = {each.split for each in group if each.split and ids}
        among |= {leaked[each] for each in prints if each in leaked}
        if bars := among & barred.keys():
            excluded |= dict.fromkeys(ids, barred[min(bars)])
        else:
            splits |= among
            loose |= set() if among else prints
            merged |= dict.fromkeys(ids[1:], ids[0]) if ids and not protocol.independence else {}
    unsplit = {f"unsplit-{fingerprint(sorted(loose))[:12]}": " ".join(sorted(loose))} if loose else {}
    splits |= {*unsplit, protocol.hidden_split} if protocol.hidden_split else {*unsplit}
    splits |= {protocol.holdout.split} if protocol.holdout else set()
    if splits & shut:
        raise InputError(f"an incident closed the split {min(splits & shut)}", "give the suite fresh samples")
    if len(excluded) == len(own):
        raise InputError(f"every sample is excluded: {excluded[own[0].id]}", "give the suite other samples")
    excluded, merged = dict(sorted(excluded.items())), dict(sorted(merged.items()))
    return Population(tuple(sorted(splits)), excluded, merged, unsplit)


def _held_rows(registry: Registry, name: str, suite: Suite) -> tuple[list[SplitRow], dict[str, str]]:
    """All the suite's rows, and why some of them confirm nothing."""
    placed = holdouts.place(registry, name, suite)
    if placed is None or not placed.ids("held"):
        raise InputError("no row of this dataset is held out", "add fresh rows: two in three will be")
    left_out = dict.fromkeys(placed.ids("open"), "open")
    left_out |= {key: "related to an open row" for key, own in placed.prints.items() if own in placed.mixed}
    return holdouts.rows_of(suite, placed.holdout, placed.prints), left_out


def samples(suite: Suite, hidden: set[str]) -> list[SplitRow]:
    """Raises InputError at a row of one of the `hidden` splits."""
    clusters, found = {case.id: case.cluster for case in suite.plan.design.samples}, []
    rows = dataset.Dataset(suite.config, suite.source, suite.root, lambda _: None)
    rows.needed |= dict.fromkeys(next(iter(suite.samples.values())).columns, ())  # to tell the header by
    for name, row in zip(suite.samples, rows, strict=True):
        if as_text(row.fields.get(MARK, "")) in hidden:
            fix = "use the development split, and keep the hidden one out of the repository"
            raise InputError("this row belongs to a hidden split", fix, place=row.place)
        one = item(name, suite.samples[name].task.input, row.fields)
        found.append(one._replace(labels=(*one.labels, ("unit", clusters[name]))))
    return found
