"""Freezing a suite into a manifest, sealing it, and saying what has changed since."""

import dataclasses
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

import omk_runtime
from omk_policy import release
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.epochs import (
    Components,
    Manifest,
    Population,
    Protocol,
    check_bridge,
    describe,
)
from omk_policy.studies.registry.lifecycle import PUBLIC_EPOCH, move
from omk_policy.studies.registry.tasks import Ceiling, Task
from omk_runtime.core.answers import Recall
from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.targets import ColumnTarget
from omk_runtime.runs.differences import first_difference
from omk_runtime.runs.forecast import forecast
from omk_runtime.studies.registry import splits
from omk_runtime.studies.registry.folder import Registry, git, now, refusing
from omk_runtime.studies.registry.tasks import capped, claim_gaps, confirming, task_suite
from omk_runtime.suite import Suite, samples_digest
from omk_runtime.suite.values import as_text
from omk_runtime.text import well_formed
from omk_stats.design import Case, Scheme
from omk_stats.records import digest, fingerprint
from omk_stats.scores import LAYERS

_EXPERIMENT = ("prompt", "targets", "assertions", "rubric", "side_by_side")


def open_suite(registry: Registry, protocol: Protocol, overrides: Sequence[str] = ()) -> Suite:
    if protocol.practical_effect is not None:
        overrides = [f"decision.gates.trivially_small_difference={protocol.practical_effect}", *overrides]
    if protocol.task and not protocol.suite:
        return task_suite(registry, registry.get("tasks", protocol.task, Task), overrides, protocol.ceiling)
    if protocol.suite and not protocol.task:
        return capped(registry.path(protocol.suite), overrides, protocol.ceiling)
    raise InputError("an epoch needs `suite` or `task`", "give exactly one of them")


def restrict(suite: Suite, protocol: Protocol, population: Population) -> Suite:
    """The suite, with the epoch's exclusions, units, looks and margins sealed into its plan."""
    design, schemes, choices = suite.plan.design, dict[Scheme, int](), suite.config.decision
    cases = tuple(
        Case(
            case.id,
            schemes.setdefault(design.schemes[case.scheme], len(schemes)),
            population.merged.get(case.cluster, case.cluster),
        )
        for case in design.cases
        if case.id not in population.excluded
    )
    design = replace(design, cases=cases, schemes=tuple(schemes))
    # Any look could give the verdict, so they share the error rate.
    policy = release.seal(replace(choices, alpha=choices.alpha / protocol.looks), design)
    policy = replace(policy, method=replace(policy.method, margins=tuple(sorted(protocol.margins.items()))))
    samples = samples_digest(fingerprint(suite.samples[case.id]) for case in cases)
    return dataclasses.replace(suite, plan=replace(suite.plan, design=design, policy=policy, samples=samples))


def components(registry: Registry, protocol: Protocol, suite: Suite) -> Components:
    """Of a restricted suite."""
    plan, design, config = suite.plan, suite.plan.design, suite.config
    data, checks, inputs = [], [], {name: list[str]() for name in plan.targets}
    for case in design.cases:
        sample = suite.samples[case.id]
        data.append(fingerprint([case.id, sample.task.input, sample.task.context]))
        compared = [sample.side_by_side] if sample.side_by_side else []
        checks.append(fingerprint([sample.expected, sample.assertions, sample.rubric, *compared]))
        for name, prints in inputs.items():
            prints.append(fingerprint([sample.task_for(name), sample.recorded.get(name)]))
    targets = {
        name: _data(each) | {"inputs": samples_digest(inputs[name])} for name, each in plan.targets.items()
    }
    for each in targets.values():
        each |= {key: digest(each[key]) for key in ("system", "tools", "mocks") if key in each}
    task = registry.get("tasks", protocol.task, Task) if protocol.task else None
    return Components(
        samples=len(design.cases),
        dataset=samples_digest(data),
        targets=targets,
        scorers={"checks": samples_digest(checks), **_data(plan.judging), "versions": plan.evaluators},
        comparisons=tuple(f"{name} against {design.targets[0]}" for name in design.targets[1:]),
        units=len({case.cluster if plan.policy.method.clusters else case.id for case in design.cases}),
        replications={"trials": design.trials, "judge_repeats": design.replicates},
        seed=plan.seed,
        policy=plan.policy,
        harness={
            "omk": omk_runtime.__version__,
            "timeout_s": config.run.timeout_s,
            "retries": config.run.retries,
        },
        # A lower price would raise the ceiling.
        prices=_data(config.prices)
        | {n: t.max_usd for n, t in config.targets.items() if t.max_usd is not None},
        task=digest(replace(task, history=())) if task else None,
        plan=plan.digest(),
    )


