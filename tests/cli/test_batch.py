"""`omk run --batch` against a scripted server, whose ledger tells what was really submitted."""

import json
import random
import signal
import threading
import time
from collections import Counter

import pytest

from tests.fake_batches import FakeBatches
from tests.suites import questions, quiz

PROTOCOLS = ["openai", "openai-responses", "anthropic"]
PRICE = {"input": 1000, "output": 2000}
BUSY = 500, {"error": {"message": "Busy"}}


@pytest.fixture
def server():
    started = FakeBatches()
    yield started
    started.stop()


def write(omk, server, protocol="openai", rows=6, **keys):
    suite = quiz(server, prices={"p/quiz": PRICE, "p/judge-0": PRICE}, **keys)
    suite["providers"]["p"]["protocol"] = protocol
    omk.write(suite, questions(rows) if isinstance(rows, int) else rows)


def is_submit(method, path):
    return method == "POST" and path.endswith("/batches")


@pytest.mark.slow
def test_openais_sdk_can_use_the_server(server):
    import openai

    client = openai.OpenAI(base_url=server.url, api_key="none")
    body = {"model": "echo", "messages": [{"role": "user", "content": "Hi"}]}
    line = json.dumps({"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body})
    file = client.files.create(file=("in.jsonl", line.encode()), purpose="batch")
    asked = {"input_file_id": file.id, "endpoint": "/v1/chat/completions", "completion_window": "24h"}
    made = [client.batches.create(**asked, metadata={"omk": "1"}) for _ in range(3)]
    assert [each.id for each in client.batches.list()] == [each.id for each in reversed(made)]
    ended = openai.types.Batch.model_validate(client.batches.retrieve(made[0].id).to_dict())
    result = json.loads(client.files.content(ended.output_file_id).text)
    assert (ended.status, result["response"]["body"]["choices"][0]["message"]["content"]) == (
        "completed",
        "Hi",
    )
    assert client.files.delete(file.id).deleted
    client.close()


@pytest.mark.slow
def test_anthropics_sdk_can_use_the_server(server):
    import anthropic

    client = anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="none")
    params = {"model": "echo", "max_tokens": 5, "messages": [{"role": "user", "content": "Hi"}]}
    made = [client.messages.batches.create(requests=[{"custom_id": "a", "params": params}]) for _ in range(3)]
    assert [each.id for each in client.messages.batches.list()] == [each.id for each in reversed(made)]
    ended = client.messages.batches.retrieve(made[0].id)
    assert anthropic.types.messages.MessageBatch.model_validate(ended.to_dict()).processing_status == "ended"
    (line,) = client.messages.batches.results(ended.id)
    assert (line.custom_id, line.result.message.content[0].text) == ("a", "Hi")
    assert client.messages.batches.delete(ended.id).id == ended.id
    client.close()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_batch_run_has_the_live_result_at_half_the_cost(omk, server, protocol):
    rows = [row | {"turns": ["And\u2028then?"]} for row in questions(6)]
    write(omk, server, protocol, rows, judges=1, decision={"guardrails": {"cost": {"margin": "10%"}}})
    live = omk.json("run")
    batched = omk.json("run", "--batch")
    assert batched["result_digest"] == live["result_digest"]
    assert batched["usage"]["cost_usd"] == pytest.approx(live["usage"]["cost_usd"] / 2)
    assert (server.sizes, batched["usage"]["batched"]) == ([12, 12, 12], 36)
    assert Counter(server.accepted) == Counter(json.dumps(each, sort_keys=True) for each in server.live)
    assert not server.files and all("asked" in each for each in server.batches.values())
    omk("verify", exits=0)
    plans = [omk.json("plan", *each)["expected_usd"] for each in ([], ["--batch"])]
    assert plans[1] == pytest.approx(plans[0] / 2)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_tool_loop_takes_a_round_for_each_turn(omk, server, protocol):
    targets = {"agent": {"model": "p/agent", "mocks": [{"tool": "add", "return": "RIGHT"}]}}
    write(omk, server, protocol, [{"input": 'call:add {"a": 1}\ncall:add {"a": 2}'}], targets=targets)
    assert omk.json("run", "--batch")["targets"]["agent"]["mean"] == 1
    assert server.sizes == [1, 1, 1]


def test_a_server_with_no_batch_api_is_called_live_and_fails_no_more_often(omk, server, serve):
    write(omk, server, judges=1, run={"retries": 1})
    other = serve(
        lambda request: (
            (*BUSY, {})
            if "Question 0?" in str(request.body)
            else {"choices": [{"message": {"content": "RIGHT"}}]}
        )
    )
    change = "--set", f"providers.q.base_url={other.url}", "--set", "targets.old.model=q/any"
    done = omk("run", "--batch", *change)
    assert "q/any has no batch API" in done.stderr and "(17 answered in batches)" in done.stdout
    assert (len(other.requests), server.live) == (7, [])


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_lines_that_expire_or_fail_are_asked_for_again(omk, server, protocol):
    fates = {"0": ["expired"], "1": [500, 500], "2": ["missing"], "3": [400], "4": [500] * 9}
    server.fate = lambda body: (
        (
            "0.8" in str(body)
            and next((own.pop() for n, own in fates.items() if own and f"Question {n}?" in str(body)), None)
        )
        or None
    )
    write(omk, server, protocol, run={"retries": 2})
    usage = omk.json("run", "--batch")["usage"]
    assert (server.sizes, usage["batched"]) == ([12, 4, 2], 10)
    assert usage["failures"] == {"transient": 7, "rejected": 1}
    server.fate = lambda body: None
    assert omk.json("resume")["usage"]["batched"] == 12
    omk("verify", exits=0)


def test_a_model_that_does_not_exist_stops_the_run(omk, server):
    server.fate = lambda body: 404
    write(omk, server)
    assert "Check the model's name" in omk("run", "--batch", exits=3).stdout
    assert server.sizes == [12]


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_a_batch_that_was_cancelled_at_the_provider_is_not_sent_again(omk, server, protocol):
    server.ending, server.fate = "cancelled", lambda body: "expired" if "0.8" in str(body) else None
    write(omk, server, protocol)
    result = omk.json("run", "--batch", exits=3)
    assert (result["status"], result["usage"]["batched"], server.sizes) == ("cancelled", 6, [12])


def test_a_batch_that_the_queue_cannot_hold_is_halved(omk, server):
    server.queue = 5
    write(omk, server)
    assert omk.json("run", "--batch")["usage"]["calls"] == 12
    assert server.sizes == [3, 3, 3, 3]


def test_a_budget_admits_only_blocks_that_can_finish_at_batch_prices(omk, server):
    write(omk, server, judges=1, budget={"calls": 10}, cache="1d")
    result = omk.json("run", "--batch", exits=3)
    assert (result["status"], server.sizes) == ("budget-exhausted", [4, 4])
    omk("resume", "--set", "budget.calls=24")
    assert (sum(server.sizes), omk.json("run")["usage"]["cached"]) == (24, 24)
    write(omk, server, rows=1, budget={"usd": 1000})
    limit = f"budget.usd={0.51 * omk.json('plan')['worst_usd']}"
    assert omk.json("run", "--set", limit)["usage"]["calls"] == 0
    assert omk.json("run", "--batch", "--set", limit)["usage"]["calls"] == 2


def interrupt_while_it_waits(omk, server):
    server.running = False
    with omk.start("run", "--batch") as process:
        assert "took 12 requests" in next(line for line in process.stderr if "as the batch" in line)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate()
    server.running = True
    assert process.returncode == 130 and "omk resume" in out


def test_ctrl_c_leaves_the_batch_running_and_a_resume_collects_it(omk, server):
    write(omk, server)
    interrupt_while_it_waits(omk, server)
    assert "Waiting for 12 requests in batches" in omk("show").stdout
    for options in ["--reuse", "latest"], ["--batch"], []:
        assert "omk resume" in omk("run", *options, exits=2).stderr
    assert omk.json("resume")["usage"]["failures"] == {}
    assert server.sizes == [12]


def test_a_batch_is_collected_even_if_the_suite_has_changed_since(omk, server):
    write(omk, server)
    interrupt_while_it_waits(omk, server)
    write(omk, server, new=0.9)
    assert "--reuse" in omk("resume", exits=3).stdout
    assert omk.json("run", "--reuse", "latest")["usage"]["reused"] == 6


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_submission_whose_reply_is_lost_is_not_repeated(omk, server, protocol, moment):
    params = {"model": "echo", "messages": [{"role": "user", "content": "Someone else's"}]}
    errors = [BUSY]

    def fail(method, path):
        if is_submit(method, path) and errors:
            for n in range(3):
                server.add("/v1/messages", [(f"{n}-{at}", params) for at in range(12)])
            return errors.pop()
        return None

    setattr(server, moment, fail)
    write(omk, server, protocol, run={"timeout_s": 0.5})
    usage = omk.json("run", "--batch")["usage"]
    assert (usage["calls"], usage["batched"], len(server.accepted)) == (12, 12, 48)
    assert sum("asked" not in each for each in server.batches.values()) == 3


def test_what_a_batch_cannot_give_is_refused(omk, server):
    write(omk, server, decision={"guardrails": {"latency_p95": {"at_most": "2s"}}})
    assert "reads latency" in omk("run", "--batch", exits=2).stderr
    write(omk, server, decision={"stopping": "sequential"})
    assert "stopping=fixed" in omk("plan", "--batch", exits=2).stderr
    write(omk, server, budget={"usd": 5})
    assert "max_tokens" in omk("run", "--batch", exits=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_fifty_kills_submit_no_request_twice(omk, server, protocol):
    """Each kill comes a random time after a random request reaches the server, or is answered."""
    write(
        omk, server, protocol, [row | {"turns": ["More?"] * 2} for row in questions(4)], run={"timeout_s": 2}
    )
    expected, chance, kills = omk.json("run")["result_digest"], random.Random(1), 0
    while kills < 50:
        server.accepted.clear()
        command = ["run", "--batch"]
        while True:
            left, reached = [chance.randrange(1, 24)], threading.Event()

            def count(method, path, left=left, reached=reached):
                left[0] -= 1
                if not left[0]:
                    reached.set()
                    time.sleep(0.01)

            server.before = server.after = count
            with omk.start(*command, "--json") as process:
                while process.poll() is None and not reached.wait(0.01):
                    pass
                time.sleep(chance.choice([0, 0.02]) * chance.random())
                if process.poll() is None:
                    process.kill()
                out, _ = process.communicate()
            if process.returncode != -signal.SIGKILL:
                break
            kills, command = kills + 1, ["resume"]
        result = json.loads(out)
        assert (result["result_digest"], result["usage"]["calls"]) == (expected, 24)
        assert len(server.accepted) == len(set(server.accepted)) == 24
        omk("verify", exits=0)
