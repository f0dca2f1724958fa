"""If the working records were the file format, any new field would break every stored run's verification.

So format 2 is the names below. A file holds each of these fields, or leaves it out to mean its default, and
none of them may be renamed or given another default. A field that is added after the format's release needs a
default, and is listed as `+name`: older files lack it, so it is compared only where a file holds it.

Some records are hashed as they are worked with: targets, messages and traces for the keys and sources of
answers, and the rows of the RFC's tables. A new field on one of those must also be left out at its default.
"""

from functools import cache
from typing import Any

import msgspec

# By the name of the record in the code, which is not stored.
FIELDS = {
    "Origin": (
        "id created version plan_digest root suite overrides borrowed inputs candidates tried label commit "
        "refs cache batch dataset held_out"
    ),
    "Plan": "design samples targets judging evaluators policy seed user",
    "Design": (
        "targets samples schemes trials judges repeats side_by_side slices kinds metrics labels streamed"
    ),
    "SampleEntry": "id scheme cluster slices",
    "Scheme": "criteria dimensions measurements",
    "Criterion": "id layer weight metric prohibits checks_answer of_sample",
    "Dimension": "id weight",
    "Measurement": "metric label fields",
    "MacroF1": "value labels name extract pointer",
    "Precision": "value labels label name extract pointer",
    "Recall": "value labels label name extract pointer",
    "F1": "value labels label name extract pointer",
    "TokenF1": "value name extract pointer",
    "Similarity": "value name extract pointer",
    "Fields": "value normalize name extract pointer",
    "RecallAtK": "values k name",
    "PrecisionAtK": "values k name",
    "Mrr": "values k name",
    "Ndcg": "values k name",
    "PassAll": "of k name",
    "PassAny": "of k name",
    "Scorer": "python range better digest name extract pointer",
    "Slice": "column value named units is_class",
    "ModelTarget": "model system tools mocks allowed_tools max_turns output_schema",
    "Model": (
        "provider name protocol base_url params default_cap api_version headers json_mode identity "
        "values version"
    ),
    "Tool": "name description parameters",
    "Mock": "tool match sequence result",
    "ColumnTarget": "column retrieved",
    "CommandTarget": "argv files reader model system workspace version values",
    "Workspace": "path digest",
    "PythonTarget": "code files model system workspace version",
    "Code": "ref digest",
    "AppTarget": "url pointer headers variables version identity values whole retrieved events",
    "EventFormat": "event until cumulative",
    "Judging": "judges length_debias trace trace_limit structured embeddings",
    "Policy": (
        "standard metrics rules slices gates treatments samples units judges design alpha missing clusters "
        "sequential futility fewest_units judge_check resamples seed rfc_tables rfc_decision "
        "lenient_readings holdout power ratings epoch quick_try"
    ),
    "Metric": (
        "name kind unit better range units purpose source parts rank graded quantile relative even "
        "prohibition pooled passes figure classes class_units label"
    ),
    "Rule": "metric role level margin least_gain at_least at_most max_failures same_as ignored slice",
    "JudgeCheck": "pearson closeness needs_second",
    "HoldoutCheck": "share gap fewest",
    "Power": "effect sd power",
    "Ratings": "units sealed scores",
    "Registration": "id digest role deviations look looks earlier_looks earlier_runs open_runs on_trust",
    "Sample": (
        "id task tasks recorded expected assertions rubric columns side_by_side answers retrieved persona"
    ),
    "Task": "input messages context data body workspace allowed_tools mocks turns",
    "Message": "role content tool_calls tool_call_id is_error native attachments",
    "Attachment": "digest media_type name width height",
    "SimulatedUser": "model max_turns instructions",
    "ToolCall": "id name arguments",
    "Contains": "value name weight not turn extract pointer",
    "NotContains": "value name weight not turn extract pointer",
    "ContainsAll": "values name weight not turn extract pointer",
    "ContainsAny": "values name weight not turn extract pointer",
    "Equals": "value name weight not turn extract pointer",
    "NotEquals": "value name weight not turn extract pointer",
    "Regex": "pattern flags name weight not turn extract pointer",
    "JsonValid": "name weight not turn extract pointer",
    "JsonSchema": "schema name weight not turn extract pointer",
    "RougeNMin": "reference n threshold name weight not turn extract pointer",
    "BleuMin": "reference threshold name weight not turn extract pointer",
    "LevenshteinMax": "reference value name weight not turn extract pointer",
    "StartsWith": "value name weight not turn extract pointer",
    "EndsWith": "value name weight not turn extract pointer",
    "MinLength": "value name weight not turn extract pointer",
    "MaxLength": "value name weight not turn extract pointer",
    "WordCountMin": "value name weight not turn extract pointer",
    "WordCountMax": "value name weight not turn extract pointer",
    "CostMax": "value name weight not turn",
    "LatencyMax": "value name weight not turn",
    "TurnsMin": "value name weight not turn",
    "TurnsMax": "value name weight not turn",
    "ToolsCalled": "values name weight not turn",
    "ToolsNotCalled": "values name weight not turn",
    "ToolsCountMin": "value name weight not turn",
    "ToolsCountMax": "value name weight not turn",
    "ToolOutputContains": "value name weight not turn",
    "ToolInputContains": "value name weight not turn",
    "ToolInputNotContains": "value name weight not turn",
    "MockHit": "value threshold name weight not turn",
    "ExactMatch": "value source layer name weight not turn extract pointer",
    "AssertSet": "children mode name weight not turn extract pointer",
    "Custom": "fn value values reference threshold digest name weight not turn extract pointer",
    "SemanticSimilarity": "reference threshold name weight not turn extract pointer",
    "Faithfulness": "reference threshold name weight not turn extract pointer",
    "AnswerRelevancy": "threshold name weight not turn extract pointer",
    "ContextRecall": "reference threshold name weight not turn extract pointer",
    "MeetsCriterion": "criterion reference prompt examples name weight not turn extract pointer",
    "GradedExample": "output reason input score pass",
    "Number": "value tolerance name weight not turn extract pointer",
    "Choice": "value choices name weight not turn extract pointer",
    "NormalizedMatch": "value name weight not turn extract pointer",
    "SimilarityMin": "reference threshold name weight not turn extract pointer",
    "ToolCalls": "value ordered extra_calls extra_arguments name weight not turn",
    "ExpectedCall": "name arguments",
    "Rubric": "criterion weight reference prompt examples",
    "Passage": "text id",
    "Attempt": "number at reserved elapsed_s",
    "Coordinate": "target sample trial step evaluator member replicate by_user",
    "Spend": "calls tokens usd",
    "Answer": "at key outcome faults attempt charge reused overran elapsed_s most overrun cached_at",
    "Overrun": "limit cap reserved billed spent calls",
    "Reply": (
        "text stop reasoning raw tool_calls native trace usage latency_ms reason retrieved conversation_id "
        "first_token_ms"
    ),
    "Trace": "num_turns turns tool_calls mock_hits",
    "Turn": "role content",
    "ToolUse": "tool input output success",
    "Usage": (
        "input_tokens output_tokens cache_read_tokens cache_write_tokens reasoning_tokens cost_usd "
        "estimated_usd surcharge batch_rate"
    ),
    "Failure": "cause message wait_s billed",
    "Use": "cost_usd cost_basis tokens latency_ms first_token_ms",
    "Delivery": "at output failure",
    "Output": "text stop trace cost_usd latency_ms retrieved conversation",
    "Exchange": "said text stop trace retrieved",
    "Stored": "graded not_applicable rows",
    "Graded": "target sample trial readings faults preferences use most delivered",
    "Reading": "evaluator result member replicate source",
    "Observed": "value score raw_passed note reasoning label wrong_fields",
    "Unobserved": "status reason censored note",
    "Rows": "replicate ensemble dimension assertion composite",
    "ReplicateRow": "dimension member sources coverage mean stddev reason",
    "EnsembleRow": "dimension sources planned observed consensus reason mean_abs_diff pairs agreement_reason",
    "DimensionRow": "sources weights observed score reason",
    "AssertionRow": "sources layers",
    "LayerScore": "counts weights score reason",
    "CompositeRow": "sources layers score reason",
    "Conclusion": "ending message blocks analysis decision digest",
    "Analysis": "basis ending evidence values targets comparisons nodes error stop",
    "Arm": (
        "mean low high units samples metrics coverage unobserved faults layers dimensions agreement holdout"
    ),
    "Measured": "value low high units failures missing bounds possible_failures confusion",
    "Coverage": "planned observed missing invalid failed censored not_started not_applicable",
    "Agreement": "pearson mean_abs_diff",
    "HoldoutScores": "train held train_samples held_samples",
    "Comparison": (
        "control treatment estimate low high level units wins losses ties p_value metrics slices tail "
        "ratings side_by_side"
    ),
    "Change": (
        "role estimate low high units level p_value relative wins losses ties sd complete_pairs "
        "new_failures z z_small_fall"
    ),
    "SliceChange": "column value control treatment change",
    "Tail": "kind status direction count probability low high",
    "Correction": "corrected alone judged weight correlation bias",
    "Preference": "win_rate low high samples orders agreement",
    "Orders": "won lost tied first_twice second_twice tied_once unobserved",
    "Node": "name version parents status digest error",
    "Stop": "samples planned units",
    "Decision": "status verdict reasons treatments passed primary best deciding causes epoch",
    "Finding": "verdict reasons causes",
    "Cause": "reason metric slice",
    "Tally": "total targets evaluators charged floors attempts elapsed_s overruns cached_since users",
    "Account": (
        "calls reused cached batched +redacted input_tokens output_tokens cost_usd cost_basis "
        "unanswered failures"
    ),
    "Batch": "nonce port created lines file_id id",
    "BatchLine": "attempt at key reserved optional",
    "Header": "format version models epoch versions",
}


