"""No single score can say whether to ship, so each metric is given a role.

The primary must be shown to gain, and each guardrail must be shown to hold. A watched metric must not be
shown to fall. A shown metric decides nothing.
"""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from omk_policy.release.amounts import Key, read_change, read_limit, spell
from omk_policy.release.choices import Choices, Conflict, Guardrail
from omk_policy.release.metrics import Metric, Slice
from omk_stats.records import Record

Role = Literal["primary", "guardrail", "watched", "shown", "gate"]
Metrics = Mapping[str, Metric]

FEWEST_TESTED = 10  # units of a slice, or of a metric that only some samples have


class Rule(Record, frozen=True):
    """What a verdict asks of one metric. Amounts are in its units, and a margin is never negative."""

    metric: str
    role: Role
    level: float = 0.0  # one-sided, for each end of its interval
    margin: float | None = None  # how much worse than the control it may be
    least_gain: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    max_failures: int | None = None
    same_as: str | None = None  # the rule that already reads these very readings
    ignored: bool = False
    slice: Slice | None = None

    @property
    def has_limit(self) -> bool:
        return (self.at_least, self.at_most, self.max_failures) != (None, None, None)

    @property
    def must_be_shown(self) -> bool:
        """Whether its interval has a bar to clear."""
        return self.role == "primary" or (self.role == "guardrail" and self.margin is not None)


def primary_of(choices: Choices, metrics: Metrics) -> Metric:
    if choices.primary is not None:
        return _named(choices.primary, metrics, ("primary",))
    ranked = [each for each in metrics.values() if each.rank is not None and each.name not in choices.ignore]
    if not ranked:
        raise Conflict(("ignore",), "this leaves no metric to decide on", "ignore fewer, or name a `primary`")
    return min(ranked, key=lambda each: each.rank or 0)


def assign(choices: Choices, metrics: Metrics, primary: Metric, watched: Sequence[str]) -> dict[str, Rule]:
    """A rule for each metric, with the primary first, and with no level yet."""
    written = {primary.name: _primary_rule(choices, primary)}
    for name, guardrail in choices.guardrails.items():
        rule = _guardrail_rule(guardrail, _named(name, metrics, ("guardrails", name)))
        written[name] = _merged(written[name], rule) if name in written else rule
    for at, name in enumerate(choices.ignore):
        _named(name, metrics, ("ignore", at))
        if name in written:
            cause = f"`{name}` cannot be both ignored and the {written[name].role}"
            raise Conflict(("ignore", at), cause, "keep one of the two")
    ignored = {leaf for name in choices.ignore for leaf in metrics[name].leaves if _alone(metrics[name])}

    rules, readers = dict(written), {_readings(metrics[name]): name for name in reversed(written)}
    accepting = [(metrics[rule.metric], rule) for rule in written.values()]
    for name in sorted(metrics.keys() - written.keys(), key=lambda name: (bool(metrics[name].parts), name)):
        metric = metrics[name]
        reader = readers.setdefault(_readings(metric), name)
        if name in choices.ignore or name in ignored:
            rules[name] = Rule(name, "shown", ignored=True, same_as=None if reader == name else reader)
        elif reader != name:
            rules[name] = Rule(name, "shown", same_as=reader)
        else:
            rules[name] = _watched_rule(metric, accepting) if name in watched else Rule(name, "shown")
    order = [
        *written,
        *(name for role in ("watched", "shown") for name in metrics if rules[name].role == role),
    ]
    return {name: rules[name] for name in order}


def with_default_limits(rules: dict[str, Rule], metrics: Metrics) -> dict[str, Rule]:
    """One target has nothing to compare with, so each quality metric is held to the middle of its range."""
    limited = [metrics[rule.metric].leaves for rule in rules.values() if rule.has_limit]

    def held(rule: Rule, metric: Metric) -> Rule:
        too_rare = metric.prohibition and not (rule.ignored or rule.same_as)  # to watch, but not to count
        if (rule.role == "shown" and not too_rare) or metric.leaves in limited:
            return rule
        if any(metrics[leaf].prohibition for leaf in metric.leaves) and _alone(metric) and metric.range:
            if metric.unit == "%":
                return replace(rule, max_failures=0)
            return replace(rule, at_least=metric.range[1])  # a score counts no failures
        if metric.prohibition or any(metric.leaves & leaves for leaves in limited):
            return rule
        if metric.range and (metric.purpose == "quality" or rule.role == "primary"):
            middle = sum(metric.range) / 2
            return replace(rule, at_least=middle) if metric.sign > 0 else replace(rule, at_most=middle)
        if rule.role == "primary":
            cause = f"one target has nothing to compare `{metric.name}` with"
            limit = "at_least" if metric.sign > 0 else "at_most"
            fix = f"give it a limit: `guardrails: {{{metric.name}: {{{limit}: …}}}}`"
            raise Conflict(("primary",), cause, fix + (", or a `range`" if metric.kind == "measured" else ""))
        return rule

    return {name: held(rule, metrics[name]) for name, rule in rules.items()}


def of_slices(rules: dict[str, Rule], metrics: Metrics, slices: Sequence[Slice]) -> list[Rule]:
    """The primary is watched in each slice, and then each classifier's recall of each class."""
    primary = next(iter(rules.values()))
    found = [Rule(primary.metric, "watched", margin=primary.margin, slice=each) for each in slices]
    classifiers: dict[str, list[tuple[Metric, Rule]]] = {}
    for name, rule in rules.items():
        if metrics[name].figure:
            classifiers.setdefault(metrics[name].source, []).append((metrics[name], rule))
    for own in classifiers.values():
        if any(rule.role != "shown" for _, rule in own):
            found += _of_classes(own)
    return [
        replace(rule, role="shown", margin=None) if rule.slice and rule.slice.units < FEWEST_TESTED else rule
        for rule in found
    ]


