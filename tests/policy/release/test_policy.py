"""Sealing a suite's choices, and the outlook that follows from them."""

import msgspec
import pytest
from msgspec.structs import replace

from omk_policy.release import Conflict, Policy, outlook
from omk_runtime.plan.design import Dimension, Scheme
from tests.analysis.runs import CHECK, RUBRIC, criterion, design_of, passes, policy_of, run, sliced

FIVE = ("control", "a", "b", "c", "d")
MODELS = {"old": "model", "new": "model"}


def suite(*checks, dimensions=(), samples=100, **rest):
    weighed = tuple(Dimension(name, 1 / len(dimensions)) for name in dimensions)
    return design_of(samples, Scheme(tuple(map(criterion, checks)), weighed), judges=("j",), **rest)


def roles(design, **choices):
    rules = policy_of(design, **choices).rules
    return {name: rule.role for name, rule in rules.items() if rule.role != "shown"}


def outlook_of(design, effect=None, sd=None, **choices):
    policy = policy_of(design, **choices)
    return outlook(policy, effect, sd and {policy.primary.name: sd})


def test_a_sealed_policy_leaves_nothing_to_defaults():
    optional = {field.name for field in msgspec.structs.fields(Policy) if not field.required}
    assert optional == {"epoch", "holdout", "power", "ratings", "quick_try"}  # absent unless used
    policy = policy_of(design_of(9), power={"effect": "10%", "sd": "20%"})
    assert msgspec.json.decode(msgspec.json.encode(policy), type=Policy) == policy
    assert policy.fewest_units == 32


@pytest.mark.parametrize(
    ("design", "choices", "primary"),
    [
        (suite("right", "short", dimensions=["tone"], side_by_side=True), {}, "side_by_side"),
        (suite("right", "short", dimensions=["tone"]), {}, "correct"),
        (suite("correct", "short", dimensions=["tone"]), {}, "correct"),
        (suite("short", dimensions=["tone"]), {}, "rubric"),
        (suite("short", "polite"), {}, "assertions"),
        (suite("right", "short", dimensions=["tone"]), {"ignore": ["right"]}, "rubric"),
        (suite("right", "short", dimensions=["tone"]), {"primary": "tone"}, "tone"),
        (suite("right", "short", dimensions=["tone"]), {"standard": "reference"}, "composite"),
    ],
)
def test_the_default_primary(design, choices, primary):
    assert policy_of(design, **choices).primary.name == primary


def test_every_other_quality_metric_and_the_faults_are_watched():
    design = suite("right", "right_too", "short", dimensions=["tone", "depth"], kinds=MODELS)
    watched = ["right", "right_too", "short", "assertions", "tone", "depth", "rubric", "faults", "refusals"]
    assert roles(design) == {"correct": "primary"} | dict.fromkeys(watched, "watched")
    assert roles(design, standard="reference") == {"composite": "primary"}
    assert {"cost", "tokens", "latency", "latency_p95", "composite", "fact"} < {*policy_of(design).rules}


def test_two_names_for_the_same_readings_count_once():
    assert roles(suite("right")) == {"correct": "primary"}
    assert roles(suite("right", "right_too")).keys() == {"correct", "right", "right_too"}
    policy = policy_of(suite("right", dimensions=["tone"]))
    assert (policy.rules["tone"].role, policy.rules["tone"].level) == ("watched", 0.025)
    aliases = {name: policy.rules[name].same_as for name in ("right", "assertions", "rubric")}
    assert aliases == {"right": "correct", "assertions": "correct", "rubric": "tone"}


def test_parts_aggregates_and_slices_inherit_a_margin_in_their_own_units():
    design = sliced(suite("right", "right_too", "short"), "ab" * 50, named=True)
    policy = policy_of(design, non_inferiority="2%")
    margins = {name: rule.margin for name, rule in policy.rules.items() if rule.role == "watched"}
    assert margins == {"right": 0.02, "right_too": 0.02, "short": None, "assertions": 0.02}
    assert [rule.margin for rule in policy.slices] == [0.02, 0.02]
    assert policy_of(design, primary="composite", non_inferiority=0.2).rules["short"].margin == 0.05
    assert policy_of(design, guardrails={"short": {"margin": "3%"}}).rules["assertions"].margin == 0.03


