"""Rows that are chats, and rows that would not reach a model as their author meant."""

import json
from pathlib import Path

import pytest

from omk_runtime.plan.models import Message, ToolCall
from tests.images import png


def chat(*texts, roles=("user", "assistant"), keys=("role", "content")):
    return [dict(zip(keys, (roles[n % 2], text), strict=True)) for n, text in enumerate(texts)]


TEXTS = "Hi", "Yes?", "Where are the hinges?", "Aisle nine."
ASKED = Message("user", "Hi"), Message("assistant", "Yes?"), Message("user", "Where are the hinges?")
SYSTEM = {"role": "system", "content": "Logged."}
SHAREGPT = chat(*TEXTS, roles=("human", "gpt"), keys=("from", "value"))
FORMS = {
    "input": {"input": chat(*TEXTS)},
    "fine-tuning": {"messages": [one | {"weight": 1, "refusal": None} for one in chat(*TEXTS)]},
    "ShareGPT": {"conversations": SHAREGPT},
    "ShareGPT in a cell": {"conversations": json.dumps(SHAREGPT)},
    "parts": {"messages": chat(*([{"type": "text", "text": text}] for text in TEXTS))},
    "Gemini": {
        "input": chat(*([{"text": t}] for t in TEXTS), roles=("user", "model"), keys=("role", "parts"))
    },
    "LangChain": {"input": chat(*TEXTS, roles=("human", "ai"), keys=("type", "content"))},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_closing_reply_is_the_answer_and_is_never_sent(suite, form):
    loaded = suite("targets: {logged: {column: reply}, new: {model: ollama/m}}", [FORMS[form]])
    sample = loaded.samples["1"]
    assert sample.task.messages == ASKED
    assert "Aisle" not in repr(sample.task)
    assert sample.expected == sample.recorded["logged"] == "Aisle nine."
    assert "the column `reply`" in loaded.notes[0]


def test_a_rows_own_answer_stands(suite):
    sample = suite(rows=[{"input": chat(*TEXTS), "expected": "Nine"}]).samples["1"]
    assert (sample.expected, sample.columns["reply"]) == ("Nine", "Aisle nine.")


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("columns: {input: log}\nprompt: '{{ log }}'", {"log": chat(*TEXTS)}),
        ("prompt: '{{ input[0].content }} {{ messages }}'", {"messages": chat(*TEXTS)}),
        (
            "columns: {input: log.messages}\nprompt: '{{ input }} {{ log }}'",
            {"log": {"messages": chat(*TEXTS)}},
        ),
    ],
)
def test_no_other_name_of_the_chat_shows_its_reply(suite, text, row):
    sent = repr(suite(text, [row]).samples["1"].task)
    assert "hinges" in sent and "Aisle" not in sent


def test_a_prompt_may_not_name_the_reply(refusal):
    message = refusal("prompt: '{{ input }} {{ reply }}'", [{"input": chat(*TEXTS)}])
    assert message.startswith("omk.yaml:1: prompt: `reply` is used to grade")


def test_a_closing_tool_call_is_not_sent_and_earlier_ones_are(suite):
    call = {"type": "tool_use", "id": "c", "name": "find", "input": {"what": "hinges"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "9"}]}
    sample = suite(rows=[{"messages": chat("Hi", [call], [result], [call])}]).samples["1"]
    assert sample.task.messages[1:] == (
        Message("assistant", "", (ToolCall("c", "find", {"what": "hinges"}),)),
        Message("tool", "9", tool_call_id="c"),
    )
    assert sample.expected is None and sample.columns["reply_tool_calls"][0]["name"] == "find"


def test_a_targets_system_prompt_replaces_the_rows(suite):
    Path("app.py").write_text("def answer(input): ...")
    targets = """targets:
  same: {model: ollama/m}
  own: {model: ollama/m, system: New.}
  code: {python: 'app.py:answer', system: New.}
  listed: {model: ollama/m, prompt: [{role: system, content: New.}, {role: user, content: '{{ input }}'}]}
  worded: {model: ollama/m, prompt: 'Briefly: {{ input }}'}
  both: {model: ollama/m, system: New., prompt: 'Briefly: {{ input }}'}"""
    sample = suite(targets, [{"input": [SYSTEM, *chat("Hi")]}]).samples["1"]
    sent = {name: [one.content for one in sample.task_for(name).messages] for name in ("same", *sample.tasks)}
    assert sent == {
        "same": ["Logged.", "Hi"],
        "own": ["Hi"],
        "code": ["Hi"],
        "listed": ["New.", "Hi"],
        "worded": ["Logged.", "Briefly: Hi"],
        "both": ["Briefly: Hi"],
    }
    assert "Logged" not in repr(sample.task_for("code").input)


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PARTS = [{"type": "text", "text": "What is this?"}, IMAGE]
TURNS = ["Describe a ladder.", "Now shorten it."]


