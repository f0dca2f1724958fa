"""Which metric each assertion and dimension becomes, and which of them make up `correct`."""

import json
from pathlib import Path

import pytest

JUDGED = "judges: [ollama/j]\n"
ANSWER = {"type": "contains", "value": "{{ expected }}"}
SHORT = {"type": "max_length", "value": 9}
HAS_A = {"type": "contains", "value": "a"}
CUSTOM = {"type": "custom", "fn": "check.py:ok"}


def asserting(*assertions):
    return "assertions:" + ("".join(f"\n- {json.dumps(each)}" for each in assertions) or " []") + "\n"


def rows_with(*own):
    return [{"input": f"Q{n}", "expected": "a", "assertions": each} for n, each in enumerate(own)]


def metrics(loaded, kind="assertions"):
    return {name: each for name, each in loaded.plan.policy.metrics.items() if each.kind == kind}


def single(loaded):
    """The units of each pass rate that combines no others."""
    return {name: each.units for name, each in metrics(loaded).items() if not each.parts}


@pytest.mark.parametrize(
    ("assertions", "names"),
    [
        ([HAS_A, SHORT, HAS_A, HAS_A], ["contains", "max_length", "contains_2", "contains_3"]),
        ([HAS_A, SHORT | {"name": "contains"}], ["contains_2", "contains"]),
        ([HAS_A, HAS_A, SHORT | {"name": "contains_2"}], ["contains", "contains_3", "contains_2"]),
        ([HAS_A | {"not": True}, {"type": "assert-set", "children": [SHORT]}], ["contains", "assert-set"]),
        ([HAS_A | {"name": "no SSN-2"}, SHORT | {"name": "简短"}], ["no SSN-2", "简短"]),
        ([HAS_A | {"name": 2024}, SHORT | {"name": "x" * 64}], ["2024", "x" * 64]),
    ],
)
def test_a_name_is_the_one_given_or_the_type_numbered(suite, assertions, names):
    assert list(single(suite(asserting(*assertions)))) == names


def test_the_assertions_of_single_samples_are_pooled_by_type_and_negation(suite):
    regex = {"type": "regex", "pattern": "a"}
    rows = rows_with([regex, regex | {"pattern": "b"}], [regex], [regex | {"not": True}], [SHORT])
    loaded = suite(asserting(), rows)
    assert single(loaded) == {"regex": 2, "not_regex": 1, "max_length": 1}
    assert [name for name, each in metrics(loaded).items() if each.prohibition] == ["not_regex"]


def test_a_samples_assertion_joins_the_suites_only_by_name(suite):
    rows = rows_with([HAS_A], [HAS_A], [SHORT | {"name": "contains"}], [SHORT | {"name": "brief"}])
    loaded = suite(asserting(HAS_A), rows)
    assert single(loaded) == {"contains": 4, "contains_2": 2, "brief": 1}
    assert metrics(loaded)["contains"].graded


@pytest.mark.parametrize(
    "name", ["assertions", "rubric", "composite", "fact", "cost", "latency_p95", "faults", "side_by_side"]
)
def test_a_built_in_name_is_refused(refusal, name):
    message = refusal(asserting(SHORT, HAS_A | {"name": name}))
    assert message.startswith(f"omk.yaml:3: assertions[1].name: `{name}` is the name of a built-in metric")
    message = refusal(rows=rows_with([], [HAS_A | {"name": name}]))
    assert message.startswith("rows.jsonl:2: assertions[0].name") and "built-in" in message


@pytest.mark.parametrize("name", ["", " a", "a.b", "a\nb", "\x1b[2J", "{{ expected }}", "x" * 65, ["a"]])
def test_a_bad_name_is_refused(refusal, name):
    assert refusal(asserting(HAS_A | {"name": name})).startswith("omk.yaml:2: assertions[0].name: ")
    assert refusal(rows=rows_with([HAS_A | {"name": name}])).startswith("rows.jsonl:1: assertions[0].name: ")


def test_two_of_the_suites_assertions_cannot_share_a_name(refusal):
    message = refusal(asserting(HAS_A | {"name": "ok"}, SHORT | {"name": "ok"}))
    assert message.startswith("omk.yaml:3: assertions[1].name: two assertions are named `ok`")


def test_a_name_inside_a_set_is_refused_since_no_metric_would_have_it(refusal):
    message = refusal(asserting({"type": "assert-set", "children": [SHORT, HAS_A | {"name": "ok"}]}))
    assert message.startswith("omk.yaml:2: assertions[0].children[1].name: ")


def test_a_dimension_whose_name_is_taken_is_prefixed(suite):
    rubric = "rubric: {clear: A, correct: B, contains: C, cost: D, rubric: E, rubric.cost: F}"
    found = metrics(suite(JUDGED + asserting(ANSWER) + rubric), "rubric")
    assert {each.source: name for name, each in found.items() if not each.parts} == {
        "clear": "clear",
        **{name: f"rubric.{name}" for name in ("correct", "contains", "cost", "rubric", "rubric.cost")},
    }
    alone = suite(JUDGED + "rubric: {correct: A, clear: B}")
    assert metrics(alone, "rubric").keys() == {"correct", "clear", "rubric"}
    assert alone.plan.policy.primary.name == "rubric"


@pytest.mark.parametrize(
    ("assertions", "own", "parts"),
    [
        ([ANSWER, HAS_A, SHORT], [], ("contains",)),
        ([ANSWER, {"type": "regex", "pattern": "{{ input }}"}], [], ("contains", "regex")),
        ([ANSWER, ANSWER | {"type": "starts_with"}], [], ("contains",)),
        ([SHORT], [HAS_A, {"type": "min_length", "value": 1}], ("contains",)),
        ([SHORT], [CUSTOM], ("custom",)),
        ([SHORT, CUSTOM], [], ("custom",)),
        ([ANSWER, CUSTOM], [], ("contains",)),
        ([ANSWER, CUSTOM | {"value": "{{ expected }}"}], [], ("contains", "custom")),
        ([SHORT, {"type": "answer_relevancy"}], [], ("answer_relevancy",)),
        ([HAS_A, SHORT], [], None),
        ([{"type": "faithfulness", "reference": "A fixed text."}], [], None),
        ([{"type": "assert-set", "children": [ANSWER, SHORT]}], [], None),
    ],
)
def test_correct_is_what_checks_an_output_against_its_own_sample(suite, assertions, own, parts):
    Path("check.py").write_text("def ok(output, sample, assertion):\n    return True\n")
    policy = suite(JUDGED + asserting(*assertions), rows_with(own, own)).plan.policy
    assert getattr(policy.metrics.get("correct"), "parts", None) == parts
    assert policy.primary.name == ("correct" if parts else "assertions")


def test_correct_needs_most_samples(suite):
    assert "correct" not in metrics(suite(rows=rows_with([HAS_A], [HAS_A], [], [])))
    assert metrics(suite(rows=rows_with([HAS_A], [HAS_A], [])))["correct"].units == 2


def test_an_assertion_named_correct_is_the_whole_of_it(suite):
    primary = suite(asserting(ANSWER, SHORT | {"name": "correct"})).plan.policy.primary
    assert (primary.name, primary.parts) == ("correct", ())


def test_an_ignored_assertion_leaves_the_combined_rates(suite):
    found = metrics(suite(asserting(ANSWER, ANSWER, SHORT) + "decision: {ignore: [contains_2]}"))
    assert (found["correct"].parts, found["assertions"].parts) == (("contains",), ("contains", "max_length"))
