"""Sealing a suite's choices, and the outlook that follows from them."""

from typing import get_args

import msgspec
import pytest

from omk_policy.release import SUITE_KEYS, Blocker, Choices, Policy, Reason, outlook
from omk_stats.design import Criterion, Scheme
from omk_stats.method import Method
from tests.stats.runs import CHECK, RUBRIC, design_of, passes, policy_of, run

FIVE = ("control", "a", "b", "c", "d")


def outlook_of(design, effect=None, sd=None, **choices):
    return outlook(policy_of(design, **choices), design, effect, sd)


def test_a_sealed_policy_leaves_nothing_to_defaults():
    optional = {f.name for kind in (Policy, Method) for f in msgspec.structs.fields(kind) if not f.required}
    assert optional == {"epoch", "margins", "side_by_side", "subset"}  # absent unless they are used
    policy = policy_of(design_of(9), power={"effect": 0.35, "sd": 0.7})
    assert msgspec.json.decode(msgspec.json.encode(policy), type=Policy) == policy
    assert policy.minimum_comparison_units == 32


def test_draws_follow_the_level():
    design = design_of(9, targets=FIVE)
    assert policy_of(design).method.resamples == 10_000
    assert policy_of(design, alpha=0.01).method.resamples == 20_000
    assert policy_of(design, look=3).method.resamples == 32_000
    assert policy_of(design, look=3, standard="reference").method.resamples == 1000
    assert "resamples-raised" in run(passes(wins=9), resamples=100)[1].reasons


@pytest.mark.parametrize(
    ("choices", "key"),
    [
        ({"standard": "reference", "missing": "worst-case"}, "decision.missing"),
        ({"design": "independent", "non_inferiority": 0.2}, "decision.non_inferiority"),
        ({"design": "independent", "power": {"effect": 1, "sd": 1}}, "decision.power"),
        ({"gates": {"minimum_comparison_units": 9}, "power": {"effect": 1, "sd": 1}}, "decision.power"),
    ],
)
def test_conflicting_choices_name_the_key(choices, key):
    with pytest.raises(ValueError, match=key):
        policy_of(design_of(9), **choices)


def test_codes_name_keys_that_exist():
    assert set(SUITE_KEYS) <= {*get_args(Reason), *get_args(Blocker)}
    for key in SUITE_KEYS.values():
        value = Choices()
        for part in key.split(".")[1:]:
            assert part in value.__struct_fields__
            value = getattr(value, part)


@pytest.mark.parametrize(
    ("design", "choices", "blockers"),
    [
        (design_of(6), {}, ()),
        (design_of(5), {}, ("exact-test-too-few-units",)),
        (design_of(7, targets=FIVE), {}, ("exact-test-too-few-units",)),
        (design_of(50, clusters=[at - at % 10 for at in range(50)]), {}, ("exact-test-too-few-units",)),
        (design_of(1), {"standard": "reference"}, ()),
        (design_of(50, targets=FIVE), {"standard": "reference", "resamples": 1066}, ("too-few-draws",)),
        (design_of(50, targets=FIVE), {"standard": "reference", "resamples": 1067}, ()),
        (design_of(50), {"non_inferiority": 0.2}, ("margin-out-of-reach",)),
        (design_of(50, RUBRIC, members=("a",)), {}, ("single-judge",)),
        (design_of(50, RUBRIC, members=("a",)), {"gates": {"single_judge": "accept"}}, ()),
        (design_of(50, CHECK, members=("a",)), {}, ()),
        (
            design_of(1, RUBRIC, members=("a", "b")),
            {"standard": "reference"},
            ("judge-agreement-too-few-samples",),
        ),
        (design_of(1, RUBRIC, targets=["only"], members=("a",)), {}, ()),
        (design_of(50, Scheme((Criterion("a", "excluded-mixed-layer", 1),))), {}, ("nothing-scored",)),
    ],
)
def test_blockers(design, choices, blockers):
    assert outlook_of(design, **choices).blockers == blockers


def test_the_fewest_units_for_a_margin_are_what_the_decision_needs():
    fewest = outlook_of(design_of(20), non_inferiority=0.2).fewest_units
    assert [run(passes(both=n), non_inferiority=0.2)[1].passed for n in (fewest - 1, fewest)] == [False, True]


@pytest.mark.parametrize("choices", [{}, {"non_inferiority": 0.3}])
def test_the_samples_needed_detect_the_effect(choices):
    needed = outlook_of(design_of(10), 0.5, 1.5, **choices).samples_needed
    fewer, enough = (outlook_of(design_of(n), sd=1.5, **choices).detectable for n in (needed - 1, needed))
    assert enough <= 0.5 < fewer


def test_an_outlook_states_its_assumption():
    assert (outlook_of(design_of(100)).sd, outlook_of(design_of(100, RUBRIC)).sd) == (2, 1)
    assert (
        outlook_of(design_of(100), sd=1).detectable == 0.39
    )  # the threshold of 0.1, and 2.8 standard errors
    assert outlook_of(design_of(100), effect=0.1).samples_needed is None
    assert outlook_of(design_of(5)).detectable is None
    with pytest.raises(ValueError, match="effect is 7"):
        outlook_of(design_of(100), effect=7)
