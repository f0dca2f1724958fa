"""A check that lacks its judge, or a trace to read, would spend a run's money and measure nothing.

So each is held against what the suite's targets and models can give, before any call.
"""

from collections.abc import Collection

from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.assertions import Assertion, ContextRecall, Faithfulness, ToolCalls
from omk_runtime.plan.metrics import Retrieval, Similarity, SuiteMetric
from omk_runtime.plan.samples import Task
from omk_runtime.plan.targets import ModelTarget, Target
from omk_runtime.scoring import leaves, needs
from omk_runtime.suite.config import Config
from omk_runtime.suite.readers.rows import Row
from omk_runtime.suite.readers.upstream import Note
from omk_runtime.suite.targets import provides

_LACKS = {
    "trace": "gives no trace",
    "mocks": "takes no mocks",
    "cost": "reports no cost",
    "latency": "has no latency",
    "retrieved": "does not say what it retrieves",
}
_ADD_JUDGE = "add `judges: [PROVIDER/MODEL]` to the suite, or pass --judge"
_ADD_EMBEDDINGS = "add `embeddings: PROVIDER/MODEL` to the suite, such as openai/text-embedding-3-small"
_REPORT_RETRIEVED = (
    "use a function or a command that returns `retrieved`, or give an app or a column `retrieved:`"
)


class Requirements:
    """Each public method raises InputError for what the suite lacks."""

    def __init__(self, config: Config, targets: dict[str, Target], note: Note) -> None:
        self._targets, self._note = targets, note
        self._has_judge, self._can_embed = bool(config.judges), config.embeddings is not None
        self._gives = {name: provides(target) for name, target in targets.items()}
        offers = [target.tools for target in targets.values() if isinstance(target, ModelTarget)]
        known = len(offers) == len(targets) and any(offers)  # code has tools that omk cannot see
        self._declared = {tool.name.lower() for tools in offers for tool in tools} if known else set()
        self.asks_judge = self.embeds = False  # whether any assertion or metric does

    def of_assertion(self, assertion: Assertion, row: Row, task: Task) -> None:
        if isinstance(assertion, Faithfulness | ContextRecall):
            self._check_source(assertion, row, task)
        for leaf in leaves(assertion):
            wanted = needs(leaf)
            if "judge" in wanted:
                self.judge_for(f"`{leaf.type}`")
                self.asks_judge = True
            if "embeddings" in wanted:
                self._use_embeddings(leaf.type)
            self._check_targets(leaf.type, wanted)
            for name, target in self._targets.items():
                if leaf.type.startswith("tool") and isinstance(target, ModelTarget):
                    self._check_tools(leaf, name, target, task)

    def of_metric(self, entry: SuiteMetric) -> None:
        if isinstance(entry, Retrieval):
            self._check_targets(entry.type, {"retrieved"})
        elif isinstance(entry, Similarity):
            self._use_embeddings(entry.type)

    def judge_for(self, what: str) -> None:
        if not self._has_judge:
            raise InputError(f"{what} needs a judge, and there is none", _ADD_JUDGE)

    def _check_source(self, assertion: Faithfulness | ContextRecall, row: Row, task: Task) -> None:
        """With no text of the sample's, only what the targets retrieve is left to compare with."""
        if (assertion.reference or task.context or "").strip():
            return
        cause = f"`{assertion.type}` has no text to compare the output with"
        if not all("retrieved" in each for each in self._gives.values()):
            fix = f"give the sample a `context` or the assertion a `reference`; or {_REPORT_RETRIEVED}"
            raise InputError(cause, fix)
        if isinstance(assertion, ContextRecall) and row.fields.get("expected", "") == "":
            cause = "`context_recall` has no facts to look for"
            raise InputError(
                cause, "give the sample `expected` or a `context`, or the assertion a `reference`"
            )

    def _use_embeddings(self, kind: str) -> None:
        if not self._can_embed:
            raise InputError(f"`{kind}` needs a model for embeddings, and there is none", _ADD_EMBEDDINGS)
        self.embeds = True

    def _check_targets(self, kind: str, wanted: Collection[str]) -> None:
        for name, gives in self._gives.items():
            for need in (each for each in _LACKS if each in wanted and each not in gives):
                fix = "remove the assertion, or use a target that has what it needs"
                cause = f"`{kind}` cannot be checked, since the target `{name}` {_LACKS[need]}"
                raise InputError(cause, _REPORT_RETRIEVED if need == "retrieved" else fix)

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
            for tool in [call.name for call in leaf.value] if isinstance(leaf, ToolCalls) else asked:
                if tool.lower() not in declared:
                    self._note(
                        f"`{leaf.type}` names `{tool}`, a tool that no target has; {suggest(tool, declared)}"
                    )
