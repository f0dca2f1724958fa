"""Real processes, signals and files, with the scripted provider's ledger as the witness."""

import json
import os
import random
import resource
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from tests.processes import wait_until
from tests.suites import questions, quiz

KILLS = int(os.environ.get("OMK_KILLS", 3))
KEY = "sk-live-0123456789abcdef"


def stored(omk):
    return sorted((omk.folder / ".omk/runs").glob("*.omk"))[-1]


def test_a_killed_run_resumes_to_the_unbroken_result(omk, provider):
    server, chance, slots, calls = provider("--latency", 0.01), random.Random(4), 8, 480
    omk.write(quiz(server, judges=2, run={"concurrency": slots}), questions(80))
    unbroken = omk.json("run", exits=0)["result_digest"]
    kills = 0
    while kills < KILLS:
        before, command, killed = server.stats()["requests"], "run", 0
        for moment in sorted(chance.sample(range(1, calls), 3)):
            with omk.start(command) as process:
                goal = max(before + moment, server.stats()["requests"] + 1)
                while process.poll() is None and server.stats()["requests"] < goal:
                    time.sleep(chance.random() / 200)
                process.kill()
            command, killed = "resume", killed + (process.returncode == -signal.SIGKILL)
        result = omk.json("resume", exits=0)
        sent = server.stats()["requests"] - before
        assert result["result_digest"] == unbroken
        assert calls <= sent <= result["usage"]["calls"] <= calls + 2 * slots * killed
        assert result["usage"]["input_tokens"] == 20 * calls, "no stored reply was paid for again"
        kills += killed
    omk("verify", exits=0)
    assert {path.suffix for path in (omk.folder / ".omk/runs").iterdir()} == {".omk"}


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGINT] * 2, [signal.SIGTERM]])
def test_an_interrupt_keeps_every_reply_and_closes_every_call(omk, provider, signals):
    server = provider("--hang-rate", 0.1)
    omk.write(quiz(server, run={"concurrency": 4}), questions(100))
    with omk.start_lingering("run", "--json") as process:
        wait_until(lambda: server.stats()["hung"] == 4)
        assert "another process" in omk("resume", exits=2).stderr
        for number in signals:
            process.send_signal(number)
        out, err = process.communicate()
    result = json.loads(out)
    assert process.returncode == 128 + signals[0] and "Stopping" in err and "Traceback" not in err
    assert (result["status"], result["decision"]["verdict"]) == ("cancelled", None)
    assert result["usage"]["output_tokens"] == 5 * server.stats()["served"]
    wait_until(lambda: server.stats()["in_flight"] == 0)
    omk("verify", exits=0)
    server.release()
    omk("resume", "--set", "run={timeout_s: 60, retries: 9}", exits=0)
    assert server.stats()["served"] == 200


def test_a_killed_run_can_be_read_and_reused(omk, provider):
    server = provider("--hang-rate", 0.1)
    omk.write(quiz(server, run={"concurrency": 2}), questions(100))
    with omk.start("run") as process:
        wait_until(lambda: server.stats()["hung"] == 2)
        process.kill()
    assert omk.json("show")["usage"]["calls"] == server.stats()["requests"]
    assert omk.json("plan", "--reuse", "latest")["reused"] == server.stats()["served"]
    assert "omk resume" in omk("verify", exits=1).stdout


def test_a_dollar_cap_holds_over_resumes(omk, provider):
    server = provider("--cost", 0.001, "--latency", 0.02)
    suite = quiz(server, prices={"p/quiz": {"input": 0, "output": 20}}, run={"concurrency": 64})
    for target in suite["targets"].values():
        target["params"] = {"max_tokens": 100}
    omk.write(suite | {"budget": {"usd": 0.2}}, questions(300))
    assert omk.json("run", exits=3)["status"] == "budget-exhausted"
    assert 0.15 <= server.stats()["billed_usd"] <= 0.2
    assert "--set budget.usd=" in omk("resume", exits=3).stdout
    assert server.stats()["billed_usd"] <= 0.2
    omk("verify", exits=0)
    omk("resume", "--set", "budget.usd=0.4", exits=3)
    assert 0.3 <= server.stats()["billed_usd"] <= 0.4
    assert omk.json("resume", "--set", "budget.usd=null", exits=0)["usage"]["cost_usd"] == 0.6


def test_a_budget_may_be_lifted_but_not_added_where_nothing_caps_the_output(omk, provider):
    omk.write(quiz(provider()), questions(30))
    omk("run", "--set", "budget.tokens=9000", "--set", "budget.calls=2", exits=3)
    omk("resume", "--set", "budget=null", exits=0)
    omk("run", "--set", "budget.calls=2", exits=3)
    assert "no output cap" in omk("resume", "--set", "budget.tokens=9000", exits=2).stderr


