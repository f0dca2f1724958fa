"""promptfoo's assertions have names like omk's, and other rules: its `contains` heeds letter case, and its
`equals` does not trim. Mapped by name, a suite would pass other outputs than before.

So each becomes the omk assertion that passes the same outputs, which for a text is a pattern.
"""

import csv
from collections.abc import Callable
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.scoring import compiled
from omk_runtime.suite.importers.promptfoo import patterns
from omk_runtime.suite.importers.promptfoo.nunjucks import printed
from omk_runtime.suite.importers.promptfoo.project import NotCarried, listed
from omk_runtime.suite.readers.yaml_file import YamlReader
from omk_runtime.suite.values import literal, plain

Written = dict[str, Any]  # an assertion, as omk.yaml has it

CHECKS = "promptfoo_checks.py"
# The judged types that become assertions: omk's type, and promptfoo's default threshold.
JUDGED = {
    "similar": ("semantic_similarity", 0.75),
    "answer-relevance": ("answer_relevancy", 0.5),
    "context-faithfulness": ("faithfulness", 0.5),
}
# The judged types that become a dimension of the rubric, and how its criterion starts.
RUBRICS = {
    **dict.fromkeys(("llm-rubric", "g-eval", "model-graded-closedqa"), ""),
    **dict.fromkeys(("factuality", "model-graded-factuality"), "Does not contradict this reference: "),
}
_TOOLS = "omk checks tool calls with `tools_called` and `tool_input_contains`"
_INSTEAD = {
    **dict.fromkeys(
        ("javascript", "python", "ruby"), "it is code; write it as a `custom` assertion in Python"
    ),
    **dict.fromkeys(("is-valid-openai-tools-call", "is-valid-openai-function-call"), _TOOLS),
    **dict.fromkeys(("is-valid-function-call", "tool-call-f1"), _TOOLS),
    **dict.fromkeys(("context-recall", "context-relevance"), "it grades the context, and not the output"),
    "select-best": "omk compares outputs with `side_by_side`",
    "is-refusal": "omk counts the refusals that a provider reports, as the metric `refusals`",
    "finish-reason": "omk counts outputs that were cut off or refused, as the metric `faults`",
}


def constant(passes: bool) -> Written:
    return {"type": "min_length", "value": 0} | ({} if passes else {"not": True})


def grouped(mode: str, children: list[Written]) -> Written:
    if len(children) == 1:
        return children[0]
    return {"type": "assert-set", "mode": mode, "children": children} if children else constant(mode == "all")


def negated(assertion: Written) -> Written:
    rest = {name: value for name, value in assertion.items() if name != "not"}
    return rest if assertion.get("not") else rest | {"not": True}


