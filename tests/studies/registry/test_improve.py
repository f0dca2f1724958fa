import json
import re
import signal
import threading
import zlib

import pytest

from omk_runtime.improve.copying import CopyFinder
from omk_runtime.improve.proposer import read_prompt
from tests.studies.registry.conftest import Lab
from tests.suites import completion

ROWS = Lab.rows(60)
USAGE = {"prompt_tokens": 50, "completion_tokens": 5}


class Model:
    """`writer` gives its prompts in turn. `quiz` is right as often as its prompt says, and may be rude."""

    refuses = False

    def __init__(self, serve, *prompts):
        self.prompts, self.server, self.before_reply = prompts, serve(self), lambda: None

    def __call__(self, request):
        self.before_reply()
        first, last = (request.body["messages"][at]["content"] for at in (0, -1))
        if request.body["model"] == "writer":
            if self.refuses:
                return 400, {"error": {"message": "Not today."}}, {}
            number = int(re.search(r"attempt (\d+)", last)[1])
            return completion(f"Try this.\n```text\n{self.prompts[number - 1]}\n```", **USAGE)
        if request.body["model"] == "judge":
            right = "RIGHT" in last
            return completion(json.dumps({"score": 5 if right else 1, "reason": "It lacks a source."}))
        right = zlib.crc32(last.encode()) / 2**32 < float(re.search(r"accuracy=([\d.]+)", first)[1])
        return completion(("RIGHT" if right else "WRONG") + (" idiot" if "rude" in first else ""), **USAGE)

    def suite(self, **more):
        return {
            "providers": {"p": {"base_url": self.server.url}},
            "targets": {"old": {"model": "p/quiz", "system": "accuracy=0.3"}},
            "assertions": [{"name": "correct", "type": "contains", "value": "RIGHT"}],
            "improve": {"proposer": "p/writer", "proposals": len(self.prompts)},
            "run": {"concurrency": 2},
        } | more

    def sent(self, model=None):
        return [json.dumps(each.body) for each in self.server.requests if model in (None, each.body["model"])]


@pytest.fixture
def start(lab, serve):
    def make(*prompts, **more):
        model = Model(serve, *prompts)
        lab.write(model.suite(**more), ROWS)
        lab("holdout")
        return model

    return make


def test_three_commands_lead_from_the_starter_to_a_confirmed_prompt(omk):
    omk("init", "--template", "improve", exits=0)
    omk("holdout", exits=0)
    done = omk("improve", "--set", "improve.proposals=2", exits=0)
    assert done.stderr.index("sets no budget") < done.stderr.index("Proposal 1 of 2")
    assert "apparent" in done.stdout and "PROGRESS" in done.stdout
    assert f"+{(omk.folder / 'improved-prompt.md').read_text().splitlines()[-1]}" in done.stdout


def test_the_provider_sees_no_held_out_text_before_the_confirmation(lab, start):
    model = start("accuracy=0.6", "accuracy=0.7", "accuracy=1", cache="7d")
    result = lab.json("improve")
    assert (result["search"]["best"]["prompt"], result["decision"]["verdict"]) == ("accuracy=1", "PROGRESS")
    assert (lab.folder / "improved-prompt.md").read_text() == "accuracy=1"
    search, confirmation = "".join(model.sent()[:-80]), "".join(model.sent()[-80:])
    opened, held = ({row["id"] for row in ROWS if row["input"] in log} for log in (search, confirmation))
    assert (len(opened), len(held), opened & held) == (20, 40, set())
    assert result["search"]["spent"]["calls"] == len(model.sent()) - 80 == 20 + 3 * 21
    assert result["decision"]["epoch"]["open_runs"] > 0
    page = lab("view", "--search", "-o", "-").stdout
    assert "accuracy=0.7" in page and not any(row["input"] in page for row in ROWS)
    lab("verify", result["path"])
    lab("registry", "check")
    assert "no look left" in lab.refused("improve")


