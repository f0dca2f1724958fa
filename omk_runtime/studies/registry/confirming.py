"""A team of three has no second person, key or merge to spare, and should still not fool itself.

`hold_out` and `confirm` make an ordinary split and ordinary epochs without those, and each seal records
which protections it went without.
"""

import re
import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from omk_policy.studies.registry import holdouts as rules
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.epochs import HoldoutLook, Manifest, Protocol
from omk_policy.studies.registry.holdouts import Holdout
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.errors import InputError
from omk_runtime.plan.targets import ColumnTarget
from omk_runtime.runs.binding import connect
from omk_runtime.runs.forecast import forecast
from omk_runtime.runs.launch import Launch
from omk_runtime.studies.registry import attempts, folder, freezing, holdouts, looks, splits
from omk_runtime.studies.registry.contents import content_columns
from omk_runtime.studies.registry.folder import Registry, now, refusing
from omk_runtime.studies.registry.holdouts import Placed
from omk_runtime.suite import Suite
from omk_stats.records import fingerprint

ABSENT = ("merged-commit", "independent-review", "human-authorization", "hidden-rows", "cost-ceiling")
RELEASE = "return the spent rows with `omk holdout --release`, and add fresh rows to the dataset"


def hold_out(suite: Suite, given: Path | None, allowed: int | None) -> tuple[Placed, bool]:
    """Set rows aside, or put those that were added since on record. Also returns whether it is new."""
    if placed := holdouts.own_holdout(suite, given):
        return _add_rows(placed, suite, allowed), False
    if holdouts.held_out(suite, given):
        cause = "some of these rows are held out already, as rows of another dataset"
        raise InputError(cause, "remove them from this one, or join the two in one file")
    holdout = Holdout("", "", content_columns(suite), allowed or 1, (), ())
    path, prints = holdouts.dataset_path(suite), holdouts.prints_of(suite, holdout)
    with refusing(path):
        sides = rules.first_deal(holdouts.groups_of(suite, holdout, prints))
    registry = _registry_for(suite, given)
    holdout = holdouts.with_parts(rules.with_sides(holdout, sides), suite, prints)
    with registry.locked():
        name = stem = re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-")[:30] or "rows"
        if name in registry.names("holdouts"):
            name = f"{stem}-{len(registry.names('holdouts')) + 1}"
        seen, _ = attempts.stored_runs(suite, {*holdout.held}, holdout.columns)
        split, dataset = rules.split_id(name, holdout), registry.relative(path)
        holdout = replace(holdout, split=split, dataset=dataset, seen_by=tuple(sorted(seen)))
        registry.write(registry.file("holdouts", name), holdout)
    return held(suite, registry.root), True


def _registry_for(suite: Suite, given: Path | None) -> Registry:
    root = given or next(iter(folder.roots_above(suite.root)), suite.root / "registry")
    if not folder.is_found_from(root, suite.root):
        cause = "a plain `omk run` would not find this registry, and would score the held-out rows"
        fix = "keep it above the suite or in its repository, or name it in OMK_REGISTRY for every command"
        raise InputError(cause, fix, place=str(root))
    return Registry(root) if (root / "registry.yaml").exists() else folder.create(root, None)


def _add_rows(placed: Placed, suite: Suite, allowed: int | None) -> Placed:
    """Once the looks are spent nothing is added, so that a release opens no row that is still fresh."""
    registry, holdout = placed.registry, placed.holdout
    with registry.locked():
        taken = attempts.looks_taken(registry, holdout.split)
        if allowed not in (None, holdout.looks):
            if taken:
                cause = f"the looks share one error rate, and {taken} of {holdout.looks} is taken"
                raise InputError(cause, f"leave out --looks, or {RELEASE}")
            holdout = replace(holdout, looks=allowed or 1)
        if taken < holdout.looks:
            holdout = holdouts.with_parts(rules.with_sides(holdout, placed.sides), suite, placed.prints)
        if holdout != placed.holdout:
            registry.write(registry.file("holdouts", placed.name), holdout)
    return placed._replace(holdout=holdout)


def held(suite: Suite, given: Path | None) -> Placed:
    if placed := holdouts.own_holdout(suite, given):
        return placed
    raise InputError("no row of this dataset is held out", "set some aside first: omk holdout")


def release(placed: Placed) -> int:
    """Open the rows whose looks are spent, and return how many of the suite's samples they are."""
    registry, holdout = placed.registry, placed.holdout
    with registry.locked():
        taken = attempts.looks_taken(registry, holdout.split)
        if taken < holdout.looks and holdout.split not in splits.closed(registry):
            cause = f"the held-out rows have had {taken} of {holdout.looks} looks, so they are not spent"
            raise InputError(cause, "use them with `omk confirm` or `omk improve`")
        registry.write(registry.file("holdouts", placed.name), rules.released(holdout, placed.name))
    spent = {*holdout.held}
    return sum(each in spent for each in placed.prints.values())


def unfinished(placed: Placed) -> tuple[Manifest, Path] | None:
    """The last look, if it stopped short of a verdict and its run is here to go on with."""
    for run, (manifest, end) in [*attempts.looks_at(placed.registry, placed.holdout.split).items()][-1:]:
        path = looks.kept_runs(placed.registry, manifest.id) / f"{run}.omk"
        if not (end and end.verdict) and path.exists():
            return manifest, path
    return None


