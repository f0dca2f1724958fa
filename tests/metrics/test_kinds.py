"""Which metrics a suite has, and what each output gives them."""

import math

import pytest
from msgspec.structs import replace

import omk_runtime as omk
from omk_runtime.metrics import Measurer
from omk_runtime.metrics.readings import Graded, Observed, Reading, Unobserved, Use
from omk_runtime.plan.design import Dimension, Scheme
from tests.analysis.runs import FAILED, criterion, design_of, policy_of, result

ANSWER = {"type": "contains", "value": "{{ expected }}"}
SHORT = {"type": "max_length", "value": 40}


def values(design, readings, choices=None, **rest):
    measurer = Measurer(design, policy_of(design, **choices or {}))
    scored = measurer.score(Graded("new", "s00000", 0, tuple(readings), **rest), 0)
    return {name: (None if math.isnan(x) else x, *ends) for name, x, *ends in measurer.values(scored)}


@pytest.fixture
def sealed(tmp_path, monkeypatch):
    """The policy of a suite on 40 rows, each of which also has the columns that `more` gives its number."""
    monkeypatch.chdir(tmp_path)

    def seal(more=lambda at: {}, **suite):
        rows = [{"input": f"q{at}", "expected": f"a{at}", "a": "x", "b": "xy"[at % 2]} for at in range(40)]
        loaded = omk.load(
            {
                "dataset": [row | more(at) for at, row in enumerate(rows)],
                "targets": {"old": {"column": "a"}, "new": {"column": "b"}},
                "assertions": [ANSWER],
            }
            | suite
        )
        loaded.close()
        return loaded.plan.policy

    return seal


def test_correct_is_what_holds_an_output_against_its_sample(sealed):
    policy = sealed(assertions=[SHORT, ANSWER, {"type": "contains", "value": "please"}])
    assert (policy.primary.name, policy.primary.parts) == ("correct", ("contains",))
    assert policy.metrics["assertions"].parts == ("max_length", "contains", "contains_2")
    assert sealed(assertions=[ANSWER, SHORT | {"name": "correct"}]).primary.parts == ()


@pytest.mark.parametrize(("own", "primary"), [(20, "assertions"), (21, "correct")])
def test_correct_needs_most_samples(sealed, own, primary):
    def more(at):
        return {"assertions": [{"type": "contains", "value": f"a{at}"}]} if at < own else {}

    assert sealed(more, assertions=[SHORT]).primary.name == primary


@pytest.mark.parametrize(("own", "role"), [(9, "shown"), (10, "watched")])
def test_a_metric_of_few_samples_is_only_shown(sealed, own, role):
    assert sealed(lambda at: {"assertions": [SHORT]} if at < own else {}).rules["max_length"].role == role


@pytest.mark.parametrize(
    ("assertion", "prohibition"),
    [
        ({"type": "not_contains"}, True),
        ({"type": "not_equals"}, True),
        ({"type": "contains", "not": True}, True),
        ({"type": "not_contains", "not": True}, False),
        ({"type": "contains"}, False),
    ],
)
def test_what_is_a_prohibition(sealed, assertion, prohibition):
    policy = sealed(assertions=[assertion | {"name": "it", "value": "x"}])
    assert policy.metrics["it"].prohibition == prohibition


def test_a_set_of_mixed_layers_is_a_metric_but_gives_the_rfc_nothing_to_score(sealed):
    mixed = [{"type": "assert-set", "children": [ANSWER, SHORT]}]
    assert sealed(assertions=mixed).primary.name == "assertions"
    with pytest.raises(omk.InputError, match="nothing scores this sample"):
        sealed(assertions=mixed, decision={"standard": "reference"})


def test_slices_come_from_columns_of_a_few_labels_that_are_no_output(sealed):
    def more(at):
        return {"language": "en" if at < 25 else "zh" if at < 35 else "fr", "rare": at < 9, "many": at % 21}

    found = [(str(rule.slice), rule.slice.named, rule.role) for rule in sealed(more).slices]
    assert found == [
        ("language=en", False, "watched"),
        ("language=fr", False, "shown"),
        ("language=zh", False, "watched"),
    ]
    named = sealed(more, decision={"slices": ["rare"]}).slices
    assert [(rule.slice.column, rule.slice.named) for rule in named] == [("rare", True)] * 2
    assert sealed(more, decision={"slices": []}).slices == ()


def test_a_share_of_assertions_is_weighted_and_bounded_by_what_is_missing():
    design = design_of(1, Scheme((criterion("right", 3), criterion("right_too"), criterion("short", 4))))
    names = [each.id for each in design.schemes[0].criteria]
    found = values(design, map(Reading, names, map(result, (True, False, None))))
    assert (found["correct"], found["short"]) == ((0.75, 0.75, 0.75), (None, 0, 1))
    assert found["assertions"] == (None, 3 / 8, 7 / 8)
    assert found["composite"] == (4, 2.5, 4.5)


def test_the_rubric_is_the_weighted_mean_of_the_dimensions_that_are_not_ignored():
    scheme = Scheme(dimensions=(Dimension("tone", 0.25), Dimension("cost", 0.75)))
    design = design_of(1, scheme, judges=("a", "b"))
    scores = {("tone", "a"): 5, ("tone", "b"): None, ("cost", "a"): 2, ("cost", "b"): 4}
    readings = [Reading(name, result(x), judge) for (name, judge), x in scores.items()]
    found = values(design, readings)
    assert (found["tone"], found["rubric.cost"], found["rubric"]) == ((5, 3, 5), (3, 3, 3), (3.5, 3, 3.5))
    assert values(design, readings, {"ignore": ["tone"]})["rubric"] == (3, 3, 3)


CODE = design_of(1, kinds={"old": "code", "new": "code"})


@pytest.mark.parametrize(
    ("reading", "rest", "faults", "refusals", "unobserved"),
    [
        (Observed(True), {}, 0, 0, 0),
        (Observed(False), {"faults": ("refused",)}, 1, 1, 0),
        (Observed(False), {"faults": ("truncated",)}, 1, 0, 0),
        (Unobserved("missing", "mock-stats-unavailable"), {}, 0, 0, 1),
        (Unobserved("source-unavailable", "x"), {"faults": ("crashed",), "delivered": False}, 1, 0, 1),
        (FAILED, {}, 0, 0, 0),  # a judge failed
        (Unobserved("source-unavailable", "x"), {"delivered": False}, None, None, None),  # a provider did
    ],
)
def test_only_the_targets_own_faults_count(reading, rest, faults, refusals, unobserved):
    found = values(CODE, [Reading("check", reading)], **rest)
    assert [found[name][0] for name in ("faults", "refusals", "unobserved")] == [faults, refusals, unobserved]


def test_an_unknown_amount_lies_between_nothing_and_the_calls_worst_case():
    readings = [Reading("check", Observed(True))]
    found = values(CODE, readings, use=Use(tokens=7), most=Use(cost_usd=0.5, latency_ms=30_000))
    assert (found["tokens"], found["cost"], found["latency"]) == (
        (7, 7, 7),
        (None, 0, 0.5),
        (None, 0, 30_000),
    )
    assert "cost" not in values(replace(CODE, kinds={"old": "code", "new": "app"}), readings)
