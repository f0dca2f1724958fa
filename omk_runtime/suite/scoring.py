"""How a row is scored: the suite's assertions, metrics and rubric, filled in and joined with its own."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from omk_runtime.errors import InputError, Key
from omk_runtime.plan.assertions import (
    AnswerRelevancy,
    Assertion,
    Choice,
    Contains,
    ContextRecall,
    Custom,
    Faithfulness,
    listed,
)
from omk_runtime.plan.metrics import Scorer
from omk_runtime.plan.samples import Rubric, Task
from omk_runtime.plan.targets import Code, Target
from omk_runtime.scoring import (
    OWN_CRITERION,
    Label,
    criterion_prompts,
    default_name,
    layer_of,
    leaves,
    needs,
    seal_assertion,
)
from omk_runtime.scoring.numbers import only_number
from omk_runtime.suite.answers import ANSWER_FIELDS, with_lists
from omk_runtime.suite.config import Config
from omk_runtime.suite.metric_names import check_name, given_name, numbered, suite_names
from omk_runtime.suite.metrics import LabelSets, SuiteMetrics
from omk_runtime.suite.migration_hints import refuse_path
from omk_runtime.suite.readers.rows import Row
from omk_runtime.suite.readers.upstream import Note
from omk_runtime.suite.requirements import Requirements
from omk_runtime.suite.rubrics import read_rubric
from omk_runtime.suite.source import Source
from omk_runtime.suite.templates import Template
from omk_runtime.suite.turns import turns_of
from omk_runtime.suite.typed import build, json_text
from omk_runtime.targets.nested import within
from omk_runtime.user_code.sources import seal_code


class Scoring:
    def __init__(
        self, config: Config, source: Source, targets: dict[str, Target], root: Path, note: Note
    ) -> None:
        self._source, self._targets, self._note = source, targets, note
        self.requirements = Requirements(config, targets, note)
        self._code = cache(lambda ref: seal_code(ref, root))
        self.types: set[str] = set()  # of the assertions in use
        self.functions: set[Code] = set()
        self.objects: set[Callable[..., Any]] = set()
        self.has_rubric = False
        self.label_sets = LabelSets()
        self._guarded = config.decision.standard == "guarded"

        self._written = written = source.tree.get("assertions") or []
        self._assertions = [Template(one, ("assertions", at), "assertion") for at, one in enumerate(written)]
        # Those that have sought a number in every row so far.
        self._seek_numbers = {at for at, each in enumerate(self._assertions) if each.uses}
        # Those that are the same for every row, and need no more checks.
        self._fixed: dict[int, Assertion] = {}
        self.metrics = SuiteMetrics(source, config.trials, self.label_sets, self._function)
        self._check_metrics()
        self._names = suite_names(written, self.metrics.entries)
        refuse_path(source.tree.get("rubric"), ("rubric",))
        self._rubric = Template(source.tree.get("rubric"), ("rubric",))
        self._side_by_side = Template(config.side_by_side, ("side_by_side",))
        templates = [*self._assertions, self._rubric, self._side_by_side]
        self.uses = {name: key for one in templates for name, key in one.uses.items()} | self.metrics.uses
        self.compares = config.side_by_side is not None
        with within("side_by_side"):
            if self.compares:
                self.requirements.judge_for("`side_by_side`")
            if self.compares and len(targets) < 2:
                raise InputError("`side_by_side` needs two outputs to compare", "add a second target")

    def _check_metrics(self) -> None:
        for name, entry in self.metrics.entries.items():
            with within("metrics", name):
                check_name(name)
                self.requirements.of_metric(entry)
            self.types.update(["metrics", "custom"] if isinstance(entry, Scorer) else ["metrics"])

    def assertions(self, row: Row, task: Task) -> tuple[tuple[Assertion, ...], tuple[Label, ...]]:
        """The suite's assertions and then the row's, and the metric that each counts in."""
        sealed = [self._of_suite(index, row, task) for index in range(len(self._assertions))]
        labels = [*self._suite_labels(sealed, row)]
        self._seek_numbers = {at for at in self._seek_numbers if _seeks_number(sealed[at])}
        own: list[tuple[Key, Any, int | None]] = [((), row.fields.get("assertions"), None)]
        own += [(turn.key, turn.assertions, n) for n, turn in enumerate(turns_of(row.fields), 1)]
        for key, written, turn in own:
            if not written:
                continue
            with within(*key, "assertions"):
                for assertion in self._of_row(written, turn, row, task):
                    sealed.append(assertion)
                    name = assertion.name or numbered(
                        default_name(assertion), [*self._names, *self.metrics.entries]
                    )
                    labels.append(Label(name, _is_about_truth(assertion), of_sample=True))
        return tuple(sealed), tuple(labels)

    def _of_row(self, given: Any, turn: int | None, row: Row, task: Task) -> Iterator[Assertion]:
        given = json_text(given) if isinstance(given, str) else given
        if isinstance(given, str):
            raise InputError("this is not a list", 'write it as in [{"type": "contains", "value": "Paris"}]')
        for index, written in enumerate(given if isinstance(given, list) else [given]):
            with within(index):
                assertion = self._build(with_lists(written, written, guarded=self._guarded))
                given_name(assertion.name, self.metrics.entries)
                if turn and assertion.turn not in (None, turn):
                    raise InputError(f"this stands under turn {turn}", "remove it", key=("turn",))
                sealed = self._seal(replace(assertion, turn=turn) if turn else assertion, row, task)
            yield sealed

    def advise(self) -> None:
        """What can be said only once every row has been read."""
        for at in sorted(self._seek_numbers):
            self._note(
                f"`{self._names[at]}` passes if the number is anywhere in the output, even in its working; "
                "to check the final answer, use `type: number`"
            )

    def _of_suite(self, index: int, row: Row, task: Task) -> Assertion:
        if assertion := self._fixed.get(index):
            return assertion
        template = self._assertions[index]
        with self._source.located(row=row.place):
            written = with_lists(self._written[index], template.render(row.fields), guarded=self._guarded)
        with self._source.located("assertions", index, row=row.place if template.uses else ""):
            assertion = self._build(written)
        with self._source.located("assertions", index, row=row.place):
            assertion = self._seal(assertion, row, task)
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

    def _function(self, written: Any) -> Code:
        """`written` names a function or, in a suite built in Python, is one."""
        if not (callable(written) or isinstance(written, str)):
            raise InputError("this names no function", "write it as `file.py:function`")
        code = self._code(written)
        self.functions.add(code)
        if callable(written):
            self.objects.add(written)
        return code

    def _build(self, written: Any) -> Assertion:
        if isinstance(written, dict) and callable(written.get("fn")):
            code = self._function(written["fn"])
            written = written | {"fn": code.ref, "digest": code.digest}
        elif isinstance(written, dict) and "digest" in written:
            raise InputError("omk fills in `digest` itself", "remove it", key=("digest",))
        if isinstance(written, dict):
            refuse_path(written.get("prompt"), ("prompt",))
        assertion: Assertion = build(written, Assertion)
        return assertion

    def _seal(self, assertion: Assertion, row: Row, task: Task) -> Assertion:
        wanted = needs(assertion)
        if wanted:
            self.requirements.of_assertion(assertion, row, task)
        if "mocks" in wanted:  # `Tool:N` counts on from the sample's mocks into each target's
            for target in self._targets.values():
                mocked = replace(task, mocks=task.mocks + getattr(target, "mocks", ()))
                seal_assertion(assertion, mocked, str)
        else:
            digest = assertion.digest if isinstance(assertion, Custom) else ""
            assertion = seal_assertion(assertion, task, lambda ref: digest or self._code(ref).digest)
        if isinstance(assertion, Custom):
            self.functions.add(Code(assertion.fn, assertion.digest))
        for leaf in leaves(assertion):
            self.types.add(leaf.type)
            self._read_answers(leaf)
        return assertion

    def _read_answers(self, leaf: Assertion) -> None:
        if isinstance(leaf, Choice) and not leaf.choices:
            for label in listed(leaf.value):
                self.label_sets.add(leaf.name or "", label.strip())
        if (
            not self._guarded
            and ANSWER_FIELDS.get(leaf.type) == "value"
            and isinstance(getattr(leaf, "value", None), tuple)
        ):
            fix = "set `decision.standard: guarded`, or use `contains_any` or an `assert-set`"
            raise InputError("the reference standard takes no list of answers", fix, key=("value",))

    def _weigh(self, written: Any) -> dict[str, Rubric]:
        if rubric := read_rubric(written):
            self.requirements.judge_for("a rubric")
            self.has_rubric = True
        if not all(map(criterion_prompts.is_plain, rubric.values())):
            self.types.add(OWN_CRITERION)
        return rubric


def _seeks_number(assertion: Assertion) -> bool:
    if not isinstance(assertion, Contains) or assertion.negated or assertion.extract or assertion.pointer:
        return False
    return all(only_number(each.strip()) for each in listed(assertion.value))


def _is_about_truth(assertion: Assertion) -> bool:
    return layer_of(assertion) == "fact" or isinstance(assertion, Custom)


def _reads_sample(assertion: Assertion) -> bool:
    """Whether it reads the sample's input or context with no template."""
    if isinstance(assertion, Faithfulness | ContextRecall):
        return assertion.reference is None
    return isinstance(assertion, AnswerRelevancy)
