"""An epoch binds its author only if it cannot change after a result. So it is frozen, merged, then sealed."""

from contextlib import closing

from msgspec.structs import replace

import omk_runtime
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.epochs import Manifest, Protocol, check_bridge
from omk_policy.studies.registry.lifecycle import PUBLIC_EPOCH, move
from omk_runtime.errors import InputError
from omk_runtime.studies import format1
from omk_runtime.studies.registry.folder import Registry, git, now, refusing
from omk_runtime.studies.registry.freezing import changes, components, manifest_of, open_suite, under_protocol
from omk_runtime.studies.registry.tasks import claim_gaps, confirming
from omk_runtime.text import well_formed


def freeze(registry: Registry, name: str, protocol: Protocol | None = None) -> Manifest:
    """Write a draft's manifest and, if given, its protocol."""
    registry.writable()
    if log := registry.log(name):
        raise InputError(f"`{name}` is {logs.state(log)}, and cannot change", "freeze a new epoch")
    if protocol and name in registry.names("epochs"):
        raise InputError(
            f"`{name}` exists", f"edit {registry.of(name, 'epoch.yaml')}, and freeze it with no flags"
        )
    manifest = _current(registry, name, protocol or registry.protocol(name))
    if manifest.protocol.claim:  # a misspelt one should not wait for the seal
        claim_gaps(registry, manifest.protocol.claim)
    if protocol:
        registry.write(registry.of(name, "epoch.yaml"), protocol)
    registry.write(registry.of(name, "manifest.json"), manifest)
    return manifest


def _current(registry: Registry, name: str, protocol: Protocol) -> Manifest:
    if protocol.holdout:
        raise InputError("only `omk confirm` seals a look at a holdout", "remove `holdout` from the epoch")
    manifest = manifest_of(registry, name, protocol)
    if bridge := protocol.bridge:
        with refusing(f"epoch {name}"):
            check_bridge(bridge, sealed(registry, bridge.epoch), manifest)
    return manifest


def check_draft(registry: Registry, name: str) -> None:
    """A hidden epoch stays a draft here after its vault has sealed it, and freezing again would undo that.

    So if another omk froze it, only what its author wrote is held against its manifest.
    """
    manifest = registry.manifest(name)
    if not manifest.protocol.hidden_split or _frozen_by(manifest) == omk_runtime.__version__:
        check_fresh(registry, name)
    elif change := next(changes(manifest.protocol, registry.protocol(name)), None):
        raise InputError(f"`{name}` has changed since it was frozen: {change}", f"omk epoch freeze {name}")


def _frozen_by(manifest: Manifest) -> str:
    return str(manifest.components.harness.get("omk"))


def check_fresh(registry: Registry, name: str) -> Manifest:
    """A draft's manifest, which must follow from its files as they are now."""
    manifest, fix = registry.manifest(name), f"omk epoch freeze {name}"
    if _frozen_by(manifest) != omk_runtime.__version__:
        cause = f"`{name}` was frozen by omk {_frozen_by(manifest)}, and this is {omk_runtime.__version__}"
        raise InputError(cause, fix)
    current = replace(_current(registry, name, registry.protocol(name)), digest=manifest.digest)
    if change := next(changes(manifest, current), None):
        raise InputError(f"`{name}` has changed since it was frozen: {change}", fix)
    if manifest.protocol.repeat or manifest.protocol.hidden_split:
        return manifest
    # Other thresholds, seeds or rows, chosen after a result, make no new experiment.
    for other, old in registry.manifests().items():
        same = old.experiment == manifest.experiment and old.population.marks() & manifest.population.marks()
        if same and logs.each(registry.log(other), logs.Began):
            cause = f"`{other}` has run these targets and scorers on such rows, so this is a second look"
            fix = f"use fresh samples, or give `repeat: WHY` in {registry.of(name, 'epoch.yaml')}"
            raise InputError(cause, fix)
    return manifest


def _public(registry: Registry, name: str) -> Protocol:
    if (protocol := registry.protocol(name)).hidden_split:
        fix = "register it there with `omk org send`; a proposer then uses `omk org submit`"
        raise InputError(f"`{name}` is a hidden epoch, which only its vault can seal or run", fix)
    return protocol


