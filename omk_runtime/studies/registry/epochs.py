"""An epoch binds its author only if it cannot change after a result. So it is frozen, merged, then sealed."""

from contextlib import closing

from msgspec.structs import replace

import omk_runtime
from omk_policy.studies import events
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.epochs import Manifest, Protocol, check_bridge
from omk_policy.studies.registry.lifecycle import PUBLIC_EPOCH, move
from omk_runtime.errors import InputError, suggest
from omk_runtime.studies import format1
from omk_runtime.studies.registry.folder import Registry, git, now, refusing
from omk_runtime.studies.registry.freezing import changes, components, manifest_of, open_suite, under_protocol
from omk_runtime.studies.registry.holdouts import dataset_path
from omk_runtime.studies.registry.tasks import claim_gaps, confirming
from omk_runtime.text import well_formed


def freeze(registry: Registry, name: str, protocol: Protocol | None = None) -> Manifest:
    """Write a draft's manifest and, if given, its protocol."""
    registry.writable()
    if (state := logs.state(registry.log(name))) != "draft":
        raise InputError(f"`{name}` is {state}, and cannot change", "freeze a new epoch")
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
    _check_keys(registry, name, protocol)
    manifest = manifest_of(registry, name, protocol)
    if bridge := protocol.bridge:
        with refusing(f"epoch {name}"):
            check_bridge(bridge, sealed(registry, bridge.epoch), manifest)
    return manifest


def _check_keys(registry: Registry, name: str, protocol: Protocol) -> None:
    """A key that could have no effect would promise a reviewer what nothing keeps."""
    place = f"epoch {name}"
    if protocol.disclosures and not protocol.hidden_split:
        raise InputError(
            "only a vault counts `disclosures`", "remove it, or give a `hidden_split`", place=place
        )
    if protocol.bridge and protocol.hidden_split:
        raise InputError("a vault runs no `bridge`", "bridge between two public epochs", place=place)
    if old := protocol.replaces:
        if old not in registry.names("epochs"):
            raise InputError(
                f"`replaces` names no epoch: `{old}`", suggest(old, registry.names("epochs")), place=place
            )
        if not registry.history(old) and logs.state(registry.log(old)) != "closed":
            raise InputError(
                f"it replaces `{old}`, which is still open", f"omk epoch close {old}", place=place
            )


def check_draft(registry: Registry, name: str) -> None:
    """A hidden epoch that omk 0.1.0's vault sealed is still a draft here, and freezing again would undo that.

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
        if same and events.each(registry.log(other), logs.Began):
            cause = f"`{other}` has run these targets and scorers on such rows, so this is a second look"
            fix = f"use fresh samples, or give `repeat: WHY` in {registry.of(name, 'epoch.yaml')}"
            raise InputError(cause, fix)
    return manifest


def public(registry: Registry, name: str) -> Protocol:
    if (protocol := registry.protocol(name)).hidden_split:
        fix = "register it there with `omk org send`; a proposer then uses `omk org submit`"
        raise InputError(f"`{name}` is a hidden epoch, which only its vault can seal or run", fix)
    return protocol


def review(registry: Registry, name: str) -> logs.Reviewed:
    """Record that whoever git says this is has read the draft."""
    with registry.locked(), refusing(f"epoch {name}"):
        public(registry, name)
        move(PUBLIC_EPOCH, logs.state(registry.log(name)), "active")
        identity = git(registry.root, "var", "GIT_AUTHOR_IDENT") or ""
        by = identity.partition("<")[2].partition(">")[0].lower()
        if by not in _reviewers(registry, name):
            cause = f"`{by}` is not one of the registry's `reviewers`, or wrote this draft"
            raise InputError(cause, "have a second person review it, once it is committed")
        registry.append(name, event := logs.Reviewed(now(), by, check_fresh(registry, name).digest))
    return event


def _reviewers(registry: Registry, name: str) -> set[str]:
    """Those who committed no version of the draft. There are none until it is committed."""
    authors = (
        (git(registry.root, "log", "--format=%ae", "--", f"epochs/{name}/manifest.json") or "")
        .lower()
        .split()
    )
    return {each.lower() for each in registry.settings.reviewers} - {*authors} if authors else set()


def seal(registry: Registry, name: str) -> logs.Sealed:
    """Make a public draft active. Its files must be those of a commit that is merged."""
    with registry.locked(), refusing(f"epoch {name}"):
        protocol = public(registry, name)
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
        with closing(open_suite(registry, protocol)) as suite:
            files.append(dataset_path(suite))
        if registry.settings.reviewers:
            reviews = events.each(registry.log(name), logs.Reviewed, digest=manifest.digest)
            if not {each.by for each in reviews} & _reviewers(registry, name):
                fix = f"have one of them, who did not commit it, run: omk epoch review {name}"
                raise InputError(
                    f"none of the registry's `reviewers` has accepted `{name}` as it stands", fix
                )
            files.append(registry.of(name, "log.jsonl"))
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


def seal_hidden(registry: Registry, name: str, digest: str, commit: str) -> None:
    """Tell the public log that a vault has sealed the epoch, so that its manifest is fixed here too."""
    with registry.locked():
        if logs.state(registry.log(name)) == "draft":
            registry.append(name, logs.Sealed(now(), digest, commit))


def sealed(registry: Registry, name: str) -> Manifest:
    """The manifest of an epoch that has a seal, and whose files are as they were sealed."""
    manifest, seals = registry.manifest(name), events.each(registry.log(name), logs.Sealed)
    if not seals:
        public(registry, name)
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
