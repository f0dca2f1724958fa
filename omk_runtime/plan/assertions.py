"""Assertions, as users write them and as a plan seals them. The docstrings reach editors as hints."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from omk_stats.records import Record

Text = Annotated[str, Meta(min_length=1)]
Texts = Annotated[tuple[Text, ...], Meta(min_length=1)]
Amount = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Score = Annotated[float, Meta(ge=1, le=5)]
Answers = Text | Texts  # a list means any of its items
Extract = Annotated[
    Text | None, Meta(description="The part to read: `json`, or the group of a pattern's last match.")
]
Pointer = Annotated[str, Meta(description="A JSON pointer, such as /city, to the value to read.")]


class Base(Record, frozen=True, kw_only=True, tag_field="type"):
    name: Annotated[Text | None, Meta(description="Of its metric. By default, its type.")] = None
    weight: Annotated[float, Meta(gt=0)] = 1.0
    negated: bool = field(default=False, name="not")
    turn: Annotated[
        Annotated[int, Meta(ge=1)] | Literal["every", "any"] | None,
        Meta(description="Which replies of a conversation it reads, from 1. By default, the last."),
    ] = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class OnOutput(Base, frozen=True, kw_only=True):
    """An assertion that reads the output's text, or a part of it."""

    extract: Extract = None
    pointer: Pointer = ""


class Contains(OnOutput, frozen=True, tag="contains"):
    """The output contains `value`, in any letter case."""

    value: Answers


class NotContains(OnOutput, frozen=True, tag="not_contains"):
    """The output does not contain `value`, in any letter case."""

    value: Answers


class ContainsAll(OnOutput, frozen=True, tag="contains_all"):
    """The output contains all of `values`, in any letter case."""

    values: Texts


class ContainsAny(OnOutput, frozen=True, tag="contains_any"):
    """The output contains at least one of `values`, in any letter case."""

    values: Texts


class Equals(OnOutput, frozen=True, tag="equals"):
    """The trimmed output is exactly the trimmed `value`."""

    value: Answers


class NotEquals(OnOutput, frozen=True, tag="not_equals"):
    """The trimmed output differs from the trimmed `value`."""

    value: Answers


class Regex(OnOutput, frozen=True, tag="regex"):
    """`pattern` matches somewhere in the output. `flags` replaces the default, `i`."""

    pattern: str
    flags: str = "i"


class JsonValid(OnOutput, frozen=True, tag="json_valid"):
    """The whole output is strict JSON."""


class JsonSchema(OnOutput, frozen=True, tag="json_schema"):
    """The output is strict JSON and satisfies `schema`."""

    schema: dict[str, Any]


class RougeNMin(OnOutput, frozen=True, tag="rouge_n_min"):
    """The output's ROUGE-n recall of `reference` is at least `threshold`."""

    reference: Text
    n: Annotated[int, Meta(ge=1)] = 1
    threshold: Share = 0.5


class BleuMin(OnOutput, frozen=True, tag="bleu_min"):
    """The output's BLEU against `reference` is at least `threshold`."""

    reference: Text
    threshold: Share = 0.5


class LevenshteinMax(OnOutput, frozen=True, tag="levenshtein_max"):
    """The output is at most `value` edits away from `reference`."""

    reference: Text
    value: Amount


class StartsWith(OnOutput, frozen=True, tag="starts_with"):
    """The untrimmed output starts with `value`, in any letter case."""

    value: Answers


class EndsWith(OnOutput, frozen=True, tag="ends_with"):
    """The untrimmed output ends with `value`, in any letter case."""

    value: Answers


class MinLength(OnOutput, frozen=True, tag="min_length"):
    """The output has at least `value` characters."""

    value: Amount


class MaxLength(OnOutput, frozen=True, tag="max_length"):
    """The output has at most `value` characters."""

    value: Amount


class WordCountMin(OnOutput, frozen=True, tag="word_count_min"):
    """The output has at least `value` words."""

    value: Amount


class WordCountMax(OnOutput, frozen=True, tag="word_count_max"):
    """The output has at most `value` words."""

    value: Amount


class CostMax(Base, frozen=True, tag="cost_max"):
    """The cost that the provider reported is at most `value` US dollars."""

    value: Amount


class LatencyMax(Base, frozen=True, tag="latency_max"):
    """The target took at most `value` milliseconds."""

    value: Amount


class TurnsMin(Base, frozen=True, tag="turns_min"):
    """The target made at least `value` round trips to its model."""

    value: Amount


class TurnsMax(Base, frozen=True, tag="turns_max"):
    """The target made at most `value` round trips to its model."""

    value: Amount


class ToolsCalled(Base, frozen=True, tag="tools_called"):
    """Every tool in `values` was called."""

    values: Texts


class ToolsNotCalled(Base, frozen=True, tag="tools_not_called"):
    """No tool in `values` was called."""

    values: Texts


class ToolsCountMin(Base, frozen=True, tag="tools_count_min"):
    """There were at least `value` tool calls."""

    value: Amount


class ToolsCountMax(Base, frozen=True, tag="tools_count_max"):
    """There were at most `value` tool calls."""

    value: Amount


class ToolOutputContains(Base, frozen=True, tag="tool_output_contains"):
    """With `value` as `Tool:text`, some call of the tool returned the text."""

    value: Text


class ToolInputContains(Base, frozen=True, tag="tool_input_contains"):
    """With `value` as `Tool:text`, some call of the tool was given the text."""

    value: Text