def seal(registry: Registry, name: str) -> logs.Sealed:
    """Make a public draft active. Its files must be those of a commit that is merged."""
    with registry.locked(), refusing(f"epoch {name}"):
        protocol = _public(registry, name)
        if git(registry.root, "rev-parse", "--git-dir") is None:
            raise InputError("the registry is not in a git repository", "git init", place=str(registry.root))
        move(PUBLIC_EPOCH, logs.state(registry.log(name)), "active")
        manifest = check_fresh(registry, name)
        files = [registry.root / "registry.yaml", registry.of(name, "epoch.yaml")]
        files.append(frozen := registry.of(name, "manifest.json"))
        if protocol.task:
            task = confirming(registry, protocol.task)
            files += [registry.file("tasks", protocol.task), registry.path(task.suite)]
            files += [registry.file("rubrics", task.rubric)] if task.rubric else []
        files += [registry.path(protocol.suite)] if protocol.suite else []
        if protocol.claim and (gaps := claim_gaps(registry, protocol.claim)):
            raise InputError(f"coverage blocks {protocol.claim}: {'; '.join(gaps)}", "add tasks for the gaps")
        # The coverage rests on every task.
        files += [registry.file("tasks", each) for each in registry.names("tasks") if protocol.claim]
        commit, fix = git(registry.root, "rev-parse", "HEAD"), f"merge it into `{registry.settings.branch}`"
        for path in files:
            blob = git(registry.root, "rev-parse", f"HEAD:./{registry.relative(path)}")
            if blob is None or blob != git(registry.root, "hash-object", registry.relative(path)):
                raise InputError("is not committed as it stands", f"commit it, and {fix}", place=str(path))
        if (tip := registry.branch()) is None:
            cause = f"git has no branch `{registry.settings.branch}`"
            raise InputError(cause, "correct `branch`, and commit that", place=str(files[0]))
        if commit is None or not registry.merged(commit):
            raise InputError(
                "the current commit is not merged", f"{fix} (on `origin`, if any), and check that out"
            )
        if registry.as_of(tip, frozen) != registry.as_of(commit, frozen):
            cause = f"`{name}` has changed on `{registry.settings.branch}` since the current commit"
            raise InputError(cause, "check out the branch's latest commit")
        registry.append(name, event := logs.Sealed(now(), manifest.digest, commit))
    return event


def sealed(registry: Registry, name: str) -> Manifest:
    """The manifest of an epoch that has a seal, and whose files are as they were sealed."""
    manifest, seals = registry.manifest(name), logs.each(registry.log(name), logs.Sealed)
    if not seals:
        _public(registry, name)
        raise InputError(f"`{name}` is not sealed", f"merge it, then: omk epoch seal {name}")
    edit = next(changes(manifest.protocol, registry.protocol(name)), None)
    if edit or (manifest.id, manifest.digest) != (name, seals[0].digest):
        fix = "restore it from git; any change is a new epoch"
        raise InputError(f"`{name}` was edited after its seal: {edit or 'manifest.json'}", fix)
    return manifest


def close(registry: Registry, name: str, reason: str) -> None:
    with registry.locked(), refusing(f"epoch {name}"):
        registry.protocol(name)  # which refuses an unknown id
        move(PUBLIC_EPOCH, logs.state(registry.log(name)), "closed")
        registry.append(name, logs.Closed(now(), well_formed(reason)))


def diff(registry: Registry, name: str, other: str | None) -> list[str]:
    """What differs between two epochs, or between one and its files as they are now."""
    old = registry.manifest(name)
    if other:
        new = registry.manifest(other)
        protocol, frozen, one_rule = new.protocol, new.components, new.format == old.format
    else:
        protocol, one_rule = registry.protocol(name), old.format != 1
        applied = protocol if one_rule else format1.without_thresholds(protocol)
        with closing(open_suite(registry, protocol)) as suite:
            frozen = components(registry, protocol, under_protocol(suite, applied, old.population))
    if one_rule:
        found = [*changes(old.components, frozen)]
    else:
        found = [format1.OTHER_RULE, *changes(*map(format1.without_rule, (old.components, frozen)))]
    return [*found, *changes(old.protocol, protocol)]
