"""One bad sample, one small server or one small machine must not stop or spoil a run."""

import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.suites import completion, questions, quiz


def by_prompt(request):
    return completion("RIGHT" if "0.8" in request.body["messages"][0]["content"] else "WRONG")


@pytest.mark.parametrize("concurrency", [1, 16])
def test_an_input_that_a_firewall_blocks_fails_alone(omk, serve, concurrency):
    def answer(request):
        return (
            (403, "<html>Blocked</html>", {})
            if request.body["messages"][-1]["content"][-2] == "7"
            else by_prompt(request)
        )

    omk.write(quiz(serve(answer), run={"concurrency": concurrency}), questions(105))
    for command in "run", "resume":  # which tries only the blocked ones, all in a row
        result = omk.json(command, exits=0)
        assert [arm["coverage"]["failed"] for arm in result["targets"].values()] == [10, 10]


@pytest.mark.parametrize("rows", [2, 500])
def test_a_key_that_may_call_nothing_stops_the_run(omk, serve, rows):
    server = serve(lambda request: (403, "Forbidden", {}))
    omk.write(quiz(server), questions(rows))
    result = omk.json("run", exits=3)
    assert result["status"] == "failed" and "key" in result["message"]
    assert len(server.requests) < 100


def test_a_spent_daily_quota_stops_the_run_at_once_and_it_resumes(omk, serve):
    details = [
        {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]},
        {"retryDelay": "3s"},
    ]
    spent = [(429, [{"error": {"code": 429, "message": "Spent.", "details": details}}], {})]
    server = serve(lambda request: spent[0] if spent else by_prompt(request))
    omk.write(quiz(server), questions(30))
    assert "day's quota" in omk("run", exits=3).stdout
    assert len(server.requests) <= 16
    spent.clear()
    omk("resume", exits=0)


@pytest.mark.slow
def test_calls_that_wait_for_one_of_two_slots_do_not_time_out(omk, serve):
    waiting, seen = [], []

    def answer(request):
        waiting.append(request)
        seen.append(len(waiting))
        slots.submit(time.sleep, 0.4).result()
        waiting.pop()
        return by_prompt(request)

    omk.write(quiz(serve(answer), run={"timeout_s": 2.5}), questions(45))
    with ThreadPoolExecutor(2) as slots:
        assert omk.json("run", exits=0)["usage"]["failures"] == {}
    assert max(seen[-10:]) <= 8


def test_a_low_limit_on_open_files_means_fewer_calls_at_once(omk, provider):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    omk.write(quiz(provider("--latency", 0.05), run={"concurrency": 256}), questions(150))
    done = omk("run", exits=0, preexec_fn=limit)
    assert "ulimit -n" in done.stderr and "failed attempts" not in done.stdout


@pytest.mark.slow
def test_a_slow_pattern_holds_up_no_call(omk, serve):
    def answer(request):
        if request.body["messages"][-1]["content"] == "Question 0?":
            return completion("a" * 60 + "!")
        time.sleep(0.1)
        return completion("aa")

    checks = [{"type": "regex", "pattern": "^(a|aa)+$", "name": f"slow_{n}"} for n in range(3)]
    omk.write(quiz(serve(answer), assertions=checks, run={"timeout_s": 2}), questions(20))
    result = omk.json("run")
    assert result["usage"]["failures"] == {}
    assert result["targets"]["new"]["unobserved"] == {"regex-timeout": 3}


@pytest.mark.parametrize(
    ("redirect", "exits"),
    [("2>&-", 0), (">&-", 0), (">&- 2>&-", 0), ("2>/dev/full", 0), (">/dev/full", 3), (">/dev/full 2>&1", 3)],
)
def test_a_closed_or_full_stream_loses_no_run(omk, redirect, exits):
    rows = [
        row | {"old": "WRONG", "new": "RIGHT", "assert": "a column that earns a note"} for row in questions(9)
    ]
    targets = {"old": {"column": "old"}, "new": {"column": "new"}}
    omk.write({"targets": targets, "assertions": [{"type": "contains", "value": "RIGHT"}]}, rows)
    script = f'"$0" -m omk_runtime run {redirect}'
    done = subprocess.run(
        ["sh", "-c", script, sys.executable], cwd=omk.folder, capture_output=True, text=True
    )
    assert done.returncode == exits and "Traceback" not in done.stderr and "Exception" not in done.stderr
    assert ("standard output" in done.stderr) == (redirect == ">/dev/full")
    assert omk.json("verify", exits=0)["verdict"] == "PROGRESS"


def test_a_result_is_found_from_another_folder(tmp_path, monkeypatch):
    import omk_runtime

    monkeypatch.chdir(tmp_path)
    suite = {"dataset": [{"input": "q", "a": "x"}], "targets": {"a": {"column": "a"}}}
    result = omk_runtime.run(suite | {"assertions": [{"type": "contains", "value": "x"}]})
    os.chdir("/")
    assert omk_runtime.verify(result) == result
