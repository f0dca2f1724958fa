"""Conversations from end to end. The servers' own records show what each party was sent."""

import csv
import io
import json
import sys
import threading

import pytest

from tests.suites import completion

PERSONA = "You secretly want a refund."
ROW = {"input": "Hello", "persona": PERSONA}


def talk(request):
    """`bot` counts the user's messages. `guest` gives up after the third reply."""
    model, messages = request.body["model"], request.body["messages"]
    heard = [each["content"] for each in messages if each["role"] == "user"]
    if model == "guest":
        return completion("Thanks. [END]" if "reply 3" in heard[-1] else f"more {len(heard)}", cost=1)
    if model == "judge":
        return completion(json.dumps({"score": 4, "pass": True, "winner": "tie", "reason": "r"}))
    return completion(f"reply {len(heard)} to {heard[-1]}", cost=0.01)


def chat(server, **more):
    return {
        "providers": {"p": {"base_url": server.url}},
        "targets": {"bot": {"model": "p/bot", "system": "Be kind."}},
        "assertions": [{"type": "contains", "value": "reply"}],
    } | more


def simulated(server, **more):
    return chat(server, user={"model": "p/guest"}) | more


def sent(server, model):
    bodies = (each.body for each in server.requests)
    return [[each["content"] for each in body["messages"]] for body in bodies if body["model"] == model]


def output(omk, sample="1"):
    return omk.json("show", "--sample", sample)["units"][0]


def test_each_turn_gets_a_live_reply_and_each_check_reads_its_own(omk, serve):
    server = serve(talk)
    checks = [
        {"type": "equals", "value": "reply 2 to b"},
        {"type": "contains", "value": "to a", "turn": "any"},
        {"type": "contains", "value": "to b", "turn": "every"},
        {"type": "contains", "value": "to a", "not": True, "turn": "every"},
    ]
    first = {"say": "a", "assertions": [{"type": "equals", "value": "reply 1 to a"}]}
    omk.write(chat(server, assertions=checks), [{"turns": [first, "b"]}])
    assert "Calls     2\n" in omk("plan").stdout
    omk("run")
    assert sent(server, "bot") == [["Be kind.", "a"], ["Be kind.", "a", "reply 1 to a", "b"]]
    readings = output(omk)["readings"]
    assert [each["result"] for each in readings] == ["pass", "pass", "fail", "fail", "pass"]
    assert readings[2]["note"].startswith("turn 1")
    assert "reply 1\n  | reply 1 to a\nuser\n  | b\nreply 2\n" in omk("show", "--sample", 1).stdout
    [row] = csv.DictReader(io.StringIO(omk("export", "--format", "csv").stdout))
    assert row["conversation"] == "[assistant]\nreply 1 to a\n\n[user]\nb\n\n[assistant]\nreply 2 to b"


@pytest.mark.parametrize(("max_turns", "replies", "user_calls"), [(6, 3, 3), (2, 2, 1)])
def test_the_user_ends_it_and_its_persona_and_cost_are_its_own(omk, serve, max_turns, replies, user_calls):
    server = serve(talk)
    late = [{"type": "contains", "value": "reply", "turn": max_turns}]
    omk.write(chat(server, user={"model": "p/guest", "max_turns": max_turns}, assertions=late), [ROW])
    usage = omk.json("run")["usage"]
    assert (usage["targets"]["bot"]["calls"], usage["users"]["bot"]["cost_usd"]) == (replies, user_calls)
    assert output(omk)["cost_usd"] == pytest.approx(replies * 0.01)
    assert output(omk)["readings"][0]["result"] == ("pass" if replies == max_turns else "fail")
    assert "refund" not in str(sent(server, "bot")) and "Be kind" not in str(sent(server, "guest"))
    system, _, *seen = sent(server, "guest")[0]
    assert system.endswith(PERSONA) and seen == ["Hello", "reply 1 to Hello"]


@pytest.mark.parametrize("broken", [completion(""), (400, {"error": "no"}, {})])
def test_a_failure_of_the_user_is_no_fault_of_the_target(omk, serve, broken):
    server = serve(lambda request: broken if request.body["model"] == "guest" else talk(request))
    omk.write(simulated(server), [ROW])
    bot = omk.json("run")["targets"]["bot"]
    assert list(bot["unobserved"]) == ["user-rejected"] and not bot.get("faults")
    assert output(omk)["cost_usd"] is None and output(omk)["error"].startswith("the simulated user: ")
    assert "reply 1 to Hello" in omk("show", "--sample", 1).stdout
    omk("verify", exits=0)