@pytest.mark.parametrize(
    ("text", "row", "cause"),
    [
        ("", {"input": PARTS}, "this `data:` URL is not a PNG"),
        ("prompt: '{{ parts }}'", {"parts": PARTS}, "would be sent as text"),
        ("", {"messages": chat([{"type": "input_audio", "input_audio": {}}])}, "only text, images and PDFs"),
        ("", {"messages": chat([IMAGE | {"image_url": "https://example.com/a.png"}])}, "kept elsewhere"),
        ("", {"messages": chat("Draw.", [IMAGE], "Again.")}, "only the user's messages"),
        ("", {"input": "a", "image": "cat.png"}, "`columns: {attachments: image}`"),
        ("", {"input": "cat.png"}, "the name of the file cat.png"),
        ("prompt: '{{ scan }}'", {"scan": "data:application/pdf;base64,AAAA"}, "would be sent as text"),
        (
            "",
            {"input": "a", "context": "file://terms.md"},
            "context: `file://terms.md` would be sent as it is",
        ),
        ("prompt: 'See {{ terms }}'", {"terms": "file://terms.md"}, "not read as a file"),
        ("", {"input": "a", "__expected": "icontains:grey"}, "`omk import promptfoo`"),
        ("", {"input": {"messages": chat(*TEXTS)}}, "`columns: {input: input.messages}`"),
        ("", {"input": [{"role": "assistant", "content": "a"}]}, "only the assistant's reply"),
        ("", {"input": repr(SHAREGPT)}, "this is not JSON"),
        ("", {"input": [{"role": "user", "contnet": "a"}]}, "no `content`"),
    ],
)
def test_a_row_that_would_be_misread_is_refused(refusal, text, row, cause):
    Path("cat.png").touch()
    message = refusal(text, [row])
    assert message.startswith("rows.jsonl:1") and cause in message


@pytest.mark.parametrize(
    ("text", "row", "sent"),
    [
        ("", {"turns": TURNS[:1]}, TURNS[:1]),
        ("columns: {input: turns.0}", {"turns": TURNS}, TURNS[:1]),
        ("", {"input": chat(*TURNS, roles=("user", "user")), "reply": "Tall."}, TURNS),
        ("", {"input": PARTS[:1]}, ["What is this?"]),
        ("", {"input": "logo.png", "image": "ubuntu:24.04", "turns": 3, "attachments": []}, ["logo.png"]),
        ("", {"input": [{"from": "Oslo", "value": 5}]}, ['[{"from": "Oslo", "value": 5}]']),
    ],
)
def test_a_row_that_only_resembles_those_is_read(suite, text, row, sent):
    assert [one.content for one in suite(text, [row]).samples["1"].task.messages] == sent


def test_code_may_take_an_image_as_data(suite):
    Path("app.py").write_text("def answer(input): ...")
    assert (
        suite("targets: {a: {python: 'app.py:answer'}}", [{"input": PARTS}]).samples["1"].task.input == PARTS
    )


def test_choices_that_no_prompt_uses_are_noted(suite):
    rows = [{"input": "Which one turns a nut?", "choices": ["spanner", "brush"]}]
    assert "no prompt uses the column `choices`" in suite(rows=rows).notes[0]
    assert not suite("prompt: '{{ input }} {{ choices }}'", rows).notes


def test_a_prompt_that_spells_out_the_chat_may_not_show_its_answer(suite, refusal):
    each = "prompt: '{% for m in conversations %}{{ m.value }} {% endfor %}'"
    assert "the assistant's answer" in refusal(each, [FORMS["ShareGPT"]])
    assert "the assistant's answer" in refusal("prompt: '{{ messages }}'", [FORMS["fine-tuning"]])
    assert (
        suite("prompt: '{{ messages[0].content }}'", [FORMS["fine-tuning"]]).samples["1"].task.input == "Hi"
    )
    assert "Aisle" in suite(each, [FORMS["ShareGPT"] | {"expected": "Polite"}]).samples["1"].task.input


def test_what_would_miss_its_target_or_reach_the_wrong_one_is_refused(suite, refusal):
    Path("a.png").write_bytes(png())
    assert "attachments: photo" in refusal(rows=[{"input": "What is it?", "photo": "a.png"}])
    assert "not the user's turns" in refusal(rows=[{"input": "Hi", "turns": "Hi,And then?"}])
    assert suite(rows=[{"input": "Hi", "turns": 3}]).samples["1"].columns["turns"] == "3"
    user = "user: {model: ollama/m, persona: '{{ data.goal }}'}"
    assert "must not see the persona" in refusal(user, [{"input": "Hi", "data": {"goal": "A refund"}}])
