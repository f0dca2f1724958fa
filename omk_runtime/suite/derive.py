"""A study runs a suite with some rows left out, under stricter rules, or with another target.

A plan's policy is worked out from its design, so a plan that is patched by hand soon contradicts itself: its
metrics count units that are gone, or its levels are shared among treatments that it no longer has. Every such
change goes through `derive`, which seals the policy again.
"""

import dataclasses
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from omk_policy.release import Choices, Registration
from omk_runtime.plan.design import Design, SampleEntry
from omk_runtime.plan.targets import Target
from omk_runtime.suite.compiler import Suite, checked_policy
from omk_runtime.suite.spool import samples_digest
from omk_stats.records import fingerprint


def derive(
    suite: Suite,
    *,
    choices: Choices | None = None,
    excluded: Collection[str] = (),
    merged: Mapping[str, str] | None = None,
    targets: Mapping[str, Target] | None = None,
    registration: Registration | None = None,
    quick_try: bool = False,
) -> Suite:
    """The suite with a new plan. What is not given stays, and both share one store of samples.

    `choices` replaces its `decision` block. `excluded` names samples to leave out, and `merged` maps a
    cluster to the one that it joins. `targets` are some of its own, by name, each perhaps altered.
    Raises InputError if the choices do not fit what is left.
    """
    plan, config = suite.plan, replace(suite.config, decision=choices or suite.config.decision)
    chosen = dict(targets or plan.targets)
    design = _with_targets(_with_samples(plan.design, excluded, merged or {}), tuple(chosen))
    with suite.source.located():
        policy = replace(checked_policy(design, config, chosen), epoch=registration or plan.policy.epoch)
    if quick_try:
        policy = replace(policy, quick_try=True)
    samples = plan.samples
    if excluded:
        samples = samples_digest(fingerprint(suite.samples[each.id]) for each in design.samples)
    known = dict(zip(plan.design.targets[1:], suite.candidates, strict=True))
    candidates = tuple(
        known[name] if chosen[name] == plan.targets[name] else fingerprint([chosen[name], known[name]])
        for name in design.targets[1:]
    )
    plan = replace(plan, design=design, samples=samples, targets=chosen, policy=policy)
    return dataclasses.replace(suite, plan=plan, config=config, candidates=candidates)


def _with_samples(design: Design, excluded: Collection[str], merged: Mapping[str, str]) -> Design:
    """Each sample keeps its scheme and its slices. Those that no sample has any more are dropped."""
    kept = [each for each in design.samples if each.id not in excluded]
    schemes = {old: new for new, old in enumerate(dict.fromkeys(each.scheme for each in kept))}
    slices = {old: new for new, old in enumerate(sorted({at for each in kept for at in each.slices}))}
    samples = tuple(
        SampleEntry(
            id=each.id,
            scheme=schemes[each.scheme],
            cluster=merged.get(each.cluster, each.cluster),
            slices=tuple(slices[at] for at in each.slices),
        )
        for each in kept
    )
    return replace(
        design,
        samples=samples,
        schemes=tuple(design.schemes[at] for at in schemes),
        slices=tuple(design.slices[at] for at in slices),
    )


def _with_targets(design: Design, names: tuple[str, ...]) -> Design:
    return replace(
        design,
        targets=names,
        kinds={name: design.kinds[name] for name in names},
        streamed=tuple(name for name in names if name in design.streamed),
        side_by_side=design.side_by_side and len(names) > 1,
    )