def _of_classes(own: Sequence[tuple[Metric, Rule]]) -> Iterator[Rule]:
    """A class inherits the margins that cover it. If its recall is a metric, that has the rule."""
    first = own[0][0]
    for label, units in zip(first.classes, first.class_units, strict=True):
        if units and not any((metric.figure, metric.label) == ("recall", label) for metric, _ in own):
            margins = [rule.margin for metric, rule in own if rule.margin and metric.label in (None, label)]
            where = Slice(first.name, label, named=True, units=units, is_class=True)
            yield Rule(first.name, "watched", margin=max(margins, default=None), slice=where)


def with_levels(
    rules: dict[str, Rule], slices: Sequence[Rule], level: float, treatments: int
) -> tuple[dict[str, Rule], tuple[Rule, ...]]:
    """Share the one-sided error rate among the rules of the metrics and those of the slices.

    The primary and the guardrails must all pass, so only the treatments share their level (Berger,
    Technometrics 24, 1982). Any one alarm stops a treatment, so the watched metrics share theirs. If there
    are slices too, each of the two groups gets half.
    """
    watched = sum(rule.role == "watched" for rule in rules.values())
    tested = sum(rule.role == "watched" for rule in slices)
    share = level / 2 if watched and tested else level

    def leveled(rule: Rule) -> Rule:
        sharing = {"watched": watched * level / share, "shown": 1}.get(rule.role, max(treatments, 1))
        return replace(rule, level=level / sharing)

    def sliced(rule: Rule) -> Rule:
        return replace(rule, level=share / tested if rule.role == "watched" else level)

    return {name: leveled(rule) for name, rule in rules.items()}, tuple(map(sliced, slices))


def _named(name: str, metrics: Metrics, key: Key) -> Metric:
    if name not in metrics:
        near = difflib.get_close_matches(name, list(metrics), n=1)
        known = f"The suite's metrics are: {', '.join(list(metrics)[:40])}"
        fix = f"did you mean `{near[0]}`? {known}" if near else f"give an assertion that `name`. {known}"
        raise Conflict(key, f"the suite has no metric `{name}`", fix)
    return metrics[name]


def _primary_rule(choices: Choices, metric: Metric) -> Rule:
    def change(key: str) -> float | None:
        written = getattr(choices, key)
        return None if written is None else read_change(written, metric, (key,))

    if choices.non_inferiority is not None and choices.least_gain is not None:
        raise Conflict(("least_gain",), "`non_inferiority` asks for no gain", "keep one of the two")
    return Rule(metric.name, "primary", margin=change("non_inferiority"), least_gain=change("least_gain"))


def _guardrail_rule(guardrail: Guardrail, metric: Metric) -> Rule:
    key = ("guardrails", metric.name)

    def limit(name: str) -> float | None:
        written = getattr(guardrail, name)
        return None if written is None else read_limit(written, metric, (*key, name))

    if guardrail == Guardrail():
        raise Conflict(
            key, "this asks for nothing", "give it `margin`, `at_least`, `at_most` or `max_failures`"
        )
    if guardrail.max_failures is not None and not metric.has_failures:
        cause = f"`{metric.name}` is not passed or failed"
        raise Conflict((*key, "max_failures"), cause, "write `at_least` or `at_most`")
    margin = None if guardrail.margin is None else read_change(guardrail.margin, metric, (*key, "margin"))
    least, most = limit("at_least"), limit("at_most")
    if metric.prohibition and most is not None and least is None:
        cause = (
            f"`{metric.name}` is the share of samples that keep the prohibition, so this caps the good ones"
        )
        raise Conflict(
            (*key, "at_most"), cause, f"write `at_least: {spell(1 - most, '%')}`, or `max_failures`"
        )
    if least is not None and most is not None and least > most:
        raise Conflict(key, "`at_least` is above `at_most`, so nothing could pass", "correct one of them")
    return Rule(metric.name, "guardrail", 0.0, margin, None, least, most, guardrail.max_failures)


def _merged(primary: Rule, guardrail: Rule) -> Rule:
    """A primary may have limits too. Of two margins, the stricter stands."""
    if guardrail.margin and not primary.margin:
        cause = (
            f"`{primary.metric}` is the primary, which must be shown to gain, so a margin would do nothing"
        )
        fix = 'to ask "no worse?" of it, write `decision.non_inferiority`; or name another `primary`'
        raise Conflict(("guardrails", primary.metric, "margin"), cause, fix)
    margin = primary.margin and min(primary.margin, guardrail.margin or primary.margin)
    return replace(guardrail, role="primary", margin=margin, least_gain=primary.least_gain)


def _watched_rule(metric: Metric, written: Sequence[tuple[Metric, Rule]]) -> Rule:
    """A loss that the suite accepts in one metric must raise no alarm in its parts or its aggregates."""
    margins = []
    for other, rule in written:
        if metric.leaves & other.leaves and rule.margin and metric.swing and other.swing:
            margins.append(round(rule.margin * metric.swing / other.swing, 12))
        elif rule.role == "guardrail" and other.leaves < metric.leaves:
            return Rule(
                metric.name, "shown"
            )  # a limit accepts any fall down to it. The other parts are watched
    return Rule(metric.name, "watched", margin=max(margins, default=None))


def _alone(metric: Metric) -> bool:
    return len(metric.leaves) == 1 and not metric.passes


def _readings(metric: Metric) -> tuple[frozenset[str], str, object]:
    """Equal for two names of the same readings, as for `assertions` in a suite that has only one."""
    return metric.leaves, "" if _alone(metric) else metric.kind, metric.passes
