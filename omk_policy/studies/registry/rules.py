"""An epoch has no decision rule of its own, so that a look and a plain run are judged in the same way.

Its thresholds become ordinary keys of the suite's `decision`, and its manifest says in words what they ask.
"""

import difflib

from msgspec.structs import replace

from omk_policy.release import Choices, Conflict, Guardrail, Metric, Policy, Rule, outlook
from omk_policy.release.amounts import Key, read_change, spell, spell_change
from omk_policy.release.choices import Amount
from omk_policy.studies.registry.epochs import Protocol, Sensitivity


def tightened(choices: Choices, policy: Policy, protocol: Protocol) -> Choices:
    """The choices that `policy` was sealed from, under an epoch. Of two thresholds the stricter stands.

    Raises Conflict, with a key of the protocol.
    """
    guardrails, least_gain = dict(choices.guardrails), choices.least_gain
    for name, margin in protocol.margins.items():
        key, own = ("margins", name), guardrails.get(name, Guardrail())
        metric = _compared(policy, name, key)
        if name in choices.ignore:
            raise Conflict(key, f"the suite ignores `{name}`", "take it out of `decision.ignore`")
        stricter = _by_size(metric, key, margin, own.margin)[0]
        if metric != policy.primary or policy.primary_rule.margin:  # a gain keeps any margin
            guardrails[name] = replace(own, margin=stricter)
    if protocol.practical_effect is not None:
        if choices.non_inferiority is not None:
            cause = "the suite's `decision.non_inferiority` asks for no gain"
            raise Conflict(("practical_effect",), cause, "keep one of the two")
        least_gain = _by_size(policy.primary, ("practical_effect",), protocol.practical_effect, least_gain)[
            -1
        ]
    # Any look could give the verdict, so they share the error rate.
    return replace(
        choices, guardrails=guardrails, least_gain=least_gain, alpha=choices.alpha / protocol.sharing_looks
    )


def for_bridge(choices: Choices, policy: Policy) -> Choices:
    """A bridge measures one target's primary on every sample, and decides nothing."""
    parts = (name for name in choices.ignore if policy.metrics[name].kind == policy.primary.kind)
    return Choices(
        primary=policy.primary.name,
        ignore=tuple(parts),
        standard=choices.standard,
        missing=choices.missing,
        alpha=choices.alpha,
        seed=choices.seed,
    )


def sensitivity(policy: Policy) -> Sensitivity:
    reach = outlook(policy)
    sized = (reach, *reach.guardrails)
    return Sensitivity(
        power=reach.power,
        sd={each.metric: each.sd for each in sized},
        detectable={each.metric: each.detectable for each in sized},
        blockers=reach.blockers,
    )


def describe(protocol: Protocol, policy: Policy) -> dict[str, str]:
    """The analysis in words, for whoever reviews the manifest."""
    return {
        "estimand": _estimand(policy),
        "experimental_unit": "a sample; its trials, turns and judge calls are measurements within it",
        "analysis_unit": "a cluster of the suite" if protocol.independence else "a group of related samples",
        "blocking": "by unit, which every target answers" if policy.design == "paired" else "none",
        "multiplicity": _multiplicity(policy, protocol.sharing_looks),
    }


def _compared(policy: Policy, name: str, key: Key) -> Metric:
    if not policy.treatments:
        raise Conflict(
            key, "a margin needs a comparison", "add a treatment, or give the suite a limit instead"
        )
    if name not in policy.metrics:
        near = difflib.get_close_matches(name, list(policy.metrics), n=1)
        fix = f"did you mean `{near[0]}`?" if near else f"use one of: {', '.join(policy.metrics)}"
        raise Conflict(key, f"the suite has no metric `{name}`", fix)
    return policy.metrics[name]


def _by_size(metric: Metric, key: Key, *written: Amount | None) -> list[Amount]:
    given = [each for each in written if each is not None]
    return sorted(given, key=lambda each: read_change(each, metric, key))


def _estimand(policy: Policy) -> str:
    primary = policy.primary
    summary = "mean" if primary.quantile is None else f"{primary.quantile:g} quantile"
    words = f"the {summary} of `{primary.name}`"
    if primary.figure:
        words = f"`{primary.name}`, over all the predictions together"
    if primary.even is not None:
        words = f"the win rate `{primary.name}`, with ties as half"
    if policy.treatments:
        words += ", treatment relative to control" if primary.relative else ", treatment minus control"
    if asked := _asked(policy.primary_rule, primary):
        words += f" ({asked})"
    guardrails = [
        f"`{name}` ({_asked(rule, policy.metrics[name])})"
        for name, rule in policy.rules.items()
        if rule.role == "guardrail"
    ]
    return f"{words}; guardrails: {', '.join(guardrails) or 'none'}"


def _asked(rule: Rule, metric: Metric) -> str:
    changes = {"margin": rule.margin, "least gain": rule.least_gain}
    limits = {"at least": rule.at_least, "at most": rule.at_most}
    words = [f"{name} {spell_change(size, metric)}" for name, size in changes.items() if size is not None]
    words += [f"{name} {spell(limit, metric.unit)}" for name, limit in limits.items() if limit is not None]
    if rule.max_failures is not None:
        words.append(f"at most {rule.max_failures} failures")
    return ", ".join(words)


def _multiplicity(policy: Policy, looks: int) -> str:
    if not policy.treatments:
        return "none: one target is held to its limits, and nothing is tested"
    words = (
        f"Bonferroni, over comparisons ({policy.treatments}) and looks ({looks}): "
        f"the primary and each margin are tested one-sided at {policy.primary_rule.level:.4g}, "
        "and all must pass"
    )
    metrics = sum(rule.role == "watched" for rule in policy.rules.values())
    slices = sum(rule.role == "watched" for rule in policy.slices)
    if metrics or slices:
        words += f"; the watched metrics ({metrics}) and slices ({slices}) share {policy.alpha / 2:.4g}"
    if policy.sequential:
        words += "; a look spends each level over its interim analyses"
        words += ", and may stop as futile" if policy.futility else ", and never stops as futile"
    return words
