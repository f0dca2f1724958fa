import pytest

from omk_runtime.core.ports import Reply
from omk_runtime.metrics.readings import Observed
from omk_runtime.plan.models import Model
from omk_runtime.scoring.replies import read_score
from tests.scoring.support import REFERENCE

JUDGE = Model("local", "judge", "openai", "http://127.0.0.1/v1", {"max_completion_tokens": 50})
GOOD = '{"score": 2, "reason": "thin"}'


def read(reply, rubric=True, wrapped=True):
    result = read_score(reply, JUDGE, rubric=rubric, wrapped=wrapped)
    if isinstance(result, Observed):
        return result.value
    assert result.status == "invalid"
    return result.reason


@pytest.mark.parametrize("case", REFERENCE["replies"], ids=lambda case: case["reply"])
def test_the_contract(case):
    reply = Reply(case["reply"])
    assert read(reply, rubric=True, wrapped=False) == case["rubric"]
    assert read(reply, rubric=False, wrapped=False) == case["llmAssertion"]
    assert read(reply, rubric=True, wrapped=True) == case["llmAssertion"]


@pytest.mark.parametrize("rubric", [False, True])
def test_only_the_guarded_reading_leaves_thinking_out(rubric):
    reply = Reply(GOOD, raw='<think>{"score": 5}</think>' + GOOD)
    assert read(reply, rubric, wrapped=True) == 2
    assert read(reply, rubric, wrapped=False) == "judge-response-malformed-json"


@pytest.mark.parametrize("text", ["", GOOD[:12], GOOD + " On reflection,"])
def test_a_cut_reply_names_the_cap(text):
    result = read_score(Reply(text, "truncated"), JUDGE, rubric=True, wrapped=True)
    assert (result.status, result.reason) == ("invalid", "judge-response-truncated")
    assert "max_completion_tokens: 50" in result.note


def test_reasons_are_kept_and_can_be_stored():
    text = r'{"reasoning": "why", "score": 4, "reason": "\ud800\ud83d\ude00"}'
    result = read_score(Reply(text), JUDGE, rubric=True, wrapped=True)
    assert result == Observed(4, note="\ufffd😀", reasoning="why")


def test_a_huge_score_or_nesting_is_invalid():
    assert read(Reply('{"reason": "r", "score": ' + "9" * 5000 + "}")) == "judge-score-malformed"
    assert read(Reply('{"a":' * 5000 + GOOD + "}" * 5000)) == "judge-response-malformed-json"
