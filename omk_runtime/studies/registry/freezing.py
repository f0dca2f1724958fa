"""A look confirms only what was fixed before it, so all that can cause its result goes into a manifest."""

import reprlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

import omk_runtime
from omk_policy.release import Conflict
from omk_policy.studies.registry import rules
from omk_policy.studies.registry.epochs import FORMAT, Components, Manifest, Population, Protocol
from omk_policy.studies.registry.tasks import Ceiling, RegisteredTask
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.errors import InputError
from omk_runtime.plan.targets import ColumnTarget
from omk_runtime.runs.differences import first_difference
from omk_runtime.runs.forecast import forecast
from omk_runtime.studies.registry import schemas, splits
from omk_runtime.studies.registry.folder import Registry
from omk_runtime.studies.registry.tasks import capped, task_suite
from omk_runtime.suite import Suite, samples_digest
from omk_runtime.suite.derive import derive
from omk_runtime.suite.values import as_text
from omk_stats.records import digest, fingerprint

_EXPERIMENT = ("prompt", "targets", "assertions", "rubric", "side_by_side")


def open_suite(registry: Registry, protocol: Protocol, overrides: Sequence[str] = ()) -> Suite:
    overrides = [*protocol.overrides, *overrides]
    if protocol.task and not protocol.suite:
        return task_suite(
            registry, registry.get("tasks", protocol.task, RegisteredTask), overrides, protocol.ceiling
        )
    if protocol.suite and not protocol.task:
        return capped(registry.path(protocol.suite), overrides, protocol.ceiling)
    raise InputError("an epoch needs `suite` or `task`", "give exactly one of them")


def under_protocol(suite: Suite, protocol: Protocol, population: Population) -> Suite:
    """The suite, with the epoch's exclusions, units, looks and thresholds sealed into its plan."""
    try:
        choices = rules.tightened(suite.config.decision, suite.plan.policy, protocol)
    except Conflict as error:
        place = f"the epoch's `{'.'.join(map(str, error.key))}`"
        raise InputError(error.cause, error.fix, place=place) from None
    suite = derive(suite, choices=choices, excluded=population.excluded, merged=population.merged)
    return suite if protocol.candidate is None else with_candidate(suite, protocol.candidate)


def with_candidate(suite: Suite, text: str) -> Suite:
    """The text becomes the treatment's system prompt, past all that reads templates, paths or options."""
    name = suite.plan.design.targets[-1]
    return derive(suite, targets=suite.plan.targets | {name: replace(suite.plan.targets[name], system=text)})


