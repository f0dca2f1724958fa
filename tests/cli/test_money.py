"""What a run spent is never hidden, and what it paid for is never dropped."""

import itertools
import json
import shutil
import signal
import threading
import time

import pytest

from tests.suites import completion, questions, quiz

PRICES = {"p/quiz": {"input": 1, "output": 1}}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_bill_above_the_worst_case_stops_further_calls_and_leads_the_summary(omk, serve):
    numbers = itertools.count()
    server = serve(lambda request: completion("RIGHT", cost=0.0001 if next(numbers) < 2 else 0.3))
    omk.write(quiz(server, prices=PRICES, budget={"usd": 0.5}, run={"concurrency": 4}), questions(50))
    summary = omk("run", exits=3).stdout
    dear = len(server.requests) - 2
    assert 1 <= dear <= 4, "only the calls that had started"
    (overrun,) = omk.json("show")["usage"]["overruns"]
    assert (overrun["calls"], overrun["billed"]) == (dear, pytest.approx(0.3 * dear))
    assert summary.startswith("Over budget: this run reached $" if dear > 1 else "The provider billed $0.30")
    assert "The provider billed" in omk("export", "--format", "markdown").stdout
    omk("resume", exits=3)
    assert len(server.requests) == dear + 2
    omk("verify", exits=0)


def test_an_overrun_is_told_even_if_the_run_ends_with_a_verdict(omk, serve):
    server = serve(lambda request: completion("RIGHT", cost=4.4))
    suite = quiz(server, prices=PRICES, budget={"usd": 0.5})
    omk.write(suite | {"targets": {"only": {"model": "p/quiz"}}}, questions(1))
    assert omk("run", exits=0).stdout.startswith("Over budget: this run reached $4.40, with a cap of $0.50.")
    assert "Over budget" in omk("run", "--json", exits=0).stderr


@pytest.mark.parametrize(
    "params",
    [{"previous_response_id": "resp_1"}, {"tools": [{"type": "web_search"}]}, {"context_management": [{}]}],
)
def test_a_parameter_with_no_worst_case_is_refused_under_a_dollar_cap(omk, params):
    suite = {"providers": {"p": {"base_url": "http://127.0.0.1:1"}}, "prices": PRICES, "budget": {"usd": 1}}
    suite |= {"targets": {"t": {"model": "p/quiz", "params": params}}, "assertions": [{"type": "json_valid"}]}
    omk.write(suite, questions(1))
    assert f"with `{next(iter(params))}` a call could cost any amount" in omk("plan", exits=2).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_calls_that_are_nearly_done_outlast_a_signal(omk, serve, number):
    stopping = threading.Event()
    server = serve(lambda request: stopping.wait(60) and completion("RIGHT"))
    omk.write(quiz(server, run={"concurrency": 4}), questions(10))
    with omk.start("run") as process:
        wait_for(lambda: len(server.requests) == 4)
        process.send_signal(number)
        while "Stopping" not in process.stderr.readline():
            pass
        time.sleep(0.4)  # longer than Ctrl-C waits
        stopping.set()
        process.communicate()
    assert process.returncode == 128 + number
    omk("resume", exits=1)
    assert len(server.requests) == 20


def test_the_export_of_a_killed_run_is_one_whole_file(omk, provider):
    server = provider()
    server.hold(after=30)
    omk.write(quiz(server, run={"concurrency": 1}), questions(40))
    with omk.start("run") as process:
        wait_for(lambda: server.stats()["held"])
        process.kill()
    omk("export", "--format", "run", "-o", "kept.omk", exits=0)
    assert "overwrite" in omk("export", "--format", "run", "-o", "kept.omk", exits=2).stderr
    shutil.rmtree(omk.folder / ".omk")
    answers = omk("export", "kept.omk", "--format", "recording").stdout.splitlines()[1:]
    assert [json.loads(line)["outcome"]["kind"] for line in answers] == ["reply"] * 30
    assert [path.name for path in omk.folder.glob("kept*")] == ["kept.omk"]
