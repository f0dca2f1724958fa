"""A rule in the user's words: what it asks before a run, and how it came out after one."""

import math
from collections.abc import Iterable, Iterator

from omk_policy.release import Metric, Policy, Rule, checks
from omk_policy.release.amounts import spell
from omk_policy.release.results import Change, Measured
from omk_policy.release.rules import FEWEST_TESTED
from omk_runtime.report import figures
from omk_stats.estimate import Tail


def label(metric: Metric) -> str:
    """With the one assertion or dimension that it stands for, if that has a name of its own."""
    alone = len(metric.parts) == 1 and metric.kind != "composite"
    return f"{metric.name} ({metric.parts[0]})" if alone else metric.name


def limits(rule: Rule, metric: Metric) -> str:
    asked = [f"at least {spell(rule.at_least, metric.unit)}"] if rule.at_least is not None else []
    if rule.at_most is not None:
        asked.append(f"at most {spell(rule.at_most, metric.unit)}")
    if rule.max_failures is not None:
        asked.append(
            f"at most {figures.count(rule.max_failures, 'failure')}"
            if rule.max_failures
            else "no failure allowed"
        )
    return " and ".join(asked)


def demand(rule: Rule, metric: Metric, policy: Policy) -> str:
    """What a primary, a guardrail or a gate asks."""
    asked = []
    if policy.treatments and rule.margin:
        asked.append(f"no worse by more than {figures.bar(metric, rule.margin)}")
    elif policy.treatments and rule.least_gain:
        asked.append(f"better by at least {figures.bar(metric, rule.least_gain)}")
    elif policy.treatments and rule.role == "primary":
        asked.append("better")
    if rule.has_limit:
        asked.append(limits(rule, metric))
    return ", and ".join(asked)


def describe_rules(policy: Policy) -> Iterator[tuple[str, str]]:
    """A heading and a line for each role that some metric has."""
    listed = [rule for rule in (*policy.rules.values(), *policy.gates) if not rule.same_as]
    for rule in listed:
        metric = policy.metrics[rule.metric]
        if rule.role not in ("watched", "shown") or rule.has_limit:
            parts = f" (of {figures.joined(metric.parts)})" if len(metric.parts) > 1 else ""
            heading = "Limit" if rule.role == "watched" else rule.role.title()
            yield heading, f"{label(metric)}{parts}: {demand(rule, metric, policy) or 'no limit'}"
    watched = [rule.metric for rule in listed if rule.role == "watched" and policy.treatments]
    shown = [rule.metric for rule in listed if rule.role == "shown"]
    if watched:
        yield "Watched", figures.joined(watched, most=20)
    slices = [rule.slice for rule in policy.slices if rule.slice]
    if columns := dict.fromkeys(each.column for each in slices if not each.is_class):
        yield "Slices", f"{policy.primary.name} for each value of {figures.joined(columns)}"
    for name in dict.fromkeys(each.column for each in slices if each.is_class):
        sizes = [each.units for each in slices if each.is_class and each.column == name]
        few = sum(size < FEWEST_TESTED for size in sizes)
        untested = (
            f"; {few:,} of them, with under {FEWEST_TESTED} {unit(policy)}s, cannot be tested" if few else ""
        )
        yield "Classes", f"the recall of each of {len(sizes):,} classes of {name} is watched{untested}"
    if shown:
        yield "Shown", figures.joined(shown, most=20)


def bars(rule: Rule, metric: Metric) -> list[float]:
    """The changes, besides 0, that the rule holds an interval against."""
    gains = [-rule.margin] if rule.margin else [rule.least_gain] if rule.least_gain else []
    return [metric.sign * each for each in gains]


def every_rule(name: str, policy: Policy) -> list[Rule]:
    """A metric's own rule, and then its gates."""
    return [policy.rules[name], *(gate for gate in policy.gates if gate.metric == name)]


def limit_bars(asked: Iterable[Rule]) -> list[float | None]:
    return [bar for rule in asked for bar in (rule.at_least, rule.at_most)]


def least_gain(name: str, policy: Policy) -> float:
    return max(each.least_gain or 0 for each in every_rule(name, policy))


def unit(policy: Policy) -> str:
    """The user's word for what is counted as independent."""
    return "cluster" if policy.units < policy.samples else "sample"


def direction(metric: Metric, change: Change, tail: Tail | None = None) -> int:
    """1 if it is shown to be better, -1 if worse, and else 0. The RFC reads its tail instead."""
    if tail:
        return 0 if tail.status != "significant" else -1 if (change.estimate or 0) < 0 else 1
    return checks.rose(metric, change) - checks.fell(metric, change)


def limit_outcome(rule: Rule, metric: Metric, own: Measured, *, final: bool = True) -> str:
    if not rule.has_limit:
        return ""
    state = checks.limits(rule, own, final=final)
    if state == "hold":
        return f"{limits(rule, metric)}: {'holds' if final else 'not checked'}"
    return f"{limits(rule, metric)}: {state}"


def outcome(rule: Rule, metric: Metric, change: Change, tail: Tail | None = None) -> str:
    """What the interval shows. No alarm is no proof, so it then says how much is still possible."""
    if change.estimate is None:
        return "not compared"
    if change.role == "shown":
        return "too few to test" if rule.slice else ""
    moved, margin = direction(metric, change, tail), figures.bar(metric, rule.margin or 0)
    least, _ = checks.gains(metric, (change.low, change.high))
    holds = rule.margin and checks.clears(rule, metric, (change.low, change.high))
    if moved > 0:
        return "better"
    if moved < 0 and holds:
        return f"worse, but within {margin}"
    if moved < 0:
        doubtful = change.role == "watched" and not checks.watched_and_fell(rule, metric, change)
        return f"worse, but perhaps within {margin}" if doubtful else "worse"
    if rule.must_be_shown and rule.margin:
        return f"within {margin}" if holds else f"not shown to be within {margin}"
    if change.role == "watched" and least > -math.inf:
        return f"at most {figures.size(metric, least)} worse"
    return "no change shown" if rule.role == "primary" else ""
