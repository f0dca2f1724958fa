"""A promptfoo test passes if all its assertions do or, given a `threshold`, if enough of them do.

omk has no threshold over assertions, so `CaseGrading` spells one out: a set that passes with any of the
smallest groups of assertions that would reach it.
"""

import re
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import Any, NamedTuple

from omk_runtime import metrics
from omk_runtime.suite.importers.promptfoo import assertions, nunjucks
from omk_runtime.suite.importers.promptfoo.assertions import JUDGED, RUBRICS, Written, constant, grouped
from omk_runtime.suite.importers.promptfoo.cases import Case
from omk_runtime.suite.importers.promptfoo.project import NotCarried, Project, is_file, listed
from omk_runtime.suite.values import as_text

_MOST_WEIGHED = 8  # assertions under one threshold. The groups that reach it double with each
_KEYS = ("type", "value", "threshold", "weight", "metric", "assert", "description")
_RUN_ALONE = ("custom", *(kind for kind, _ in JUDGED.values()))  # omk's sets cannot hold these


class _Node(NamedTuple):
    """An assertion that was carried over, or a set of them."""

    name: str
    weight: float = 1
    written: Written | None = None
    children: tuple["_Node", ...] = ()
    threshold: float | None = None
    whole: bool = True  # whether every assertion of the set became one of `children`


class CaseGrading:
    """The assertions and the rubric of one sample."""

    def __init__(self, project: Project, case: Case, gives_cost: bool) -> None:
        self._project, self._case, self._gives_cost = project, case, gives_cost
        self.rubric: dict[str, str] = {}
        test = self._set("score", 1, case.asserts, case.threshold if case.asserts else None)
        parts = test.children if test.threshold is None else [test]
        self.assertions = [each for part in parts for each in self._named(part)]

    def _set(self, name: str, weight: float, asserts: list[Any], threshold: float | None) -> _Node:
        nodes = [self._node(self._project.mapping(one, "an assertion")) for one in asserts]
        children = tuple(filter(None, nodes))
        return _Node(name, weight, None, children, threshold, len(children) == len(nodes))

    def _node(self, given: dict[str, Any]) -> _Node | None:
        project, kind = self._project, as_text(given.get("type", ""))
        if not kind:
            fix = "correct its `$ref`" if "$ref" in given else "add one"
            raise project.error(f"an assertion of test {self._case.id} has no `type`", fix)
        weight = project.number(given.get("weight", 1), f"the `weight` of `{kind}`")
        threshold = given.get("threshold")
        if threshold is not None:
            project.number(threshold, f"the `threshold` of `{kind}`")
        try:
            name = _metric_name(self._filled(as_text(given.get("metric") or "")) or kind)
            if kind == "assert-set" and weight > 0:
                return self._set(name, weight, listed(given.get("assert")), threshold)
            if weight <= 0:
                project.lose(f"`{kind}` with weight 0, which never fails a test", self._case.id)
                return _Node(name, 0, constant(True))
            written = self._translate(kind, name, given)
        except NotCarried as error:
            project.lose(f"`{kind}`: {error}", self._case.id)
            return None
        return _Node(name, weight, written) if written else None

    def _translate(self, kind: str, name: str, given: dict[str, Any]) -> Written | None:
        """None for a criterion, which goes into the rubric."""
        base = kind.removeprefix("not-").removesuffix(":cosine")
        assertions.require_known(base)
        if self._case.transformed or given.keys() & {"transform", "contextTransform"}:
            raise NotCarried("it reads the result of a `transform`, which is JavaScript")
        if base == "cost" and not self._gives_cost:
            raise NotCarried("`cost_max` needs a cost that the provider reports; use a guardrail on `cost`")
        if base == "context-faithfulness" and not self._case.vars.get("context"):
            raise NotCarried("the test has no `context`")
        for key in sorted(given.keys() - _KEYS):
            self._project.lose(f"the `{key}` of `{kind}`", self._case.id)
        value = self._value(given.get("value"))
        if base in RUBRICS:
            self._add_criterion(kind, name, value)
            return None
        if base in JUDGED:
            finding = (
                f"`{kind}` is `{JUDGED[base][0]}`, which omk's judge scores from 1 to 5, in its own words"
            )
            self._project.change(finding, self._case.id)
        written = assertions.translate(base, value, given.get("threshold"))
        return assertions.negated(written) if kind.startswith("not-") else written

    def _add_criterion(self, kind: str, name: str, value: Any) -> None:
        text = "\n".join(map(as_text, listed(value))).strip()
        if not text:
            raise NotCarried("it has no criterion as its `value`")
        criterion = RUBRICS[kind.removeprefix("not-")] + text
        if kind.startswith("not-"):
            criterion = f"The following is not true of the output: {criterion}"
        self.rubric[unused(name, self.rubric)] = criterion
        finding = f"`{kind}` is a dimension of the `rubric`, with a score from 1 to 5 and no pass or fail"
        self._project.change(finding, self._case.id)

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if is_file(value):
            return self._project.loaded(value)
        return self._filled(value) if isinstance(value, str) else value

    def _filled(self, template: str) -> str:
        if "env" in nunjucks.variables(template):
            raise NotCarried("it reads the environment")
        return nunjucks.render(template, self._case.vars)

    def _named(self, node: _Node) -> Iterator[Written]:
        """The node as one assertion or, where omk's sets cannot say it, as its parts."""
        if not node.weight:
            return
        if written := node.written or _as_set(node):
            yield {"name": node.name, **written} | ({} if node.weight == 1 else {"weight": node.weight})
            return
        if node.threshold is not None:
            self._project.lose(
                f"a `threshold` over more than {_MOST_WEIGHED} assertions, or over one that is judged, "
                "custom or lost: each assertion counts by itself",
                self._case.id,
            )
        for child in node.children:
            yield from self._named(child)


