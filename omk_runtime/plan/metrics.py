"""The entries under a suite's `metrics`, as users write them and as a plan seals them.

Only `value` and `values` are templates. They are sealed as written, and each sample holds what they come to
for its own row. The docstrings reach editors as hints.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta

from omk_runtime.plan.assertions import Extract, Pointer, Text
from omk_stats.records import Record

Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Template = Annotated[Any, Meta(description="What is right for a sample, as in `{{ expected }}`.")]


class MetricEntry(Record, frozen=True, kw_only=True, tag_field="type"):
    name: Annotated[str, Meta(description="omk fills it in from the entry's key.")] = ""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class OfOutput(MetricEntry, frozen=True, kw_only=True):
    """A metric that reads the output's text, or a part of it."""

    extract: Extract = None
    pointer: Pointer = ""


class Classification(OfOutput, frozen=True, kw_only=True):
    value: Template
    labels: Annotated[tuple[Text, ...], Meta(description="Further labels, which no sample has.")] = ()


class MacroF1(Classification, frozen=True, tag="macro_f1"):
    """The mean, over the classes that `value` gives the samples, of each one's F1."""


class Precision(Classification, frozen=True, tag="precision"):
    """Of the outputs that pick `label`, the share that are right."""

    label: Text


class Recall(Classification, frozen=True, tag="recall"):
    """Of the samples whose `value` is `label`, the share on which the output picks it."""

    label: Text


class F1(Classification, frozen=True, tag="f1"):
    """The harmonic mean of the precision and the recall of `label`."""

    label: Text


class TokenF1(OfOutput, frozen=True, tag="token_f1"):
    """The F1 of the output's words against those of `value`, or of the nearest in a list."""

    value: Template


class Similarity(OfOutput, frozen=True, tag="similarity"):
    """The cosine of the embeddings of the output and `value`, or the nearest in a list."""

    value: Template


class Fields(OfOutput, frozen=True, tag="fields"):
    """The share of the fields of the object `value` that the output has right. Each is a metric too."""

    value: Template
    normalize: Annotated[bool, Meta(description="Compare texts as `normalized_match` does.")] = False


class Retrieval(MetricEntry, frozen=True, kw_only=True):
    values: Annotated[Any, Meta(description="The ids or texts of the relevant passages, or their grades.")]


class RecallAtK(Retrieval, frozen=True, tag="recall_at_k"):
    """The share of the relevant passages that are among the first `k` retrieved."""

    k: Count


class PrecisionAtK(Retrieval, frozen=True, tag="precision_at_k"):
    """The share of the first `k` places that hold a relevant passage."""

    k: Count


class Mrr(Retrieval, frozen=True, tag="mrr"):
    """One over the rank of the first relevant passage, or 0 if there is none in the first `k`."""

    k: Count | None = None


class Ndcg(Retrieval, frozen=True, tag="ndcg"):
    """The discounted gain of the first `k` passages, as a share of the best ranking's."""

    k: Count | None = None


class OverTrials(MetricEntry, frozen=True, kw_only=True):
    of: Annotated[Text, Meta(description="The name of an assertion, or `correct` or `assertions`.")]
    k: Annotated[Count | None, Meta(description="By default, the suite's `trials`.")] = None


class PassAll(OverTrials, frozen=True, tag="pass_all"):
    """pass^k: the chance that all of `k` trials pass."""


class PassAny(OverTrials, frozen=True, tag="pass_any"):
    """pass@k: the chance that at least one of `k` trials passes."""


class Scorer(OfOutput, frozen=True, tag="python"):
    """What the Python function, as `file.py:name`, returns: a number, or `{score, reason}`."""

    python: Text
    range: Annotated[tuple[float, ...], Meta(min_length=2, max_length=2)] | None = None
    better: Literal["higher", "lower"] = "higher"
    digest: Annotated[str, Meta(description="Of the function's source. omk fills it in.")] = ""


SuiteMetric = (
    MacroF1
    | Precision
    | Recall
    | F1
    | TokenF1
    | Similarity
    | Fields
    | RecallAtK
    | PrecisionAtK
    | Mrr
    | Ndcg
    | PassAll
    | PassAny
    | Scorer
)