def derive(registry: Registry, name: str, protocol: Protocol, public: Registry | None = None) -> Manifest:
    """The manifest that the protocol and its suite give now. A vault has its splits in `public`."""
    with closing(open_suite(registry, protocol)) as whole:
        population = splits.population(public or registry, protocol, whole, private=bool(public))
        suite = restrict(whole, protocol, population)
        frozen, policy = components(registry, protocol, suite), suite.plan.policy
        _check(protocol, suite, frozen)
        cost, runs = forecast(suite, Recall()), protocol.looks + bool(protocol.bridge)
    if bridge := protocol.bridge:
        with refusing(f"epoch {name}"):
            check_bridge(bridge, sealed(registry, bridge.epoch).components, frozen)
    budget = Ceiling(*(getattr(suite.config.budget, key) for key in Ceiling.__struct_fields__)).caps()
    each_run: dict[str, Any] = budget or {"calls": cost.most_calls * (1 + suite.config.run.retries)}
    ceiling = protocol.ceiling or Ceiling(**{key: cap * runs for key, cap in each_run.items()})
    if not ceiling.caps():
        raise InputError("the ceiling is empty", "give it `calls`, `tokens` or `usd`, or remove it")
    if ceiling.calls is not None and ceiling.calls < cost.calls:
        raise InputError(f"a look takes {cost.calls} calls, over the ceiling of {ceiling.calls}", "raise it")
    words = describe(protocol, policy, len(frozen.comparisons))
    sensitivity = release.outlook(policy, suite.plan.design)
    written = [as_text(suite.source.tree.get(key)) for key in _EXPERIMENT]
    experiment = digest([written, suite.plan.targets, suite.plan.judging])
    return Manifest(name, protocol, words, population, frozen, experiment, sensitivity, cost.calls, ceiling)


def _check(protocol: Protocol, suite: Suite, frozen: Components) -> None:
    design, method = suite.plan.design, suite.plan.policy.method
    dimensions = {each.id for scheme in design.schemes for each in scheme.dimensions}
    layers = {each.layer for scheme in design.schemes for each in scheme.criteria} & {*LAYERS}
    known = layers | (dimensions - {*LAYERS}) | ({"judge"} if dimensions else set())
    for name in protocol.margins.keys() - known:
        raise InputError(f"`margins` names `{name}`, which is no dimension or layer", suggest(name, known))
    if protocol.margins and not (frozen.comparisons and method.design == "paired"):
        raise InputError(
            "`margins` needs a paired comparison", "add a treatment, with `decision.design: paired`"
        )
    if frozen.units > len({case.cluster for case in design.cases}):
        cause = "pseudoreplication: the reference standard counts related samples as independent units"
        raise InputError(cause, "set `decision.standard: guarded`")
    recorded = [name for name, target in suite.plan.targets.items() if isinstance(target, ColumnTarget)]
    if recorded and not protocol.recorded_outputs:
        raise InputError(
            f"the outputs of `{recorded[0]}` exist before the seal, and any that were seen confirm nothing",
            'use live targets, or say why they count: --set recorded_outputs="Nobody has scored them yet"',
        )


def freeze(registry: Registry, name: str, protocol: Protocol | None = None) -> Manifest:
    """Write a draft's manifest and, if given, its protocol."""
    registry.writable()
    if log := registry.log(name):
        raise InputError(f"`{name}` is {logs.state(log)}, and cannot change", "freeze a new epoch")
    if protocol and name in registry.names("epochs"):
        raise InputError(
            f"`{name}` exists", f"edit {registry.of(name, 'epoch.yaml')}, and freeze it with no flags"
        )
    manifest = derive(registry, name, protocol or registry.protocol(name))
    if manifest.protocol.claim:  # a misspelt one should not wait for the seal
        claim_gaps(registry, manifest.protocol.claim)
    if protocol:
        registry.write(registry.of(name, "epoch.yaml"), protocol)
    registry.write(registry.of(name, "manifest.json"), manifest)
    return manifest


def check_fresh(registry: Registry, name: str) -> Manifest:
    """A draft's manifest, which must follow from its files as they are now."""
    manifest = registry.manifest(name)
    if change := next(changes(manifest, derive(registry, name, registry.protocol(name))), None):
        raise InputError(f"`{name}` has changed since it was frozen: {change}", f"omk epoch freeze {name}")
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
        registry.append(name, event := logs.Sealed(now(), manifest.digest(), commit))
    return event


def sealed(registry: Registry, name: str) -> Manifest:
    """The manifest of an epoch that has a seal, and whose files are as they were sealed."""
    manifest, seals = registry.manifest(name), logs.each(registry.log(name), logs.Sealed)
    if not seals:
        _public(registry, name)
        raise InputError(f"`{name}` is not sealed", f"merge it, then: omk epoch seal {name}")
    edit = next(changes(manifest.protocol, registry.protocol(name)), None)
    if edit or (manifest.id, manifest.digest()) != (name, seals[0].digest):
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
        protocol, frozen = new.protocol, new.components
    else:
        with closing(open_suite(registry, protocol := registry.protocol(name))) as suite:
            frozen = components(registry, protocol, restrict(suite, protocol, old.population))
    return [*changes(old.components, frozen), *changes(old.protocol, protocol)]


def changes(old: msgspec.Struct, new: msgspec.Struct) -> Iterator[str]:
    """A line for each part that differs. The plan's digest is named only if nothing else explains it."""
    before, after, any_found = _parts(old), _parts(new), False
    for key in before | after:
        found = first_difference({key: before.get(key)}, {key: after.get(key)})
        if found and not (key == "plan" and any_found):
            any_found = True
            yield f"{found.path}: {reprlib.repr(found.old)} -> {reprlib.repr(found.new)}"


def _parts(record: msgspec.Struct) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for name, value in _data(asdict(record)).items():
        parts |= {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {name: value}
    return parts


def _data(value: object) -> Any:
    """As it will be read back from a manifest."""
    return msgspec.json.decode(msgspec.json.encode(value))
