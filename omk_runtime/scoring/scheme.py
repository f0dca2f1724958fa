"""What a sample's assertions are, before any runs: their ids, layers, needs and names."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from omk_runtime.plan.assertions import Assertion, AssertSet, ExactMatch
from omk_runtime.plan.design import Criterion, Dimension, Layer, Measurement, Scheme, id_order
from omk_runtime.plan.samples import Sample
from omk_runtime.text import printable

Need = Literal["trace", "mocks", "cost", "latency", "retrieved", "judge", "code", "embeddings"]

_GROUPS: tuple[tuple[Layer, tuple[Need, ...], str], ...] = (
    ("fact", (), "contains not_contains contains_all contains_any equals not_equals regex"),
    (
        "fact",
        (),
        "json_valid json_schema rouge_n_min bleu_min levenshtein_max number choice normalized_match",
    ),
    ("fact", ("embeddings",), "similarity_min"),
    ("fact", ("trace",), "tool_output_contains tool_input_contains tool_input_not_contains tool_calls"),
    ("fact", ("judge",), "semantic_similarity faithfulness answer_relevancy context_recall meets_criterion"),
    ("behavior", (), "starts_with ends_with min_length max_length word_count_min word_count_max"),
    ("behavior", ("cost",), "cost_max"),
    ("behavior", ("latency",), "latency_max"),
    ("behavior", ("trace",), "turns_min turns_max tools_called tools_not_called"),
    ("behavior", ("trace",), "tools_count_min tools_count_max"),
    ("behavior", ("trace", "mocks"), "mock_hit"),
    ("behavior", ("code",), "custom"),
)
_TRAITS = {name: (layer, wanted) for layer, wanted, names in _GROUPS for name in names.split()}
ASSERTION_TYPES = frozenset({*_TRAITS, "exact_match", "assert-set"})
_PROHIBITIONS = ("not_contains", "not_equals", "tools_not_called", "tool_input_not_contains")


class Label(NamedTuple):
    """What only the suite can say of an assertion."""

    metric: str
    checks_answer: bool
    of_sample: bool = False


def leaves(assertion: Assertion) -> Iterator[Assertion]:
    """The assertion itself or, of a set, all that is not a set, depth first."""
    if isinstance(assertion, AssertSet):
        for child in assertion.children:
            yield from leaves(child)
    else:
        yield assertion


def _traits(leaf: Assertion) -> tuple[Layer, tuple[Need, ...]]:
    if isinstance(leaf, ExactMatch):
        return leaf.layer, ("trace",) if leaf.source == "trace" else ()
    return _TRAITS[leaf.type]


def needs(assertion: Assertion) -> frozenset[Need]:
    """What the assertion takes besides the output's text."""
    return frozenset(need for leaf in leaves(assertion) for need in _traits(leaf)[1])


def layer_of(assertion: Assertion) -> Layer:
    if not isinstance(assertion, AssertSet):
        return _traits(assertion)[0]
    layers = {_traits(leaf)[0] for leaf in leaves(assertion)}
    return layers.pop() if len(layers) == 1 else "excluded-mixed-layer"


@lru_cache(maxsize=256)
def _ids(mark: str, count: int) -> tuple[str, ...]:
    width = max(2, len(str(count)))
    return tuple(f"{mark}{number:0{width}}" for number in range(1, count + 1))


def criteria(sample: Sample) -> dict[str, Assertion]:
    """The sample's assertions by id: `#01`, `#02`, ..., with more `#` than starts any dimension's name."""
    taken = 0
    for name in sample.rubric:
        taken = max(taken, len(name) - len(name.lstrip("#")))
    return dict(zip(_ids("#" * (taken + 1), len(sample.assertions)), sample.assertions, strict=True))


def default_name(assertion: Assertion) -> str:
    """Of the metric in which a single sample's assertion counts, if it has no name of its own."""
    return f"not_{assertion.type}" if assertion.negated else assertion.type


def prohibits(assertion: Assertion) -> bool:
    """Whether it passes where something is absent."""
    return assertion.negated != (assertion.type in _PROHIBITIONS)


def scheme_of(sample: Sample, labels: Sequence[Label], measurements: tuple[Measurement, ...] = ()) -> Scheme:
    """`labels` go with the sample's assertions. Samples that are scored alike get equal, hashable schemes."""
    return Scheme(
        tuple(
            Criterion(
                name,
                layer_of(each),
                each.weight,
                label.metric,
                prohibits(each),
                label.checks_answer,
                label.of_sample,
            )
            for (name, each), label in zip(criteria(sample).items(), labels, strict=True)
        ),
        tuple(Dimension(name, sample.rubric[name].weight) for name in sorted(sample.rubric, key=id_order)),
        measurements,
    )


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def describe(assertion: Assertion) -> str:
    """One line of at most 100 characters that is safe to print, such as `not contains "sorry"`."""
    if isinstance(assertion, AssertSet):
        words = [f"{assertion.mode} of ({'; '.join(map(describe, assertion.children))})"]
    else:
        words = [assertion.type]
        for name, value in msgspec.to_builtins(assertion).items():
            if name not in ("type", "name", "weight", "not", "digest", "layer", "prompt", "examples"):
                whole = isinstance(value, float) and value.is_integer()
                shown = clip(json.dumps(int(value) if whole else value, ensure_ascii=False), 48)
                words.append(
                    shown if name in ("value", "values", "pattern", "fn", "criterion") else f"{name}={shown}"
                )
    return clip(printable(" ".join(["not", *words] if assertion.negated else words)), 100)
