"""omk.yaml, as types. The descriptions reach editors through the JSON Schema."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from omk_policy.release import Choices
from omk_runtime.core.settings import Limits, Settings
from omk_runtime.plan import TRACE_LIMIT
from omk_runtime.plan.assertions import Assertion, GradedExample, Instructions, Reference
from omk_runtime.plan.metrics import SuiteMetric
from omk_runtime.providers import Price, ProviderConfig
from omk_runtime.suite.dataset_config import Columns, DatasetFile
from omk_runtime.suite.targets import TargetConfig
from omk_runtime.suite.turns import MAX_TURNS
from omk_stats.records import Record


def _doc(text: str, **limits: Any) -> Meta:
    return Meta(description=text, **limits)


class DimensionConfig(Record, frozen=True):
    criterion: Annotated[str, _doc("What the judge scores from 1 to 5")]
    weight: Annotated[float, _doc("Weights sum to 1; those left out share the rest", gt=0, le=1)] | None = (
        None
    )
    reference: Reference = None
    prompt: Instructions = None
    examples: Annotated[tuple[GradedExample, ...], _doc("Outputs that you have scored")] = ()


RubricConfig = str | dict[str, str | DimensionConfig]


class ModelConfig(Record, frozen=True):
    model: Annotated[str, _doc("PROVIDER/NAME")]
    params: Annotated[dict[str, Any], _doc("Sent to the model as they are")] = {}


class JudgeConfig(ModelConfig, frozen=True):
    structured: Annotated[bool | None, _doc("In place of `judging.structured`, for this judge")] = None


class UserConfig(ModelConfig, frozen=True):
    persona: Annotated[str, _doc("Who the user is and what they want: a template")] = "{{ persona }}"
    max_turns: Annotated[int, _doc("The most replies of the target", ge=1, le=MAX_TURNS)] = 6


class JudgingConfig(Record, frozen=True):
    length_debias: Annotated[bool, _doc("Whether rubric judges are told to disregard length")] = True
    trace: Annotated[bool, _doc("Whether the judges of a criterion see the tool calls and turns")] = True
    trace_limit: Annotated[int, _doc("The characters of a trace that they see", ge=1000, le=10**7)] = (
        TRACE_LIMIT
    )
    structured: Annotated[bool, _doc("Whether a reply's schema is enforced from the first ask")] = False


class ImproveConfig(Record, frozen=True):
    proposer: Annotated[
        str | ModelConfig | None, _doc("Writes the prompts; by default the control's model")
    ] = None
    proposals: Annotated[int, _doc("The most prompts to ask it for", ge=1, le=1000)] = 10
    rows: Annotated[int, _doc("The most open rows to search on", ge=1)] = 300


class Config(Record, frozen=True):
    """An omk suite. Paths are relative to its file."""

    dataset: Annotated[str | DatasetFile | tuple[dict[str, Any], ...], _doc("A file of rows, or the rows")]
    targets: Annotated[
        dict[str, TargetConfig], _doc("What is compared; the first is the control", min_length=1)
    ]
    columns: Columns = Columns()
    prompt: Annotated[
        str | list[dict[str, Any]] | None,
        _doc("A template, or chat messages; by default the input and context"),
    ] = None
    prompt_file: Annotated[str | None, _doc("A file that holds the template")] = None
    user: Annotated[UserConfig | None, _doc("A model that plays the user in a conversation")] = None
    attachment_folders: Annotated[
        tuple[str, ...], _doc("Folders besides the dataset's own in which its rows may name files")
    ] = ()
    providers: Annotated[dict[str, ProviderConfig], _doc("Servers besides the built-in ones")] = {}
    assertions: Annotated[
        tuple[dict[str, Any], ...], _doc("For every sample; text values are templates")
    ] = ()
    metrics: Annotated[
        dict[str, dict[str, Any]], _doc("By name: F1, retrieval, scorers and other numbers")
    ] = {}
    rubric: Annotated[RubricConfig | None, _doc("A criterion, or named ones; a sample's own replaces it")] = (
        None
    )
    side_by_side: Annotated[
        str | None, _doc("A criterion by which judges compare each treatment's output with the control's")
    ] = None
    judges: Annotated[tuple[str | JudgeConfig, ...], _doc("The first also answers the LLM assertions")] = ()
    judging: JudgingConfig = JudgingConfig()
    embeddings: Annotated[str | ModelConfig | None, _doc("The model behind `similarity`: PROVIDER/NAME")] = (
        None
    )
    trials: Annotated[int, _doc("Outputs for each sample and target", ge=1, le=10_000)] = 1
    judge_repeats: Annotated[int, _doc("Scores from each judge for each dimension", ge=1, le=1000)] = 1
    seed: Annotated[int, _doc("Of the order in which samples run", ge=0, lt=2**32)] = 0
    cache: Annotated[str | bool | None, _doc("Take answers up to this old from the cache: 7d")] = None
    run: Settings = Settings()
    budget: Limits = Limits()
    prices: Annotated[dict[str, Price], _doc("By PROVIDER/NAME, in USD per million tokens")] = {}
    decision: Choices = Choices()
    improve: ImproveConfig = ImproveConfig()


def json_schema() -> dict[str, Any]:
    """The JSON Schema of omk.yaml, for editors."""
    (_, assertion, metric), defined = msgspec.json.schema_components([Config, Assertion, SuiteMetric])
    suite = defined.pop("Config")
    suite["properties"]["assertions"]["items"] = assertion
    suite["properties"]["metrics"]["additionalProperties"] = metric
    defined["Scorer"]["required"].remove("type")  # `python` says it
    template = {"type": "string", "pattern": r"\{[{%]"}
    for choice in assertion["anyOf"]:
        fields = defined[choice["$ref"].rpartition("/")[2]]["properties"]
        for name, field in fields.items():
            if name == "value" and "string" in (x.get("type") for x in field.get("anyOf", [field])):
                fields[name] = {"anyOf": [field, {"type": ["number", "boolean", "array"]}]}  # 42 is text here
            elif field.get("type") in ("number", "integer", "boolean", "array", "object"):
                fields[name] = {"anyOf": [field, template]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **suite,
        "title": "omk.yaml",
        "patternProperties": {r"^(x-|\$schema)": {}},  # which the loader ignores
        "$defs": defined,
    }