class ToolInputNotContains(Base, frozen=True, tag="tool_input_not_contains"):
    """With `value` as `Tool:text`, no call of the tool was given the text."""

    value: Text


class MockHit(Base, frozen=True, tag="mock_hit"):
    """With `value` as `Tool:N`, the tool's Nth mock answered at least `threshold` calls."""

    value: Text
    threshold: Amount = 1.0


class ExactMatch(OnOutput, frozen=True, tag="exact_match"):
    """The JSON at `pointer` in the output or the trace equals `value`."""

    value: Any
    source: Literal["output", "trace"] = "output"
    layer: Literal["fact", "behavior"] = "fact"


class Number(OnOutput, frozen=True, tag="number"):
    """The last number in the output is `value`, give or take `tolerance`, such as 0.01 or 1%."""

    value: Answers
    tolerance: Amount | str = 0.0


class Choice(OnOutput, frozen=True, tag="choice"):
    """The letter or label that the output picks is `value`. By default any sample's `value` can be picked."""

    value: Answers
    choices: tuple[Text, ...] = ()


class NormalizedMatch(OnOutput, frozen=True, tag="normalized_match"):
    """The output is `value`, but for letter case, punctuation, articles and spacing."""

    value: Answers


class SimilarityMin(OnOutput, frozen=True, tag="similarity_min"):
    """The cosine of the embeddings of the output and `reference` is at least `threshold`."""

    reference: Answers
    threshold: Annotated[float, Meta(ge=-1, le=1)] = 0.75


class ExpectedCall(Record, frozen=True):
    name: Text
    arguments: dict[str, Any] | None = None  # None takes any


class ToolCalls(Base, frozen=True, tag="tool_calls"):
    """The tool calls are those in `value`, each `{name, arguments}`, and in that order if `ordered`."""

    value: tuple[ExpectedCall, ...]
    ordered: bool = False
    extra_calls: Annotated[bool, Meta(description="Whether other calls are allowed too.")] = False
    extra_arguments: Annotated[bool, Meta(description="Whether a call may have further arguments.")] = False


class AssertSet(OnOutput, frozen=True, tag="assert-set"):
    """All, or any, of `children` pass. The set is one criterion."""

    children: Annotated[tuple["Assertion", ...], Meta(min_length=1)]
    mode: Literal["all", "any"] = "all"


class Custom(OnOutput, frozen=True, tag="custom"):
    """The Python function `fn`, as `file.py:name`, passes it. The other fields are for `fn` to read."""

    fn: Text
    value: Any = None
    values: tuple[Any, ...] = ()
    reference: str | None = None
    threshold: float | None = None
    digest: Annotated[str, Meta(description="Of the function's source. omk fills it in.")] = ""


class SemanticSimilarity(OnOutput, frozen=True, tag="semantic_similarity"):
    """A judge scores the output's closeness in meaning to `reference` at least `threshold`."""

    reference: Text
    threshold: Score = 3.0


class Faithfulness(OnOutput, frozen=True, tag="faithfulness"):
    """A judge finds the output's claims backed by `reference`, or else by what was retrieved."""

    reference: Text | None = None
    threshold: Score = 3.0


class AnswerRelevancy(OnOutput, frozen=True, tag="answer_relevancy"):
    """A judge scores how directly the output answers the prompt at least `threshold`."""

    threshold: Score = 3.0


class ContextRecall(OnOutput, frozen=True, tag="context_recall"):
    """A judge finds the key facts of `reference` in what was retrieved, or else in the output."""

    reference: Text | None = None
    threshold: Score = 3.0


class GradedExample(Record, frozen=True):
    """An output that the team has graded, to show a judge the standard: with `score`, or else `pass`."""

    output: str
    reason: Text
    input: str | None = None
    score: Annotated[int, Meta(ge=1, le=5)] | None = None
    passed: bool | None = field(default=None, name="pass")


Reference = Annotated[Answers | None, Meta(description="A right answer, for the judge to compare with.")]
Instructions = Annotated[Text | None, Meta(description="Your instructions to the judge, in place of omk's.")]


class MeetsCriterion(OnOutput, frozen=True, tag="meets_criterion"):
    """A judge passes the output on `criterion`."""

    criterion: Text
    reference: Reference = None
    prompt: Instructions = None
    examples: tuple[GradedExample, ...] = ()


Judged = SemanticSimilarity | Faithfulness | AnswerRelevancy | ContextRecall | MeetsCriterion
Called = Judged | Custom | SimilarityMin  # each takes a call
Assertion = (
    Contains
    | NotContains
    | ContainsAll
    | ContainsAny
    | Equals
    | NotEquals
    | Regex
    | JsonValid
    | JsonSchema
    | RougeNMin
    | BleuMin
    | LevenshteinMax
    | StartsWith
    | EndsWith
    | MinLength
    | MaxLength
    | WordCountMin
    | WordCountMax
    | CostMax
    | LatencyMax
    | TurnsMin
    | TurnsMax
    | ToolsCalled
    | ToolsNotCalled
    | ToolsCountMin
    | ToolsCountMax
    | ToolOutputContains
    | ToolInputContains
    | ToolInputNotContains
    | MockHit
    | ExactMatch
    | Number
    | Choice
    | NormalizedMatch
    | ToolCalls
    | AssertSet
    | Called
)


def listed(answers: str | tuple[str, ...]) -> tuple[str, ...]:
    return (answers,) if isinstance(answers, str) else answers