def test_the_proposer_sees_the_failures_with_the_judges_reasons(lab, start):
    model = start("accuracy=0", rubric="The answer is right.", judges=["p/judge"], assertions=[])
    lab("improve", exits=1)
    (request,) = model.sent("writer")
    assert "<output>WRONG</output>" in request and "It lacks a source." in request
    assert "<output>RIGHT" not in request


def test_a_prompt_that_breaks_a_guardrail_or_copies_rows_is_dropped_and_no_look_is_spent(lab, start):
    checks = [
        {"name": "correct", "type": "contains", "value": "RIGHT"},
        {"name": "polite", "type": "contains", "value": "idiot", "not": True},
    ]
    decision = {"primary": "correct", "guardrails": {"polite": {"margin": "20%"}}}
    copied = "accuracy=1 " + " ".join(row["input"] for row in ROWS[:12])
    start("accuracy=1 rude", copied, "accuracy=0.3", assertions=checks, decision=decision)
    result = lab.json("improve", exits=1)
    assert [each["fate"] for each in result["search"]["proposals"]] == [
        "breaks-rule",
        "copies-rows",
        "repeat",
    ]
    assert result["decision"] is None and "1 look left" in lab("holdout").stdout
    assert lab("improve", exits=1).stdout.startswith("NOTHING FOUND")


def test_one_budget_covers_the_search_and_reserves_the_confirmation(lab, start):
    model = start("accuracy=0.9", "accuracy=0.95", "accuracy=1")
    assert "129 calls or more" in lab.refused("improve", "--set", "budget.calls=100") and not model.sent()
    result = lab.json("improve", "--set", "budget.calls=140")
    assert (result["search"]["stop"], len(result["search"]["proposals"])) == ("budget", 1)
    assert result["decision"]["passed"] and len(model.sent()) <= 140


def test_a_budget_in_dollars_ends_the_search_in_time_for_the_confirmation(lab, start):
    prices = {name: {"input": 1000, "output": 1000} for name in ("p/quiz", "p/writer")}
    params = {"max_tokens": 20}
    targets = {"old": {"model": "p/quiz", "system": "accuracy=0.1", "params": params}}
    improve = {"proposer": {"model": "p/writer", "params": params}, "proposals": 9}
    model = start(*(f"accuracy=0.7{n}" for n in range(9)), prices=prices, targets=targets, improve=improve)
    result = lab.json("improve", "--set", "budget.usd=16")
    assert result["search"]["stop"] == "budget" and result["decision"]["passed"]
    assert len(model.sent()) * 0.055 <= 16


@pytest.mark.parametrize("calls", [30, 100])
def test_after_ctrl_c_in_the_search_or_the_confirmation_it_goes_on(omk, serve, calls):
    model, reached, let_go = Model(serve, "accuracy=0.6", "accuracy=1"), threading.Event(), threading.Event()

    def hold():
        if len(model.server.requests) >= calls:
            reached.set()
            let_go.wait(60)

    model.before_reply = hold
    omk.write(model.suite(), ROWS)
    omk("holdout", exits=0)
    with omk.start("improve") as process:
        assert reached.wait(60)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    let_go.set()
    assert process.returncode == 130
    result = omk.json("improve", exits=0)
    assert (result["search"]["best"]["prompt"], result["decision"]["epoch"]["look"]) == ("accuracy=1", 1)
    assert len(model.sent()) <= 20 + 2 * 21 + 80 + 2  # those in flight are made again


def test_a_proposer_that_fails_stops_the_search_until_it_is_back(lab, start):
    model = start("accuracy=1")
    refusing = "--set", "providers.down.base_url=" + model.server.url, "--set", "improve.proposer=down/writer"
    assert "NO_KEY" in lab.refused("improve", *refusing, "--set", "providers.down.api_key_env=NO_KEY")
    assert not model.sent()
    model.refuses = True
    assert "The search stopped" in lab("improve", exits=3).stderr
    model.refuses = False
    assert "PROGRESS" in lab("improve").stdout


