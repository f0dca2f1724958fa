"""How a row is scored: its assertions and rubric, checked against what the targets and judges can give."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from omk_runtime import metrics
from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.assertions import AnswerRelevancy, Assertion, ContextRecall, Custom, Faithfulness
from omk_runtime.plan.samples import Rubric, Task
from omk_runtime.plan.targets import Code, ModelTarget, Target
from omk_runtime.scoring import Label, default_name, layer_of, leaves, needs, seal_assertion
from omk_runtime.suite.config import Config, DimensionConfig, RubricConfig
from omk_runtime.suite.migration_hints import refuse_path
from omk_runtime.suite.readers.rows import Row
from omk_runtime.suite.readers.upstream import Note
from omk_runtime.suite.source import Source
from omk_runtime.suite.targets import provides
from omk_runtime.suite.templates import Template
from omk_runtime.suite.typed import build, json_text
from omk_runtime.suite.values import as_text
from omk_runtime.targets.nested import within
from omk_runtime.user_code.sources import seal_code

_LACKS = {
    "trace": "gives no trace",
    "mocks": "takes no mocks",
    "cost": "reports no cost",
    "latency": "has no latency",
}
_NAME = re.compile(r"\w(?:[\w -]{0,62}\w)?")
_ADD_JUDGE = "add `judges: [PROVIDER/MODEL]` to the suite, or pass --judge"


class Scoring:
    def __init__(
        self, config: Config, source: Source, targets: dict[str, Target], root: Path, note: Note
    ) -> None:
        self._source, self._targets, self._note, self._judges = source, targets, note, config.judges
        self._code = cache(lambda ref: seal_code(ref, root))
        self._gives = {name: provides(target) for name, target in targets.items()}
        offers = [target.tools for target in targets.values() if isinstance(target, ModelTarget)]
        known = len(offers) == len(targets) and any(offers)  # code has tools that omk cannot see
        self._declared = {tool.name.lower() for tools in offers for tool in tools} if known else set()
        self.types: set[str] = set()  # of the assertions in use
        self.functions: set[Code] = set()
        self.objects: set[Callable[..., Any]] = set()
        self.asks_judge = self.has_rubric = False

        written = source.tree.get("assertions") or []
        self._assertions = [Template(one, ("assertions", at), "assertion") for at, one in enumerate(written)]
        # Those that are the same for every row, and need no more checks.
        self._fixed: dict[int, Assertion] = {}
        self._names = _suite_names(written)
        refuse_path(source.tree.get("rubric"), ("rubric",))
        self._rubric = Template(source.tree.get("rubric"), ("rubric",))
        self._side_by_side = Template(config.side_by_side, ("side_by_side",))
        templates = [*self._assertions, self._rubric, self._side_by_side]
        self.uses = {name: key for one in templates for name, key in one.uses.items()}
        self.compares = config.side_by_side is not None
        with within("side_by_side"):
            if self.compares and not self._judges:
                raise InputError("`side_by_side` needs a judge, and there is none", _ADD_JUDGE)
            if self.compares and len(targets) < 2:
                raise InputError("`side_by_side` needs two outputs to compare", "add a second target")

    def assertions(self, row: Row, task: Task) -> tuple[tuple[Assertion, ...], tuple[Label, ...]]:
        """The suite's assertions and then the row's, and the metric that each counts in."""
        sealed = [self._of_suite(index, row, task) for index in range(len(self._assertions))]
        labels = [*self._suite_labels(sealed, row)]
        if own := row.fields.get("assertions"):
            with within("assertions"):
                own = json_text(own) if isinstance(own, str) else own
                if isinstance(own, str):
                    raise InputError(
                        "this is not a list", 'write it as in [{"type": "contains", "value": "Paris"}]'
                    )
                for index, written in enumerate(own if isinstance(own, list) else [own]):
                    with within(index):
                        sealed.append(assertion := self._seal(self._build(written), task))
                        name = _checked_name(assertion.name) or _numbered(
                            default_name(assertion), self._names
                        )
                        labels.append(Label(name, _is_about_truth(assertion), of_sample=True))
        return tuple(sealed), tuple(labels)

    def _of_suite(self, index: int, row: Row, task: Task) -> Assertion:
        if assertion := self._fixed.get(index):
            return assertion
        template = self._assertions[index]
        with self._source.located(row=row.place):
            written = template.render(row.fields)
        with self._source.located("assertions", index, row=row.place if template.uses else ""):
            assertion = self._build(written)
        with self._source.located("assertions", index, row=row.place):
            assertion = self._seal(assertion, task)
        if not (template.uses or needs(assertion) - {"code"}):
            self._fixed[index] = assertion
        return assertion

    def _suite_labels(self, sealed: Sequence[Assertion], row: Row) -> Iterator[Label]:
        """An assertion checks the answer if it is about what is true, and reads a column of the sample.

        A function is handed the whole row, so omk cannot see what it reads. It is taken to read `expected`
        unless another assertion checks the answer.
        """
        checking = [
            _is_about_truth(each) and (bool(template.uses) or _reads_sample(each))
            for each, template in zip(sealed, self._assertions, strict=True)
        ]
        by_function = not any(checking) and row.fields.get("expected", "") != ""
        for name, each, checks in zip(self._names, sealed, checking, strict=True):
            yield Label(name, checks or (by_function and isinstance(each, Custom)))

    def rubric(self, row: Row) -> dict[str, Rubric]:
        if (own := row.fields.get("rubric")) and not (isinstance(own, str) and own.isspace()):
            with within("rubric"):
                named = isinstance(own, str) and own.lstrip("{ \n").startswith('"') and own.lstrip()[0] == "{"
                return self._weigh(json_text(own) if named else own)
        if self._source.tree.get("rubric") is None:
            return {}
        with self._source.located(row=row.place):
            written = self._rubric.render(row.fields)
        with self._source.located("rubric", row=row.place if self._rubric.uses else ""):
            return self._weigh(written)

    def side_by_side(self, row: Row) -> str:
        if not self.compares:
            return ""
        with self._source.located(row=row.place):
            criterion: str = self._side_by_side.render(row.fields)
        with self._source.located("side_by_side", row=row.place if self._side_by_side.uses else ""):
            if not criterion.strip():
                raise InputError("the criterion is blank", "say what makes one output better than another")
        return criterion

    def _build(self, written: Any) -> Assertion:
        if isinstance(written, dict) and callable(written.get("fn")):  # from a suite built in Python
            code = self._code(written["fn"])
            self.objects.add(written["fn"])
            written = written | {"fn": code.ref, "digest": code.digest}
        elif isinstance(written, dict) and "digest" in written:
            raise InputError("omk fills in `digest` itself", "remove it", key=("digest",))
        assertion: Assertion = build(written, Assertion)
        return assertion

    def _seal(self, assertion: Assertion, task: Task) -> Assertion:
        wanted = needs(assertion)
        if wanted:
            self._check_needs(assertion, task)
        if "mocks" in wanted:  # `Tool:N` counts on from the sample's mocks into each target's
            for target in self._targets.values():
                mocked = replace(task, mocks=task.mocks + getattr(target, "mocks", ()))
                seal_assertion(assertion, mocked, str)
        else:
            digest = assertion.digest if isinstance(assertion, Custom) else ""
            assertion = seal_assertion(assertion, task, lambda ref: digest or self._code(ref).digest)
        if isinstance(assertion, Custom):
            self.functions.add(Code(assertion.fn, assertion.digest))
        self.types.update(leaf.type for leaf in leaves(assertion))
        return assertion

    def _check_needs(self, assertion: Assertion, task: Task) -> None:
        for leaf in leaves(assertion):
            wanted = needs(leaf)
            if "judge" in wanted and not self._judges:
                raise InputError(f"`{leaf.type}` needs a judge, and there is none", _ADD_JUDGE)
            self.asks_judge |= "judge" in wanted
            for name, target in self._targets.items():
                for need, lack in _LACKS.items():
                    if need in wanted and need not in self._gives[name]:
                        cause = f"`{leaf.type}` cannot be checked, since the target `{name}` {lack}"
                        raise InputError(
                            cause, "remove the assertion, or use a target that has what it needs"
                        )
                if leaf.type.startswith("tool") and isinstance(target, ModelTarget):
                    self._check_tools(leaf, name, target, task)

    def _check_tools(self, leaf: Assertion, name: str, target: ModelTarget, task: Task) -> None:
        if not (target.tools or target.mocks or target.allowed_tools or task.mocks or task.allowed_tools):
            self._note(
                f"samples assert on tool calls, but `{name}` has no tools and will make none; "
                "give it `tools` and `mocks`, or use an agent as a `command` target"
            )
            return
        # A misspelt name fails every arm alike, or passes them. One arm may well lack another's tool.
        if declared := self._declared:
            value = getattr(leaf, "value", None)
            asked = [value.partition(":")[0]] if isinstance(value, str) else getattr(leaf, "values", ())
            for tool in asked:
                if tool.lower() not in declared:
                    self._note(
                        f"`{leaf.type}` names `{tool}`, a tool that no target has; {suggest(tool, declared)}"
                    )

    def _weigh(self, written: Any) -> dict[str, Rubric]:
        rubric = build(written, RubricConfig)
        named = {"quality": rubric} if isinstance(rubric, str) else rubric
        given = {name: DimensionConfig(one) if isinstance(one, str) else one for name, one in named.items()}
        if not given:
            return {}
        if not self._judges:
            raise InputError("a rubric needs a judge, and there is none", _ADD_JUDGE)
        if "criterion" in given:
            raise InputError(
                "this dimension has no name", "write it as in `correct: {criterion: ..., weight: 1}`"
            )
        for name, one in given.items():
            if not (name.strip() and one.criterion.strip()):
                raise InputError(
                    "a dimension's name or criterion is blank", "say what the judge should score", key=(name,)
                )
        total = math.fsum(one.weight or 0 for one in given.values())
        unset = sum(one.weight is None for one in given.values())
        if total > 1 - 1e-9 if unset else abs(total - 1) > 1e-9:
            cause = f"the weights sum to {total:.10g}"
            if unset:
                cause += ", which leaves nothing for those not given"
            raise InputError(
                cause, "make them sum to 1, or leave them all out to weigh the dimensions equally"
            )
        self.has_rubric = True
        return {name: Rubric(one.criterion, one.weight or (1 - total) / unset) for name, one in given.items()}


def _suite_names(written: Sequence[Any]) -> list[str]:
    """The metric of each of the suite's assertions: its `name`, or its type, numbered if it repeats."""
    given: dict[int, str] = {}
    for index, each in enumerate(written):
        with within("assertions", index):
            if (name := _checked_name(each.get("name"))) in given.values():
                fix = "give each its own, or put both in one `assert-set`"
                raise InputError(f"two assertions are named `{name}`", fix, key=("name",))
            if name:
                given[index] = name
    for index, each in enumerate(written):
        if index not in given:
            kind = as_text(each.get("type"))
            given[index] = _numbered("assertion" if "{" in kind else kind, given.values())
    return [given[index] for index in range(len(written))]


def _checked_name(written: Any) -> str | None:
    if written is None:
        return None
    if not (isinstance(written, str) and _NAME.fullmatch(written)):
        fix = "write up to 64 letters, digits, `_`, `-` and spaces, with no template"
        raise InputError(f"`{as_text(written)[:70]}` cannot name a metric", fix, key=("name",))
    if written in metrics.RESERVED:
        raise InputError(f"`{written}` is the name of a built-in metric", "choose another", key=("name",))
    return str(written)


def _numbered(name: str, taken: Collection[str]) -> str:
    return next(each for n in count(1) if (each := name if n == 1 else f"{name}_{n}") not in taken)


def _is_about_truth(assertion: Assertion) -> bool:
    return layer_of(assertion) == "fact" or isinstance(assertion, Custom)


def _reads_sample(assertion: Assertion) -> bool:
    """Whether it reads the sample's input or context with no template."""
    if isinstance(assertion, Faithfulness | ContextRecall):
        return assertion.reference is None
    return isinstance(assertion, AnswerRelevancy)