def test_judges_read_it_all_and_every_store_of_answers_serves_it(omk, serve):
    server = serve(talk)
    targets = {name: {"model": "p/bot", "system": name} for name in "ab"}
    checks = [{"type": "meets_criterion", "criterion": "Greets.", "turn": 2}]
    judged = {"judges": ["p/judge"], "rubric": "Helps.", "side_by_side": "Kinder.", "assertions": checks}
    omk.write(simulated(server, targets=targets, cache="1d", **judged), [ROW])
    first, paid = omk.json("run"), len(server.requests)
    for _, material in sent(server, "judge"):
        assert "reply 1 to Hello" in material and "more 2" in material and "refund" not in material
        assert ("reply 3" in material) != ("Greets." in material)
    assert len(sent(server, "judge")) == 6
    omk("export", "--format", "recording", "-o", "recording.jsonl", exits=0)
    for options in [], ["--reuse", first["run_id"]], ["--replay", "recording.jsonl"]:
        assert omk.json("run", *options)["result_digest"] == first["result_digest"]
    omk("verify", exits=0)
    omk("run", "--limit", 1, exits=0)
    assert len(server.requests) == paid


def test_a_kill_in_mid_conversation_loses_no_stored_turn(omk, serve):
    reached, go_on = threading.Event(), threading.Event()

    def answer(request):
        if len(server.requests) == 4:
            reached.set()
            go_on.wait(60)
        return talk(request)

    server = serve(answer)
    omk.write(simulated(server), [ROW])
    with omk.start("run") as process:
        assert reached.wait(60)
        process.kill()
    go_on.set()
    omk("resume")
    assert [each.body["model"] for each in server.requests] == [
        "bot",
        "guest",
        "bot",
        "guest",
        "guest",
        "bot",
        "guest",
    ]
    assert output(omk)["output"] == "reply 3 to more 3"
    omk("verify", exits=0)


def test_the_budget_starts_no_conversation_that_it_could_not_finish(omk, serve):
    server = serve(talk)
    omk.write(chat(server, budget={"calls": 8}), [{"turns": [f"a{n}", "b", "c"]} for n in range(5)])
    assert omk.json("run")["status"] == "budget-exhausted"
    assert sorted(map(len, sent(server, "bot"))) == [2, 2, 4, 4, 6, 6]


def test_a_tool_loop_keeps_its_calls_and_its_mocks_from_turn_to_turn(omk, serve):
    def answer(request):
        last = request.body["messages"][-1]
        if last["role"] == "tool":
            return completion(f"It is {last['content']}.")
        call = {"id": "c", "function": {"name": "poll", "arguments": "{}"}}
        return {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]}

    server = serve(answer)
    target = {"model": "p/bot", "mocks": [{"tool": "poll", "return_seq": ["busy", "done"]}]}
    checks = [
        {"type": "equals", "value": "It is done."},
        {"type": "tools_count_min", "value": 2},
        {"type": "tools_count_max", "value": 1, "turn": "every"},
    ]
    omk.write(chat(server, targets={"bot": target}, assertions=checks), [{"turns": ["Ready?", "Now?"]}])
    omk("run")
    assert [each["result"] for each in output(omk)["readings"]] == ["pass"] * 3
    roles = [each["role"] for each in server.requests[-1].body["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant", "tool"]


CODE = """import json, sys
def answer(input, messages, conversation_id):
    return f"{conversation_id} {len(messages)} {input}"
if __name__ == "__main__":
    given = json.load(sys.stdin)
    print(answer(given["input"], given["messages"], given["conversation_id"]))
"""


def test_code_gets_the_messages_and_an_id_that_no_other_conversation_has(omk, serve):
    def app(request):
        body = request.body
        return {"output": f"{body['id']} {len(body['history'])} {body['text'].removeprefix('> ')}"}

    (omk.folder / "app.py").write_text(CODE)
    body = {"id": "{{ conversation_id }}", "history": "{{ messages }}", "text": "> {{ input }}"}
    targets = {
        "function": {"python": "app.py:answer"},
        "command": {"command": [sys.executable, "app.py"]},
        "app": {"url": serve(app).url, "body": body},
    }
    omk.write({"targets": targets, "trials": 2}, [{"turns": ["a", "b"]}])
    ids = set()
    for _ in range(2):
        omk("run", exits=0)
        for unit in omk.json("show", "--sample", 1)["units"]:
            first, _, last = (each["content"].split() for each in unit["conversation"])
            assert (first, last) == ([first[0], "1", "a"], [first[0], "3", "b"])
            ids.add(first[0])
    assert len(ids) == 12
    omk("verify", exits=0)
