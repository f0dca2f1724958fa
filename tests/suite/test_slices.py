"""The groups of samples in which the primary is watched."""

import random

import pytest

from tests.suite.test_compiler import save

TWO = "targets: {a: {model: ollama/a}, b: {model: ollama/b}}\n"


def rows(count=40, **columns):
    """Each column repeats its values."""
    return [
        {"id": f"s{n}", "input": f"Q{n}"} | {name: own[n % len(own)] for name, own in columns.items()}
        for n in range(count)
    ]


def slices(loaded):
    return {str(rule.slice): (rule.slice.units, rule.role) for rule in loaded.plan.policy.slices}


def test_a_column_of_labels_is_found_and_a_small_slice_is_only_shown(suite):
    loaded = suite(TWO, rows(lang=["en", "en", "de", "de", "fr", "en", "de", ""]))
    assert slices(loaded) == {
        "lang=de": (15, "watched"),
        "lang=en": (15, "watched"),
        "lang=fr": (5, "shown"),
        "lang=(empty)": (5, "shown"),
    }
    design = loaded.plan.design
    assert not any(each.named for each in design.slices)
    for entry in design.samples:
        assert [design.slices[at].value for at in entry.slices] == [
            loaded.samples[entry.id].columns.get("lang", "")
        ]


@pytest.mark.parametrize(
    ("count", "values", "found"),
    [
        (40, ["en"], 0),
        (19, ["en", "de"], 0),
        (20, ["en", "de"], 2),
        (200, range(20), 20),
        (210, range(21), 0),
        (40, ["a" * 101, "b"], 0),
    ],
)
def test_a_found_column_has_a_few_short_values_and_two_large_slices(suite, count, values, found):
    assert len(slices(suite(TWO, rows(count, kind=values)))) == found


def test_a_slice_is_sized_in_units(suite):
    assert not slices(suite(TWO, rows(lang=["en", "de"], cluster=range(18))))


def test_the_expected_label_slices_and_a_second_column_that_groups_alike_does_not(suite):
    loaded = suite(TWO, rows(expected=["yes", "no"], sign=["+", "-"]))
    assert list(slices(loaded)) == ["expected=no", "expected=yes"]


def test_no_output_of_a_target_is_a_slice(suite):
    text = "targets: {a: {column: Old Answer}, b: {column: new}}"
    assert not slices(suite(text, rows(**{"Old Answer": ["yes", "no"], "new": ["yes", "yes", "no"]})))


def test_named_columns_replace_the_found_ones_whatever_their_size(suite):
    data = rows(lang=["en", "de"], **{"Ticket Type": range(40)})
    loaded = suite(TWO + "decision: {slices: [Ticket Type, ticket_type]}", data)
    assert slices(loaded) == {f"ticket_type={n}": (1, "shown") for n in range(40)}
    assert all(each.named for each in loaded.plan.design.slices)
    assert not slices(suite(TWO + "decision: {slices: []}", data))


@pytest.mark.parametrize("text", ["", TWO + "decision: {standard: reference}"])
def test_one_target_and_the_reference_standard_have_no_slices(suite, text):
    assert not slices(suite(text, rows(lang=["en", "de"])))


def test_a_named_column_with_too_many_values_is_refused(suite, refusal):
    text = TWO + "decision: {slices: [user]}"
    assert len(slices(suite(text, rows(200, user=range(200))))) == 200
    message = refusal(text, rows(201, user=range(201)))
    assert message.startswith(
        "rows.jsonl:201: user: `decision.slices` names `user`, which has over 200 values"
    )


def test_a_named_column_that_is_missing_is_refused(refusal):
    message = refusal(TWO + "decision:\n  slices: [langauge]", rows(language=["en", "de"]))
    assert message.startswith("omk.yaml:3: decision.slices") and "language" in message


@pytest.mark.parametrize("decision", ["", "decision: {slices: [lang, level]}\n"])
def test_slices_are_the_same_in_every_format_and_order(suite, decision):
    data = rows(
        60, lang=["en", "de", None], level=[1, 1, 2, 2], twin=["a", "a", "b", "b"], tag=[["x"], ["y"]]
    )
    first = suite(TWO + decision, data)
    assert {"lang=(empty)", "lang=de", "level=1"} < slices(first).keys()
    for seed, name in enumerate(["a.csv", "b.xlsx", "c.json", "d.yaml"]):
        save(name, random.Random(seed).sample(data, len(data)))
        other = suite(f"{TWO}{decision}dataset: {name}")
        assert slices(other) == slices(first), name
        assert other.plan.design == first.plan.design, name