def comma_separated(text: str) -> list[str]:
    cells = next(csv.reader([text.replace('\\"', '""').replace("\n", " ")], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def require_known(kind: str) -> None:
    if kind not in _TRANSLATIONS and kind not in JUDGED and kind not in RUBRICS:
        raise NotCarried(_INSTEAD.get(kind, "omk has no such assertion; write it as a `custom` one"))


def translate(kind: str, value: Any, threshold: float | None) -> Written:
    """One assertion that is not a set or a rubric, with its value filled in."""
    if kind in JUDGED:
        return _judged(kind, value, threshold)
    try:
        return _TRANSLATIONS[kind](kind, value, threshold)
    except InputError as error:
        raise NotCarried(error.cause) from error


def _regex(pattern: str) -> Written:
    compiled.pattern(pattern, "u")
    return {"type": "regex", "pattern": pattern, "flags": "u"}


def _text(value: Any) -> str:
    if printed(value) == "" or isinstance(value, dict):
        raise NotCarried("it has no text as its `value`, which is an error in promptfoo too")
    return printed(value)


def _contains(kind: str, value: Any, _: float | None) -> Written:
    case = "(?i)" if kind.startswith("i") else ""
    if kind.endswith("contains"):
        return _regex(case + patterns.literal(_text(value)))
    _text(value)
    texts = comma_separated(value) if isinstance(value, str) else map(printed, listed(value))
    wanted = [patterns.literal(text) for text in texts]
    if kind.endswith("-any") and wanted:
        return _regex(case + "|".join(wanted))
    return grouped(kind.rpartition("-")[2], [_regex(case + one) for one in wanted])


def _equals(_: str, value: Any, __: float | None) -> Written:
    if isinstance(value, dict | list):
        return {"type": "exact_match", "value": value}
    return _regex(rf"\A{patterns.literal(printed(value))}\Z")


def _json(kind: str, value: Any, _: float | None) -> Written:
    schema = plain(YamlReader(value, "its schema").document()) if isinstance(value, str) else value
    if not isinstance(schema, dict | None):
        raise NotCarried("its `value` is no JSON Schema")
    if schema:
        compiled.schema(schema)
    if kind == "contains-json":
        return {"type": "custom", "fn": f"{CHECKS}:contains_json"} | ({"value": schema} if schema else {})
    return {"type": "json_schema", "schema": schema} if schema else {"type": "json_valid"}


def _levenshtein(_: str, value: Any, threshold: float | None) -> Written:
    most = 5 if threshold is None else threshold
    if printed(value) == "":
        return {"type": "max_length", "value": most}
    return {"type": "levenshtein_max", "reference": _text(value), "value": most}


def _word_count(_: str, value: Any, __: float | None) -> Written:
    bounds = value if isinstance(value, dict) else dict.fromkeys(("min", "max"), value)
    counts = {end: literal(printed(bounds[end]).strip()) for end in ("min", "max") if end in bounds}
    if not counts or any(isinstance(count, str | bool) for count in counts.values()):
        raise NotCarried("its `value` is neither a count nor `{min, max}`")
    return grouped("all", [{"type": f"word_count_{end}", "value": count} for end, count in counts.items()])


def _at_most(kind: str, _: Any, threshold: float | None) -> Written:
    if threshold is None:
        raise NotCarried("it has no `threshold`")
    return {"type": f"{kind}_max", "value": threshold}


def _overlap(kind: str, value: Any, threshold: float | None) -> Written:
    if kind == "bleu":
        fields = {"fn": f"{CHECKS}:bleu", "values": [_text(one) for one in listed(value)], "threshold": 0.5}
    else:
        fields = {"fn": f"{CHECKS}:rouge_n", "reference": _text(value), "threshold": 0.75}
    return {"type": "custom"} | fields | ({} if threshold is None else {"threshold": threshold})


def _judged(kind: str, value: Any, threshold: float | None) -> Written:
    """A threshold from 0 to 1 goes to the same place on the judge's scale, from 1 to 5."""
    omk_type, usual = JUDGED[kind]
    share = min(1, max(0, usual if threshold is None else threshold))
    written: Written = {"type": omk_type, "threshold": round(1 + 4 * share, 6)}
    if kind == "similar" and len(listed(value)) > 1:
        raise NotCarried("it has several references, and omk's `semantic_similarity` takes one")
    return written | {"reference": _text(value)} if kind == "similar" else written


_TRANSLATIONS: dict[str, Callable[[str, Any, float | None], Written]] = {
    **{f"{case}contains{mode}": _contains for case in ("", "i") for mode in ("", "-any", "-all")},
    "equals": _equals,
    "starts-with": lambda _, value, __: _regex(r"\A" + patterns.literal(_text(value))),
    "regex": lambda _, value, __: _regex(patterns.from_javascript(_text(value))),
    "is-json": _json,
    "contains-json": _json,
    "levenshtein": _levenshtein,
    "word-count": _word_count,
    "rouge-n": _overlap,
    "bleu": _overlap,
    "latency": _at_most,
    "cost": _at_most,
}
