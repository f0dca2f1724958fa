"""Forms in which a right answer could be misread as wrong, or a wrong one as right."""

from decimal import Decimal

import pytest

from omk_runtime.scoring import answers, labels, numbers


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"$25 \text{ cm}^2$", "25"),
        ("25 m^2", "25"),
        ("It is 42 [1].", "42"),
        ("[7]", "7"),
        ("5 × 10^8", "5e8"),
        (r"3 \times 10^{-2}", "0.03"),
        (r"\frac{-7}{2}", "-3.5"),
        (r"-2\frac{1}{2}", "-2.5"),
        ("7 1/2", "7.5"),
        ("5 000", "5000"),
        ("In 2020 100 came", "100"),
        ("$1.5k", "1500"),
        ("$1.5M", "1500000"),
    ],
)
def test_the_last_number(text, value):
    found = numbers.last_number(text)
    assert (found.scaled, found.in_expression) == (Decimal(value), False)


@pytest.mark.parametrize("text", ["11:30", r"\sqrt{2}", r"2\pi", "3^4"])
def test_a_part_of_an_expression_is_not_its_value(text):
    assert numbers.last_number(text).in_expression


@pytest.mark.parametrize(
    ("text", "among", "named"),
    [
        ("Sorry, I have no way to answer that.", ("yes", "no"), []),
        ("No, it is not.", ("yes", "no"), ["no"]),
        ("I would say no.", ("yes", "no"), ["no"]),
        ("Not very positive.", ("positive", "negative"), []),
        ("It is not entirely safe", ("safe", "unsafe"), []),
        ("No spam here", ("spam", "ham"), []),
        ("1", ("0.0", "1.0"), ["1.0"]),
    ],
)
def test_the_label_that_is_meant(text, among, named):
    assert labels.Labels(among).named_in(text) == named


def test_a_stray_capital_does_not_beat_a_choices_own_text():
    assert labels.chosen("A French city: Paris", ("Rome", "Paris", "Oslo")) == ["Paris"]
    assert labels.chosen("The answer is A, since Paris is wrong", ("Rome", "Paris", "Oslo")) == ["Rome"]


@pytest.mark.parametrize(
    "pair", [("-$5", "$5"), (".5", "5"), ("1,5", "15"), ("O+", "O-"), ("C++", "C"), ("C#", "C"), (">5", "<5")]
)
def test_a_mark_that_changes_the_meaning_is_kept(pair):
    assert not answers.matches(pair[0], [pair[1]])
    assert answers.matches(f"{pair[0]}.", [pair[0]])
