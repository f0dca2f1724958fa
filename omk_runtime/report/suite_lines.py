"""Advice to change a suite is only useful if it can be pasted, so this writes it as one line of YAML."""

import json
import re

from omk_policy.release import Metric, Policy, Rule
from omk_policy.release.amounts import spell, spell_change

_PLAIN = re.compile(r"(?!(?:true|false|null)$)[a-z][\w.-]*", re.IGNORECASE | re.ASCII)


class Amount(str):
    """It is written bare, where a name that looks like a number would be quoted."""


def decision(**keys: object) -> str:
    return f"decision: {_flow(keys)}"


def new_primary(name: str, margin: float, policy: Policy) -> str:
    """It keeps the suite's guardrails, guards the old primary, and drops what was asked of that alone."""
    old = policy.primary_rule
    kept = [rule for rule in policy.rules.values() if rule.role == "guardrail"]
    guardrails = {old.metric: _guardrail(old, policy.primary, margin)}
    guardrails |= {each.metric: _guardrail(each, policy.metrics[each.metric], each.margin) for each in kept}
    dropped = {"non_inferiority": old.margin, "least_gain": old.least_gain, "power": policy.power}
    return decision(primary=name, guardrails=guardrails, **{key: None for key in dropped if dropped[key]})


def _guardrail(rule: Rule, metric: Metric, margin: float | None) -> dict[str, object]:
    written: dict[str, object] = {"margin": Amount(spell_change(margin, metric))} if margin else {}
    for key, limit in ("at_least", rule.at_least), ("at_most", rule.at_most):
        if limit is not None:
            written[key] = Amount(spell(limit, metric.unit))
    return written if rule.max_failures is None else written | {"max_failures": rule.max_failures}


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str) and (isinstance(value, Amount) or _PLAIN.fullmatch(value)):
        return value
    return json.dumps(value, ensure_ascii=False).replace("`", r"\u0060")  # a backtick would end the line