def next_look(placed: Placed) -> int:
    """Raises InputError if none is left."""
    registry, holdout = placed.registry, placed.holdout
    if holdout.split in splits.closed(registry):
        raise InputError(f"an incident closed the split {holdout.split}", RELEASE)
    taken = attempts.looks_taken(registry, holdout.split)
    if taken < holdout.looks:
        return taken + 1
    cause = f"the held-out rows have no look left ({taken} of {holdout.looks} taken)"
    ends = [end for _, end in attempts.looks_at(registry, holdout.split).values()]
    if len(ends) < taken:
        cause += f"; another clone claimed one on `{registry.settings.remote}`"
    elif ends[-1] and ends[-1].verdict:
        cause += f"; the last gave {ends[-1].verdict}"
    if stopped := unfinished(placed):
        again = shlex.join(["omk", "resume", str(stopped[1])])
        raise InputError(
            cause, f"undo what changed since the last began, and finish it: `{again}`. Or {RELEASE}"
        )
    raise InputError(cause, RELEASE)


def protocol_for(placed: Placed, suite: Suite, look: int, candidate: str | None = None) -> Protocol:
    control, *treatments = suite.plan.design.targets
    if suite.source.path is None:
        raise InputError("an epoch is sealed from a suite's file", "write the suite as omk.yaml")
    if not treatments or not suite.plan.design.has_checks:
        fix = "give the suite a second target, and something that scores it"
        raise InputError("there is no comparison to confirm", fix, place=str(suite.source.path))
    recorded = any(isinstance(each, ColumnTarget) for each in suite.plan.targets.values())
    return Protocol(
        hypotheses=tuple(f"`{name}` should ship in place of `{control}`." for name in treatments),
        suite=placed.registry.relative(suite.source.path),
        recorded_outputs="Plain runs leave the held-out rows out." if recorded else None,
        holdout=HoldoutLook(placed.name, placed.holdout.split, look, placed.holdout.looks),
        overrides=tuple(each for each in suite.source.overrides if not each.startswith("budget")),
        candidate=candidate,
    )


def confirm(
    placed: Placed, suite: Suite, overrides: Sequence[str] = (), candidate: str | None = None
) -> AbstractContextManager[Launch]:
    """Seal the suite and take a look, or go on with one of the same contents that was cut short.

    `candidate` replaces the treatment's system prompt. Raises InputError, with no look taken.
    """
    registry, stopped = placed.registry, unfinished(placed)
    if stopped and (was := stopped[0].protocol.holdout):
        same = freezing.manifest_of(
            registry, "", protocol_for(placed, suite, was.look, candidate), None, overrides
        )
        if same.components == stopped[0].components:
            return looks.resume(stopped[1], overrides, registry)
    protocol = protocol_for(placed, suite, look := next_look(placed), candidate)
    _add_rows(placed, suite, None)
    manifest = freezing.manifest_of(registry, "", protocol, None, overrides)
    _check_manifest(registry, manifest, overrides)
    with registry.locked():
        # The epoch of a look that was returned is closed, so the same contents then need another name.
        digits = (fingerprint([protocol, manifest.components, again])[:6] for again in count())
        names = (f"{placed.holdout.split}-look-{look}-{each}" for each in digits)
        name = next(each for each in names if logs.state(registry.log(each)) != "closed")
        if not registry.log(name):
            registry.write(registry.of(name, "epoch.yaml"), protocol)
            registry.write(registry.of(name, "manifest.json"), replace(manifest, id=name))
            absent = ABSENT if registry.settings.remote else (*ABSENT, "remote-claim")
            registry.append(name, logs.Sealed(now(), registry.manifest(name).digest, "", absent))
    return looks.start(registry, name, overrides=overrides)


def check_ready(placed: Placed, suite: Suite, overrides: Sequence[str]) -> None:
    """Raises InputError for what would refuse a confirmation, so that no search is paid for in vain."""
    protocol = protocol_for(placed, suite, next_look(placed))
    _add_rows(placed, suite, None)
    _check_manifest(
        placed.registry, freezing.manifest_of(placed.registry, "", protocol, None, overrides), overrides
    )


def _check_manifest(registry: Registry, manifest: Manifest, overrides: Sequence[str]) -> None:
    """A look is too scarce to spend on a run that cannot start, cannot end or cannot pass."""
    targets = manifest.components.targets
    if len({fingerprint(each) for each in targets.values()}) == 1:
        cause = (
            f"{' and '.join(f'`{name}`' for name in targets)} are the same, so the look could show nothing"
        )
        raise InputError(cause, "give the treatment the change that you want to test")
    # A margin that a tie cannot show is still shown by a gain, and the run warns of it.
    if blockers := [each for each in manifest.sensitivity.blockers if each != "margin-out-of-reach"]:
        cause = f"on {manifest.components.units} held-out units, no result could pass ({', '.join(blockers)})"
        raise InputError(cause, "see `omk plan`, and add rows to the dataset")
    with closing(freezing.open_suite(registry, manifest.protocol, overrides)) as whole:
        suite = freezing.under_protocol(whole, manifest.protocol, manifest.population)
        connect(suite)
        cost, budget = forecast(suite, StoredAnswers()), suite.config.budget
    for key, cap, need in ("calls", budget.calls, cost.calls), ("usd", budget.usd, cost.expected_usd):
        if cap is not None and need is not None and cap < need:
            cause = f"the confirmation takes about {need:,.6g} {key}, and `budget.{key}` is {cap:,.6g}"
            raise InputError(cause, f"raise it, as with --set budget.{key}=...")