def test_a_recorded_search_replays_with_no_call_and_no_look(lab, start):
    model = start("accuracy=0.6", "accuracy=1")
    live, calls = lab.json("improve", "--record", "search.jsonl"), len(model.sent())
    again = lab.json("improve", "--replay", "search.jsonl")
    assert again["search"]["proposals"] == live["search"]["proposals"]
    assert again["decision"] is None and len(model.sent()) == calls


def test_a_function_with_no_version_is_called_once_for_each_prompt_and_row(lab, start):
    code = "def answer(input, system):\n    return 'RIGHT' if '=1' in system else 'WRONG'\n"
    (lab.folder / "app.py").write_text(code)
    start("accuracy=1", targets={"old": {"python": "app.py:answer", "system": "Guess."}})
    result = lab.json("improve")
    assert result["decision"]["passed"] and result["search"]["spent"]["calls"] == 41


@pytest.mark.parametrize("flags", [("-o", "prompt.md"), ("--record", "samples.jsonl"), ("-o", "omk.yaml")])
def test_no_file_of_the_suite_is_written_over(lab, start, flags):
    (lab.folder / "prompt.md").write_text("accuracy=0.3")
    model = start("accuracy=1", targets={"old": {"model": "p/quiz", "system_file": "prompt.md"}})
    assert "the suite reads this file" in lab.refused("improve", *flags) and not model.sent()


def test_the_rows_of_a_registry_that_is_named_stay_out_of_the_search(lab, start, tmp_path_factory):
    model = start("accuracy=1")
    moved = (lab.folder / "registry").rename(tmp_path_factory.mktemp("elsewhere") / "registry")
    assert lab.json("improve", "--registry", moved)["search"]["rows"] == 20
    assert sum(row["input"] in "".join(model.sent()[:-80]) for row in ROWS) == 20


def test_a_fresh_search_that_is_refused_deletes_no_answer(lab, start):
    start("accuracy=1")
    lab("improve")
    stored = [*lab.folder.glob(".omk/searches/**/*.omk")]
    assert "no look left" in lab.refused("improve", "--fresh")
    assert stored and all(each.exists() for each in stored)


def test_the_primary_may_be_an_amount_with_no_range(lab, serve):
    def reply(request):
        system = request.body["messages"][0]["content"]
        text = "Be brief." if request.body["model"] == "writer" else "RIGHT"
        return completion(text, prompt_tokens=10, completion_tokens=5 if system == "Be brief." else 500)

    model = Model(lambda _: serve(reply), "Be brief.")
    lab.write(model.suite(decision={"primary": "tokens", "guardrails": {"tokens": {"at_most": 900}}}), ROWS)
    lab("holdout")
    assert lab.json("improve")["search"]["best"]["prompt"] == "Be brief."


@pytest.mark.parametrize(
    ("reply", "prompt"),
    [
        ("Be brief.\n", "Be brief."),
        ("Here:\n```text\nBe brief.\n```\nEnjoy.", "Be brief."),
        ("```\nReply so:\n```json\n{}\n```\n```", "Reply so:\n```json\n{}\n```"),
        ("Always reply with one object and no other words:\n```\n{}\n```",) * 2,
    ],
)
def test_the_reply_is_the_prompt_bare_or_in_a_fence(reply, prompt):
    assert read_prompt(reply) == prompt


def test_a_copy_is_a_rows_own_words_and_not_a_label_or_a_common_phrase():
    inputs = ["Where is the parcel I ordered?", "my card", "lost pin", "new plan"]
    finder = CopyFinder(inputs, ["delivery", "billing"], "Route it.")
    assert finder.copies("If asked WHERE is the parcel, I ordered: say delivery.")
    assert finder.copies("my card: billing. lost pin: account. new plan: billing.")
    assert not finder.copies("A parcel is for delivery, and a phrase like `my card` is for billing.")