def unused(name: str, taken: Collection[str]) -> str:
    candidates = (name if number == 1 else f"{name}_{number}" for number in range(1, len(taken) + 2))
    return next(each for each in candidates if each not in taken)


def _metric_name(text: str) -> str:
    name = re.sub(r"[^\w -]+", "_", text)[:56].strip(" -") or "assertion"
    return f"{name}_check" if name in metrics.RESERVED else name


def _leaves(node: _Node) -> list[_Node]:
    return [node] if node.written else [leaf for child in node.children for leaf in _leaves(child)]


def _fits_in_set(node: _Node) -> bool:
    if node.written:
        return node.written["type"] not in _RUN_ALONE
    return node.whole and all(map(_fits_in_set, node.children))


def _as_set(node: _Node) -> Written | None:
    if not _fits_in_set(node):
        return None
    if node.threshold is None:
        children = [child.written or _as_set(child) for child in node.children if child.weight]
        return None if None in children else grouped("all", list(filter(None, children)))
    leaves = [leaf for leaf in _leaves(node) if leaf.weight]
    if len(leaves) > _MOST_WEIGHED:
        return None
    enough: list[set[int]] = []
    for size in range(len(leaves) + 1):
        for group in map(set, combinations(map(id, leaves), size)):
            if _score(node, group) >= node.threshold and not any(found <= group for found in enough):
                enough.append(group)
    groups = [[leaf.written for leaf in leaves if leaf.written and id(leaf) in group] for group in enough]
    return grouped("any", [grouped("all", group) for group in groups])


def _score(node: _Node, passing: Collection[int]) -> float:
    """The weighted mean that promptfoo gives the node, if the assertions with these identities pass."""
    if node.written:
        return float(id(node) in passing)
    passed = total = 0.0
    for child in node.children:  # in promptfoo's order, so that a score at the threshold rounds alike
        passed += _score(child, passing) * child.weight
        total += child.weight
    return passed / total if total else 0.0
