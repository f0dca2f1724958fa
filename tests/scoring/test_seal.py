import math
from typing import get_args

import msgspec
import pytest

from omk_runtime.errors import InputError
from omk_runtime.plan.assertions import Assertion
from omk_runtime.plan.design import id_order
from omk_runtime.plan.models import Message
from omk_runtime.plan.samples import Task
from omk_runtime.scoring import criteria, describe, leaves, needs
from tests.scoring.support import REFERENCE, group, sample, scheme, seal

VALID = {"type": "json_valid"}
CUSTOM = {"type": "custom", "fn": "checks.py:polite"}


def nest(levels):
    return VALID if levels == 1 else group(nest(levels - 1))


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ({"type": "contains", "value": " \n"}, "value"),
        ({"type": "contains_any", "values": ["a", " "]}, "values 1"),
        ({"type": "faithfulness", "reference": " "}, "reference"),
        ({"type": "max_length", "value": math.inf}, "value"),
        (VALID | {"weight": math.inf}, "weight"),
        ({"type": "regex", "pattern": "("}, "pattern"),
        ({"type": "regex", "pattern": "a", "flags": "x"}, "flags"),
        ({"type": "regex", "pattern": "a", "flags": "ii"}, "flags"),
        ({"type": "json_schema", "schema": {"items": {"requird": []}}}, "schema items requird"),
        ({"type": "json_schema", "schema": {"type": "numbr"}}, "schema type"),
        ({"type": "tool_input_contains", "value": "Bash: "}, "value"),
        ({"type": "tool_output_contains", "value": "Bash"}, "value"),
        ({"type": "mock_hit", "value": "Bash:0"}, "value"),
        ({"type": "mock_hit", "value": "Read:2"}, "value"),
        ({"type": "exact_match", "value": 1, "pointer": "a"}, "pointer"),
        ({"type": "exact_match", "value": [math.nan]}, "value"),
        ({"type": "custom", "fn": "check.mjs"}, "fn"),
        (group(VALID, group({"type": "equals", "value": " "})), "children 1 children 0 value"),
        (group({"type": "faithfulness"}), "children 0"),
        (group(CUSTOM), "children 0"),
        (nest(17), " ".join(["children 0"] * 15)),
    ],
)
def test_refused_with_its_place_and_a_fix(written, key):
    with pytest.raises(InputError) as raised:
        seal(written)
    assert " ".join(map(str, raised.value.key)) == key
    assert raised.value.fix


@pytest.mark.parametrize(
    "written",
    [
        {"type": "contains", "value": "a", "weight": 0},
        {"type": "contains", "value": "a", "threshold": 1},
        {"type": "contains_all", "values": []},
        {"type": "min_length", "value": -1},
        {"type": "bleu_min", "reference": "a", "threshold": 1.5},
        {"type": "rouge_n_min", "reference": "a", "n": 0},
        {"type": "faithfulness", "threshold": 0.5},
        group(),
    ],
)
def test_refused_by_its_type(written):
    with pytest.raises(msgspec.ValidationError):
        seal(written)


def test_relevancy_needs_a_question():
    with pytest.raises(InputError, match="answer_relevancy"):
        seal({"type": "answer_relevancy"}, Task("", (Message("user", " "),)))


def test_no_ref_is_fetched(provider, tmp_path):
    server = provider()
    (tmp_path / "schema.json").write_text("{}")
    for address in server.url.removesuffix("/v1") + "/stats", (tmp_path / "schema.json").as_uri():
        with pytest.raises(InputError, match="fetches nothing"):
            seal({"type": "json_schema", "schema": {"$ref": address}})


def test_sealing_gives_a_function_its_digest_and_survives_storage():
    sealed = [seal(CUSTOM | {"digest": "stale"}), seal(nest(16) | {"not": True})]
    assert sealed[0].digest == "digest of checks.py:polite"
    assert msgspec.json.decode(msgspec.json.encode(sealed), type=list[Assertion]) == sealed


def test_ids_sort_as_declared_and_avoid_every_dimension():
    row = sample(*({"type": "min_length", "value": n} for n in range(120)), **{"#001": "a", "##001": "b"})
    named = criteria(row)
    assert [named[name].value for name in sorted(named, key=id_order)] == list(range(120))
    assert not named.keys() & row.rubric.keys()


def test_samples_that_are_scored_alike_share_a_scheme():
    one = sample({"type": "contains", "value": "a"}, tone="x", facts="y")
    other = sample({"type": "contains", "value": "b"}, facts="z", tone="w")
    assert len({scheme(one), scheme(other), scheme(sample(VALID | {"weight": 2}))}) == 2


def test_a_set_needs_what_its_leaves_need():
    mixed = group(VALID, group({"type": "cost_max", "value": 1}, {"type": "mock_hit", "value": "Bash:2"}))
    assert [leaf.type for leaf in leaves(seal(mixed))] == ["json_valid", "cost_max", "mock_hit"]
    assert needs(seal(mixed)) == {"cost", "trace", "mocks"}
    assert scheme(sample(mixed)).criteria[0].layer == "excluded-mixed-layer"


def test_every_type_is_either_in_the_fixture_or_has_needs_of_its_own():
    others = {
        "judge": [
            {"type": "semantic_similarity", "reference": "a"},
            *({"type": name} for name in ("faithfulness", "answer_relevancy", "context_recall")),
            {"type": "meets_criterion", "criterion": "a"},
        ],
        "embeddings": [{"type": "similarity_min", "reference": "a"}],
        "code": [CUSTOM],
        "trace": [
            {"type": "exact_match", "source": "trace", "value": 1},
            {"type": "tool_calls", "value": []},
        ],
    }
    covered = {case["assertion"]["type"] for case in REFERENCE["cases"]} | {
        "number",
        "choice",
        "normalized_match",
    }
    for need, written in others.items():
        assert {needs(seal(each)) for each in written} == {frozenset([need])}
        covered |= {each["type"] for each in written}
    assert covered == {kind.__struct_config__.tag for kind in get_args(Assertion)}


def test_descriptions_are_one_short_printable_line():
    assert describe(seal({"type": "contains", "value": "sorry", "not": True})) == 'not contains "sorry"'
    either = group(VALID, {"type": "max_length", "value": 40}, mode="any")
    assert describe(seal(either)) == "any of (json_valid; max_length 40)"
    line = describe(seal(group(*[{"type": "equals", "value": "a\n\x1b\x9b" * 99}] * 9)))
    assert line.isprintable() and len(line) == 100
