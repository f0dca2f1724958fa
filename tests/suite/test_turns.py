"""Rows that are conversations, in each form that a dataset gives them."""

import json
from pathlib import Path

import pytest

TURNS = ["Describe a ladder.", "Now shorten it."]
USER = "user: {model: ollama/u}"


def said(sample, target="v1"):
    task = sample.task_for(target)
    return [each.content for each in task.messages], [each.content for each in task.turns]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("", {"turns": TURNS}),
        ("", {"turns": json.dumps(TURNS)}),
        ("", {"turns": [{"say": TURNS[0]}, {"content": TURNS[1]}]}),
        ("", {"input": TURNS[0], "turns": TURNS[1:]}),
        ("", {"input": TURNS[0], "turns": TURNS}),
        ("", {"messages": [{"role": "user", "content": text} for text in TURNS]}),
        ("", {"conversations": [{"from": "human", "value": text} for text in TURNS]}),
        ("", {"turns": [{"from": "human", "value": text} for text in TURNS]}),
        ("columns: {input: turns}", {"turns": TURNS}),
        ("columns: {turns: prompt}", {"prompt": TURNS}),
    ],
)
def test_each_form_gives_the_same_conversation(suite, text, row):
    sample = suite(text, [row]).samples["1"]
    assert said(sample) == (TURNS[:1], TURNS[1:]) and TURNS[1] not in str(sample.task.input)


def test_a_prompt_shapes_only_the_first_turn(suite):
    sample = suite("prompt: 'Briefly: {{ input }}'", [{"turns": TURNS}]).samples["1"]
    assert said(sample) == ([f"Briefly: {TURNS[0]}"], TURNS[1:])


def test_turns_go_on_from_a_chat_whose_closing_reply_is_then_history(suite):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
    sample = suite(rows=[{"messages": chat, "turns": TURNS}]).samples["1"]
    assert said(sample) == (["Hi", "Yes?", TURNS[0]], TURNS[1:]) and sample.expected is None


def test_rows_that_open_alike_are_one_unit_only_if_they_go_on_alike(suite):
    rows = [{"turns": ["Hi", then]} for then in "aab"] + [{"input": "Hi", "persona": who} for who in "cd"]
    assert [each.cluster for each in suite(USER, rows).plan.design.samples] == list("11345")


@pytest.mark.parametrize(
    ("text", "row", "says"),
    [
        ("", {"turns": ["a", " "]}, "turns[1]: this turn has no text"),
        ("", {"turns": "a | b"}, "turns: these are not the user's turns"),
        ("", {"turns": repr(TURNS)}, "turns: this is not JSON"),
        ("", {"turns": [{"say": "a", "assertion": []}]}, "turns[0].assertion: a turn has no"),
        ("", {"turns": ["a", {"say": "b", "assertions": [{"type": "contain"}]}]}, "turns[1].assertions[0]"),
        ("", {"turns": TURNS, "assertions": [{"type": "json_valid", "turn": 3}]}, "no more than 2"),
        ("columns: {turns: said}", {"said": "a, b"}, "said: these are not the user's turns"),
        ("prompt: '{{ topic }}'", {"topic": "a", "turns": TURNS}, "leaves out the first turn"),
        ("targets: {a: {column: old}}", {"turns": TURNS, "old": "a"}, "cannot hold one"),
        (
            "targets: {a: {url: 'http://127.0.0.1:1', body: {q: '{{ input }}'}}}",
            {"turns": TURNS},
            "does not carry one",
        ),
        (USER + "\nprompt: '{{ input }} {{ persona }}'", {"input": "a", "persona": "b"}, "no target may see"),
        (USER, {"input": "a", "persona": " "}, "no persona"),
        (USER, {"input": "a"}, "no column `persona`"),
        (
            USER + "\nbudget: {usd: 1}\ntargets: {a: {python: 'app.py:f', max_usd: 0}}",
            {"input": "a", "persona": "b"},
            "no price",
        ),
        ("assertions: [{type: custom, fn: 'app.py:f', turn: every}]", {"turns": TURNS}, "cannot read every"),
    ],
)
def test_a_conversation_that_could_not_go_as_meant_is_refused(refusal, text, row, says):
    Path("app.py").write_text("def f(input): ...")
    assert says in refusal(text, [row])
