"""An epoch's append-only log, and what may be added to it."""

import math
from collections.abc import Sequence
from typing import Literal

from omk_policy.release import Metric, Verdict
from omk_policy.studies.events import Entry, each
from omk_policy.studies.registry.epochs import Manifest, Role
from omk_policy.studies.registry.lifecycle import Refused
from omk_stats.estimate import Estimate


class LogEntry(Entry, frozen=True):
    at: str


class Reviewed(LogEntry, frozen=True, tag="reviewed"):
    by: str  # the reviewer's email address in git
    digest: str  # of the manifest that was read


class Sealed(LogEntry, frozen=True, tag="sealed"):
    digest: str
    commit: str  # empty if it needed none
    absent: tuple[str, ...] = ()  # the protections that it went without


class Began(LogEntry, frozen=True, tag="began"):
    """Written before a run's first call, and again for each resume. Until it ends, it holds `reserved`."""

    run: str
    role: Role
    reserved: dict[str, float]


class Ended(LogEntry, frozen=True, tag="ended"):
    run: str
    spent: dict[str, float]  # with all its resumes
    verdict: Verdict | None = None
    result: str | None = None
    metric: str | None = None  # the primary, which `scores` and `shift` are of
    scores: dict[str, Estimate] = {}  # by target
    readings: dict[str, int] = {}  # by outcome
    shift: Estimate | None = None  # that a bridge run found
    rated: str | None = None  # the run that added human ratings to this one, and has the verdict
    failed_controls: tuple[str, ...] | None = None  # of a task: those on which a treatment did worse
    misfits: dict[str, int] = {}  # of a task, by target: the outputs that do not fit its `output_schema`
    kept: bool = False  # its file is in the epoch's folder
    returned: bool = False  # it told nothing of a treatment, so its holdout has the look again


class Closed(LogEntry, frozen=True, tag="closed"):
    reason: str
    incident: str | None = None  # which invalidates every claim of the epoch


Event = Reviewed | Sealed | Began | Ended | Closed
Log = Sequence[Event]


def state(log: Log) -> Literal["draft", "active", "closed"]:
    return "closed" if each(log, Closed) else "active" if each(log, Sealed) else "draft"


def invalidated(log: Log) -> str | None:
    return next((event.incident for event in each(log, Closed) if event.incident), None)


def runs(log: Log, role: Role) -> dict[str, Ended | None]:
    """Each run of that role, oldest first, and how it last ended."""
    ends = {event.run: event for event in each(log, Ended)}
    return {event.run: ends.get(event.run) for event in each(log, Began) if event.role == role}


def overdrawn(manifest: Manifest, log: Log) -> bool:
    """Whether clones that did not know of each other took more looks than the error rate allows for."""
    return len(runs(log, "confirmatory")) > manifest.protocol.looks


def committed(log: Log, name: str, but: str = "") -> float:
    """What the runs have spent of `name`, or may still spend."""
    last = {event.run: event for event in log if isinstance(event, Began | Ended) and event.run != but}
    return sum((e.spent if isinstance(e, Ended) else e.reserved).get(name, 0) for e in last.values())


def admit(manifest: Manifest, log: Log, role: Role, resumed: str = "") -> dict[str, float]:
    """What a new or resumed run may spend in all. Raises Refused if it may not begin."""
    if state(log) != "active":
        raise Refused("the epoch is closed", "freeze a new epoch")
    taken, allowed = runs(log, role), {"confirmatory": manifest.protocol.looks, "bridge": 1}.get(role)
    if resumed and resumed not in taken:
        raise Refused(f"the epoch's log has no run {resumed}", f"start one: omk run --epoch {manifest.id}")
    if (end := taken.get(resumed)) and end.rated:
        raise Refused("this look has its ratings, and is over", f"omk show {end.rated}")
    if not resumed and allowed and len(taken) >= allowed:
        cause = f"every {role} look is taken ({len(taken)} of {allowed}), and another is optional stopping"
        last = [*taken][-1]
        raise Refused(cause, f"see the last with `omk show {last}`, or finish it with `omk resume {last}`")
    caps = manifest.ceiling.caps()
    left = {name: max(round(cap - committed(log, name, resumed), 9), 0) for name, cap in caps.items()}
    if role != "confirmatory" and "calls" in left:  # it may not spend what the untaken looks need
        untaken = manifest.protocol.looks - len(runs(log, "confirmatory"))
        left["calls"] = max(left["calls"] - untaken * manifest.calls, 0)
    if not resumed and role == "confirmatory" and manifest.calls:
        for name, amount in left.items():
            if amount < manifest.calls if name == "calls" else not amount:
                cause = f"the ceiling of {caps[name]:g} {name} leaves {amount:g}, too little for a look"
                raise Refused(cause, "a run holds its share until it ends: wait for it, or resume it")
    return left


def waiting(log: Log, run: str, result: str) -> Ended:
    """The look that `run` is, if it may take human ratings. Raises Refused if not."""
    if state(log) != "active":
        raise Refused("the epoch is closed", "freeze a new epoch")
    for end in filter(None, runs(log, "confirmatory").values()):
        if end.rated and run in (end.run, end.rated):
            raise Refused("this look has its ratings, and takes no others", f"omk show {end.rated}")
        if (end.run, end.result) == (run, result):
            return end
    raise Refused(f"the epoch's log has no look that ended as {run} did", "name the run that it logged")


def claims(manifest: Manifest, log: Log) -> Ended:
    """The last look that reached a verdict, if its claims stand."""
    name = manifest.id
    if overdrawn(manifest, log):
        raise Refused(f"`{name}` is overdrawn, so none of its looks confirms", "freeze a new epoch")
    if incident := invalidated(log):
        raise Refused(f"the claims of `{name}` are invalid since {incident}", "use its replacement")
    decided = [end for end in runs(log, "confirmatory").values() if end and end.verdict]
    if not decided:
        raise Refused(f"`{name}` has no confirmatory verdict", f"omk run --epoch {name}")
    return decided[-1]


def shift(old: str, new: Manifest, log: Log) -> Estimate:
    """What to subtract from a score of `new` to put it on the scale of `old`."""
    if not new.protocol.bridge or new.protocol.bridge.epoch != old:
        fix = f"freeze a new epoch with `bridge: {{epoch: {old}, target: NAME}}`"
        raise Refused(f"`{new.id}` preregistered no bridge from `{old}`, so their scores do not compare", fix)
    for end in runs(log, "bridge").values():
        if end and end.shift:
            return end.shift
    raise Refused(f"the bridge from `{old}` has no result", f"omk epoch bridge {new.id}, or resume its run")


def unshifted(score: Estimate, by: Estimate, metric: Metric) -> Estimate:
    """A score minus a shift, within the metric's range. Its bounds hold whenever those of both terms do."""

    def less(one: float | None, other: float | None) -> float | None:
        if one is None or other is None:
            return None
        least, most = metric.range or (-math.inf, math.inf)
        return round(min(max(one - other, least), most), 6)

    return Estimate(less(score.value, by.value), less(score.low, by.high), less(score.high, by.low))