def test_how_the_level_is_shared():
    design = suite("right", "a", "b", "c", "d", targets=FIVE)
    choices = {"guardrails": {"a": {"margin": "5%"}}}
    levels = {name: rule.level for name, rule in policy_of(design, **choices).rules.items()}
    assert levels["correct"] == levels["a"] == 0.025 / 4  # by the treatments
    assert levels["b"] == levels["assertions"] == pytest.approx(0.025 / 4)  # by the watched metrics
    labels = "x" * 60 + "y" * 31 + "z" * 9
    policy = policy_of(sliced(design, labels, named=True), **choices)
    assert (policy.rules["correct"].level, policy.rules["b"].level) == pytest.approx((0.025 / 4, 0.0125 / 4))
    assert [(rule.role, rule.level) for rule in policy.slices] == [
        ("watched", 0.00625),
        ("watched", 0.00625),
        ("shown", 0.025),
    ]
    assert policy_of(sliced(suite("right"), labels, named=True)).slices[0].level == 0.0125


FULL = suite("right", "short", dimensions=["tone"], kinds=MODELS)
ALONE = suite("right", targets=["only"], kinds={"only": "model"})
PREFERENCE = design_of(9, Scheme(), judges=("j",), side_by_side=True)
PLAN = {"effect": "5%", "sd": "50%"}


def guard(name, **rule):
    return {"guardrails": {name: rule}}


@pytest.mark.parametrize(
    ("design", "choices", "key", "said"),
    [
        (FULL, {"primary": "corect"}, "primary", "no metric `corect`; did you mean `correct`?"),
        (FULL, guard("zzz", margin=1), "guardrails.zzz", "The suite's metrics are: right, short"),
        (FULL, {"ignore": ["tone", "zzz"]}, "ignore.1", "no metric `zzz`"),
        (FULL, {"primary": "short", "ignore": ["short"]}, "ignore.0", "both ignored and the primary"),
        (suite("right"), {"ignore": ["right"]}, "ignore", "no metric to decide on"),
        (FULL, {"non_inferiority": 0.2}, "non_inferiority", "from 1 to 5, write `5%`"),
        (FULL, {"non_inferiority": "lots"}, "non_inferiority", "is not an amount; write it as in `5%`"),
        (FULL, {"non_inferiority": "0%"}, "non_inferiority", "more than 0 and at most 100%"),
        (FULL, {"non_inferiority": "2%", "least_gain": "1%"}, "least_gain", "asks for no gain"),
        (FULL, guard("short"), "guardrails.short", "asks for nothing"),
        (FULL, guard("short", at_least=0.9), "guardrails.short.at_least", "write `90%`"),
        (FULL, guard("short", at_least="101%"), "guardrails.short.at_least", "from 0% to 100%"),
        (FULL, guard("short", at_least="9%", at_most="1%"), "guardrails.short", "nothing could pass"),
        (FULL, guard("tone", margin="5%"), "guardrails.tone.margin", "not in the units of `tone`"),
        (FULL, guard("tone", margin=5), "guardrails.tone.margin", "at most 4"),
        (FULL, guard("tone", max_failures=0), "guardrails.tone.max_failures", "not passed or failed"),
        (FULL, guard("cost", margin=0.1), "guardrails.cost.margin", "write it as in `10%`"),
        (FULL, guard("latency", at_most=2), "guardrails.latency.at_most", "write it as in `2s`"),
        (
            replace(FULL, kinds=MODELS | {"old": "column"}),
            guard("cost", margin="5%"),
            "guardrails.cost",
            "cannot be measured for `old`",
        ),
        (ALONE, {"primary": "cost"}, "primary", "give it a limit"),
        (ALONE, {"stopping": "sequential"}, "stopping", "second target"),
        (FULL, {"standard": "reference", "missing": "worst-case"}, "missing", "standard: guarded"),
        (FULL, {"standard": "reference", "stopping": "sequential"}, "stopping", "standard: guarded"),
        (FULL, {"standard": "reference", "primary": "correct"}, "primary", "standard: guarded"),
        (FULL, {"standard": "reference", "slices": ["x"]}, "slices", "standard: guarded"),
        (FULL, {"standard": "reference", "ignore": ["tone"]}, "ignore", "standard: guarded"),
        (FULL, {"design": "independent", "stopping": "sequential"}, "stopping", "design: paired"),
        (FULL, {"design": "independent", "power": PLAN}, "power", "design: paired"),
        (FULL, {"gates": {"minimum_comparison_units": 9}, "power": PLAN}, "power", "keep one"),
        (PREFERENCE, {"design": "independent"}, "design", "judges pairs"),
        (PREFERENCE, {"holdout": 0.3}, "holdout", "checks the composite"),
        (PREFERENCE, {"gates": {"layer_score": 3}}, "gates.layer_score", "checks the composite"),
        (FULL, {"human_ratings": 30, "stopping": "sequential"}, "human_ratings", "stopping: fixed"),
        (FULL, {"human_ratings": 30, "design": "independent"}, "human_ratings", "design: paired"),
        (FULL, {"human_ratings": 30, "primary": "composite"}, "human_ratings", "primary: rubric"),
        (PREFERENCE, {"human_ratings": 30}, "human_ratings", "side_by_side"),
        (ALONE, {"human_ratings": 30}, "human_ratings", "add a treatment"),
        (suite("right"), {"human_ratings": 30}, "human_ratings", "give the suite a `rubric`"),
    ],
)
def test_a_conflict_names_its_key_and_its_fix(design, choices, key, said):
    with pytest.raises(Conflict) as caught:
        policy_of(design, **choices)
    assert str(caught.value).startswith(f"decision.{key}: ") and said in str(caught.value)


