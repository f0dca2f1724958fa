"""Under the default standard an output is read as a person would read it."""

import unicodedata

import pytest

from omk_runtime.core.ports import ToolUse, Trace
from tests.scoring.support import check, group, guarded

NFD = unicodedata.normalize("NFD", "Cádiz 부산")


def having(kind, value, **more):
    return {"type": kind, "value": value, **more}


@pytest.mark.parametrize(
    ("written", "text", "passes"),
    [
        (having("contains", "Gießweg"), "GIESSWEG 4", True),
        (having("contains", "ΠΡΟΣ"), "ΠΡΟΣΟΧΗ", True),
        (having("contains", "izmit"), "İzmit", True),
        (having("contains", "New York"), "New\u00a0York", True),
        (having("contains", " Paris "), "It is Paris.", True),
        (having("contains", "Cádiz 부산"), NFD, True),
        (having("equals", NFD), "Cádiz 부산", True),
        (having("exact_match", NFD), "Cádiz 부산\n", True),
        (having("max_length", 8), NFD, True),
        (having("starts_with", "yes"), "\n Yes.", True),
        (having("not_contains", "can't"), "We can’t rebook it.", False),
        ({"type": "regex", "pattern": "can't", "not": True}, "We can’t.", False),
        ({"type": "regex", "pattern": r"\d{3}-\d{2}", "not": True}, "123–45", False),
        ({"type": "regex", "pattern": "gießweg"}, "GIESSWEG", True),
        (having("contains", "7"), "There are 17 crates.", False),
        (having("contains", "7"), "It is 7.5, or -7, or 7,000.", False),
        (having("contains", "7 crates"), "There are 17 crates.", False),
        (having("contains", "$7"), "It costs $75.", False),
        (having("ends_with", "7"), "17", False),
        ({"type": "contains_any", "values": ["1", "2"]}, "12", False),
        (having("contains", "1200"), "It costs $1,200.00.", True),
        (having("word_count_max", 5), "仓库今天下午盘点所以所有订单都会推迟。", False),
        ({"type": "bleu_min", "reference": "good night"}, "Good night!", True),
        ({"type": "bleu_min", "reference": "👍"}, "👍", True),
        ({"type": "rouge_n_min", "reference": "yes", "n": 2}, "Yes.", True),
    ],
)
def test_where_it_differs_from_the_reference(written, text, passes):
    assert guarded(written, text).value is passes
    assert check(written, text).value is not passes


@pytest.mark.parametrize(
    ("written", "text", "passes"),
    [
        (having("contains", "7"), "Pick 7.", True),
        (having("contains", "7"), "pages 3-7", True),
        (having("contains", "7"), "共7个", True),
        (having("contains", "3"), "3/4 of them", True),
        (having("contains", "007"), "Agent 007", True),
        (having("contains", "007"), "Agent 7", False),
        (having("contains", "ORD-1"), "ORD-123", True),
        (having("contains", " cat "), "concatenate", False),
        (having("not_contains", "4111"), "4111111111111111", False),
        (having("contains", "4111", **{"not": True}), "4111111111111111", False),
        (group(having("contains", "4111"), **{"not": True}), "4111111111111111", False),
        (having("not_contains", "—"), "A well-known fact.", True),
        (having("not_contains", "—"), "A fact — well known.", False),
        ({"type": "regex", "pattern": r"^[\x00-\x7f]*$"}, "A fact — well known.", False),
        (having("equals", "Paris"), "paris", False),
        (having("word_count_max", 3), "好的。OK", True),
        ({"type": "bleu_min", "reference": "good night"}, "good morning", False),
    ],
)
def test_where_it_must_not(written, text, passes):
    assert guarded(written, text).value is check(written, text).value is passes


@pytest.mark.parametrize("kind", ["contains", "equals", "starts_with", "ends_with", "exact_match"])
def test_a_list_means_any_of_its_items(kind):
    results = [guarded(having(kind, ["grey", "gray"]), text).value for text in ("grey", "gray", "green")]
    assert results == [True, True, False]


def test_a_prohibition_forbids_every_item():
    assert not guarded(having("not_contains", ["a1", "b2"]), "b2").value
    assert not guarded(having("not_equals", ["a1", "b2"]), "b2").value


def test_a_list_may_also_be_the_very_output():
    assert guarded(having("equals", ["a", "b"]), '["a", "b"]').value
    assert not guarded(having("exact_match", ["a", "b"], pointer="/tags"), '{"tags": "a"}').value


@pytest.mark.parametrize("read", [check, guarded])
@pytest.mark.parametrize("text", ["C:\\stock", '"old list"'])
def test_json_escapes_hide_nothing_from_a_prohibition(read, text):
    trace = Trace(tool_calls=(ToolUse("run", {"steps": [{"command": 'move C:\\stock "old list"'}]}),))
    assert read(having("tool_input_not_contains", f"run:{text}"), trace=trace).value is False
