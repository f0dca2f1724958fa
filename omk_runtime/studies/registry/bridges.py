"""A new model or judge moves every score, so the figures of two epochs are not on one scale.

A bridge runs one target that both have on the same samples, and measures how far its primary moved.
"""

import numpy as np

from omk_policy.release import classes
from omk_policy.release.estimates import NOISE, swing_of
from omk_policy.release.values import Values
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.epochs import Manifest
from omk_runtime.analysis.metric_values import MetricValues
from omk_runtime.errors import InputError
from omk_runtime.metrics import Measurer
from omk_runtime.store.folder import find_run
from omk_runtime.store.runfile import RunFile
from omk_runtime.studies.registry.folder import Registry, refusing
from omk_stats import estimators
from omk_stats.estimate import Estimate, critical_value, estimate_of


def earlier_look(registry: Registry, manifest: Manifest, given: str | None) -> str:
    """The run that a bridge starts from: the earlier epoch's last look with a verdict."""
    if (bridge := manifest.protocol.bridge) is None:
        raise InputError(f"`{manifest.id}` preregistered no bridge", "freeze a new epoch with `bridge`")
    with refusing(f"epoch {manifest.id}"):
        look = logs.claims(registry.manifest(bridge.epoch), registry.log(bridge.epoch))
    logged = look.rated or look.run
    with RunFile.open(path := find_run(given or logged)) as file:
        if (conclusion := file.conclusion()) is None or conclusion.digest != look.result:
            raise InputError(f"this is not the look that `{bridge.epoch}` logged", f"name run {logged}")
    return str(path)


def shift(old: RunFile, new: RunFile) -> Estimate | None:
    """The bridged target's primary in `new` minus that in `old`, over the samples that both observed."""
    policy, (target,) = new.plan.policy, new.plan.design.targets
    before, after = (_values(run, target, policy.primary.name) for run in (old, new))
    _, earlier, later = np.intersect1d(before.samples, after.samples, return_indices=True)
    if not len(later):
        return None
    if policy.primary.figure:
        if old.plan.policy.metrics[policy.primary.name].classes != policy.primary.classes:
            return None
        before, after = before.only(earlier), after.only(later)
        test = classes.change_test(policy.primary, before, before.seen, after, after.seen)
    else:
        changes = np.round(after.seen[later] - before.seen[earlier], NOISE)
        swing = swing_of(policy.primary, changes, whole_range=False)
        test = estimators.mean(changes, after.clusters[later], None if swing is None else (-swing, swing))
    return estimate_of(test, critical_value(policy.alpha / 2))


def _values(run: RunFile, target: str, metric: str) -> Values:
    design, policy = run.plan.design, run.plan.policy
    measurer, columns = Measurer(design, policy), MetricValues(design, policy)
    positions = {each.id: at for at, each in enumerate(design.samples)}
    for graded in (each.graded for each in run.graded() if each.graded.target == target):
        at = positions[graded.sample]
        scored = measurer.score(graded, design.samples[at].scheme)
        output = at * design.trials + graded.trial
        columns.add(target, output, measurer.values(scored), measurer.predictions(scored))
    return columns.of(policy.metrics[metric])[target].observed()