def test_a_full_disk_stops_the_run_and_loses_nothing(omk, provider):
    server = provider()
    omk.write(quiz(server, run={"concurrency": 4}), questions(200))

    def fill_at(size=500_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    assert "cannot be written" in omk("run", preexec_fn=fill_at, exits=3).stdout
    assert 0 < server.stats()["requests"] < 400
    resumed = omk.json("resume", exits=0)
    assert server.stats()["requests"] <= 400 + 2 * 4
    assert resumed["result_digest"] == omk.json("run")["result_digest"]


@pytest.mark.parametrize(
    ("status", "error", "headers", "says"),
    [
        (429, {"type": "insufficient_quota", "message": "Quota exceeded."}, {}, "Quota exceeded"),
        (402, {"message": "Add credits."}, {}, "Add credits"),
        (404, {"code": "model_not_found", "message": "No such model."}, {}, "No such model"),
        (400, {"code": "unsupported_parameter", "param": "top_p", "message": "No."}, {}, "top_p"),
        (429, {"message": "Slow down."}, {"retry-after": "86400"}, "86,400 s"),
    ],
)
def test_a_provider_that_will_not_answer_stops_the_run_resumably(omk, provider, status, error, headers, says):
    script = [{"status": status, "body": {"error": error}, "headers": headers}]
    server = provider("--script", json.dumps(script))
    suite = quiz(server, run={"concurrency": 1})
    for target in suite["targets"].values():
        target["params"] = {"top_p": 1}
    omk.write(suite, questions(50))
    assert says in omk("run", exits=3).stdout
    assert server.stats()["requests"] <= 2
    omk("resume", exits=0)


def test_an_outage_stops_the_run_and_it_resumes(omk, provider):
    server = provider()
    server.hold(after=11)
    omk.write(quiz(server, run={"concurrency": 2, "retries": 1}), questions(200))
    with omk.start("run") as process:
        wait_until(lambda: server.stats()["held"] == 2)
        server.stop()
        out, _ = process.communicate()
    assert process.returncode == 3 and "cannot connect" in out
    back = provider("--port", server.url.split(":")[2].removesuffix("/v1"))
    omk("resume", exits=0)
    assert back.stats()["served"] < 395


@pytest.mark.parametrize("how", ["variable", "header", "url"])
def test_a_key_that_a_401_echoes_is_in_no_file_and_on_no_stream(omk, provider, how):
    echo = [{"status": 401, "body": {"error": {"message": f"Bad key {KEY}"}}, "times": 99}]
    server = provider("--script", json.dumps(echo))
    omk.write(quiz(server), questions(3))
    setting = {
        "variable": "api_key_env=P_SECRET",
        "header": f"headers.x-api-key={KEY}",
        "url": f"base_url={server.url}?key={KEY}",
    }[how]
    done = omk("run", "--set", f"providers.p.{setting}", env={"P_SECRET": KEY}, exits=3)
    assert "Bad key [redacted]" in done.stdout and KEY not in done.stdout + done.stderr
    assert not [
        path for path in omk.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


def test_a_resume_refuses_a_changed_plan(omk, provider):
    server = provider()
    omk.write(quiz(server, budget={"calls": 2}), questions(5))
    omk("run", exits=3)
    assert "policy.alpha differs" in omk("resume", "--set", "decision.alpha=0.5", exits=2).stderr
    omk.write(quiz(server, new=0.9), questions(5))
    assert "targets.new.system" in omk("resume", exits=2).stderr
    omk.write(quiz(server), [*questions(4), {"id": "q004", "input": "Other?"}])
    assert "sample q004" in omk("resume", exits=2).stderr
    assert server.stats()["requests"] == 2


def sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return damage


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (lambda path: path.write_bytes(b"not a database" * 99), "damaged"),
        (lambda path: path.write_bytes(b""), "not a run file"),
        (sql("UPDATE answers SET body = replace(body, 'quality', 'qualify')"), "damaged"),
        (sql("DROP TABLE attempts"), "damaged"),
        (sql("PRAGMA user_version = 99"), "format version 99"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_and_left_alone(omk, provider, damage, says):
    omk.write(quiz(provider(), budget={"calls": 20}), questions(30))
    omk("run", exits=3)
    path = stored(omk)
    damage(path)
    before = path.read_bytes()
    assert says in omk("resume", "--set", "budget=null", exits=2).stderr
    assert omk("verify").returncode in (1, 2)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_finished_run_resumes_with_no_key_and_no_write(omk, provider):
    server = provider()
    omk.write(quiz(server, providers={"p": {"base_url": server.url, "api_key_env": "P_KEY"}}), questions(30))
    result = omk.json("run", env={"P_KEY": KEY})
    before = stored(omk).read_bytes()
    assert omk.json("resume", exits=0) == result
    assert stored(omk).read_bytes() == before


@pytest.mark.slow
def test_an_interrupt_cuts_a_long_analysis_short(omk):
    rows = [{"input": f"q{n}", "a": "x", "b": "xy"[n % 2]} for n in range(15_000)]
    targets = {"a": {"column": "a"}, "b": {"column": "b"}}
    assertions = [{"type": "contains", "value": "x"}]
    omk.write(
        {
            "targets": targets,
            "assertions": assertions,
            "decision": {"standard": "reference", "resamples": 1_000_000},
        },
        rows,
    )
    with omk.start("run", "--json") as process:
        assert any("30,000/30,000" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["targets"]["b"]["mean"]) == (130, 3)


def test_a_reader_that_goes_away_changes_no_exit_code(omk, provider):
    server = provider()
    server.hold()
    omk.write(quiz(server, judges=1), questions(30))
    with omk.start("run", "--fail-on", "never") as process:
        process.stdout.close()
        process.stderr.close()
        server.release()
    assert (process.returncode, omk.json("show")["status"]) == (0, "completed")
