"""A verdict on rows that were tried before is worth less, whatever the earlier tries were called.

So each look counts what came before it on its rows, and its verdict says so.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from omk_policy.studies import events
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.epochs import Manifest
from omk_runtime.runs.history import readable_runs
from omk_runtime.store.folder import RUNS, SEARCHES
from omk_runtime.studies.registry import remote
from omk_runtime.studies.registry.contents import content, content_columns, possible_prints, print_of
from omk_runtime.studies.registry.folder import Registry
from omk_runtime.suite import Suite


class Earlier(NamedTuple):
    looks: int  # that are not among the epoch's or the holdout's own
    runs: int  # that were no looks, and had some of the rows
    open_runs: int  # of the same dataset, with none of the rows


def claim_name(manifest: Manifest) -> str:
    """Under which its looks are counted on the remote."""
    holdout = manifest.protocol.holdout
    return holdout.split if holdout else manifest.digest.removeprefix("sha256:")[:24]


def looks_at(registry: Registry, split: str) -> dict[str, tuple[Manifest, logs.Ended | None]]:
    """By run, oldest first: each look at a holdout that this clone knows of, and how it ended."""
    found = {
        run: (manifest, end)
        for manifest, log in registry.ever_sealed()
        if manifest.protocol.holdout and manifest.protocol.holdout.split == split
        for run, end in logs.runs(log, "confirmatory").items()
        if not (end and end.returned)
    }
    return dict(sorted(found.items()))


def looks_taken(registry: Registry, split: str) -> int:
    return max(len(looks_at(registry, split)), remote.claimed(registry, split))


def stored_runs(suite: Suite, prints: Collection[str], columns: Sequence[str]) -> tuple[set[str], set[str]]:
    """The ids of the stored runs that have any of these rows, and of the dataset's other runs."""
    having, others = set(), set()
    for folder in {each.resolve() for each in (RUNS, suite.root / RUNS, *SEARCHES.glob("*/*/"))}:
        for run in readable_runs(folder):
            own = (each for sample in run.samples.values() for each in possible_prints(sample, columns))
            if any(each in prints for each in own):
                having.add(run.origin.id)
            elif run.origin.inputs == suite.inputs:
                others.add(run.origin.id)
    return having, others


def earlier(registry: Registry, manifest: Manifest, suite: Suite) -> Earlier:
    """Before a look of `suite`, which is as the manifest restricts it."""
    columns, held = content_columns(suite), manifest.protocol.holdout
    prints = {print_of(content(suite.samples[each.id], columns)) for each in suite.plan.design.samples}
    runs, open_runs = stored_runs(suite, prints, columns)
    if held:
        runs |= {*registry.holdout(held.name).seen_by}
    own, others, marks = set[str](), set[str](), manifest.population.marks()
    for old, log in registry.ever_sealed():
        if marks & old.population.marks():
            runs |= {event.run for event in events.each(log, logs.Began)}
            (own if claim_name(old) == claim_name(manifest) else others).update(
                logs.runs(log, "confirmatory")
            )
    return Earlier(len(others), len(runs - own - others), len(open_runs))