def as_held(value: Any, stored: Any) -> Any:
    """`value` as JSON data, in the fields that `stored` has, so that the two can be compared.

    A field of format 2 that `stored` lacks is kept unless it has its default, so its removal shows.
    """
    if isinstance(value, msgspec.Struct) and isinstance(stored, dict):
        config = value.__struct_config__
        held = {config.tag_field: config.tag} if config.tag_field else {}
        for attribute, name, default, required in _fields(type(value)):
            own = getattr(value, attribute)
            if name in stored or (required and own != default):
                held[name] = as_held(own, stored.get(name))
        return held
    if isinstance(value, dict) and isinstance(stored, dict):
        return {name: as_held(each, stored.get(name)) for name, each in value.items()}
    if isinstance(value, list | tuple) and isinstance(stored, list) and len(value) == len(stored):
        return list(map(as_held, value, stored))
    return value


@cache
def _fields(kind: type[msgspec.Struct]) -> list[tuple[str, str, object, bool]]:
    """Each field's attribute, stored name and default, and whether format 2 has had it from the start."""
    original = FIELDS.get(kind.__name__, "").split()
    return [
        (
            each.name,
            each.encode_name,
            each.default if each.default_factory is msgspec.NODEFAULT else each.default_factory(),
            each.encode_name in original,
        )
        for each in msgspec.structs.fields(kind)
    ]