def components(registry: Registry, protocol: Protocol, suite: Suite) -> Components:
    """Of a suite as `under_protocol` gives it."""
    plan, design, config = suite.plan, suite.plan.design, suite.config
    data, checks, inputs = [], [], {name: list[str]() for name in plan.targets}
    for entry in design.samples:
        sample = suite.samples[entry.id]
        data.append(fingerprint([entry.id, sample.task.input, sample.task.context]))
        compared = [each for each in (sample.side_by_side, sample.answers) if each]
        checks.append(fingerprint([sample.expected, sample.assertions, sample.rubric, *compared]))
        for name, prints in inputs.items():
            passages = [sample.retrieved[name]] if name in sample.retrieved else []
            prints.append(fingerprint([sample.task_for(name), sample.recorded.get(name), *passages]))
    targets = {
        name: _data(each) | {"inputs": samples_digest(inputs[name])} for name, each in plan.targets.items()
    }
    for each in targets.values():
        each |= {key: digest(each[key]) for key in ("system", "tools", "mocks") if key in each}
    task = registry.get("tasks", protocol.task, RegisteredTask) if protocol.task else None
    return Components(
        samples=len(design.samples),
        dataset=samples_digest(data),
        targets=targets,
        scorers={"checks": samples_digest(checks), **_data(plan.judging), "versions": plan.evaluators},
        comparisons=tuple(f"{name} against {design.targets[0]}" for name in design.targets[1:]),
        units=plan.policy.units,
        replications={"trials": design.trials, "judge_repeats": design.repeats},
        seed=plan.seed,
        policy=_data(plan.policy),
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


def manifest_of(
    registry: Registry,
    name: str,
    protocol: Protocol,
    public: Registry | None = None,
    overrides: Sequence[str] = (),
) -> Manifest:
    """The manifest that the protocol and its suite give now. A vault has its splits in `public`."""
    with closing(open_suite(registry, protocol, overrides)) as whole:
        population = splits.population(public or registry, protocol, whole, private=bool(public))
        suite = under_protocol(whole, protocol, population)
        _check(protocol, suite)
        if protocol.task:
            task = registry.get("tasks", protocol.task, RegisteredTask)
            schemas.check(task, whole, str(registry.file("tasks", protocol.task)))
        frozen, cost = components(registry, protocol, suite), forecast(suite, StoredAnswers())
    policy = suite.plan.policy
    return Manifest(
        format=FORMAT,
        id=name,
        protocol=protocol,
        primary=policy.primary,
        analysis=rules.describe(protocol, policy),
        population=population,
        components=frozen,
        experiment=_experiment(suite),
        sensitivity=rules.sensitivity(policy),
        calls=cost.calls,
        ceiling=_ceiling(protocol, suite, cost.calls, cost.most_calls),
    )


def changes(old: msgspec.Struct, new: msgspec.Struct) -> Iterator[str]:
    """A line for each part that differs. The plan's digest is named only if nothing else explains it."""
    before, after, any_found = _parts(old), _parts(new), False
    for key in before | after:
        found = first_difference({key: before.get(key)}, {key: after.get(key)})
        if found and not (key == "plan" and any_found):
            any_found = True
            yield f"{found.path}: {reprlib.repr(found.old)} -> {reprlib.repr(found.new)}"


def _check(protocol: Protocol, suite: Suite) -> None:
    if suite.plan.policy.units > len({each.cluster for each in suite.plan.design.samples}):
        cause = "pseudoreplication: the reference standard counts related samples as independent units"
        raise InputError(cause, "set `decision.standard: guarded`")
    recorded = [name for name, target in suite.plan.targets.items() if isinstance(target, ColumnTarget)]
    if recorded and not protocol.recorded_outputs:
        raise InputError(
            f"the outputs of `{recorded[0]}` exist before the seal, and any that were seen confirm nothing",
            'use live targets, or say why they count: --set recorded_outputs="Nobody has scored them yet"',
        )


def _experiment(suite: Suite) -> str:
    """Naming an assertion changes what decides, and not what is measured, so it makes no new experiment."""
    written = {key: suite.source.tree.get(key) for key in _EXPERIMENT}
    if assertions := written["assertions"]:
        written["assertions"] = [{key: each[key] for key in each if key != "name"} for each in assertions]
    if metrics := suite.source.tree.get("metrics"):  # which omk 0.1.0's digests have no place for
        written["metrics"] = list(metrics.values())
    return digest([[as_text(each) for each in written.values()], suite.plan.targets, suite.plan.judging])


def _ceiling(protocol: Protocol, suite: Suite, calls: int, most_calls: int) -> Ceiling:
    """By default, enough for each look and for the bridge."""
    if protocol.holdout:  # a look that its budget cut short must be able to go on
        return Ceiling()
    budget = Ceiling(*(getattr(suite.config.budget, key) for key in Ceiling.__struct_fields__)).caps()
    each_run: dict[str, Any] = budget or {"calls": most_calls * (1 + suite.config.run.retries)}
    runs = protocol.looks + bool(protocol.bridge)
    ceiling = protocol.ceiling or Ceiling(**{key: cap * runs for key, cap in each_run.items()})
    if not ceiling.caps():
        raise InputError("the ceiling is empty", "give it `calls`, `tokens` or `usd`, or remove it")
    if ceiling.calls is not None and ceiling.calls < calls:
        raise InputError(f"a look takes {calls} calls, over the ceiling of {ceiling.calls}", "raise it")
    return ceiling


def _parts(record: msgspec.Struct) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for name, value in _data(asdict(record)).items():
        parts |= {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {name: value}
    return parts


def _data(value: object) -> Any:
    """As it will be read back from a manifest."""
    return msgspec.json.decode(msgspec.json.encode(value))