@pytest.mark.parametrize(
    ("metric", "key", "written", "read"),
    [
        ("short", "margin", "2.5%", 0.025),
        ("tone", "margin", 0.2, 0.2),
        ("cost", "margin", "150%", 1.5),
        ("cost", "at_most", "$0.01", 0.01),
        ("latency_p95", "at_most", "1.5 s", 1500),
        ("tokens", "at_most", 500, 500),
    ],
)
def test_an_amount_is_read_in_its_metrics_units(metric, key, written, read):
    assert getattr(policy_of(FULL, **guard(metric, **{key: written})).rules[metric], key) == read


@pytest.mark.parametrize(
    ("design", "choices", "blockers"),
    [
        (design_of(4), {}, ()),
        (design_of(3), {}, ("too-few-units",)),
        (design_of(6, targets=FIVE), {}, ("too-few-units",)),
        (design_of(30, clusters=[at - at % 10 for at in range(30)]), {}, ("too-few-units",)),
        (design_of(1), {"standard": "reference"}, ()),
        (design_of(50, targets=FIVE), {"standard": "reference", "resamples": 1066}, ("too-few-draws",)),
        (design_of(50, targets=FIVE), {"standard": "reference", "resamples": 1067}, ()),
        (design_of(50), {"non_inferiority": "5%"}, ("margin-out-of-reach",)),
        (suite("right", "short"), guard("short", margin="1%"), ("margin-out-of-reach",)),
        (design_of(50, RUBRIC, judges=("a",)), {}, ()),
        (design_of(50, RUBRIC, judges=("a",)), {"gates": {"single_judge": "caution"}}, ("single-judge",)),
        (design_of(50, RUBRIC, judges=("a",)), {"standard": "reference"}, ("single-judge",)),
        (design_of(50, CHECK, judges=("a",)), {"standard": "reference"}, ()),
        (
            design_of(1, RUBRIC, judges=("a", "b")),
            {"standard": "reference"},
            ("judge-agreement-too-few-samples",),
        ),
        (design_of(1, RUBRIC, targets=["only"], judges=("a",)), {}, ()),
    ],
)
def test_blockers(design, choices, blockers):
    assert outlook_of(design, **choices).blockers == blockers


def test_the_fewest_units_for_a_margin_are_what_the_decision_needs():
    fewest = outlook_of(design_of(20), non_inferiority="5%").fewest_units
    found = [run(passes(both=n), non_inferiority="5%").verdict for n in (fewest - 1, fewest)]
    assert found == ["UNDERPOWERED", "PROGRESS"]


@pytest.mark.parametrize("choices", [{}, {"non_inferiority": "7%"}])
def test_the_samples_needed_detect_the_effect(choices):
    needed = outlook_of(design_of(10), 0.2, 0.4, **choices).samples_needed
    fewer, enough = (outlook_of(design_of(n), sd=0.4, **choices).detectable for n in (needed - 1, needed))
    assert enough <= 0.2 <= fewer and enough < fewer  # both are rounded to three digits


def test_an_outlook_states_its_assumption():
    assert [outlook_of(design_of(100, each)).sd for each in (CHECK, RUBRIC)] == [0.5, 1]
    assert (outlook_of(design_of(100)).sd_assumed, outlook_of(design_of(100), sd=0.3).sd_assumed) == (
        True,
        False,
    )
    assert outlook_of(design_of(10_000), sd=0.5).detectable == 0.014  # 2.8 standard errors
    assert outlook_of(design_of(100), effect=0.02, least_gain="2%").samples_needed is None
    assert outlook_of(design_of(3)).detectable is None


def test_the_primary_and_the_guardrails_share_the_chance_of_a_miss():
    found = outlook_of(FULL, guardrails={"short": {"margin": "5%"}, "tone": {"margin": 0.2}})
    assert found.power == pytest.approx(1 - 0.2 / 3)
    assert [(each.metric, each.effect) for each in found.guardrails] == [("short", 0.05), ("tone", 0.2)]
