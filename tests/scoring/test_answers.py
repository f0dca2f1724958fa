"""Numbers, choices and short answers."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from omk_runtime.errors import InputError
from omk_runtime.scoring import answers, numbers
from omk_runtime.scoring.labels import Labels
from tests.scoring.support import guarded, seal


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("16 - 3 = <<16-3=13>>13 eggs\nA: 26.", "26"),
        ("-$1,200.50", "-1200.5"),
        ("$-5", "-5"),
        ("It fell to −3 °C", "-3"),
        ("pages 3-7", "7"),
        ("- 7", "7"),
        ("€1.234,56", "1234.56"),
        ("1\u202f000\u202f000", "1e6"),
        ("₹1,00,000", "100000"),
        ("3,5 kg", "3.5"),
        ("1,2,3", "3"),
        ("about .5", "0.5"),
        ("Well...5", "5"),
        ("6.02e23", "6.02e23"),
        ("3/4", "0.75"),
        (r"\boxed{\frac{1}{4}}", "0.25"),
        (r"\boxed{\$12{,}000}", "12000"),
        ("**18** tonnes of CO2, says GPT-4", "18"),
        ("答案是-１８", "-18"),
    ],
)
def test_the_last_number(text, value):
    assert numbers.last_number(text).value == Decimal(value)


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from(["{:,}", "{:f}", "{:e}", "$ {:,}"]))
def test_a_number_as_python_writes_it(value, form):
    assert numbers.last_number(f"Of 3 in all, it is {form.format(value)}.").value == value


@pytest.mark.parametrize(
    ("text", "value", "tolerance", "passes"),
    [
        ("There are 17.", "7", 0, False),
        ("18.00", "Nine times two.\n#### 18", 0, True),
        ("25%", "25", 0, True),
        ("25%", "0.25", 0, True),
        ("0.25", "25%", 0, True),
        ("0.25%", "25%", 0, False),
        ("$1.5 million", "1500000", 0, True),
        ("1.5 billion", "1.5 million", 0, False),
        ("3.14", "3.15", 0.01, True),
        ("3.13", "3.15", 0.01, False),
        ("-101", "-100", "1%", True),
        ("102", "100", "1%", False),
        ("5", ["4", "5"], 0, True),
        ("9007199254740993", "9007199254740992", 0, False),
        ("9" * 50_000, "9", 1, False),
    ],
    ids=lambda each: str(each)[:20],
)
def test_number(text, value, tolerance, passes):
    assert guarded({"type": "number", "value": value, "tolerance": tolerance}, text).value is passes


def test_number_says_what_it_found():
    notes = [guarded({"type": "number", "value": "7"}, text).note for text in ("It is $17.", "Seven")]
    assert notes == ["found $17", "found no number in `Seven`"]
    with pytest.raises(InputError, match="no number in `seven`"):
        seal({"type": "number", "value": "seven"})
    with pytest.raises(InputError, match="no tolerance"):
        seal({"type": "number", "value": "7", "tolerance": "some"})


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("b", "B"),
        ("**(B)**", "B"),
        ("B) A cat", "B"),
        ("A cat would pick B.", "B"),
        ("A is right.", "A"),
        ("A and C look close, but the answer is B.", "B"),
        ("Answer: A\nNo, wait. Final answer: **C**", "C"),
        ("answer: d", "D"),
        (r"So \boxed{C}", "C"),
        ("It is not A, it is D.", "D"),
        ("答案是B。", "B"),
        ("The answer is A or B.", "AB"),
        ("The answer is a mystery to the U.S.A.", ""),
    ],
)
def test_the_letter_picked(text, named):
    assert "".join(Labels("ABCD").named_in(text)) == named


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Card arrival.", ["card_arrival"]),
        ("I'd call this **not spam**.", ["not spam"]),
        ("spam\nIt has nothing to do with card arrival.", ["spam"]),
        ("It mentions spam.\nLabel: card_arrival", ["card_arrival"]),
        ("Not positive; it is negative.", ["negative"]),
        ("positive or negative", ["positive", "negative"]),
        ("card_arrival_late", []),
        ("non-negative", []),
        ("It is C++.", ["C++"]),
        ("-1", ["-1"]),
        ("Maybe 1, or 1.5", ["1"]),
        ("这是正面的评价", ["正面"]),
    ],
)
def test_the_label_picked(text, named):
    labels = ["card_arrival", "spam", "not spam", "positive", "negative", "C", "C++", "1", "-1", "正面"]
    assert Labels(labels).named_in(text) == named


@pytest.mark.parametrize("value", ["B", "Vitamin C"])
@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("B", True),
        ("B. Vitamin C", True),
        ("I think vitamin C.", True),
        ("It is Vitamin C", True),
        ("C", False),
    ],
)
def test_a_choice_goes_by_its_letter_or_its_text(value, text, passes):
    written = {"type": "choice", "value": value, "choices": ["Iron", "Vitamin C", "Zinc"]}
    assert guarded(written, text).value is passes


def test_an_answer_that_is_no_choice_is_refused():
    with pytest.raises(InputError, match="none of the `choices`"):
        seal({"type": "choice", "value": "1", "choices": ["Iron", "Zinc"]})


@pytest.mark.parametrize(
    ("text", "value", "passes"),
    [
        ("The  Nile.", "nile", True),
        ("“U.S.”", "US", True),
        ("1,000", "1000", True),
        ("東京。", "東京", True),
        ("The river Nile", "Nile", False),
        ("3.5", "35", False),
        ("-5", "5", False),
        ("", "A", False),
        ("?", "+", False),
    ],
)
def test_normalized_match(text, value, passes):
    assert guarded({"type": "normalized_match", "value": value}, text).value is passes


WORDS = st.lists(st.sampled_from(["nile", "river", "blue", "long"]), min_size=1, max_size=6)


@given(WORDS, WORDS)
def test_token_f1_is_the_f1_of_the_two_bags_of_words(given_words, wanted):
    places = [(word, n) for word in sorted({*given_words, *wanted}) for n in range(6)]
    truth, predicted = ([words.count(word) > n for word, n in places] for words in (wanted, given_words))
    found = answers.token_f1("The " + ", ".join(given_words).title(), [" ".join(wanted), "other"])
    assert found == pytest.approx(f1_score(truth, predicted))
