"""Held-out rows prove something only while no other run scores them. This finds them in a suite."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from omk_policy.studies.registry.holdouts import Group, Holdout, Side, known_sides, later_deal
from omk_policy.studies.registry.splits import SplitRow, groups
from omk_runtime.errors import InputError
from omk_runtime.studies.registry.contents import content, part_prints, possible_prints
from omk_runtime.studies.registry.folder import Registry, roots_near
from omk_runtime.studies.registry.hidden_rows import hidden_splits, signs_of
from omk_runtime.suite import Suite
from omk_runtime.suite.derive import derive


class Placed(NamedTuple):
    """Where a suite's samples stand in one holdout."""

    registry: Registry
    name: str
    holdout: Holdout
    is_own: bool  # the suite reads the holdout's dataset or a copy, and not another that shares some rows
    prints: dict[str, str]  # by sample id
    sides: dict[str, Side]  # by fingerprint
    mixed: set[str]

    def ids(self, side: Side) -> set[str]:
        return {name for name, own in self.prints.items() if self.sides[own] == side}


def dataset_path(suite: Suite) -> Path:
    """The file that holds its rows."""
    given = suite.config.dataset
    if isinstance(given, tuple):
        return suite.source.path or suite.root
    return suite.root / (given if isinstance(given, str) else given.path)


def prints_of(suite: Suite, holdout: Holdout) -> dict[str, str]:
    """By sample id, in the dataset's order: the fingerprint that is on record, or else a new one."""
    known, found = known_sides(holdout), {}
    for name, sample in suite.samples.items():
        prints = possible_prints(sample, holdout.columns)
        first = next(prints)
        found[name] = first if first in known else next((each for each in prints if each in known), first)
    # A row on record that is gone may still be here, with its passage edited or no longer read.
    present = {*found.values()}
    if gone := {part: row for part, row in holdout.parts.items() if row not in present}:
        for name in (name for name, own in found.items() if own not in known):
            prints = possible_prints(suite.samples[name], holdout.columns)
            found[name] = next((gone[each] for each in prints if each in gone), found[name])
    return found


def with_parts(holdout: Holdout, suite: Suite, prints: dict[str, str]) -> Holdout:
    """With each text that only one of the suite's rows has."""
    rows = defaultdict(set)
    for name, own in prints.items():
        for part in part_prints(suite.samples[name], holdout.columns):
            rows[part].add(own)
    parts = {part: own.pop() for part, own in rows.items() if len(own) == 1}
    return replace(holdout, parts=dict(sorted((parts | holdout.parts).items())))


def rows_of(suite: Suite, holdout: Holdout, prints: dict[str, str]) -> list[SplitRow]:
    """With the labels that join a cluster, and copies of one content."""
    clusters = {each.id: each.cluster for each in suite.plan.design.samples}
    return [
        SplitRow(
            name, content(suite.samples[name], holdout.columns), (("unit", clusters[name]), ("print", own))
        )
        for name, own in prints.items()
        if name in clusters
    ]


def groups_of(suite: Suite, holdout: Holdout, prints: dict[str, str]) -> list[Group]:
    return [[prints[row.id] for row in group] for group in groups(rows_of(suite, holdout, prints))]


def place(registry: Registry, name: str, suite: Suite, *, regroup: bool = True) -> Placed | None:
    """None if the suite has nothing to do with this holdout.

    Without `regroup`, near duplicates are looked for only if some row is new, and `mixed` may lack some.
    """
    holdout = registry.holdout(name)
    prints, known = prints_of(suite, holdout), known_sides(holdout)
    distinct = {*prints.values()}
    shared = len(distinct & known.keys())
    is_own = registry.relative(dataset_path(suite)) == holdout.dataset
    is_own |= 2 * shared > min(len(distinct), len(known))
    if not (shared or is_own):
        return None
    if shared == len(distinct) and not regroup:
        return Placed(registry, name, holdout, is_own, prints, known, set())
    dealt = later_deal(holdout, groups_of(suite, holdout, prints), deals_new=is_own)
    return Placed(registry, name, holdout, is_own, prints, *dealt)


def placements(suite: Suite, registries: list[Registry], *, regroup: bool = True) -> Iterator[Placed]:
    """In each holdout that has any of its rows."""
    for registry in registries:
        for name in registry.names("holdouts"):
            if found := place(registry, name, suite, regroup=regroup):
                yield found


def _registries(suite: Suite, given: Path | None) -> list[Registry]:
    """Those that keep any rows apart: the one that is given, and then all that are near."""
    starts = {suite.root.resolve(), Path().resolve()}
    named = [given.resolve()] if given else []
    near = dict.fromkeys([*named, *(root for each in sorted(starts) for root in roots_near(each))])
    return [
        Registry(root) for root in near if any(root.glob("holdouts/*")) or any(root.glob("datasets/*.yaml"))
    ]


def own_holdout(suite: Suite, given: Path | None = None) -> Placed | None:
    return next((each for each in placements(suite, _registries(suite, given)) if each.is_own), None)


def held_out(suite: Suite, given: Path | None = None) -> set[str]:
    """The samples that a holdout or a vault keeps."""
    registries = _registries(suite, given)
    return _in_holdouts(suite, registries) | _in_vaults(suite, registries)


def _in_holdouts(suite: Suite, registries: list[Registry]) -> set[str]:
    return {name for each in placements(suite, registries, regroup=False) for name in each.ids("held")}


def _in_vaults(suite: Suite, registries: list[Registry]) -> set[str]:
    hidden = [each for registry in registries for each in hidden_splits(registry)]
    signs = signs_of(suite.samples) if hidden else {}
    return {name for each in hidden for name in each.among(signs)}


def open_part(suite: Suite, given: Path | None = None) -> Suite:
    """The suite without its held-out samples, as every run but a confirmation has it. Raises InputError."""
    planned = {each.id for each in suite.plan.design.samples}
    registries = _registries(suite, given)
    to_confirm = _in_holdouts(suite, registries) & planned
    held = to_confirm | (_in_vaults(suite, registries) & planned)
    if not held:
        return suite
    if held == planned:
        fix = "add other rows, or test on these with `omk confirm`"
        raise InputError("every row is held out", fix, place=str(dataset_path(suite)))
    note = f"{len(held):,} of {len(planned):,} rows are held out, and are left out here"
    return dataclasses.replace(
        derive(suite, excluded=held), notes=(*suite.notes, note), held_out=len(to_confirm)
    )
